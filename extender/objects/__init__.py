"""Turns Kubernetes objects, once and at the edge, into compact immutable values."""
