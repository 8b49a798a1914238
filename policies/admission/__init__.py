"""The kubelet's admission: hints, merge, policy, scope and allocation."""

from policies.admission.exporters import published
from policies.admission.occupancy import force, hold_startup, occupy, release
from policies.admission.scope import admit
from policies.admission.shortcut import Admitter, prepare

__all__ = [
    "Admitter",
    "admit",
    "force",
    "hold_startup",
    "occupy",
    "prepare",
    "published",
    "release",
]
