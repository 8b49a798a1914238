# Rendered by deploy/render-manifests: change the chart, not this file.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  namespace: "numafit-system"
  name: numafit-webhook
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: numafit
      app.kubernetes.io/instance: "numafit"
      app.kubernetes.io/component: webhook
  policyTypes: [Ingress]
  # From anywhere, as no selector can name the API server.
  ingress:
    - ports: [{port: 8443}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "numafit-system"
  name: numafit-webhook
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: numafit
      app.kubernetes.io/instance: "numafit"
      app.kubernetes.io/component: webhook
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "numafit-system"
  name: numafit-webhook
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: numafit-webhook
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
rules:
  # A scale-up names a StatefulSet, and holds nothing else of it.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numafit-webhook
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: numafit-webhook
subjects:
  - kind: ServiceAccount
    namespace: "numafit-system"
    name: numafit-webhook
---
apiVersion: v1
kind: Service
metadata:
  namespace: "numafit-system"
  name: numafit-webhook
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
spec:
  selector:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "numafit-system"
  name: numafit-webhook
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: numafit
      app.kubernetes.io/instance: "numafit"
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: numafit
        app.kubernetes.io/instance: "numafit"
        app.kubernetes.io/component: webhook
    spec:
      serviceAccountName: numafit-webhook
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: numafit
              app.kubernetes.io/instance: "numafit"
              app.kubernetes.io/component: webhook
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
            - webhook
            - --bind=0.0.0.0:8443
            - --tls-cert=/etc/numafit/tls.crt
            - --tls-key=/etc/numafit/tls.key
            - "--cluster-domain=cluster.local"
            - --log-format=json
            - --log-level=info
          ports:
            - {name: https, containerPort: 8443}
          # Serves on while the Service's endpoints catch up.
          lifecycle:
            preStop: {sleep: {seconds: 3}}
          readinessProbe:
            httpGet: {path: /readyz, port: 8443, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: 8443, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 3
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 192Mi
          volumeMounts:
            - {name: tls, mountPath: /etc/numafit, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: numafit-webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: numafit
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
  annotations:
    cert-manager.io/inject-ca-from: numafit-system/numafit-webhook
webhooks:
  - name: hostnames.numafit.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # A webhook that is down must not stop anyone from deploying.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: "numafit-system"
        name: numafit-webhook
        path: /validate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, "numafit-system"]
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [replicationcontrollers]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [daemonsets, deployments, replicasets, statefulsets, statefulsets/scale]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [cronjobs, jobs]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      # An FQDN as hostname, numbered pods of a CronJob, a name with no room for a hash, or a
      # StatefulSet that grows.
      - name: a-name-can-be-too-long
        expression: |
          object.spec.?setHostnameAsFQDN.orValue(false) ||
          object.spec.?template.?spec.?setHostnameAsFQDN.orValue(false) ||
          object.spec.?jobTemplate.?spec.?template.?spec.?setHostnameAsFQDN.orValue(false) ||
          object.spec.?jobTemplate.?spec.?completionMode.orValue('') == 'Indexed' ||
          (request.kind.kind == 'StatefulSet' && size(object.metadata.name) > 52) ||
          (request.kind.kind in ['DaemonSet', 'Deployment'] && size(object.metadata.name) > 242) ||
          (request.kind.kind == 'Scale' &&
            object.spec.?replicas.orValue(0) > oldObject.spec.?replicas.orValue(0))
---
# A CA that outlives the serving certificate, so that a renewal changes no caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  namespace: "numafit-system"
  name: numafit-ca
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: ca
spec:
  isCA: true
  commonName: numafit-ca
  secretName: numafit-ca
  duration: 87600h
  issuerRef: {name: numafit-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  namespace: "numafit-system"
  name: numafit-webhook
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
spec:
  secretName: numafit-webhook
  dnsNames: [numafit-webhook.numafit-system.svc]
  issuerRef:
    name: numafit-webhook
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  namespace: "numafit-system"
  name: numafit-ca
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: ca
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  namespace: "numafit-system"
  name: numafit-webhook
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
spec:
  ca: {secretName: numafit-ca}
