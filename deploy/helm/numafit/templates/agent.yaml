{{- $agent := include "numafit.agentValues" . | fromYaml }}
{{- if $agent.enabled }}
{{- $self := list . "agent" }}
{{- $root := clean $agent.kubeletDir }}
{{- $isMoved := ne $root "/var/lib/kubelet" -}}
{{ include "numafit.quota" (append $self $agent.priorityClassName) -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "numafit.metadata" $self | nindent 2 }}
spec:
  # One node at a time would take hours in a large cluster.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- include "numafit.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "numafit.selector" $self | nindent 8 }}
      {{- with $agent.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "numafit.name" $self }}
      enableServiceLinks: false
      # Only their owner can open the kubelet's files and socket. That takes no capability.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        {{- if include "numafit.isOpenShift" . }}
        # SELinux keeps an ordinary container from the kubelet's files and socket.
        seLinuxOptions: {type: spc_t}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if index $agent $key }}
      {{- pick $agent $key | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: numafit
          {{- include "numafit.container" . | nindent 10 }}
          args:
            - agent
            - --kubelet-dir=/host/kubelet
            - {{ printf "--bind=%s:8889" .Values.listenHost | quote }}
            {{- if $agent.kubeletCA }}
            - --kubelet-ca=/etc/numafit/kubelet-ca.crt
            {{- end }}
            {{- include "numafit.logArgs" . | nindent 12 }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: status, containerPort: 8889}
          readinessProbe:
            httpGet: {path: /readyz, port: 8889}
            periodSeconds: 10
            timeoutSeconds: 5
          # With so little CPU requested, it starts slowly on a busy node.
          livenessProbe:
            httpGet: {path: /healthz, port: 8889}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          # The container's own /sys shows the node's CPUs and memory.
          volumeMounts:
            {{- if $agent.socketsOnly }}
            - {name: pod-resources, mountPath: /host/kubelet/pod-resources, readOnly: true}
            {{- else }}
            # The whole folder, as a mounted file goes stale when the kubelet replaces it.
            - name: kubelet
              mountPath: /host/kubelet
              readOnly: true
              # Or it would keep other pods' volumes mounted after the node has unmounted them.
              mountPropagation: HostToContainer
            {{- range uniq $agent.hide }}
            - {name: empty, mountPath: {{ print "/host/kubelet/" . | quote }}, readOnly: true}
            {{- end }}
            {{- if $isMoved }}
            - {name: mount-point, mountPath: /host/mount-point, readOnly: true}
            {{- end }}
            {{- end }}
            {{- if or $agent.socketsOnly $isMoved }}
            - {name: device-plugins, mountPath: /host/kubelet/device-plugins, readOnly: true}
            {{- end }}
            {{- if $agent.kubeletCA }}
            - {name: kubelet-ca, mountPath: /etc/numafit, readOnly: true}
            {{- end }}
      volumes:
        {{- if $agent.socketsOnly }}
        - name: pod-resources
          hostPath: {path: {{ print $root "/pod-resources" | quote }}, type: Directory}
        {{- else }}
        - name: kubelet
          hostPath: {path: {{ quote $root }}, type: Directory}
        - name: empty
          emptyDir: {}
        {{- if $isMoved }}
        # The runtime cannot make a mount point inside a read-only mount, so the kubelet does.
        - name: mount-point
          hostPath: {path: {{ print $root "/device-plugins" | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- end }}
        {{- if or $agent.socketsOnly $isMoved }}
        # The kubelet's --root-dir does not move this one.
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
        {{- end }}
        {{- if $agent.kubeletCA }}
        - name: kubelet-ca
          configMap:
            name: {{ include "numafit.name" $self }}
        {{- end }}
{{- with $agent.kubeletCA }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "numafit.metadata" $self | nindent 2 }}
data:
  kubelet-ca.crt: {{ quote . }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
{{ include "numafit.networkPolicy" $self }}
  {{- with .Values.networkPolicy.statusFrom }}
  ingress:
    - ports: [{port: 8889}]
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
{{- if .Values.podMonitor.enabled }}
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
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
{{- end }}
