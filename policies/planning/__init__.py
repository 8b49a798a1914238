"""What would happen on a copy of the nodes' views, if these pods left and those came.

`room`      pods added to one node, beside the room that is held there for others
`replicas`  how many copies of a pod a node takes
`packing`   nodes for several pods at once
`apart`     which of those may not share a node, or a rack
`victims`   the fewest pods to evict from one node
"""
