import pytest

from extender.questions import plan as questions
from tests.extender.plan.clusters import budget, moved, near, node, plan, pod, run
from tests.rig import machine, on, stamp

WANTED = pod("w", 8)
GANG = {"numafit.dev/gang": "g", "numafit.dev/gang-size": "2"}
CLAIM = {"name": "v", "persistentVolumeClaim": {"claimName": "c"}}


def with_little_room(name="b"):
    """Seven CPUs in each zone, which nothing frees."""
    return node(name, *([pod(f"{name}{zone}", 1, owner="")] for zone in (0, 1)))


def refused(each, created=0, message="numafit: no"):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    status = {"phase": "Pending", "conditions": [condition | {"message": message}]}
    metadata = each["metadata"] | {"creationTimestamp": stamp(created)}
    return each | {"metadata": metadata, "status": status}


def test_a_pending_pod_gets_its_zone(tmp_path):
    objects = [*node("a", [pod("x", 2)], [pod("y", 3)]), *with_little_room(), refused(WANTED)]

    answer = plan(tmp_path, objects, "moves", "w")

    assert (answer["fits"], answer["node"]) == (True, "a")
    assert answer["moves"] == [{"pod": "default/x", "from": "a", "to": "b"}]
    assert run(tmp_path, objects, "plan", "moves", "w") == (
        0,
        "default/w fits on a after 1 move\n\n"
        "POD        FROM  TO  REQUESTS\n"
        "default/x  a     b   2 CPUs and 1Gi of memory\n",
        "numafit plan: notice: no PodDisruptionBudget was read, so the moves respect none\n",
    )


def test_a_pod_that_fits_needs_no_move(tmp_path):
    answer = plan(tmp_path, node("a", [pod("x", 2)], []), "moves", manifest=WANTED)

    assert (answer["fits"], answer["node"], answer["moves"]) == (True, "a", [])


@pytest.mark.parametrize(
    ("small", "more", "why"),
    [
        (pod("x", 1, owner=""), [], "no controller"),
        (pod("x", 1, owner="DaemonSet"), [], "DaemonSet"),
        (pod("x", 1, priority=2_000_000_000), [], "system-critical"),
        (pod("x", 1, annotations=GANG), [], "gang"),
        (pod("x", 1, annotations={"karpenter.sh/do-not-disrupt": "true"}), [], "annotated"),
        (pod("x", 1, volumes=[CLAIM]), [], "volumes"),
        (pod("x", 1, labels={"app": "db"}), [budget(0, app="db")], "PodDisruptionBudget"),
        (pod("x", 1, labels={"a": "1"}), [budget(9, a="1"), budget(9, "c", a="1")], "Budget"),
        (pod("x", 1, nodeSelector={"kubernetes.io/hostname": "a"}), [], "no other node"),
        (pod("x", 1, priority=1), [], None),
        (pod("x", 1, owner="Job"), [], "runs to completion"),
        (pod("x", 1, owner="Workflow", restartPolicy="Never"), [], "runs to completion"),
        (pod("x", 1, tolerations=[{"operator": "Exists"}]), [], "tolerates a cordon"),
        (pod("x", 1, schedulerName="other"), [refused(pod("huge", 99))], "does not seem to ask"),
    ],
)
def test_the_larger_pod_moves_if_the_smaller_may_not_or_matters_more(tmp_path, small, more, why):
    def answer(large):
        objects = node("a", [small], [large]) + with_little_room() + more
        return plan(tmp_path, objects, "moves", manifest=WANTED)

    assert moved(answer(pod("y", 5))) == {"y": "b"}
    alone = answer(pod("y", 8))
    assert alone["fits"] == (why is None)
    assert why is None or any(why in note for note in alone["notes"])


@pytest.mark.parametrize(("allowed", "fits"), [(1, False), (2, True)])
def test_a_budget_must_allow_all_the_moves(tmp_path, allowed, fits):
    both = [pod(name, 2, labels={"app": "db"}) for name in "xy"]
    objects = [*node("a", both, [pod("z", 8)]), *with_little_room(), budget(allowed, app="db")]

    answer = plan(tmp_path, objects, "moves", manifest=WANTED)
    assert (answer["fits"], "PodDisruptionBudget" in str(answer["notes"])) == (fits, not fits)


def test_a_pod_that_pins_nothing_moves_if_it_is_what_stands_in_the_way(tmp_path):
    avoiding = pod("w", 8, affinity=near("podAntiAffinity", app="x"))
    for blocker, wanted in (
        (pod("x", 0.5, labels={"app": "x"}), avoiding),
        (pod("x", 8.5), WANTED),
    ):
        objects = [*node("a", [], []), on("a", blocker), *with_little_room()]

        assert moved(plan(tmp_path, objects, "moves", manifest=wanted)) == {"x": "b"}


def test_no_pod_is_moved_on_a_guess(tmp_path):
    """Two of the four share a zone, and nothing says which."""
    pods = [on("a", pod(name, 3)) for name in "uvxy"]
    answer = plan(
        tmp_path, [*machine("a", 2, 2), *pods, *with_little_room()], "moves", manifest=WANTED
    )

    assert len(answer["moves"]) == 3
    assert "With the agent, a smaller plan may be found." in answer["notes"][0]


def test_room_is_made_for_a_whole_gang(tmp_path):
    members = [refused(pod(name, 8, annotations=GANG)) for name in ("w", "w2")]
    objects = node("a", [pod("x", 2)], [pod("y", 3)]) + with_little_room()

    assert moved(plan(tmp_path, objects + members, "moves", "w")) == {"x": "b", "y": "b"}
    result = run(tmp_path, objects + members[:1], "plan", "moves", "w")
    assert (result.status, result.err.endswith("1 of 2 exist\n")) == (2, True)


def test_an_older_pod_that_would_get_the_room_is_named(tmp_path):
    objects = node("a", [pod("x", 2)], [pod("y", 3)]) + with_little_room()
    older = refused(pod("older", 8, volumes=[CLAIM]), 10, "0/2 nodes are available: 2 numafit: no")
    objects += [refused(WANTED, 20), older]

    assert "default/older is waiting too" in plan(tmp_path, objects, "moves", "w")["notes"][0]
    assert plan(tmp_path, objects, "moves", "older")["obstacles"] == []


@pytest.mark.parametrize(
    ("message", "is_obstacle"),
    [
        ("2 Insufficient cpu. preemption: 2 no volume of victims", False),
        ('persistentvolumeclaim "missing" not found', True),
        ("1 node(s) had volume node affinity conflict, 1 numafit: no", True),
        ("2 of another plugin's reasons", True),
    ],
)
def test_a_refusal_for_another_reason_is_an_obstacle(tmp_path, message, is_obstacle):
    objects = [
        *node("a", [pod("x", 2)], [pod("y", 3)]),
        *with_little_room(),
        refused(WANTED, 0, message),
    ]

    assert [message in e for e in plan(tmp_path, objects, "moves", "w")["obstacles"]] == [
        True
    ] * is_obstacle
    assert ("Move default/x" in run(tmp_path, objects, "explain", "w").out) != is_obstacle


SPREAD = {"topologySpreadConstraints": [{"topologyKey": "rack", "maxSkew": 1}]}
DRA = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}


@pytest.mark.parametrize("rule", [{"volumes": [CLAIM]}, SPREAD, DRA], ids=lambda e: next(iter(e)))
@pytest.mark.parametrize(
    ("beside", "reasons", "is_obstacle"),
    [
        (3, "1 numafit: no, 1 numafit: neither. preemption: 0/2 nodes: 2 numafit: no", False),
        (3, "1 Insufficient cpu, 1 numafit: no", True),  # `a` was full at the time
        (3, "1 numafit: no", True),  # the scheduler stopped looking
        (8, "1 Insufficient cpu, 1 numafit: no", True),
    ],
)
def test_an_unchecked_rule_is_an_obstacle_unless_the_scheduler_has_passed_the_node(
    tmp_path, rule, beside, reasons, is_obstacle
):
    waiting = refused(pod("w", 8, **rule), 0, f"0/2 nodes are available: {reasons}")
    objects = [*node("a", [pod("x", 2)], [pod("y", beside)]), *with_little_room(), waiting]

    answer = plan(tmp_path, objects, "moves", "w")

    assert moved(answer) == {"x": "b"}
    assert ["may keep it off a" in each for each in answer["obstacles"]] == [True] * is_obstacle


@pytest.mark.parametrize(
    ("size", "spec", "is_obstacle"),
    [
        (7, {"priority": 9}, True),
        (6, {"priority": 9}, False),
        (7, {}, False),
        (7, {"priority": 9, "preemptionPolicy": "Never"}, False),
    ],
)
def test_a_replacement_must_not_give_the_scheduler_cause_to_preempt(
    tmp_path, size, spec, is_obstacle
):
    """Of `b`'s 14 CPUs, fewer than the pod's 8 may be left."""
    objects = node("a", [pod("x", size)], [pod("y", 8)]) + with_little_room()

    answer = plan(tmp_path, objects, "moves", manifest=pod("w", 8, **spec))

    assert ["would preempt pods there" in e for e in answer["obstacles"]] == [True] * is_obstacle


def test_moves_come_in_an_order_that_works(tmp_path):
    objects = node("a", [pod("x", 3), pod("y", 2), pod("z", 2)], [pod("full", 8)])
    objects += node("b", [pod("u", 4, owner="")], [pod("v", 5, owner="")])

    assert next(iter(moved(plan(tmp_path, objects, "moves", manifest=WANTED)))) in "yz"


def test_a_resource_that_no_node_lists_is_named(tmp_path):
    answer = plan(tmp_path, node("a", [], []), "moves", manifest=pod("w", 1, 1))

    assert answer["notes"] == ["No node lists example.com/gpu."]


def test_a_search_that_is_cut_short_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(questions, "SEARCH_SECONDS", -1)
    objects = node("a", [pod("x", 2)], [pod("y", 3)]) + with_little_room()

    answer = plan(tmp_path, objects, "moves", manifest=WANTED)

    assert (answer["fits"], answer["complete"]) == (False, False)
    assert answer["notes"] == ["The search was cut short, so a plan may exist."]


def test_with_too_many_sets_to_try_no_pod_of_the_plan_can_be_spared(tmp_path):
    """Every pod is of a kind of its own, and the other zone would take more moves."""
    zones = [[pod(f"p{z}-{n}", 1, priority=n) for n in range(10 + z)] for z in (0, 1)]
    objects = node("a", *zones, cpu=16) + node("b", [], [], cpu=15)

    answer = plan(tmp_path, objects, "moves", manifest=pod("w", 16))

    assert len({name[:2] for name in moved(answer)}) == 1
    assert len(answer["moves"]) == 10


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["x"], "pod default/x is on a already; for one more like it, give it with -f"),
        (["w", "--apply"], "--apply needs the name of a pending pod, on a live cluster"),
        (["gated"], "pod default/gated waits for its scheduling gates, and not for room"),
        ([], "give either a pod's name or -f PATH"),
    ],
)
def test_bad_usage(tmp_path, words, message):
    objects = [
        *node("a", [pod("x", 2)], []),
        WANTED,
        pod("gated", 1, schedulingGates=[{"name": "q"}]),
    ]

    assert run(tmp_path, objects, "plan", "moves", *words) == (2, "", f"numafit plan: {message}\n")
