"""`numafit zones`: the pods in each NUMA zone."""
