"""What numafit cannot do, in the words that `explain` and `doctor` both use."""

AUTOSCALER_LIMIT = (
    "The cluster autoscaler ignores extenders: it adds no node for a pod that only numafit refuses."
)
DRA_LIMIT = (
    "DRA devices (resourceClaims) are neither counted nor aligned to NUMA zones; "
    "numafit zones --misaligned finds those that are far from their pod's CPUs."
)
CAP_LIMIT = "Only numafit enforces the allocatable cap: another scheduler's pods ignore it."
