# kubeadm's own scheduler, asking the numafit in its static pod. See docs/install.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
percentageOfNodesToScore: 100
extenders:
  # The pod shares the host's network, so loopback is not private: both ends show certificates.
  - urlPrefix: https://127.0.0.1:8888
    tlsConfig:
      caFile: /etc/kubernetes/numafit/ca.crt
      certFile: /etc/kubernetes/numafit/client.crt
      keyFile: /etc/kubernetes/numafit/client.key
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    preemptVerb: preempt
    weight: 5
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 30s
