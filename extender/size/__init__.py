"""What `numafit size` says of a pod: the figures, and how they are printed."""
