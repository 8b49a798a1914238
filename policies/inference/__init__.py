"""Infers what an NRT does not show, from the pods that run on its node.

Two things are hidden: the CPUs and devices that finished init containers still hold, and which
zones' memory is grouped.
"""

from policies.inference.explanation import Explanation
from policies.inference.hidden import can_hide, infer

__all__ = ["Explanation", "can_hide", "infer"]
