apiVersion: v2
name: numafit
description: A second scheduler that sends a pod only where the kubelet will really start it
version: 0.2.0
appVersion: 0.2.0
# For sidecar containers and ValidatingAdmissionPolicy.
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, numa, topology-manager]
