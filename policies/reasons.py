"""What the scheduler is told for each refusal code.

A text that changes between calls makes the scheduler retry in a hot loop, so these hold no
figures. `numafit explain` has those. A gang's sentence gets counts, which change slowly.
"""

from policies.refusal import Code

PREFIX = "numafit: "

MEANING = {
    Code.TOPOLOGY_AFFINITY: "the NUMA zones cannot hold the pod",
    Code.SMT_ALIGNMENT: "the pod's CPUs cannot be whole physical cores",
    Code.UNEXPECTED_ADMISSION: "the kubelet could not allocate the pod's CPUs, memory or devices",
    Code.EMPTY_SHARED_POOL: "the pod-level resources leave nothing for the containers that share",
    Code.POD_LEVEL_UNSUPPORTED: "the kubelet cannot run the pod with its pod-level resources",
    Code.NODE_TOTAL: "too little is left of the node's allocatable",
    Code.ALLOCATABLE_CAP: "too little is left under the node's allocatable cap",
    Code.RUNTIME_HANDLER: "the node lacks the pod's runtime handler",
    Code.TOO_MANY_ZONES: "the pod would span more NUMA zones than can be checked",
    Code.KUBELET_STALLS: "the kubelet has too many NUMA zones to finish admitting the pod",
    Code.NOMINATED: "the room is held for a pod that is nominated to the node",
    Code.HELD: "the room is held for a waiting pod that goes first",
    Code.GANG_INCOMPLETE: "the pod's gang waits for its members",
    Code.GANG_DOES_NOT_FIT: "the pod's gang waits for room",
    Code.GANG_BACKOFF: "the pod's gang waits to be tried again",
    Code.GANG_INVALID: "the pod's gang is not valid",
    Code.ADMISSION_ORDER: "waiting for the kubelet to admit or release other pods first",
    Code.ZONES_UNCERTAIN: "waiting to learn which NUMA zones are free",
    Code.KUBELET_REFUSED: "the kubelet has just refused a pod like this one",
    Code.KUBELET_DOWN: "the kubelet does not answer, or is still starting",
    Code.REBOOTED: "the node has rebooted and not reported its resources since",
    Code.AWAITING_TOPOLOGY: "the node is new and has no NodeResourceTopology yet",
    Code.UNREADABLE_TOPOLOGY: "the node's NodeResourceTopology cannot be read",
}
SENTENCES = {code: f"{PREFIX}{meaning} ({code})" for code, meaning in MEANING.items()}

# A pod that one of these has held for a few seconds gets the likeliest verdict.
BRIEF_DOUBTS = frozenset({Code.ADMISSION_ORDER, Code.ZONES_UNCERTAIN})

ZONE_SHORTAGES = frozenset({Code.TOPOLOGY_AFFINITY, Code.SMT_ALIGNMENT, Code.UNEXPECTED_ADMISSION})
# Of the pod and the kubelet, and no shortage that a figure would show.
NEVER_ADMITTED = (Code.EMPTY_SHARED_POOL, Code.POD_LEVEL_UNSUPPORTED, Code.KUBELET_STALLS)
HOLDS = frozenset({Code.NOMINATED, Code.HELD})
GANG_WAITS = (Code.GANG_INCOMPLETE, Code.GANG_DOES_NOT_FIT, Code.GANG_BACKOFF, Code.GANG_INVALID)

# Evicting pods for this one pod would not help.
UNRESOLVABLE = frozenset(
    {
        *NEVER_ADMITTED,
        Code.RUNTIME_HANDLER,
        Code.KUBELET_DOWN,
        Code.REBOOTED,
        Code.AWAITING_TOPOLOGY,
        Code.UNREADABLE_TOPOLOGY,
        *GANG_WAITS,
    }
)
