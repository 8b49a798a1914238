"""Bursts of pods on a real scheduler, controller manager and kubelets, with stale NRTs."""
