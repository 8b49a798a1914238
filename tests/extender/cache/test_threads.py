"""The service's own threads, beside threads that act as watches and as the scheduler."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from extender.config.model import Config
from extender.fields import Fields
from extender.objects.pods import parse_pod
from extender.scheduling.binding import BindError, BindRequest
from extender.scheduling.service import Service
from policies.fit import Judge
from policies.zones import tracker
from tests.lab import wait_for
from tests.rig import Rig, cpus, machine, on

NAMES = [f"n{index}" for index in range(4)]


@pytest.fixture
def service():
    interval, service = sys.getswitchinterval(), Service(Config())
    sys.setswitchinterval(1e-5)
    service.start()
    wait_for(service.ready.is_set, "the service")
    yield service
    sys.setswitchinterval(interval)
    assert service.why_unhealthy() == []
    service.stop()
    assert not any(service.cache.faults.counts().values())


def put(service, *objects):
    for each in objects:
        service.feeds.by_kind[each["kind"]].put(each)


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [each.result() for each in [pool.submit(job) for job in jobs]]


def test_racing_binds_fill_every_slot_and_no_more(service):
    for name in NAMES:
        node, nrt = machine(name, 15, 15, size=15, pods=[])
        put(service, node, nrt)

    def bind(first):
        bound = 0
        for index in range(first, first + 40):
            pod, name = cpus(f"p{index}", 4), NAMES[index % len(NAMES)]
            put(service, pod)
            try:
                service.binder.bind(BindRequest("default", f"p{index}", f"p{index}", name))
            except BindError:
                continue
            bound += 1
            put(service, on(name, pod))
        return bound

    def rewrite_nrts():
        for name in NAMES * 30:
            put(service, machine(name, 15, 15, size=15, pods=[])[1])
        return 0

    counts = together(*(lambda n=n: bind(100 * n) for n in range(4)), rewrite_nrts)

    assert sum(counts) == len(NAMES) * 2 * 3
    assert service.cache.assumed_pods() == []


def watch_nrts(service, rng):
    for _ in range(150):
        put(service, machine(rng.choice(NAMES), rng.randint(0, 8), rng.randint(0, 8))[1])


def watch_nodes(service, rng):
    for name in rng.choices(NAMES, k=60) + NAMES:
        service.feeds.nodes.remove(machine(name, 8, 8)[0])
        put(service, machine(name, 8, 8)[0])


def test_no_change_is_lost_and_no_answer_is_stale(service):
    """Each kind of object has one writer, as it has one watch."""
    cache, running, answers = service.cache, {}, set()
    asked = [parse_pod(Fields(cpus(f"asked-{n}", n)), cache.config) for n in range(1, 9)]

    def watch_pods(service, rng):
        for step in range(400):
            if running and rng.random() < 0.48:
                service.feeds.pods.remove(running.pop(rng.choice(list(running))))
            else:
                running[step] = on(rng.choice(NAMES), cpus(f"p{step}", rng.randint(1, 3)))
                put(service, running[step])

    def ask(service, rng):
        for pod in rng.choices(asked, k=200):
            answers.add(len(service.filtering.filter(pod, NAMES).passed))
            service.filtering.prioritize(pod, NAMES)

    jobs = (watch_pods, watch_nrts, watch_nodes, ask, ask)
    together(*(lambda j=job, n=n: j(service, Random(n)) for n, job in enumerate(jobs)))
    for name in NAMES:
        put(service, machine(name, 8, 8)[1])
    wait_for(lambda: not any(cache.view(name).estimate.holds for name in NAMES), "quiet")

    assert len(answers) > 1
    for name in NAMES:
        there = {
            each["metadata"]["uid"] for each in running.values() if each["spec"]["nodeName"] == name
        }
        assert cache.node(name).pods.keys() == there
        assert cache.view(name).requested["pods"] == len(there)
    # Of a higher priority, since those that were refused may hold room by now.
    for pod in (each._replace(traits=each.traits._replace(priority=1)) for each in asked):
        fitting = [n for n in NAMES if not Judge(cache.shape_of(pod)).refuses(cache.view(n))]
        assert list(service.filtering.filter(pod, NAMES).passed) == fitting


def test_a_search_on_one_node_holds_up_no_call_and_no_other_node(monkeypatch):
    rig = Rig(*machine("slow", 8, 8), *machine("n", 8, 8))
    searching, may_end, estimate_of = threading.Event(), threading.Event(), tracker.estimate_of

    def slow_once(*arguments):
        if not searching.is_set():
            searching.set()
            assert may_end.wait(60)
        return estimate_of(*arguments)

    def meanwhile():
        assert searching.wait(60)
        try:
            rig.bound(cpus("b", 6))
            return rig.filter(cpus("c", 8), ["slow", "n"])["NodeNames"], rig.bind(
                cpus("c", 8), "slow"
            )
        finally:
            may_end.set()

    monkeypatch.setattr(tracker, "estimate_of", slow_once)
    _, (passed, error) = together(lambda: rig.put(on("slow", cpus("a", 6))), meanwhile)

    assert (passed, error) == (["slow", "n"], "")
    assert rig.free("slow") == {(2, 0)}
    assert not any(rig.cache.faults.counts().values())


def test_a_nodes_bindings_are_sent_in_the_order_in_which_its_pods_were_assumed(monkeypatch):
    monkeypatch.setattr("extender.scheduling.binding_order._FOR_ONE", 60)
    rig = Rig(*machine("n", 8, 8), *machine("other", 8, 8))
    is_on_its_way, may_land, landed = threading.Event(), threading.Event(), []

    def post(path, *_):
        if "first" in path:
            is_on_its_way.set()
            assert may_land.wait(60)
        landed.append(path.split("/")[-2])

    def second():
        assert is_on_its_way.wait(60)
        return rig.bind(cpus("second", 2))

    def elsewhere():
        try:
            wait_for(lambda: "second" in rig.cache.assumed_pods(), "the second bind")
            return rig.bind(cpus("elsewhere", 2), "other")
        finally:
            may_land.set()

    rig.api.post = post

    assert together(lambda: rig.bind(cpus("first", 2)), second, elsewhere) == ["", "", ""]
    assert landed == ["elsewhere", "first", "second"]
