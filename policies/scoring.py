"""Scores a node from the placement that the kubelet is predicted to choose."""

from enum import StrEnum
from typing import NamedTuple

from policies.resources import CPU, MEMORY, Amounts

MAX_SCORE = 10


class Strategy(StrEnum):
    LEAST_NUMA_NODES = "LeastNUMANodes"
    MOST_ALLOCATED = "MostAllocated"
    LEAST_ALLOCATED = "LeastAllocated"
    BALANCED_ALLOCATION = "BalancedAllocation"


class Scoring(NamedTuple):
    strategy: Strategy = Strategy.LEAST_NUMA_NODES
    weights: Amounts = ((CPU, 1), (MEMORY, 1))
