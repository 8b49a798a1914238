"""The namespace that kubectl would use."""

from contextlib import suppress
from pathlib import Path

from kubernetes import config

from extender.kube.credentials import choose_kubeconfig

_OF_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def default_namespace(kubeconfig: str | None, context: str | None) -> str:
    """Call it after `connect`, which reports what is wrong with a kubeconfig."""
    path = choose_kubeconfig(kubeconfig, context)
    if path is None:
        with suppress(OSError):
            return _OF_SERVICE_ACCOUNT.read_text().strip() or "default"
        return "default"
    merged = config.kube_config.KubeConfigMerger(path).config
    loader = config.kube_config.KubeConfigLoader(merged, active_context=context)
    return str(loader.current_context["context"].get("namespace") or "default")
