# A Guaranteed pod with a sidecar and an init container. Try: numafit size -f pod.yaml
apiVersion: v1
kind: Pod
metadata:
  name: gateway
spec:
  schedulerName: numafit
  initContainers:
    - name: proxy
      image: proxy:1
      restartPolicy: Always
      resources:
        limits: {cpu: 500m, memory: 256Mi}
    - name: warm-cache
      image: gateway:1
      resources:
        limits: {cpu: 8, memory: 2Gi}
  containers:
    - name: app
      image: gateway:1
      resources:
        limits: {cpu: 6, memory: 8Gi}
