{{- $self := list . "scheduler" -}}
{{- $scheduler := .Values.scheduler -}}
{{- $repository := required "set scheduler.image.repository to your cluster's kube-scheduler image, without its tag; see docs/install.md" $scheduler.image.repository -}}
{{- $tag := $scheduler.image.tag | default (regexFind "^v[0-9]+\\.[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version) -}}
{{ include "numafit.quota" (append $self $scheduler.priorityClassName) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "numafit.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $scheduler.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "numafit.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "numafit.selector" $self | nindent 8 }}
      annotations:
        # Both programs read their configuration once, so a change must replace the pods.
        checksum/config: {{ include (print .Template.BasePath "/scheduler-config.yaml") . | sha256sum | quote }}
        {{- with $scheduler.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "numafit.podSpec" $self | nindent 6 }}
      {{- include "numafit.spread" $self | nindent 6 }}
      {{- if $scheduler.extender }}
      # A sidecar: the scheduler starts only once numafit has read the cluster, and stops first.
      initContainers:
        - name: numafit
          restartPolicy: Always
          {{- include "numafit.container" . | nindent 10 }}
          args:
            - serve
            - --config=/etc/numafit/numafit.yaml
            - --bind=127.0.0.1:8888
            - --status-bind={{ .Values.listenHost }}:8889
            {{- include "numafit.logArgs" . | nindent 12 }}
          ports:
            - {name: status, containerPort: 8889}
          startupProbe:
            httpGet: {path: /readyz, port: 8889}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: 8889}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 3
          # Slower than the scheduler's, so that the lease has moved before numafit restarts.
          livenessProbe:
            httpGet: {path: /healthz, port: 8889}
            periodSeconds: 10
            timeoutSeconds: 4
            failureThreshold: 6
          resources:
            {{- toYaml .Values.serve.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/numafit, readOnly: true}
      {{- end }}
      containers:
        - name: kube-scheduler
          image: {{ printf "%s:%s" $repository $tag | quote }}
          imagePullPolicy: {{ $scheduler.image.pullPolicy }}
          {{- include "numafit.confined" . | nindent 10 }}
          command: [kube-scheduler]
          args:
            - --config=/etc/numafit/scheduler.yaml
            - --secure-port=10259
            # Its own port takes tokens only, which spares it a right in kube-system.
            - --authentication-skip-lookup=true
            {{- range $scheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: scheduler, containerPort: 10259}
          readinessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 3
          livenessProbe:
            {{- if $scheduler.extender }}
            # numafit's port. If it hangs, the kubelet stops the scheduler and the standby leads.
            httpGet: {path: /healthz, port: 8889}
            {{- else }}
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            initialDelaySeconds: 15
            {{- end }}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 3
          resources:
            {{- toYaml $scheduler.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/numafit, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: {{ include "numafit.name" $self }}
---
{{ include "numafit.disruptionBudget" $self }}
{{- if .Values.networkPolicy.enabled }}
---
{{ include "numafit.networkPolicy" $self }}
  {{- with .Values.networkPolicy.statusFrom }}
  ingress:
    - ports: [{port: 8889}, {port: 10259}]
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
{{- if and .Values.podMonitor.enabled $scheduler.extender }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "numafit.metadata" $self | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "numafit.selector" $self | nindent 6 }}
  podMetricsEndpoints:
    - port: status
{{- end }}
