# Sends `numafit webhook` the objects whose names can keep their pods from starting.
# Set clientConfig.caBundle to the CA that signed the webhook's certificate. See docs/webhook.md.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: numafit
webhooks:
  - name: hostnames.numafit.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # A webhook that is down must not stop anyone from deploying.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        namespace: numafit-system
        name: numafit-webhook
        path: /validate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, numafit-system]
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [replicationcontrollers]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [daemonsets, deployments, replicasets, statefulsets, statefulsets/scale]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [cronjobs, jobs]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      # An FQDN as hostname, numbered pods of a CronJob, a name with no room for a hash, or a
      # StatefulSet that grows.
      - name: a-name-can-be-too-long
        expression: |
          object.spec.?setHostnameAsFQDN.orValue(false) ||
          object.spec.?template.?spec.?setHostnameAsFQDN.orValue(false) ||
          object.spec.?jobTemplate.?spec.?template.?spec.?setHostnameAsFQDN.orValue(false) ||
          object.spec.?jobTemplate.?spec.?completionMode.orValue('') == 'Indexed' ||
          (request.kind.kind == 'StatefulSet' && size(object.metadata.name) > 52) ||
          (request.kind.kind in ['DaemonSet', 'Deployment'] && size(object.metadata.name) > 242) ||
          (request.kind.kind == 'Scale' &&
            object.spec.?replicas.orValue(0) > oldObject.spec.?replicas.orValue(0))
