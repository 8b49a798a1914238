# Rendered by deploy/render-manifests: change the chart, not this file.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderesourcetopologies.topology.node.k8s.io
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
              type: array
              items:
                type: object
                required: [name, value]
                properties:
                  name: {type: string}
                  value: {type: string}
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
                    type: array
                    items:
                      type: object
                      required: [name, value]
                      properties:
                        name: {type: string}
                        value: {type: string}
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
