# A kubeadm patch: adds numafit to the scheduler's static pod. Set numafit's image first.
spec:
  containers:
    - name: kube-scheduler
      args: [--config=/etc/kubernetes/numafit/scheduler-config.yaml]
      # numafit's port. If it hangs, the kubelet stops this scheduler and another takes the lease.
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 8889, path: /healthz, scheme: HTTP}
        periodSeconds: 5
        timeoutSeconds: 4
        failureThreshold: 3
      volumeMounts:
        - {name: numafit, mountPath: /etc/kubernetes/numafit, readOnly: true}
    - name: numafit
      image: YOUR-NUMAFIT-IMAGE:0.2.0
      args:
        - serve
        - --kubeconfig=/etc/kubernetes/scheduler.conf
        - --config=/etc/kubernetes/numafit/numafit.yaml
        - --bind=127.0.0.1:8888
        - --tls-cert=/etc/kubernetes/numafit/server.crt
        - --tls-key=/etc/kubernetes/numafit/server.key
        - --client-ca=/etc/kubernetes/numafit/ca.crt
        - --status-bind=127.0.0.1:8889
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 8889, path: /healthz}
        periodSeconds: 10
        timeoutSeconds: 4
        failureThreshold: 6
      resources:
        requests: {cpu: 250m, memory: 256Mi}
      securityContext:
        runAsUser: 0 # only root can read scheduler.conf
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
        - {name: numafit, mountPath: /etc/kubernetes/numafit, readOnly: true}
        # The client library writes the kubeconfig's certificates to files.
        - {name: scratch, mountPath: /tmp}
  volumes:
    - name: numafit
      hostPath: {path: /etc/kubernetes/numafit, type: Directory}
    - name: scratch
      emptyDir: {medium: Memory, sizeLimit: 16Mi}
