"""Keeps the nodes' caps up to date. The two annotations are all that it ever changes."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from extender.errors import InputError
from extender.kube.client import ApiError, KubeClient
from extender.objects.cap_annotation import (
    CAP_ANNOTATION,
    STATE_ANNOTATION,
    Cap,
    format_cap,
    parse_cap,
)
from extender.recommender.advisor import Advice
from extender.recommender.state import format_state
from policies.reservation import renewal_due
from policies.resources import freeze

_GONE = 404

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Publisher:
    client: KubeClient
    lifetime: float
    window: float  # the usage source's

    def publish(self, all_advice: Iterable[Advice], now: float) -> dict[str, str]:
        """Patch the nodes that need it. Returns why, for each node whose patch was refused."""
        refused = {}
        for advice in all_advice:
            try:
                self._publish(advice, now)
            except ApiError as error:
                if error.status != _GONE:
                    refused[advice.node.name] = str(error)
        return refused

    def _publish(self, advice: Advice, now: float) -> None:
        if not advice.measured:
            return  # the cap runs out
        node = advice.node
        try:
            current = parse_cap(node.cap_text)
        except InputError:
            current = Cap(())
        cap = self._next_cap(advice, current, now)
        changed = cap.amounts != current.amounts
        if not changed and not renewal_due(current.expires, now, self.lifetime):
            return
        annotations = {
            CAP_ANNOTATION: format_cap(cap),
            STATE_ANNOTATION: format_state(advice.estimates, cap),
        }
        self.client.patch(f"/api/v1/nodes/{node.name}", {"metadata": {"annotations": annotations}})
        level, verb = (logging.INFO, "set") if changed else (logging.DEBUG, "renewed")
        log.log(level, "node %s: %s the cap %s", node.name, verb, annotations[CAP_ANNOTATION])

    def _next_cap(self, advice: Advice, current: Cap, now: float) -> Cap:
        amounts = {resource: advice.cap(resource) for resource in advice.measured}
        # Both resources share one expiry, so one that is not measured is dropped when its own
        # lifetime is over. Until then it stays as it is.
        for resource, amount in current.amounts if current.in_force(now) else ():
            last = advice.estimates.get(resource)
            if resource in advice.problems and last and now < last.at + self.lifetime:
                amounts[resource] = min(amount, advice.node.allocatable[resource])
        measured = min(advice.estimates[resource].at for resource in amounts) - self.window
        return Cap(freeze(amounts), now + self.lifetime, measured)
