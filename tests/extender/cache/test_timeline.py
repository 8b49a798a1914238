"""The timeline in docs/ledger.md."""

from tests.rig import Rig, cpus, machine, on


def chances(rig):
    rig.cache.catch_up()
    possibilities = rig.cache.view("n").estimate.possibilities
    return {(z.free[0][0] // 1000, z.free[0][1] // 1000): round(p, 2) for z, p, _ in possibilities}


def test_one_node_and_three_pods():
    rig, split = Rig(*machine("n", 8, 8, pods=[])), {(5, 4): 0.65, (8, 1): 0.35}
    a = rig.bound(cpus("a", 6))
    rig.wait(4)
    rig.bound(cpus("b", 4))
    rig.wait(15)
    c = rig.bound(cpus("c", 3), phase="Pending")
    assert rig.free() == {(2, 1)}

    rig.wait(0.1)
    rig.put(on("n", a, "Succeeded"), on("n", c), large := cpus("large", 7))
    assert chances(rig) == split
    assert [rig.refusal(each) for each in (cpus("small", 5), large)] == [None, "ZonesUncertain"]

    rig.wait(4)
    assert rig.refusal(large) == "TopologyAffinityError"

    rig.put(machine("n", 2, 4, pods="ab")[1])
    assert (chances(rig), rig.nudges()) == (split, [])

    rig.put(machine("n", 8, 1, pods="bc")[1])
    assert (rig.free(), rig.nudges()) == ({(8, 1)}, ["large"])
