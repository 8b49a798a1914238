apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - scheduler.yaml
  # - agent-namespace.yaml
  # - agent.yaml         # needs its namespace, and the CRD
  # - webhook.yaml       # needs cert-manager
  # - opt-in.yaml        # needs webhook.yaml; to undo it, `kubectl delete -f` it first
  # - recommender.yaml   # needs metrics-server
# crd.yaml is left out, so that `kubectl delete -k` never deletes the cluster's NRTs.
# Set both names: as they stand, neither can be pulled. See docs/install.md.
images:
  - name: numafit
    newName: YOUR-NUMAFIT-IMAGE
  - name: kube-scheduler
    newName: YOUR-KUBE-SCHEDULER-IMAGE
    newTag: v1.34.3 # your cluster's version
