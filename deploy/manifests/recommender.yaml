# Rendered by deploy/render-manifests: change the chart, not this file.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  namespace: "numafit-system"
  name: numafit-recommender
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: recommender
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: numafit
      app.kubernetes.io/instance: "numafit"
      app.kubernetes.io/component: recommender
  policyTypes: [Ingress]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "numafit-system"
  name: numafit-recommender
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: recommender
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: numafit-recommender
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: recommender
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numafit-recommender
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: recommender
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: numafit-recommender
subjects:
  - kind: ServiceAccount
    namespace: "numafit-system"
    name: numafit-recommender
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "numafit-system"
  name: numafit-recommender
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: recommender
spec:
  # Two would overwrite each other's caps. The caps outlast a restart.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: numafit
      app.kubernetes.io/instance: "numafit"
      app.kubernetes.io/component: recommender
  template:
    metadata:
      labels:
        app.kubernetes.io/name: numafit
        app.kubernetes.io/instance: "numafit"
        app.kubernetes.io/component: recommender
    spec:
      serviceAccountName: numafit-recommender
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        # It has no port to probe. If it stops working, its caps expire.
        - name: numafit
          image: "numafit:0.2.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - recommend
            - --apply
            - --log-format=json
            - --log-level=info
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
---
# RBAC can only grant `patch` on the whole Node, with its labels and taints. This narrows it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: numafit-recommender
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: recommender
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [UPDATE]
  matchConditions:
    - name: the-recommender
      expression: request.userInfo.username == 'system:serviceaccount:numafit-system:numafit-recommender'
  variables:
    - name: own
      expression: "['numafit.dev/allocatable', 'numafit.dev/reservation']"
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - message: numafit's recommender may change only its own annotations
      expression: |
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.before.all(key, key in variables.own || key in variables.after) &&
        variables.after.all(key, key in variables.own ||
          (key in variables.before && variables.before[key] == variables.after[key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: numafit-recommender
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: recommender
spec:
  policyName: numafit-recommender
  validationActions: [Deny]
