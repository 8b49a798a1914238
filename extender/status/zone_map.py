"""One page of the zone map."""

from collections import Counter
from typing import NamedTuple

from extender.scheduling.history import Entry
from extender.scheduling.service import Service
from extender.status.cards import Card, card_of
from extender.status.census import Census, State, take_census
from extender.status.refusals import Refusals, recent_refusals

PAGE_SIZE = 24


class Query(NamedTuple):
    text: str = ""  # a part of a node's name, its pool's, or a refused pod's
    state: State | None = None
    node: str = ""  # this node alone, in full
    page: int = 1


class ZoneMap(NamedTuple):
    query: Query  # with a page that exists
    not_ready: list[str]
    missing: list[str]  # the resources that numafit has to do without
    census: Census
    states: Counter[State]
    matches: int
    pages: int
    cards: list[Card]
    refusals: Refusals


def zone_map(service: Service, query: Query) -> ZoneMap:
    census, text = take_census(service), query.text.lower()

    def is_sought(node: str) -> bool:
        if query.node:
            return node == query.node
        return text in node.lower() or text in _pool_of(service, node).lower()

    def concerns(entry: Entry) -> bool:
        return is_sought(entry.node) or (not query.node and text in entry.pod.lower())

    service.right_of_way.give_way()
    names = [
        name
        for name, state in census.states.items()
        if query.state in (None, state) and is_sought(name)
    ]
    names.sort()
    pages = max(1, -(-len(names) // PAGE_SIZE))
    page = min(max(query.page, 1), pages)
    cards = []
    for name in names[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]:
        service.right_of_way.give_way()
        if card := card_of(service, name, whole=bool(query.node)):
            cards.append(card)
    return ZoneMap(
        query._replace(page=page),
        service.why_not_ready(),
        [watch.name for watch in service.watches() if watch.missing],
        census,
        Counter(census.states.values()),
        len(names),
        pages,
        cards,
        recent_refusals(service, concerns),
    )


def _pool_of(service: Service, name: str) -> str:
    info = service.cache.node(name)
    node = info.node if info else None
    return node.pool.name if node and node.pool else ""
