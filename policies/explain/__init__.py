"""The figures behind a verdict, and what follows from them.

replicas   how many copies of a pod a node takes, one after another
misses     what a pod asks of a node's zones, and how near the node comes
shrink     the smallest cut to a pod's resources that makes it fit
limits     what numafit cannot do
"""
