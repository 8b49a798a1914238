"""Reads a cluster once, for the commands that look and leave.

`configuration` chooses the configuration to go by
`objects`       fills a cache, from a snapshot or from the API server
`cluster`       both together, with the pod or node that a user has named
`manifests`     the workloads that are given with -f
"""
