{{- $scheduler := .Values.scheduler -}}
{{- if and $scheduler.extender .Values.config }}{{ include "numafit.checkConfig" .Values.config }}{{ end -}}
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
    {{- if $scheduler.extender }}
    extenders:
      - urlPrefix: http://127.0.0.1:8888
        filterVerb: filter
        prioritizeVerb: prioritize
        bindVerb: bind
        preemptVerb: preempt
        weight: {{ $scheduler.weight }}
        nodeCacheCapable: true
        ignorable: false
        httpTimeout: {{ (.Values.config).httpTimeout | default "30s" }}
  numafit.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
    {{- end }}
