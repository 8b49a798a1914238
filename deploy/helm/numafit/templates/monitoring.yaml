{{- /* After `--reuse-values` from an older chart, Helm gives no defaults for these values. */ -}}
{{- $rule := .Values.prometheusRule | default dict -}}
{{- $dashboard := .Values.dashboard | default dict -}}
{{- if and $rule.enabled .Values.scheduler.extender }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "numafit.metadata" (list . "alerts") | nindent 2 }}
    {{- range $key, $value := $rule.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ $dashboard.namespace | default .Release.Namespace | quote }}
  {{- include "numafit.clusterMetadata" (list . "dashboard") | nindent 2 }}
    {{- range $key, $value := $dashboard.labels | default (dict "grafana_dashboard" "1") }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
data:
  numafit.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
