{{- if (include "numafit.agentValues" . | fromYaml).enabled }}
{{- $self := list . "agent" }}
{{- $name := include "numafit.name" $self }}
{{- include "numafit.serviceAccount" $self }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "numafit.clusterMetadata" $self | nindent 2 }}
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch, create, patch]
  # Not nodes/proxy, which would also let it run commands in any pod.
  - apiGroups: [""]
    resources: [nodes, nodes/configz]
    verbs: [get]
---
{{ include "numafit.clusterRoleBinding" (list . "agent" $name "agent") }}
{{- if include "numafit.isOpenShift" . }}
---
# For root, hostPath volumes and its SELinux type. The pod itself is not privileged.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "numafit.metadata" $self | nindent 2 }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "numafit.metadata" $self | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
{{ include "numafit.subjects" $self }}
{{- end }}
---
# RBAC can only grant writes to every node's NRT. This narrows them to that of the token's pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "numafit.clusterMetadata" $self | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [topology.node.k8s.io]
        apiVersions: ["*"]
        resources: [noderesourcetopologies]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  validations:
    - message: numafit's agent may write only its own node's NRT
      reason: Forbidden
      expression: |
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
          == (object != null ? object : oldObject).metadata.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "numafit.clusterMetadata" $self | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
