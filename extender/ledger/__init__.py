"""The cluster as numafit knows it: every node, its pods, and what its zones hold now."""
