"""One round of measuring and publishing, and the loop around it."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from extender.errors import NumafitError
from extender.output import some
from extender.recommender.advisor import Advice, Advisor
from extender.recommender.nodes import RESOURCES, Node
from extender.recommender.publisher import Publisher
from extender.recommender.usage import Key

# Under ordinary Jobs the mark comes and goes every few rounds.
_SURE_AFTER = 3600

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    advice: list[Advice]
    ok: bool  # something was measured, and no patch was refused


@dataclass
class Recommender:
    list_nodes: Callable[[], Iterable[Node]]
    advisor: Advisor
    publisher: Publisher | None = None
    clock: Callable[[], float] = time.time
    _problems: dict[Key, str] = field(default_factory=dict)
    _rough: dict[Key, float] = field(default_factory=dict)  # when each last was

    def run_once(self) -> Outcome:
        nodes = list(self.list_nodes())
        if not nodes:
            log.warning("there is no node to measure")
            return Outcome([], ok=False)
        now = self.clock()
        advice = self.advisor.advise(nodes, now)
        self._log_changes(advice)
        if self.publisher:
            self._log_rough(advice, now)
            if refused := self.publisher.publish(advice, now):
                first = next(iter(refused.values()))
                log.error("cannot annotate %s: %s", some(list(refused)), first)
                return Outcome(advice, ok=False)
        return Outcome(advice, ok=any(each.measured for each in advice))

    def run_forever(self, interval: float, sleep: Callable[[float], None] = time.sleep) -> NoReturn:
        failing = False
        while True:
            started = time.monotonic()
            try:
                self.run_once()
            except NumafitError as error:
                log.error("%s; caps run out unless this is mended", error)
                failing = True
            else:
                if failing:
                    log.info("measuring again")
                failing = False
            sleep(max(interval / 10, interval - (time.monotonic() - started)))

    def _log_changes(self, advice: Sequence[Advice]) -> None:
        """A line for each new cause, however many nodes share it."""
        changes = defaultdict(list)
        problems = {}
        for each in advice:
            name = each.node.name
            for resource, cause in each.problems.items():
                problems[name, resource] = cause
                if self._problems.get((name, resource)) != cause:
                    changes[resource, cause].append(name)
            for resource in each.measured:
                if (name, resource) in self._problems:
                    changes[resource, ""].append(name)
        self._problems = problems
        for (resource, cause), names in changes.items():
            if cause:
                log.warning("no %s measurement for %s: %s", resource, some(names), cause)
            else:
                log.info("%s is measured again on %s", resource, some(names))

    def _log_rough(self, advice: Sequence[Advice], now: float) -> None:
        """The loop prints no table, and a cap does not say how sure it is."""
        listed = {each.node.name for each in advice}
        before = {key: at for key, at in self._rough.items() if key[0] in listed}
        last = before | {(each.node.name, name): now for each in advice for name in each.rough}
        measured = {(each.node.name, name) for each in advice for name in each.measured}
        sure = {key for key in measured & last.keys() if now - last[key] >= _SURE_AFTER}
        self._rough = {key: at for key, at in last.items() if key not in sure}
        for keys, text in (
            (last.keys() - before.keys(), "%s is rough on %s: pods' use is in doubt"),
            (sure, "%s is no longer rough on %s"),
        ):
            for resource in RESOURCES:
                if names := sorted(node for node, name in keys if name == resource):
                    log.info(text, resource, some(names))
