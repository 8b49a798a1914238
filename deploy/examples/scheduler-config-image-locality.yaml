# deploy/scheduler-config.yaml without the stock ImageLocality score, which credits a node for an
# image even when the pod's runtime pulls inside its own sandbox. Put numafit's in its place, in
# the file given to `numafit serve --config`:
#
#   scoring:
#     imageLocality:
#       weight: 20                       # of the extender's weight of 5: the stock plugin's 1
#       ignoredHandlers: [kata-qemu-tdx]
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
    plugins:
      multiPoint:
        disabled:
          - name: ImageLocality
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
    httpTimeout: 30s
