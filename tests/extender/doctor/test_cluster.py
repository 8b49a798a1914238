import pytest

from tests.commands import numafit, saved
from tests.lab import wait_for
from tests.lab.objects import make_node, make_nrt, make_pod
from tests.rig import START, cpu_zones, cpus, machine, on, stamp

CAP = "numafit.dev/allocatable"


def running(name, since=START, node="n", **status):
    return on(node, cpus(name, 1), startTime=stamp(since), **status)


@pytest.fixture
def doctor(tmp_path):
    def run(objects, *flags, pools=()):
        snapshot = saved(tmp_path / "cluster.json", list(objects))
        config = saved(tmp_path / "config.json", {"nodePools": pools})
        return numafit("doctor", "--snapshot", snapshot, "--config", config, *flags)

    return run


def problems(result):
    found = [each for each in result.json if each["level"] == "problem"]
    assert result.status == bool(found)
    assert all(each["fix"] for each in found)
    return [f"{each['check']}: {each['message']} {each['objects']}" for each in found]


NODE, NRT = machine("n", 8, 8)
WITH_GPU = make_node("n", {"cpu": 16, "example.com/gpu": 2, "example.com/gone": 0})
MISTAKES = {
    "no-nodes": ([], [], "nrt: no Node was found"),
    "no-nrt": ([NODE, NRT, make_node("bare", {})], [], "with no NUMA check ['bare']"),
    "no-policy": ([NODE, {**NRT, "attributes": []}], [], "names no topology manager policy"),
    "empty-zones": ([NODE, make_nrt("n", [{"cpu": 0}])], [], "nothing allocatable"),
    "nrt-of-an-earlier-node": (
        [
            {**NODE, "metadata": {"name": "n", "uid": "new"}},
            {**NRT, "metadata": {"name": "n", "ownerReferences": [{"kind": "Node", "uid": "old"}]}},
        ],
        [],
        "from an earlier Node",
    ),
    "malformed-nrt": ([NODE, make_nrt("n", [{"cpu": "lots"}])], [], "'lots' is not a quantity"),
    "misspelt-kind": ([NODE, {**NRT, "kind": "noderesourcetopology"}], [], "write NodeResourceT"),
    "misspelt-resource": ([NODE, make_nrt("n", [{"CPU": 8}])], [], "got 'CPU'; write cpu"),
    "malformed-cap": (machine("n", 8, annotations={CAP: "{cpu"}), [], "cap of 1 node is ignored"),
    "device": ([WITH_GPU, NRT], [], "devices: example.com/gpu is allocatable on 1 node"),
    "fingerprint": ([*machine("n", 7, 8, pods=["x"]), running("a")], [], "matches no set"),
    "stopped-exporter": (
        [*machine("n", 8, 8, pods=[]), running("a"), running("b", START + 301)],
        [],
        "seems to have stopped",
    ),
    "unmatched-pool": (
        [NODE, NRT],
        [{"name": "g", "selector": {"a": "b"}}],
        "g in nodePools matches no",
    ),
    "shadowed-pool": ([NODE, NRT], [{"name": "all"}, {"name": "late"}], "all comes before it"),
    "pool-policy": (
        [NODE, NRT],
        [{"kubelet": {"topologyManagerPolicy": "restricted"}}],
        "says single",
    ),
    "pool-scope": ([NODE, NRT], [{"kubelet": {"topologyManagerScope": "pod"}}], "says container"),
    "pool-memory": ([NODE, NRT], [{"kubelet": {"memoryManagerPolicy": "Static"}}], "has no memory"),
    "pool-cpu": (machine("n", 2, 8), [{"kubelet": {"cpuManagerPolicy": "none"}}], "has pinned cpu"),
    "pool-sockets": ([NODE, NRT], [{"zonesPerSocket": 4}], "has 2 zones"),
}


@pytest.mark.parametrize(("objects", "pools", "expected"), MISTAKES.values(), ids=MISTAKES)
def test_each_mistake_is_found_once(doctor, objects, pools, expected):
    (found,) = problems(doctor(objects, "-o", "json", pools=pools))
    assert expected in found


def exclusive_only():
    node, nrt = machine("n", 7, 8, pods=["a"])
    nrt["attributes"][-1]["value"] = "with-exclusive-resources"
    return [node, nrt, running("a"), on("n", make_pod("shared", {"cpu": "100m"}))]


HEALTHY = {
    "matching": [*machine("n", 7, 8, pods=["a"]), running("a")],
    "lagging": [*machine("n", 7, 8, pods=["a"]), running("a"), running("b", START + 999)],
    "finished-pod-still-listed": [*machine("n", 8, 8, pods=["a"]), running("a", phase="Succeeded")],
    "exclusive-only": exclusive_only(),
    "control-plane": [
        NODE,
        NRT,
        make_node("c", {}, labels={"node-role.kubernetes.io/control-plane": ""}),
    ],
    "stray-nrt": [NODE, NRT, make_nrt("gone", cpu_zones(8))],
    "one-mismatch-among-many": [
        each for index in range(11) for each in machine(f"n{index}", 8, pods=[] if index else ["x"])
    ],
}


@pytest.mark.parametrize("objects", HEALTHY.values(), ids=HEALTHY)
def test_no_false_alarm(doctor, objects):
    assert problems(doctor(objects, "-o", "json")) == []


def test_text_has_the_fix_and_a_check_can_be_ignored(doctor):
    status, out, _ = doctor([WITH_GPU, NRT])
    assert status == 1
    assert "\n  n\n  fix: restart the exporter" in out
    assert "1 problem found. Examined: 1 node, 1 NRT and 0 pods." in out
    assert doctor([WITH_GPU, NRT], "--ignore", "devices").status == 0


def test_limits_are_notes_and_name_what_they_concern(doctor):
    status, out, _ = doctor(
        [
            *machine("n", 8, 8, annotations={CAP: '{"cpu": "9"}'}),
            on("n", make_pod("foreign", {}, schedulerName="volcano")),
            on("n", make_pod("claimer", {}, resourceClaims=[{"name": "gpu"}])),
            make_pod("cluster-autoscaler-1", {}),
        ]
    )
    assert status == 0
    for said in ("default/cluster-autoscaler-1", "default/claimer", "run 1 pod of volcano."):
        assert said in out
    plain = doctor([NODE, NRT]).out
    assert "DRA" not in plain
    assert "allocatable cap" not in plain


def test_rights_and_the_crd_on_a_real_api_server(control):
    control.create(
        NODE, NRT, {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "s"}}
    )

    def doctor(*flags, kubeconfig=control.kubeconfig):
        return numafit("doctor", "--kubeconfig", kubeconfig, "-o", "json", *flags)

    assert problems(doctor()) == []
    as_account = ("--service-account", "default/s")
    missing = [each for each in doctor(*as_account).json if each["check"] == "rbac"]
    assert [each["level"] for each in missing] == ["problem"] * 8 + ["note"] * 2
    own = problems(doctor(kubeconfig=control.kubeconfig_for_service_account("s")))
    assert len(own) == 9
    assert "were skipped" in own[-1]

    # The fixes, pasted as they are, are enough.
    rules = "".join(f"\n- {each['fix'].partition('it: ')[2]}" for each in missing)
    head = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: s}"
    control.kubectl("create", "-f", "-", stdin=f"{head}\nrules:{rules}")
    control.kubectl(
        "create", "clusterrolebinding", "s", "--clusterrole=s", "--serviceaccount=default:s"
    )
    wait_for(lambda: not problems(doctor(*as_account)), "the new rights")

    control.remove_nrt_crd()
    (found,) = problems(doctor())
    assert found.startswith("crd: ")
