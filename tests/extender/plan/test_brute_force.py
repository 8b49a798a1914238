"""Plans on small random clusters, beside a search that shares no code with them."""

import random
from functools import cache
from itertools import combinations, count

import pytest

from tests.extender.plan.clusters import needs, node, plan, pod

CPUS, GPUS, SEEDS = 8, 2, range(60)
EMPTY = ((CPUS, GPUS),) * 2


def cluster(rng, nodes):
    """By node and zone, the pods."""
    names, zones = (f"p{n}" for n in count()), {}
    for name in "abcd"[:nodes]:
        zones[name] = [[], []]
        for zone in zones[name]:
            for _ in range(rng.randint(1, 3)):
                each = pod(next(names), rng.randint(1, 4), int(rng.random() < 0.3))
                zone += [each] * (min(left([*zone, each])) >= 0)
    return zones


def objects(zones):
    return [each for name in zones for each in node(name, *zones[name], gpu=GPUS)]


def left(pods):
    return CPUS - sum(needs(e)[0] for e in pods), GPUS - sum(needs(e)[1] for e in pods)


def admitted(free, each):
    """The kubelet takes the lowest zone with room."""
    cpu, gpu = needs(each)
    for index, (cpus, gpus) in enumerate(free):
        if cpu <= cpus and gpu <= gpus:
            return (*free[:index], (cpus - cpu, gpus - gpu), *free[index + 1 :])
    return None


def most_placed(nodes, pods):
    """In any order, so any zone can be reached."""
    return _most(tuple(sorted(zone for each in nodes for zone in each)), tuple(map(needs, pods)))


@cache
def _most(zones, pods):
    if not pods:
        return 0
    (cpu, gpu), best = pods[0], _most(zones, pods[1:])
    for index, (cpus, gpus) in enumerate(zones):
        if best < len(pods) and cpu <= cpus and gpu <= gpus:
            after = sorted([*zones[:index], (cpus - cpu, gpus - gpu), *zones[index + 1 :]])
            best = max(best, 1 + _most(tuple(after), pods[1:]))
    return best


def free_on(zones, but=""):
    return [tuple(map(left, each)) for name, each in zones.items() if name != but]


def fewest_moves(zones, wanted):
    for size in range(7):
        for name, own in zones.items():
            for chosen in combinations([*own[0], *own[1]], size):
                free = tuple(left([e for e in zone if e not in chosen]) for zone in own)
                if admitted(free, wanted) and most_placed(free_on(zones, name), chosen) == size:
                    return size
    return None


@pytest.mark.parametrize("seed", SEEDS)
def test_moves_are_the_fewest_and_work_in_their_order(tmp_path, seed):
    rng = random.Random(seed)
    zones, wanted = cluster(rng, rng.randint(2, 4)), pod("w", rng.randint(6, 8), rng.randint(0, 2))

    answer = plan(tmp_path, objects(zones), "moves", manifest=wanted)

    assert answer["complete"]
    assert (len(answer["moves"]) if answer["fits"] else None) == fewest_moves(zones, wanted)
    free = dict(zip(zones, free_on(zones), strict=True))
    for move in answer["moves"]:
        own = zones[move["from"]]
        (each,) = (e for e in own[0] + own[1] if f"default/{e['metadata']['name']}" == move["pod"])
        own[each in own[1]].remove(each)
        free |= {move["from"]: tuple(map(left, own)), move["to"]: admitted(free[move["to"]], each)}
        assert free[move["to"]]
    assert not answer["fits"] or admitted(free[answer["node"]], wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_new_nodes_are_the_fewest(tmp_path, seed):
    rng = random.Random(seed)
    zones, replicas = cluster(rng, rng.randint(1, 2)), rng.randint(1, 3)
    kinds = [pod(f"w{n}", rng.randint(2, 7), rng.randint(0, 1)) for n in range(rng.randint(1, 3))]

    answer = plan(
        tmp_path, objects(zones), "nodes", "--like=a", f"--replicas={replicas}", manifest=kinds
    )

    pods, free = kinds * replicas, free_on(zones)
    fewest = next(n for n in count() if most_placed(free + [EMPTY] * n, pods) == len(pods))
    assert (answer["nodesNeeded"], answer["complete"]) == (fewest, True)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drain_strands_the_fewest(tmp_path, seed):
    rng = random.Random(seed)
    zones = cluster(rng, rng.randint(2, 4))

    answer = plan(tmp_path, objects(zones), "drain", "a")

    pods = zones["a"][0] + zones["a"][1]
    assert len(answer["moves"]) == most_placed(free_on(zones, "a"), pods)
    assert len(answer["moves"]) + len(answer["stranded"]) == len(pods)
    assert answer["strandedAtWorst"] >= len(answer["stranded"])
