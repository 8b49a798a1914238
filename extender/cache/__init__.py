"""The cluster's state, as kube-scheduler's cache holds it. Only `cache.py` knows the lock."""
