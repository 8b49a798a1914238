"""`numafit plan`: what would happen if these pods left, and those came.

`cluster`     one copy of the cluster, which pods are added to and taken from
`checks`      the scheduler's rules between a pod and a node
`neighbours`  its rules between pods
`placing`     nodes for as many pods as can be, together
`replay`      checks a finished plan with the cache's own code
`drain`, `nodes`, `moves`  the three questions. `movable` and `bounds` narrow the last
`apply`       carries out moves
`report`      a plan as JSON
"""
