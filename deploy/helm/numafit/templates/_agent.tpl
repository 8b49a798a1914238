{{/*
The agent's values, as YAML. After `--reuse-values` from a chart without the agent, Helm gives none
of values.yaml's defaults, so they are repeated here: without `hide`, every Secret would be in view.
*/}}
{{- define "numafit.agentValues" -}}
{{- $values := include "numafit.agentDefaults" . | fromYaml -}}
{{- $given := .Values.agent | default dict -}}
{{- /* Helm gave the defaults, so one that is missing has been removed. */ -}}
{{- if $given.hasDefaults -}}
{{- $values = omit $values "resources" "priorityClassName" "nodeSelector" "tolerations" -}}
{{- end -}}
{{- range $key, $value := $given -}}
{{- if and (kindIs "map" $value) (hasKey $values $key) -}}
{{- $_ := mergeOverwrite (get $values $key) $value -}}
{{- else if not (kindIs "invalid" $value) -}}
{{- $_ := set $values $key $value -}}
{{- end -}}
{{- end -}}
{{- toYaml $values -}}
{{- end -}}

{{- define "numafit.agentDefaults" -}}
enabled: false
createCRD: true
kubeletDir: /var/lib/kubelet
hide: [pods, plugins, pki]
socketsOnly: false
kubeletCA: ""
extraArgs: []
resources:
  requests: {cpu: 10m, memory: 96Mi}
  limits: {memory: 256Mi}
priorityClassName: system-node-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
affinity: {}
podAnnotations: {}
{{- end -}}

{{/* Not empty if the cluster serves NRTs, in any version. */}}
{{- define "numafit.hasCRD" -}}
{{- range list "v1alpha1" "v1alpha2" -}}
{{- if $.Capabilities.APIVersions.Has (print "topology.node.k8s.io/" .) }}yes{{ end -}}
{{- end -}}
{{- end -}}
