{{- define "numafit.attributesSchema" -}}
type: array
items:
  type: object
  required: [name, value]
  properties:
    name: {type: string}
    value: {type: string}
{{- end -}}

{{- $agent := include "numafit.agentValues" . | fromYaml }}
{{- if and $agent.enabled $agent.createCRD }}
{{- $name := "noderesourcetopologies.topology.node.k8s.io" }}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
{{- $notes := dig "metadata" "annotations" dict $found }}
{{- $owner := list (get $notes "meta.helm.sh/release-namespace") (get $notes "meta.helm.sh/release-name") }}
{{- /* One that this release made stays in it, so that upgrades and rollbacks find it there. */}}
{{- $isOurs := deepEqual $owner (list .Release.Namespace .Release.Name) }}
{{- if or $isOurs (not (or $found (include "numafit.hasCRD" .))) -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  annotations:
    # The API server requires this of a group under k8s.io.
    api-approved.kubernetes.io: unapproved, numafit's own schema for this API
    # Deleting it would delete every NRT, also those that others write or read.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  group: topology.node.k8s.io
  scope: Cluster
  names:
    kind: NodeResourceTopology
    plural: noderesourcetopologies
    shortNames: [node-res-topo]
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The NUMA zones of the node with this name, and what is free in each.
          type: object
          required: [zones]
          properties:
            attributes:
              description: Facts about the whole node, such as its topology manager's policy.
              {{- include "numafit.attributesSchema" . | nindent 14 }}
            topologyPolicies:
              description: The policy and scope, as older exporters give them.
              type: array
              items: {type: string}
            zones:
              type: array
              items:
                type: object
                required: [name, type]
                properties:
                  name: {type: string}
                  type: {type: string}
                  parent: {type: string}
                  attributes:
                    {{- include "numafit.attributesSchema" . | nindent 20 }}
                  costs:
                    description: The distance to each zone.
                    type: array
                    items:
                      type: object
                      required: [name, value]
                      properties:
                        name: {type: string}
                        value: {type: integer, format: int64}
                  resources:
                    type: array
                    items:
                      type: object
                      required: [name, capacity, allocatable, available]
                      properties:
                        name: {type: string}
                        capacity:
                          description: All that the zone has.
                          x-kubernetes-int-or-string: true
                        allocatable:
                          description: What pods may have of that.
                          x-kubernetes-int-or-string: true
                        available:
                          description: What no pod holds of that.
                          x-kubernetes-int-or-string: true
{{- end }}
{{- end }}
