# Rendered by deploy/render-manifests: change the chart, not this file.
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: numafit
  labels:
    app.kubernetes.io/name: numafit
    app.kubernetes.io/instance: "numafit"
    app.kubernetes.io/component: webhook
  annotations:
    cert-manager.io/inject-ca-from: numafit-system/numafit-webhook
webhooks:
  - name: schedule.numafit.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # A webhook that is down must not stop anyone from deploying.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: "numafit-system"
        name: numafit-webhook
        path: /mutate
        port: 443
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
