{{- if include "numafit.runsWebhook" . }}
{{- $name := include "numafit.name" (list . "webhook") }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $certManager := .Values.webhook.certManager }}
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
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "numafit.metadata" (list . "webhook") | nindent 2 }}
data:
  {{- include "numafit.certificate" . | nindent 2 }}
{{- end }}
{{- end }}
{{- if .Values.webhook.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "numafit.registrationMetadata" . | nindent 2 }}
webhooks:
  - name: hostnames.numafit.dev
    {{- include "numafit.callWebhook" (list . "/validate") | nindent 4 }}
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
