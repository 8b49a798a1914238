"""Real kubelets on faked NUMA machines, for testing admission predictions."""

from .agent import agent_flags, agent_on
from .config import KubeletConfig
from .devices import DevicePool
from .isolation import IsolationUnavailableError, isolated
from .machine import GI, MI, Machine
from .nfd import NfdExporter
from .node import Node, Verdict

__all__ = [
    "GI",
    "MI",
    "DevicePool",
    "IsolationUnavailableError",
    "KubeletConfig",
    "Machine",
    "NfdExporter",
    "Node",
    "Verdict",
    "agent_flags",
    "agent_on",
    "isolated",
]
