from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.admission import admit, hold_startup, occupy, prepare, shortcut
from policies.placement import Placement
from policies.refusal import Code, Refusal

from .cases import app, history, init, kubelet, pod, random_node, random_pod, sidecar, zones

randoms = st.randoms(use_true_random=True)


@settings(max_examples=250)
@given(randoms)
def test_the_shortcut_equals_admit(rng):
    empty, config = random_node(rng)
    # These meet every state, so that a remembered placement is put to the test too.
    regulars = [random_pod(rng, config) for _ in range(3)]
    for state, _, newcomer in history(rng, empty, config, 12):
        for demand in (newcomer, *regulars):
            admitter, expected = prepare(demand, state.layout, config), admit(demand, state, config)
            assert admitter.admit(state) == expected
            assert admitter.refuses(state) == getattr(expected, "code", None)


@settings(max_examples=150)
@given(randoms)
def test_in_any_order_is_never_wrong(rng):
    empty, config = random_node(rng, counts=(1, 2, 3, 4))
    for state, _, _ in history(rng, empty, config, 8):
        burst = [random_pod(rng, config, sizes=(1, 1, 2)) for _ in range(rng.randint(1, 3))]
        first, *others = (prepare(each, state.layout, config) for each in burst)
        if first.in_any_order(state, others):
            for order in permutations(burst):
                now = state
                for demand in order:
                    placement = admit(demand, now, config)
                    assert isinstance(placement, Placement)
                    now = occupy(now, placement)
                    now = hold_startup(now, placement) if rng.random() < 0.5 else now


@pytest.mark.parametrize(
    ("cpus", "demand", "expected"),
    [
        pytest.param([1, 8], pod(app(cpu=4)), True, id="one-zone-holds-both"),
        pytest.param([4, 4], pod(app(cpu=4)), False, id="unknown-when-spread"),
        pytest.param([8, 1], pod(init(cpu=1), app(cpu=3)), True, id="init-lands-in-that-zone"),
        pytest.param([1, 8], pod(init(cpu=1), app(cpu=3)), False, id="init-pins-elsewhere"),
    ],
)
def test_in_any_order(cpus, demand, expected):
    state = zones(cpu=(cpus, [8, 8]))
    admitter = prepare(demand, state.layout, kubelet())
    assert admitter.in_any_order(state, [admitter]) is expected


@pytest.mark.parametrize("policy", ["single-numa-node", "restricted"])
@pytest.mark.parametrize("scope", ["container", "pod"])
def test_the_common_case_builds_no_hints(policy, scope, monkeypatch):
    monkeypatch.delattr(shortcut, "admit_requests")
    demand = pod(init(cpu=1, memory=1), sidecar(cpu=1, memory=1), app(cpu=4, memory=4, gpu=1))
    for gpus, expected in [([0, 1], None), ([1, 0], Code.TOPOLOGY_AFFINITY)]:
        state = zones(cpu=([0, 8], [8, 8]), memory=[16, 16], gpu=(gpus, [1, 1]))
        assert prepare(demand, state.layout, kubelet(policy, scope)).refuses(state) is expected


@pytest.fixture
def no_known_options(monkeypatch):
    monkeypatch.setattr(shortcut, "_KNOWN_OPTIONS", ())
    monkeypatch.setattr(shortcut, "_admitter", shortcut._admitter.__wrapped__)  # no cache


@pytest.mark.usefixtures("no_known_options")
@pytest.mark.parametrize("policy", ["none", "best-effort", "restricted", "single-numa-node"])
def test_an_option_that_is_not_allowed_in_takes_the_general_path(policy, monkeypatch):
    refusal = Refusal(Code.SMT_ALIGNMENT)
    monkeypatch.setattr(shortcut, "admit_requests", lambda *_: refusal)
    demand, state = pod(app(cpu=1, memory=1)), zones(cpu=[8, 8], memory=[8, 8])

    plain = prepare(demand, state.layout, kubelet(policy))
    assert (plain.refuses(state), plain.in_any_order(state, [plain])) == (None, True)
    other = prepare(demand, state.layout, kubelet(policy, distribute_cpus_across_numa=True))
    assert (other.refuses(state), other.in_any_order(state, [other])) == (refusal.code, False)
