image:
  # Required: where you pushed the image built from deploy/Containerfile.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# numafit's own configuration; see docs/configuration.md.
config:
  mode: enforce

logFormat: json
logLevel: info
# For the status port and the webhook. Use "[::]" where pods have IPv6 addresses.
listenHost: 0.0.0.0

scheduler:
  # What pods put in `schedulerName`. The lease has this name too.
  name: numafit
  leaseNamespace: kube-system
  image:
    # Required: the stock kube-scheduler, from where your cluster gets its own.
    repository: ""
    # The cluster's version by default.
    tag: ""
    pullPolicy: IfNotPresent
  replicas: 2
  # `false` leaves a stock scheduler under the same name, with no numafit: the last-resort rollback.
  extender: true
  # numafit's score of 0 to 10 counts ten times this; a stock plugin gives up to 100 times its own.
  weight: 5
  # Further fields of the scheduler's profile, such as `plugins` and `pluginConfig`.
  profile: {}
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 4Gi}
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}

# `numafit serve`, in the scheduler's pods.
serve:
  # No CPU limit: throttling would be felt in every scheduling cycle.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}

webhook:
  enabled: false
  replicas: 2
  clusterDomain: cluster.local
  warnOnly: false
  certManager:
    # With `false` the chart makes a certificate for ten years, and keeps it across upgrades.
    enabled: false
    # An issuer that fills in `ca.crt`. By default the chart sets up a CA of its own.
    issuerRef: {}
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}

# `numafit recommend --apply`; see docs/dynamic-allocatable.md.
recommender:
  enabled: false
  # Prometheus's URL. Without one it reads metrics.k8s.io.
  prometheus: ""
  extraArgs: []
  # For --token-file and --ca-file.
  extraVolumes: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}

networkPolicy:
  enabled: true
  # Who may read the status port, which names nodes and pods: NetworkPolicy peers.
  statusFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Egress rules for all pods. With none, egress is open: only you know the API server's address.
  egress: []

# For the Prometheus operator.
podMonitor:
  enabled: false
  labels: {}
