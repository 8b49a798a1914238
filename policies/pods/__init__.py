"""What a pod asks for, as the API server, the scheduler and the kubelet each count it."""
