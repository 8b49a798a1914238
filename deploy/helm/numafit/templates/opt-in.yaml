{{- if include "numafit.optsIn" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "numafit.registrationMetadata" . | nindent 2 }}
webhooks:
  - name: schedule.numafit.dev
    {{- include "numafit.callWebhook" (list . "/mutate") | nindent 4 }}
    namespaceSelector:
      matchLabels: {numafit.dev/schedule: "true"}
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    # The webhook leaves all that follows alone too. This way, such pods never wait for it.
    objectSelector:
      matchExpressions:
        - {key: numafit.dev/schedule, operator: NotIn, values: ["false"]}
        - {key: app.kubernetes.io/name, operator: NotIn, values: [numafit]}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    matchConditions:
      # The API server fills in this name before it calls any webhook.
      - name: names-no-scheduler
        expression: object.spec.?schedulerName.orValue('') in ['', 'default-scheduler']
      - name: names-no-node
        expression: |
          object.spec.?nodeName.orValue('') == '' &&
          !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet')
{{- end }}
