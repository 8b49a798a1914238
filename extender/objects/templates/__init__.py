"""The pod templates in a manifest: how many pods each stands for, and how they are named.

find       picks the reader for a kind, and names what is skipped
template   what a reader gives
built_in   Kubernetes' own kinds
guess      the search in kinds that have no reader
the rest   one operator each, after its source
"""
