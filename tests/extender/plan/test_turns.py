"""Pods that must be near one another."""

from itertools import permutations

import pytest

from tests.extender.plan.clusters import moved, near, node, plan, pod

EMPTY = node("b", [], [])


def app(name, cpu, partner=None, suffix="", **more):
    affinity = near("podAffinity", app=partner) if partner else {}
    return pod(name + suffix, cpu, labels={"app": name}, affinity=affinity, **more)


def chain(web, cache, db):
    return [app("web", web, "cache"), app("cache", cache, "db"), app("db", db)]


@pytest.mark.parametrize("sizes", [*permutations((1, 2, 3))], ids=str)
def test_a_chain_is_placed_from_its_end(tmp_path, sizes):
    pods = chain(*sizes)

    drain = plan(tmp_path, node("a", pods, []) + EMPTY, "drain", "a")
    nodes = plan(tmp_path, node("a", [], []), "nodes", "--like=a", manifest=pods)

    assert (drain["stranded"], drain["strandedAtWorst"], drain["complete"]) == ([], 0, True)
    assert (nodes["nodesNeeded"], nodes["complete"]) == (0, True)


def test_a_chain_moves_from_its_end(tmp_path):
    objects = node("a", chain(3, 2, 1), [pod("full", 8, owner="")])
    objects += node("b", [pod("u", 1, owner="")], [pod("v", 1, owner="")])

    answer = plan(tmp_path, objects, "moves", manifest=pod("w", 8))

    assert list(moved(answer)) == ["db", "cache", "web"]


def test_partners_spread_over_as_many_new_nodes_as_it_takes(tmp_path):
    pods = [app("db", 1), app("cache", 8, "db")]

    answer = plan(tmp_path, node("a", [], []), "nodes", "--like=a", "--replicas=5", manifest=pods)

    assert answer["nodesNeeded"] == 4


def test_a_ring_starts_with_the_pod_whose_partner_runs_elsewhere(tmp_path):
    ring = node("a", [app("x", 3, "y"), app("y", 2, "z"), app("z", 1, "x")], [])

    beside = plan(tmp_path, ring + node("b", [app("x", 1, suffix="2")], []), "drain", "a")
    alone = plan(tmp_path, ring + EMPTY, "drain", "a")

    assert (beside["stranded"], beside["strandedAtWorst"]) == ([], 0)
    assert (len(alone["stranded"]), alone["complete"]) == (3, False)
