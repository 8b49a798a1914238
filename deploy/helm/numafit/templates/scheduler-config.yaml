{{- $scheduler := .Values.scheduler -}}
{{- if or (hasKey .Values "nodePools") (kindIs "string" .Values.config) -}}
  {{- fail "numafit's configuration goes under `config`, as a mapping. `numafit discover -o helm` prints nodePools that way, for --values" -}}
{{- end -}}
{{- if and $scheduler.extender .Values.config }}{{ include "numafit.checkConfig" .Values.config }}{{ end -}}
{{- $binders := list -}}
{{- range $scheduler.extraExtenders }}{{ if .bindVerb }}{{ $binders = append $binders .urlPrefix }}{{ end }}{{ end -}}
{{- if gt (len $binders) 1 -}}
  {{- fail (printf "scheduler.extraExtenders: %s have a bindVerb, and the scheduler starts with only one that has" (join " and " $binders)) -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "numafit.metadata" (list . "scheduler") | nindent 2 }}
data:
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceName: {{ $scheduler.name | quote }}
      resourceNamespace: {{ $scheduler.leaseNamespace | quote }}
    percentageOfNodesToScore: 100
    profiles:
      {{- list (merge (dict "schedulerName" $scheduler.name) $scheduler.profile) | toYaml | nindent 6 }}
    {{- if or $scheduler.extender $scheduler.extraExtenders }}
    extenders:
    {{- end }}
    {{- if $scheduler.extender }}
      - urlPrefix: http://127.0.0.1:8888
        filterVerb: filter
        prioritizeVerb: prioritize
        {{- if not $binders }}
        bindVerb: bind
        {{- end }}
        preemptVerb: preempt
        weight: {{ $scheduler.weight }}
        nodeCacheCapable: true
        ignorable: false
        httpTimeout: {{ (.Values.config).httpTimeout | default "30s" }}
    {{- end }}
    {{- with $scheduler.extraExtenders }}
      {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- if $scheduler.extender }}
  numafit.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
    {{- end }}
