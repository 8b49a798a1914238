# Rendered by deploy/render-manifests: change the chart, not this file.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "numafit-system"
  name: numafit-scheduler
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: scheduler
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: numafit-serve
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: serve
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/binding, events]
    verbs: [create]
  # For the retry annotation, and a preemptor's condition. This subresource cannot change a pod's spec.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numafit-scheduler
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: scheduler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:kube-scheduler
subjects:
  - kind: ServiceAccount
    namespace: "numafit-system"
    name: numafit-scheduler
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numafit-volumes
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: volumes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:volume-scheduler
subjects:
  - kind: ServiceAccount
    namespace: "numafit-system"
    name: numafit-scheduler
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numafit-serve
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: serve
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: numafit-serve
subjects:
  - kind: ServiceAccount
    namespace: "numafit-system"
    name: numafit-scheduler
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "kube-system"
  name: numafit-lease
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: lease
rules:
  # system:kube-scheduler already lets it create the lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["numafit"]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "kube-system"
  name: numafit-lease
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: numafit-lease
subjects:
  - kind: ServiceAccount
    namespace: "numafit-system"
    name: numafit-scheduler
---
# Outside kube-system, the lease's renewals would queue with every other service account's calls.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: numafit-lease
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: lease
spec:
  priorityLevelConfiguration: {name: leader-election}
  # That of the built-in workload-leader-election.
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            namespace: "numafit-system"
            name: numafit-scheduler
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["kube-system"]
          verbs: [get, create, update]
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "numafit-system"
  name: numafit-scheduler
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: scheduler
data:
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceName: "numafit"
      resourceNamespace: "kube-system"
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
        nodeCacheCapable: true
        ignorable: false
        httpTimeout: 30s
  numafit.yaml: |
    httpTimeout: 30s
    mode: enforce
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  namespace: "numafit-system"
  name: numafit-scheduler
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: scheduler
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: numafit
      app.kubernetes.io/instance: "numafit"
      app.kubernetes.io/component: scheduler
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8889}, {port: 10259}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
---
apiVersion: v1
kind: ResourceQuota
metadata:
  namespace: "numafit-system"
  name: numafit-scheduler
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: scheduler
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "numafit-system"
  name: numafit-scheduler
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: scheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: numafit
      app.kubernetes.io/instance: "numafit"
      app.kubernetes.io/component: scheduler
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "numafit-system"
  name: numafit-scheduler
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: scheduler
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: numafit
      app.kubernetes.io/instance: "numafit"
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: numafit
        app.kubernetes.io/instance: "numafit"
        app.kubernetes.io/component: scheduler
      annotations:
        # Both programs read their configuration once, so a change must replace the pods.
        checksum/config: "727980c4160fdeca4ad372defc7a17a0cf90c9e03e3ddcd3f5d74de67ff7181c"
    spec:
      serviceAccountName: numafit-scheduler
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      priorityClassName: system-cluster-critical
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: numafit
              app.kubernetes.io/instance: "numafit"
              app.kubernetes.io/component: scheduler
      # A sidecar: the scheduler starts only once numafit has read the cluster, and stops first.
      initContainers:
        - name: numafit
          restartPolicy: Always
          image: "numafit:0.2.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - serve
            - --config=/etc/numafit/numafit.yaml
            - --bind=127.0.0.1:8888
            - --status-bind=0.0.0.0:8889
            - --log-format=json
            - --log-level=info
          ports:
            - {name: status, containerPort: 8889}
          startupProbe:
            httpGet: {path: /readyz, port: 8889}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: 8889}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 3
          # Slower than the scheduler's, so that the lease has moved before numafit restarts.
          livenessProbe:
            httpGet: {path: /healthz, port: 8889}
            periodSeconds: 10
            timeoutSeconds: 4
            failureThreshold: 6
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 250m
              memory: 256Mi
          volumeMounts:
            - {name: config, mountPath: /etc/numafit, readOnly: true}
      containers:
        - name: kube-scheduler
          image: "kube-scheduler:v1.34.3"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          command: [kube-scheduler]
          args:
            - --config=/etc/numafit/scheduler.yaml
            - --secure-port=10259
            # Its own port takes tokens only, which spares it a right in kube-system.
            - --authentication-skip-lookup=true
          ports:
            - {name: scheduler, containerPort: 10259}
          readinessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 3
          livenessProbe:
            # numafit's port. If it hangs, the kubelet stops the scheduler and the standby leads.
            httpGet: {path: /healthz, port: 8889}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 3
          resources:
            limits:
              memory: 4Gi
            requests:
              cpu: 100m
              memory: 256Mi
          volumeMounts:
            - {name: config, mountPath: /etc/numafit, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: numafit-scheduler
