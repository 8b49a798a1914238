"""One page of the zone map."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from extender.scheduling.service import Service
from extender.status.capacity import Capacity, total
from extender.status.cards import Card, card_of
from extender.status.census import SELDOM_NEEDED, Census, Counted, Mark, State, take_census
from extender.status.refusals import Refusals, recent_refusals
from extender.status.search import Query, View
from extender.status.unreadable import Unreadable, unreadable_objects
from extender.status.waiting import Miss, WaitingPods

NODES_ON_A_PAGE = 24
PODS_ON_A_PAGE = 100
_PODS_BESIDE_NODES = 5
_PLACING_TIME = 0.3  # seconds of CPU, after which the pods that a search finds get no zones

_Item = TypeVar("_Item")


class Paging(NamedTuple):
    page: int
    pages: int
    matches: int


class Waiting(NamedTuple):
    total: int  # in the whole cluster
    longest: float
    by_node: Counter[str | None]  # of their nearest miss
    matches: int
    shown: list[Miss]


class ZoneMap(NamedTuple):
    query: Query
    not_ready: list[str]
    missing: list[str]  # the resources that numafit has to do without
    census: Census
    capacity: Capacity
    tags: Counter[State | Mark | None]  # of the nodes that the search finds; None counts them all
    paging: Paging
    cards: list[Card]
    waiting: Waiting
    unreadable: list[Unreadable]
    refusals: Refusals


class ZoneMaps:
    """For one thread at a time."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting = WaitingPods(service)

    def page(self, query: Query) -> ZoneMap:
        service, census = self._service, take_census(self._service)
        about = {query.node} if query.node else {e.name for e in census.nodes if query.is_about(e)}
        in_pool = {each.name for each in census.nodes if each.pool == query.pool}

        def concerns(name: str, node: str | None) -> bool:
            is_named = query.text in name.lower() and not query.node
            return node in about or (is_named and (not query.pool or node in in_pool))

        waiters = self._waiting.all(census)
        sought = [each for each in waiters if concerns(each.pod.full_name, each.nearest)]
        found = list(filter(query.finds, self._paced(census.nodes)))
        if query.view is View.WAITING:
            cards, (paging, listed) = [], _page_of(sought, query.page, PODS_ON_A_PAGE)
        else:
            nodes = (each for each in found if query.state in (None, *each.tags))
            in_order = [e for _, e in sorted((query.order(e), e) for e in self._paced(nodes))]
            paging, shown = _page_of(in_order, query.page, NODES_ON_A_PAGE)
            cards = list(self._cards(shown, query))
            listed = sought[: PODS_ON_A_PAGE if query.node else _PODS_BESIDE_NODES]
        return ZoneMap(
            query,
            service.why_not_ready(),
            [e.name for e in service.watches() if e.missing and e.name not in SELDOM_NEEDED],
            census,
            total(census.pools.values()),
            Counter(tag for each in found for tag in (None, *each.tags)),
            paging,
            cards,
            Waiting(
                len(waiters),
                census.now - waiters[0].since if waiters else 0,
                Counter(each.nearest for each in waiters),
                len(sought),
                [self._waiting.miss(each) for each in listed],
            ),
            [each for each in unreadable_objects(service) if concerns(each.name, each.node)],
            recent_refusals(service, lambda entry: concerns(entry.pod, entry.node)),
        )

    def _cards(self, nodes: Sequence[Counted], query: Query) -> Iterator[Card]:
        give_up = time.thread_time() + _PLACING_TIME
        for node in self._paced(nodes):
            yield card_of(
                self._service,
                node,
                lambda pod: bool(query.node) or query.names(pod),
                whole=bool(query.node),
                places_pods=time.thread_time() < give_up,
            )

    def _paced(self, nodes: Iterable[Counted]) -> Iterator[Counted]:
        for node in nodes:
            self._service.right_of_way.give_way()
            yield node


def _page_of(items: list[_Item], wanted: int, size: int) -> tuple[Paging, list[_Item]]:
    """The nearest page that exists."""
    pages = max(1, -(-len(items) // size))
    page = min(max(wanted, 1), pages)
    return Paging(page, pages, len(items)), items[(page - 1) * size : page * size]
