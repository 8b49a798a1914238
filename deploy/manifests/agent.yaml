# Rendered by deploy/render-manifests: change the chart, not this file.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "numafit-agent"
  name: numafit-agent
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: numafit-agent
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: agent
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch, create, patch]
  # Not nodes/proxy, which would also let it run commands in any pod.
  - apiGroups: [""]
    resources: [nodes, nodes/configz]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numafit-agent
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: numafit-agent
subjects:
  - kind: ServiceAccount
    namespace: "numafit-agent"
    name: numafit-agent
---
# RBAC can only grant writes to every node's NRT. This narrows them to that of the token's pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: numafit-agent
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: agent
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [topology.node.k8s.io]
        apiVersions: ["*"]
        resources: [noderesourcetopologies]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: the-agent
      expression: request.userInfo.username == 'system:serviceaccount:numafit-agent:numafit-agent'
  validations:
    - message: numafit's agent may write only its own node's NRT
      reason: Forbidden
      expression: |
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
          == (object != null ? object : oldObject).metadata.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: numafit-agent
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: agent
spec:
  policyName: numafit-agent
  validationActions: [Deny]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  namespace: "numafit-agent"
  name: numafit-agent
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: agent
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: numafit
      app.kubernetes.io/instance: "numafit"
      app.kubernetes.io/component: agent
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8889}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
---
apiVersion: v1
kind: ResourceQuota
metadata:
  namespace: "numafit-agent"
  name: numafit-agent
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: agent
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: "numafit-agent"
  name: numafit-agent
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: agent
spec:
  # One node at a time would take hours in a large cluster.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      app.kubernetes.io/name: numafit
      app.kubernetes.io/instance: "numafit"
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: numafit
        app.kubernetes.io/instance: "numafit"
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: numafit-agent
      enableServiceLinks: false
      # Only their owner can open the kubelet's files and socket. That takes no capability.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      containers:
        - name: numafit
          image: "numafit:0.2.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - agent
            - --kubelet-dir=/host/kubelet
            - "--bind=0.0.0.0:8889"
            - --log-format=json
            - --log-level=info
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: status, containerPort: 8889}
          readinessProbe:
            httpGet: {path: /readyz, port: 8889}
            periodSeconds: 10
            timeoutSeconds: 5
          # With so little CPU requested, it starts slowly on a busy node.
          livenessProbe:
            httpGet: {path: /healthz, port: 8889}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 96Mi
          # The container's own /sys shows the node's CPUs and memory.
          volumeMounts:
            # The whole folder, as a mounted file goes stale when the kubelet replaces it.
            - name: kubelet
              mountPath: /host/kubelet
              readOnly: true
              # Or it would keep other pods' volumes mounted after the node has unmounted them.
              mountPropagation: HostToContainer
            - {name: empty, mountPath: "/host/kubelet/pods", readOnly: true}
            - {name: empty, mountPath: "/host/kubelet/plugins", readOnly: true}
            - {name: empty, mountPath: "/host/kubelet/pki", readOnly: true}
      volumes:
        - name: kubelet
          hostPath: {path: "/var/lib/kubelet", type: Directory}
        - name: empty
          emptyDir: {}
