{{- if .Values.recommender.enabled }}
{{- $self := list . "recommender" }}
{{- $name := include "numafit.name" $self }}
{{- $recommender := .Values.recommender }}
{{- include "numafit.serviceAccount" $self }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "numafit.clusterMetadata" $self | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, patch]
  {{- if not $recommender.prometheus }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  {{- end }}
---
{{ include "numafit.clusterRoleBinding" (list . "recommender" $name "recommender") }}
---
# RBAC can only grant `patch` on the whole Node, with its labels and taints. This narrows it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "numafit.clusterMetadata" $self | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [UPDATE]
  matchConditions:
    - name: the-recommender
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  variables:
    - name: own
      expression: "['numafit.dev/allocatable', 'numafit.dev/reservation']"
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - message: numafit's recommender may change only its own annotations
      expression: |
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.before.all(key, key in variables.own || key in variables.after) &&
        variables.after.all(key, key in variables.own ||
          (key in variables.before && variables.before[key] == variables.after[key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "numafit.clusterMetadata" $self | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
{{ include "numafit.quota" (append $self $recommender.priorityClassName) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "numafit.metadata" $self | nindent 2 }}
spec:
  # Two would overwrite each other's caps. The caps outlast a restart.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "numafit.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "numafit.selector" $self | nindent 8 }}
      {{- with $recommender.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "numafit.podSpec" $self | nindent 6 }}
      containers:
        # It has no port to probe. If it stops working, its caps expire.
        - name: numafit
          {{- include "numafit.container" . | nindent 10 }}
          args:
            - recommend
            - --apply
            {{- with $recommender.prometheus }}
            - {{ print "--prometheus=" . | quote }}
            {{- end }}
            {{- with $recommender.tenant }}
            - {{ print "--tenant=" . | quote }}
            {{- end }}
            {{- include "numafit.logArgs" . | nindent 12 }}
            {{- range $recommender.extraArgs }}
            - {{ quote . }}
            {{- end }}
          resources:
            {{- toYaml $recommender.resources | nindent 12 }}
          {{- with $recommender.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $recommender.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- if .Values.networkPolicy.enabled }}
---
{{ include "numafit.networkPolicy" $self }}
{{- end }}
{{- end }}
