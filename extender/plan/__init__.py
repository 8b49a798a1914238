"""`numafit plan`: what would happen if these pods left, and those came.

`cluster`     one copy of the cluster, which pods are added to and taken from
`checks`      the scheduler's rules between a pod and a node
`neighbours`  its rules between pods
`placing`     nodes for as many pods as can be, together; `orders` for those of one node
`turns`       the order in which pods that need one another come
`replay`      checks a finished plan with the cache's own code
`drain`, `nodes`, `moves`  the three questions
`move_search` finds moves among the `movable` pods, within `bounds`
`obstacles`   why moves had better not be made
`apply`       carries out moves
`report`      a plan as JSON
"""
