apiVersion: v1
kind: Namespace
metadata:
  name: numafit-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
