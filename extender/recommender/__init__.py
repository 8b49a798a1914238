"""`numafit recommend`: measures what the system uses on each node, and holds it back."""
