import pytest
import yaml
from hypothesis import given

from extender.config.model import Config
from extender.doctor.kubelets import ask_kubelets, check_kubelets
from extender.doctor.replicas import Lease
from extender.doctor.survey import Survey
from extender.fields import Fields
from extender.kube.credentials import Credentials
from extender.kube.node_proxy import NodeProxy
from extender.scheduling.gangs.roll import Wait
from extender.terminal import Progress
from policies.reasons import SENTENCES
from policies.refusal import Code
from tests.commands import numafit, saved
from tests.damage import damaged
from tests.lab import wait_for
from tests.lab.agent_nrt import agent_nrt
from tests.lab.control_plane import SCHEDULER_CONFIG
from tests.lab.objects import make_node, make_nrt, make_pod
from tests.rig import START, Rig, cpu_zones, cpus, machine, on, stamp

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
BUSY = machine("n", 6, 8)
NIC, GPU = "example.com/nic", "example.com/gpu"
WHOLE_CORES = {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
ODD = on("n", cpus("odd", 1), "Failed", reason="SMTAlignmentError")


def offering(*resources, name="n"):
    return make_node(name, {"cpu": 16, **dict.fromkeys(resources, 2)})


def placed_by(scheduler, phase="Running", name="a", **status):
    return on("n", cpus(name, 1, schedulerName=scheduler), phase, **status)


def with_agent(name, **kubelet):
    settings = {"topologyManagerPolicy": "single-numa-node", "cpuManagerPolicy": "static"}
    return agent_nrt(name, [{"cpu": 8000}] * 2, {}, settings | kubelet)


def serving(phase, **status):
    serve = {"name": "numafit", "image": "i", "args": ["serve"]}
    return on("n", make_pod("scheduler", [serve], schedulerName="other"), phase, **status)


def with_gpus(name, *listed, healthy=8):
    node = make_node(name, {"cpu": 16, GPU: 8})
    node["status"]["allocatable"] = node["status"]["allocatable"] | {GPU: str(healthy)}
    return [node, make_nrt(name, [{"cpu": 8, GPU: each} for each in listed])]


def untried(scheduler, age, name="w", **status):
    pod = make_pod(name, {}, schedulerName=scheduler) | {"status": {"phase": "Pending", **status}}
    pod["metadata"]["creationTimestamp"] = stamp(START - age)
    return pod


NOW = untried("other", 0, "new")  # a snapshot is as old as its newest pod
JUST_TRIED = [{"type": "PodScheduled", "status": "False", "lastTransitionTime": stamp(START)}]

MISTAKES = {
    "half-the-gpus": ([*with_gpus("n", 4, 0), *with_gpus("m", 4, 4)], [], "only some of its 8"),
    "untried": ([NODE, NRT, NOW, untried("numafit", 99)], [], "schedulerName: numafit ['default/w"),
    "no-such-scheduler": ([NODE, NRT, NOW, untried("numa", 99)], [], "no scheduler has tried 1"),
    "lost-device": (
        [offering(NIC), NRT, offering(NIC, name="m"), make_nrt("m", [{"cpu": 8, NIC: 1}] * 2)],
        [],
        f"devices: {NIC} is allocatable on 1 node whose NRT lacks it",
    ),
    "lost-gpu-beside-kvm": ([offering(GPU, "devices.kubevirt.io/kvm"), NRT], [], f"devices: {GPU}"),
    "bypass": ([*BUSY, placed_by("volcano")], [], "bypass: volcano bypasses numafit"),
    "bypass-refused": (
        [NODE, NRT, placed_by("default-scheduler", "Failed", reason="TopologyAffinityError")],
        [],
        "The kubelet refused 1 ['default/a']",
    ),
    "whole-cores-no-pool": ([NODE, NRT, ODD], [], "SMTAlignmentError, such as default/odd"),
    "whole-cores-no-threads": ([NODE, NRT, ODD], [{"kubelet": WHOLE_CORES}], "no pool explains"),
    "whole-cores-no-option": ([NODE, NRT, ODD], [{"threadsPerCore": 2}], "no pool explains"),
    "typo": ([NODE, NRT], [{"kubelet": WHOLE_CORES | {"cpuManagerPolcy": "x"}}], "did you mean"),
    "nothing-read": ([NODE, NRT], [{"kubelet": {"kind": "MachineConfig"}}], "nothing was read"),
    "replica-down": ([NODE, NRT, serving("Pending")], [], "no numafit replica is running"),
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


def bound_by_numafit(scheduler):
    return Rig(NODE, NRT).bound(cpus("b", 1, schedulerName=scheduler))


def owned(pod, kind):
    pod["metadata"]["ownerReferences"] = [{"kind": kind, "name": "n"}]
    return pod


HEALTHY = {
    "gpus-partly-zoneless": [*with_gpus("n", 4, 0), *with_gpus("m", 4, 0)],
    "unhealthy-gpus-left-out": [*with_gpus("n", 4, 2, healthy=6), *with_gpus("m", 4, 4)],
    "just-created": [NODE, NRT, NOW, untried("numafit", 5)],
    "long-queue": [
        NODE,
        NRT,
        untried("numafit", 99),
        untried("numafit", 0, "b", conditions=JUST_TRIED),
    ],
    "other-scheduler-one-zone": [*machine("n", 7), placed_by("other")],
    "zoneless": [offering("devices.kubevirt.io/kvm", "openshift.io/vf", "nvidia.com/gpumem"), NRT],
    "gpu-of-a-machine-with-one-zone": [offering(GPU), make_nrt("n", cpu_zones(16))],
    "gpu-that-an-agent-finds-zoneless": [WITH_GPU, NRT, offering(GPU, name="m"), with_agent("m")],
    "other-scheduler-pins-nothing": [NODE, NRT, on("n", make_pod("a", {}, schedulerName="other"))],
    "other-scheduler-finished": [NODE, NRT, placed_by("other", "Succeeded")],
    "other-scheduler-best-effort": [*machine("n", 7, 8, policy="best-effort"), placed_by("other")],
    "other-scheduler-asks-numafit": [*BUSY, placed_by("other"), bound_by_numafit("other")],
    "daemon-set": [*BUSY, owned(placed_by("default-scheduler"), "DaemonSet")],
    "static-numafit": [
        *BUSY,
        placed_by("default-scheduler"),
        owned(serving("Running"), "Node"),
    ],
    "whole-cores-since-turned-off": [NODE, with_agent("n"), ODD],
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


def on_untried(result):
    (found,) = (each for each in result.json if "no scheduler has tried" in each["message"])
    assert result.status == (found["level"] == "problem")
    return found


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("volcano", None),
        ("kai-scheduler", None),
        ("numafti", "numafit"),
        ("numafit-scheduler", "numafit"),
        ("default-schedular", "default-scheduler"),
    ],
)
def test_a_foreign_schedulers_untried_pod_is_a_note_unless_misspelt(doctor, name, meant):
    objects = [NODE, NRT, NOW, owned(serving("Running"), "Node"), untried(name, 99)]
    found = on_untried(doctor(objects, "-o", "json"))
    if meant:
        assert (found["level"], found["fix"].split()[-1]) == ("problem", meant)
    else:
        assert found["level"] == "note"
        assert "not everything could be checked" in doctor(objects).out


def test_a_pod_is_untried_once_its_gates_are_gone(doctor):
    def run(*pods):
        return doctor([NODE, NRT, NOW, *pods], "-o", "json")

    stale = [JUST_TRIED[0] | {"reason": "SchedulingGated"}]
    ours, misspelt = (untried(each, 99, conditions=stale) for each in ("numafit", "numafti"))
    assert on_untried(run(misspelt))["level"] == "problem"
    assert on_untried(run(ours))["level"] == "note"  # they may have gone a moment ago
    found = on_untried(run(ours, untried("numafit", 99, "x")))
    assert (found["level"], found["objects"]) == ("problem", ["default/w", "default/x"])
    misspelt["spec"]["schedulingGates"] = [{"name": "a/b"}]
    assert "no scheduler has tried" not in run(misspelt).out


@pytest.mark.parametrize(
    ("in_file", "flags", "expected"),
    [
        (True, "--leader-elect=true --leader-elect=0", ("a", "b", False)),
        (False, "--leader-elect --v=2", ("a", "b", True)),
        (False, "--leader-elect-lease-duration=9s", ("a", "b", False)),
        (True, "--leader-elect-resource-name y", ("a", "y", True)),
        (True, "--leader-elect-resource-namespace=x", ("x", "b", True)),
    ],
)
def test_flags_choose_the_lease(in_file, flags, expected):
    assert Lease("a", "b", in_file).under(flags) == expected


def lacking(condition, age):
    since = {"type": condition, "status": "False", "lastTransitionTime": stamp(START - age)}
    return {"conditions": [since | {"message": "no room"}]}


def exited(restarts, after, **more):
    times = {"startedAt": stamp(START - after), "finishedAt": stamp(START)}
    container = {"name": "numafit", "restartCount": restarts, "state": {"terminated": times}}
    return {"initContainerStatuses": [container | more], **lacking("Ready", 1)}


@pytest.mark.parametrize(
    ("status", "level", "cause"),
    [
        (lacking("PodScheduled", 30 * 86400), "problem", "is not scheduled: no room"),
        (lacking("PodScheduled", 60), "note", "is not scheduled: no room"),
        (lacking("Ready", 3600), "problem", "is Pending"),
        (exited(40, after=1), "problem", "numafit in a crash loop"),
        (exited(1, after=1), "note", "is Pending"),
        (exited(40, after=86400), "note", "is Pending"),
        (exited(40, after=1, ready=True), "note", "is Pending"),
    ],
)
def test_a_replica_that_stays_down_is_a_problem(doctor, status, level, cause):
    down = serving("Pending") | {"status": {"phase": "Pending", **status}}
    down["metadata"] |= {"name": "down", "uid": "down"}
    result = doctor([NODE, NRT, NOW, serving("Running"), down], "-o", "json")
    (found,) = (each for each in result.json if each["check"] == "serve")
    assert (found["level"], result.status) == (level, level == "problem")
    assert found["message"].endswith(cause)


def in_error(message, scheduler="numafit", name="w"):
    condition = JUST_TRIED[0] | {"reason": "SchedulerError", "message": message}
    return untried(scheduler, 0, name, conditions=[condition])


FAILED_CALLS = [
    'Post "https://127.0.0.1:8888/filter": http: server gave HTTP response to HTTPS client',
    'Post "http://127.0.0.1:8888/bind": dial tcp 127.0.0.1:8888: connect: connection refused',
    "failed filter with extender at URL http://127.0.0.1:8889/filter, code 404",
    "invalid character '<' looking for beginning of value",
    "numafit: not ready: the cluster's state is still being read",
    "numafit: internal error (KeyError); see its log",
    "numafit: cannot create the Binding: a webhook denied the request (Forbidden)",
]


@pytest.mark.parametrize("message", FAILED_CALLS)
def test_a_failed_call_to_the_extender_is_quoted(doctor, message):
    (found,) = problems(doctor([NODE, NRT, in_error(message)], "-o", "json"))
    assert found.endswith(f"{message} ['default/w']")


def test_other_scheduler_errors_are_no_problem(doctor):
    messages = [
        *SENTENCES.values(),
        Wait(Code.GANG_INCOMPLETE, "2 of 3 exist").sentence,
        "numafit: the scheduler has called again",
        'running PreBind plugin "VolumeBinding": Post "https://api/a": EOF',
    ]
    pods = [in_error(each, name=f"w{index}") for index, each in enumerate(messages)]
    foreign = in_error(FAILED_CALLS[0], "volcano")
    assert problems(doctor([NODE, NRT, foreign, *pods], "-o", "json")) == []


def test_text_has_the_fix_and_a_check_can_be_ignored(doctor):
    status, out, _ = doctor([WITH_GPU, NRT])
    assert status == 1
    assert "\n  n\n  fix: restart the exporter" in out
    assert "1 problem found. Examined: 1 node, 1 NRT and 0 pods." in out
    status, out, _ = doctor([WITH_GPU, NRT], "--ignore", "devices")
    assert (status, "Nothing found but 1 ignored problem." in out) == (0, True)


def test_one_device_can_be_declared_zoneless(doctor):
    objects = [offering(GPU, "nvidia.com/gpu"), NRT]
    (found,) = problems(doctor(objects, "-o", "json", "--zoneless", GPU))
    assert "nvidia.com/gpu is allocatable" in found


def test_a_pool_explains_a_whole_core_refusal(doctor):
    pools = [{"threadsPerCore": 2, "kubelet": WHOLE_CORES}]
    assert problems(doctor([NODE, NRT, ODD], "-o", "json", pools=pools)) == []


def test_the_schedulers_configuration_tells_which_names_ask_numafit(doctor, tmp_path):
    config = yaml.safe_load(SCHEDULER_CONFIG.read_text()) | {"profiles": [{"schedulerName": "z"}]}
    flags = "-o", "json", "--scheduler-config", saved(tmp_path / "scheduler.json", config)
    objects = [*BUSY, placed_by("z"), placed_by("numafit", name="b")]
    (found,) = problems(doctor(objects, *flags))
    assert found.endswith("['default/b']")


def test_a_skipped_pod_and_a_pool_that_the_agent_overrules_are_notes(doctor):
    skipped = on("n", cpus("a", 1, annotations={"numafit.dev/skip": "true"}))
    pools = [{"kubelet": {"topologyManagerPolicy": "restricted", **WHOLE_CORES}}]
    status, out, _ = doctor([NODE, with_agent("n"), skipped], "--ignore", "agent", pools=pools)
    assert status == 0
    assert "note (bypass): numafit.dev/skip lets 1 pod" in out
    assert "topologyManagerPolicy: restricted, but the kubelet has single-numa-node" in out
    assert "full-pcpus-only: true, but the kubelet has false" in out


def test_kubelets_that_cannot_be_asked_are_named(control):
    node, nrt = machine("n", 8, 8)
    survey = Survey(Config(), is_live=True)
    survey.feeds.nodes.put(node)
    survey.feeds.topologies.put(nrt)
    survey.addressed.add("n")
    survey.cache.finish_loading()
    proxy = NodeProxy(Credentials(str(control.kubeconfig), None))
    for patience, cause in ((60, "not found"), (0, "for 0 s at most")):
        (gap,) = check_kubelets(survey, ask_kubelets(proxy, survey, Progress(), patience))
        assert (gap.is_gap, gap.objects, cause in gap.message) == (True, ["n"], True)


@given(damaged(serving("Running", conditions=[{"type": "Ready", "status": "False"}])))
def test_a_damaged_pod_hides_no_other(pod):
    survey = Survey(Config(), is_live=False)
    for each in (pod, serving("Running")):
        survey.note(Fields(each))
    assert survey.replicas[-1].trouble == ""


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
    assert [each["level"] for each in missing] == ["problem"] * 8 + ["note"] * 4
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
