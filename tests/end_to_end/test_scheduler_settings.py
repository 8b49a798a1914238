"""Scheduler configurations other than the shipped one."""

from collections import Counter

from policies.refusal import Code

from .stage import PLACEMENT, cpus


def test_with_whole_nodes_in_each_call(stage):
    stage.schedule(nodeCacheCapable=False)
    stage.add("split", 5, 5)
    stage.add("spans", 5, 5, policy="best-effort")
    stage.add("whole", 0, 6)
    assert stage.control.wait_bound(stage.submit(cpus("scored", 6))) == "whole"

    pinned = cpus("refused", 6, nodeSelector={"kubernetes.io/hostname": "split"})
    stage.park(Code.TOPOLOGY_AFFINITY, stage.control.create(pinned))
    stage.report("split", 5, 6)
    assert stage.control.wait_bound(pinned, timeout=20) == "split"


def test_without_the_bind_verb_the_watch_keeps_the_cache(stage):
    stage.schedule(bindVerb="")
    for name in ("one", "two"):
        stage.add(name, 16, 16, size=16, pods=[])
    nodes = Counter()
    for index in range(8):
        pod = stage.submit(cpus(f"paced-{index}", 6))
        nodes[stage.control.wait_bound(pod)] += 1
    assert nodes == {"one": 4, "two": 4}
    assert PLACEMENT not in stage.annotations(pod)
    assert stage.proxy.seen("POST .*/binding") == []
    stage.wait_refused(stage.submit(cpus("one-too-many", 6)), Code.TOPOLOGY_AFFINITY)
