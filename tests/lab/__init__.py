"""Real Kubernetes parts for tests, the demo and benchmarks. See README.md."""

from .api import Api, ApiError, Json
from .binaries import BinaryUnavailableError, find_binary
from .control_plane import ControlPlane, object_path
from .crd import NRT_PATH, nrt_path
from .numafit import Numafit, run_numafit
from .objects import container, fingerprint, make_list, make_node, make_nrt, make_pod
from .process import Daemon, LabError, free_port, wait_for

__all__ = [
    "NRT_PATH",
    "Api",
    "ApiError",
    "BinaryUnavailableError",
    "ControlPlane",
    "Daemon",
    "Json",
    "LabError",
    "Numafit",
    "container",
    "find_binary",
    "fingerprint",
    "free_port",
    "make_list",
    "make_node",
    "make_nrt",
    "make_pod",
    "nrt_path",
    "object_path",
    "run_numafit",
    "wait_for",
]
