"""The Kubernetes API: requests, lists and watches."""
