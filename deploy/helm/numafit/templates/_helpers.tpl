{{/* The helpers that take a list want the root context, then a component's name. */}}

{{- define "numafit.prefix" -}}
{{- $name := ternary .Release.Name (printf "%s-numafit" .Release.Name) (contains "numafit" .Release.Name) -}}
{{- $name | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{- define "numafit.name" -}}
{{ include "numafit.prefix" (first .) }}-{{ last . }}
{{- end -}}

{{- define "numafit.selector" -}}
app.kubernetes.io/name: numafit
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "numafit.clusterMetadata" -}}
name: {{ include "numafit.name" . }}
labels:
  {{- include "numafit.selector" . | nindent 2 }}
{{- end -}}

{{- define "numafit.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "numafit.clusterMetadata" . }}
{{- end -}}

{{- define "numafit.serviceAccount" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "numafit.metadata" . | nindent 2 }}
{{- end -}}

{{- define "numafit.subjects" -}}
subjects:
  - kind: ServiceAccount
    namespace: {{ (first .).Release.Namespace | quote }}
    name: {{ include "numafit.name" . }}
{{- end -}}

{{/* Takes the root, the binding's suffix, the ClusterRole's name and the component. */}}
{{- define "numafit.clusterRoleBinding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "numafit.clusterMetadata" (slice . 0 2) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ index . 2 }}
{{ include "numafit.subjects" . }}
{{- end -}}

{{- define "numafit.podSpec" -}}
{{- $values := index (first .).Values (last .) -}}
serviceAccountName: {{ include "numafit.name" . }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- /* OpenShift picks the user itself. Elsewhere kube-scheduler's image would ask for root. */}}
  {{- if not (include "numafit.getsUser" (first .)) }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if index $values $key }}
{{ pick $values $key | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "numafit.spread" -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "numafit.selector" . | nindent 8 }}
{{- end -}}

{{- define "numafit.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

{{- define "numafit.container" -}}
{{- $repository := required "set image.repository to where you pushed the numafit image; see docs/install.md" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "numafit.confined" . }}
{{- end -}}

{{- define "numafit.logArgs" -}}
- --log-format={{ .Values.logFormat }}
- --log-level={{ .Values.logLevel }}
{{- end -}}

{{- define "numafit.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "numafit.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "numafit.selector" . | nindent 6 }}
{{- end -}}

{{/* It ends inside `spec`, so that the caller can add `ingress`. */}}
{{- define "numafit.networkPolicy" -}}
{{- $egress := (first .).Values.networkPolicy.egress -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "numafit.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "numafit.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $egress }}, Egress{{ end }}]
  {{- with $egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}
