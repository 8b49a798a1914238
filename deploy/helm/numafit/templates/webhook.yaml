{{- if include "numafit.runsWebhook" . }}
{{- $self := list . "webhook" }}
{{- $name := include "numafit.name" $self }}
{{- $webhook := .Values.webhook }}
{{- $port := $webhook.port | default 8443 }}
{{- include "numafit.serviceAccount" $self }}
{{- if $webhook.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "numafit.clusterMetadata" $self | nindent 2 }}
rules:
  # A scale-up names a StatefulSet, and holds nothing else of it.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
---
{{ include "numafit.clusterRoleBinding" (list . "webhook" $name "webhook") }}
{{- end }}
---
{{ include "numafit.quota" (append $self $webhook.priorityClassName) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "numafit.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $webhook.replicas }}
  selector:
    matchLabels:
      {{- include "numafit.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "numafit.selector" $self | nindent 8 }}
      {{- with $webhook.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "numafit.podSpec" $self | nindent 6 }}
      {{- include "numafit.spread" $self | nindent 6 }}
      containers:
        - name: numafit
          {{- include "numafit.container" . | nindent 10 }}
          args:
            - webhook
            - --bind={{ .Values.listenHost }}:{{ $port }}
            - --tls-cert=/etc/numafit/tls.crt
            - --tls-key=/etc/numafit/tls.key
            - {{ print "--cluster-domain=" $webhook.clusterDomain | quote }}
            {{- if $webhook.warnOnly }}
            - --warn-only
            {{- end }}
            {{- if and (include "numafit.optsIn" .) (ne .Values.scheduler.name "numafit") }}
            - {{ print "--scheduler-name=" .Values.scheduler.name | quote }}
            {{- end }}
            {{- include "numafit.logArgs" . | nindent 12 }}
          ports:
            - {name: https, containerPort: {{ $port -}} }
          # Serves on while the Service's endpoints catch up.
          lifecycle:
            preStop: {sleep: {seconds: 3}}
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $port }}, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $port }}, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 3
            failureThreshold: 6
          resources:
            {{- toYaml $webhook.resources | nindent 12 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/numafit, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ $name }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "numafit.metadata" $self | nindent 2 }}
spec:
  selector:
    {{- include "numafit.selector" $self | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
{{ include "numafit.disruptionBudget" $self }}
{{- if .Values.networkPolicy.enabled }}
---
{{ include "numafit.networkPolicy" $self }}
  # From anywhere, as no selector can name the API server.
  ingress:
    - ports: [{port: {{ $port -}} }]
{{- end }}
{{- end }}
