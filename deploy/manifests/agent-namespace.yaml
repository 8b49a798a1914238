# The agent mounts folders of the node, which only `privileged` allows. In a namespace of its own,
# it leaves numafit-system `restricted`.
apiVersion: v1
kind: Namespace
metadata:
  name: numafit-agent
  labels:
    pod-security.kubernetes.io/enforce: privileged
