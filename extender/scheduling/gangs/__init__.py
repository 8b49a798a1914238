"""Binds the members of a gang together, or not at all.

`roll`          who the members are, and whether enough of them exist
`offers`        the nodes that the scheduler's own checks leave to each
`leaders`       those that must be bound ahead of the rest
`rules`         the scheduler's rules among them
`plan`          nodes for all of them at once
`attempt`       holds that room, and each member's bind call, until the last has come
`gang`          one gang: what it waits for, and when it is tried
`queue`         the gangs that wait, in order
`replacements`  keeps a running gang whole
`groups`        members of the Kubernetes gang API, which the scheduler keeps together
"""
