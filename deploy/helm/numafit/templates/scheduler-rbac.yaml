{{- $self := list . "scheduler" -}}
{{ include "numafit.serviceAccount" $self }}
---
{{ include "numafit.clusterRoleBinding" (list . "scheduler" "system:kube-scheduler" "scheduler") }}
---
{{ include "numafit.clusterRoleBinding" (list . "volumes" "system:volume-scheduler" "scheduler") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ .Values.scheduler.leaseNamespace | quote }}
  {{- include "numafit.clusterMetadata" (list . "lease") | nindent 2 }}
rules:
  # system:kube-scheduler already lets it create the lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .Values.scheduler.name | quote }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ .Values.scheduler.leaseNamespace | quote }}
  {{- include "numafit.clusterMetadata" (list . "lease") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "numafit.name" (list . "lease") }}
{{ include "numafit.subjects" $self }}
{{- if .Values.scheduler.flowSchema }}
---
# Outside kube-system, the lease's renewals would queue with every other service account's calls.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "numafit.clusterMetadata" (list . "lease") | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  # That of the built-in workload-leader-election.
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            namespace: {{ .Release.Namespace | quote }}
            name: {{ include "numafit.name" $self }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ .Values.scheduler.leaseNamespace | quote }}]
          verbs: [get, create, update]
{{- end }}
{{- if .Values.scheduler.extender }}
{{- $role := include "numafit.name" (list . "serve") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "numafit.clusterMetadata" (list . "serve") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/binding, events]
    verbs: [create]
  {{- $evicts := false }}
  {{- with .Values.config }}
  {{- range append (.nodePools | default list) . | compact }}
  {{- $evicts = or $evicts .zonePreemption }}
  {{- end }}
  {{- end }}
  {{- if $evicts }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  # For the retry annotation, and a preemptor's condition. This subresource cannot change a pod's spec.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
---
{{ include "numafit.clusterRoleBinding" (list . "serve" $role "scheduler") }}
{{- end }}
