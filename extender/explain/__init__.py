"""Where a pod fits and why not elsewhere, for `numafit explain` and `POST /explain`."""
