# A stock kube-scheduler that asks the numafit beside it. Pods opt in with `schedulerName: numafit`.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceName: numafit
  resourceNamespace: kube-system
# The scheduler samples nodes before it asks, and a sample can miss the only node whose zones fit.
percentageOfNodesToScore: 100
profiles:
  - schedulerName: numafit
extenders:
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    preemptVerb: preempt
    weight: 5
    # Send node names, not whole Node objects.
    nodeCacheCapable: true
    # With `true`, the scheduler would bind a pod that numafit has just vetoed.
    ignorable: false
    # A gang's members wait in their bind calls until the last has come.
    httpTimeout: 30s
