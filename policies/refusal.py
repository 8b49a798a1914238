"""Why a pod does not go to a node."""

from enum import StrEnum
from typing import NamedTuple


class Code(StrEnum):
    # What the kubelet would answer, in its own words.
    TOPOLOGY_AFFINITY = "TopologyAffinityError"
    SMT_ALIGNMENT = "SMTAlignmentError"
    UNEXPECTED_ADMISSION = "UnexpectedAdmissionError"
    EMPTY_SHARED_POOL = "EmptyPodSharedPoolError"
    POD_LEVEL_UNSUPPORTED = "PodLevelResourcesNotSupported"
    # The node as a whole.
    NODE_TOTAL = "InsufficientAllocatable"
    ALLOCATABLE_CAP = "AllocatableCapped"
    RUNTIME_HANDLER = "RuntimeHandlerMissing"
    TOO_MANY_ZONES = "TooManyZones"
    KUBELET_STALLS = "KubeletWouldStall"
    NOMINATED = "HeldForNominatedPod"
    HELD = "HeldForWaitingPod"
    # The pod's gang, whatever the node.
    GANG_INCOMPLETE = "GangIncomplete"
    GANG_DOES_NOT_FIT = "GangDoesNotFit"
    GANG_BACKOFF = "GangBackoff"
    GANG_INVALID = "GangInvalid"
    # Doubts: each has an end.
    ADMISSION_ORDER = "WaitingForKubelet"
    ZONES_UNCERTAIN = "ZonesUncertain"
    KUBELET_REFUSED = "KubeletRefused"
    KUBELET_DOWN = "KubeletDown"
    REBOOTED = "NodeRebooted"
    AWAITING_TOPOLOGY = "AwaitingTopology"
    UNREADABLE_TOPOLOGY = "UnreadableTopology"


class Refusal(NamedTuple):
    code: Code
    resource: str = ""  # the one that is short, where one can be named
    needed: int = 0
    free: tuple[int, ...] = ()  # in each zone, or one figure for the whole node
    container: str = ""  # empty when the pod is judged as a whole
