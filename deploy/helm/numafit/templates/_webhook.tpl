{{/* Not empty if pods are opted in. A rollback that leaves no numafit sends it no more of them. */}}
{{- define "numafit.optsIn" -}}
{{- if and (.Values.optIn).enabled .Values.scheduler.extender .Values.scheduler.replicas }}yes{{ end -}}
{{- end -}}

{{- define "numafit.runsWebhook" -}}
{{- if or .Values.webhook.enabled (include "numafit.optsIn" .) }}yes{{ end -}}
{{- end -}}

{{/* The data of the chart's own Secret, as YAML. It is made once, as every template must get the same. */}}
{{- define "numafit.certificate" -}}
{{- if not .Values.madeCertificate -}}
  {{- $name := include "numafit.name" (list . "webhook") -}}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict -}}
  {{- if not (hasKey $data "ca.crt") -}}
    {{- $ca := genCA $name 3650 -}}
    {{- $pair := genSignedCert $name nil (list (printf "%s.%s.svc" $name .Release.Namespace)) 3650 $ca -}}
    {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) -}}
  {{- end -}}
  {{- $_ := set .Values "madeCertificate" $data -}}
{{- end -}}
{{- toYaml .Values.madeCertificate -}}
{{- end -}}

{{- define "numafit.registrationMetadata" -}}
name: {{ include "numafit.prefix" . }}
labels:
  {{- include "numafit.selector" (list . "webhook") | nindent 2 }}
{{- if .Values.webhook.certManager.enabled }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "numafit.name" (list . "webhook") }}
{{- end }}
{{- end -}}

{{/* Takes the root and a route. */}}
{{- define "numafit.callWebhook" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
# A webhook that is down must not stop anyone from deploying.
failurePolicy: Ignore
timeoutSeconds: 3
clientConfig:
  {{- if not $root.Values.webhook.certManager.enabled }}
  caBundle: {{ get (include "numafit.certificate" $root | fromYaml) "ca.crt" }}
  {{- end }}
  service:
    namespace: {{ $root.Release.Namespace | quote }}
    name: {{ include "numafit.name" (list $root "webhook") }}
    path: {{ last . }}
    port: 443
{{- end -}}
