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
  # It is also given to the scheduler. A gang must be placed within this time.
  httpTimeout: 30s

logFormat: json
logLevel: info
# For the status ports and the webhook. Use "[::]" where pods have IPv6 addresses.
listenHost: 0.0.0.0

# Leaves the user ID to OpenShift, and lets the agent run there. With null, the chart asks the cluster.
openShift: null
# For each workload with a system priority class, as GKE requires. It limits nothing.
resourceQuota:
  enabled: true

# New pods in namespaces with the label `numafit.dev/schedule: "true"` get this scheduler.
# It runs the pods of `webhook`, whether or not that is enabled. See docs/opting-in.md.
optIn:
  enabled: false

scheduler:
  # What pods put in `schedulerName`. The lease has this name too.
  name: numafit
  leaseNamespace: kube-system
  # Gives the lease's renewals the API server's priority level for leader election.
  flowSchema: true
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
  # Entries of the scheduler's `extenders`, asked after numafit. If one has a `bindVerb`, numafit
  # gives up its own; see docs/other-extenders.md.
  extraExtenders: []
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

# `numafit agent` on each node, in place of another exporter. docs/install.md says what it can read.
agent:
  enabled: false
  # Only where the cluster lacks the NodeResourceTopology CRD. Helm never deletes it.
  createCRD: true
  # The kubelet's --root-dir.
  kubeletDir: /var/lib/kubelet
  # Folders in it that the agent must not see. Each must exist on every node, or the pod cannot start.
  hide: [pods, plugins, pki]
  # Mounts only pod-resources/ and device-plugins/. The agent then cannot tell what each pod holds.
  socketsOnly: false
  # The CA of the kubelets' serving certificates, as PEM. The cluster's by default.
  kubeletCA: ""
  extraArgs: []
  # Keep the requests below the limits, or the kubelet pins the agent's own memory to a zone.
  resources:
    requests: {cpu: 10m, memory: 96Mi}
    limits: {memory: 256Mi}
  priorityClassName: system-node-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  affinity: {}
  podAnnotations: {}
  # Not a setting. It tells the chart that Helm read these defaults, which `--reuse-values` may skip.
  hasDefaults: true

webhook:
  # Refuses names that are too long; see docs/webhook.md.
  enabled: false
  replicas: 2
  # The pods' own, which the API server must be able to reach.
  port: 8443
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
  # For Mimir: sent as X-Scope-OrgID. Quote a number.
  tenant: ""
  extraArgs: []
  # For --token-file and --ca-file.
  extraVolumes: []
  extraVolumeMounts: []
  # Request more CPU for hundreds of nodes: docs/dynamic-allocatable.md gives the cost of a round.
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
# The alerts in monitoring/alerts.yaml, for the same operator. They need numafit to be scraped.
prometheusRule:
  enabled: false
  labels: {}

# monitoring/dashboard.json in a ConfigMap, for Grafana's sidecar.
dashboard:
  enabled: false
  # The release's by default.
  namespace: ""
  # What the sidecar looks for. With none, it is `grafana_dashboard: "1"`.
  labels: {}
