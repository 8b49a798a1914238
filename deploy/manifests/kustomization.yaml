apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - scheduler.yaml
  # - webhook.yaml       # needs cert-manager
  # - recommender.yaml   # needs metrics-server
# Set both names: as they stand, neither can be pulled. See docs/install.md.
images:
  - name: numafit
    newName: YOUR-NUMAFIT-IMAGE
  - name: kube-scheduler
    newName: YOUR-KUBE-SCHEDULER-IMAGE
    newTag: v1.34.3 # your cluster's version
