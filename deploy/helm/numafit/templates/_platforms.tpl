{{/* A value that is on by default may be missing here: `--reuse-values` skips newer defaults.
It is then off, as whoever upgrades may lack the right to create what it adds. */}}

{{/*
Takes the root, a component's name and its priority class. GKE admits a pod of a system class only
where a quota covers that class. This one has no `hard`, so it limits nothing, and no pod has to
wait for a controller to fill in its status.
*/}}
{{- define "numafit.quota" -}}
{{- $class := last . | default "" -}}
{{- if and (hasPrefix "system-" $class) ((first .).Values.resourceQuota).enabled -}}
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "numafit.metadata" (slice . 0 2) | nindent 2 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ $class }}]}
---
{{ end -}}
{{- end -}}

{{/* Not empty where OpenShift's security context constraints apply. */}}
{{- define "numafit.isOpenShift" -}}
{{- if kindIs "bool" .Values.openShift -}}
{{- if .Values.openShift }}yes{{ end -}}
{{- else if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}yes{{ end -}}
{{- end -}}

{{/* Not empty where OpenShift picks the pods' user. It applies no constraints at the run levels 0 and 1. */}}
{{- define "numafit.getsUser" -}}
{{- if kindIs "bool" .Values.openShift -}}
{{- include "numafit.isOpenShift" . -}}
{{- else if include "numafit.isOpenShift" . -}}
  {{- $name := .Release.Namespace -}}
  {{- $level := dig "metadata" "labels" "openshift.io/run-level" "" (lookup "v1" "Namespace" "" $name) -}}
  {{- $unlabelled := list "default" "kube-system" "kube-public" "openshift" "openshift-infra" "openshift-node" -}}
  {{- if not (or (has $name $unlabelled) (has $level (list "0" "1"))) }}yes{{ end -}}
{{- end -}}
{{- end -}}
