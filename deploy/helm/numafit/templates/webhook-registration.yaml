{{- if .Values.webhook.enabled }}
{{- $name := include "numafit.name" (list . "webhook") }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $certManager := .Values.webhook.certManager }}
{{- $caBundle := "" }}
{{- if $certManager.enabled }}
{{- $authority := include "numafit.name" (list . "ca") }}
{{- if not $certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "numafit.metadata" (list . "ca") | nindent 2 }}
spec:
  selfSigned: {}
---
# A CA that outlives the serving certificate, so that a renewal changes no caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "numafit.metadata" (list . "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $authority }}
  secretName: {{ $authority }}
  duration: 87600h
  issuerRef: {name: {{ $authority }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "numafit.metadata" (list . "webhook") | nindent 2 }}
spec:
  ca: {secretName: {{ $authority }}}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "numafit.metadata" (list . "webhook") | nindent 2 }}
spec:
  secretName: {{ $name }}
  dnsNames: [{{ $host }}]
  issuerRef:
    {{- $certManager.issuerRef | default (dict "name" $name) | toYaml | nindent 4 }}
{{- else }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- if not (hasKey $data "ca.crt") }}
{{- $ca := genCA $name 3650 }}
{{- $pair := genSignedCert $name nil (list $host) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $caBundle = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "numafit.metadata" (list . "webhook") | nindent 2 }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "numafit.prefix" . }}
  labels:
    {{- include "numafit.selector" (list . "webhook") | nindent 4 }}
  {{- if $certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: hostnames.numafit.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # A webhook that is down must not stop anyone from deploying.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      {{- with $caBundle }}
      caBundle: {{ . }}
      {{- end }}
      service:
        namespace: {{ .Release.Namespace | quote }}
        name: {{ $name }}
        path: /validate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, {{ .Release.Namespace | quote }}]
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
{{- end }}
