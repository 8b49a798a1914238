"""`numafit agent` on a lab node."""

from pathlib import Path

from tests.lab.control_plane import ControlPlane
from tests.lab.numafit import Numafit

from .node import Node


def agent_flags(node: Node) -> list[str]:
    return [
        f"--node-name={node.name}",
        f"--kubelet-dir={node.kubelet_dir}",
        f"--sys-dir={node.sys_dir}",
    ]


def agent_on(
    control: ControlPlane, node: Node, *flags: str | Path, wait_ready: bool = True
) -> Numafit:
    """To be entered. It can read `/configz` if the node's configuration has a port."""
    kubeconfig = f"--kubeconfig={control.kubeconfig}"
    return Numafit("agent", *agent_flags(node), kubeconfig, *flags, wait_ready=wait_ready)
