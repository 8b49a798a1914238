"""The kubelet's admission: hints, merge, policy, scope and allocation."""
