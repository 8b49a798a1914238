import pytest

from extender.fields import Fields
from extender.objects.pod_spec import parse_pod_spec
from policies.explain.shrink import smallest_cut
from policies.pods.defaults import with_defaults
from policies.pods.demand import pod_demand
from tests.lab.objects import container, make_pod

GI = 2**30


def cut(pod, fits, cores=()):
    spec = with_defaults(parse_pod_spec(Fields(pod)))
    found = smallest_cut(spec, lambda each: fits(dict(pod_demand(each).requests)), cores)
    return found and [(each.container, each.resource, each.after) for each in found.changes]


def within(**room):
    return lambda requests: all(requests.get(name, 0) <= most for name, most in room.items())


def sized(name, cpu, **more):
    return container(name, {"cpu": cpu, "memory": "4Gi", **more})


@pytest.mark.parametrize(
    ("pod", "fits", "expected"),
    [
        pytest.param(
            make_pod("p", [sized("log", 2), sized("app", 8)]),
            within(cpu=9500),
            [("app", "cpu", 7000)],
            id="the-largest-container-loses-least-and-keeps-whole-cpus",
        ),
        pytest.param(
            make_pod("p", [sized("app", 8)], [sized("init", 8)]),
            within(cpu=6000),
            [("init", "cpu", 6000), ("app", "cpu", 6000)],
            id="an-init-container-must-shrink-too",
        ),
        pytest.param(
            make_pod("p", [sized("app", 8)]),
            within(cpu=7000, memory=3 * GI + 5),
            [("app", "cpu", 7000), ("app", "memory", 3 * GI)],
            id="two-resources",
        ),
        pytest.param(
            make_pod("p", [container("app", {}, {"cpu": 2})]),
            within(cpu=1234),
            [("app", "cpu", 1230)],
            id="shared-cpu-may-be-fractional",
        ),
        pytest.param(
            make_pod("p", [sized("app", 1, **{"hugepages-1Gi": "4Gi"})]),
            within(**{"hugepages-1Gi": 3 * GI - 1}),
            [("app", "hugepages-1Gi", 2 * GI)],
            id="whole-pages",
        ),
        pytest.param(
            make_pod("p", [sized("app", 1, **{"a.io/gpu": 2})]),
            within(**{"a.io/gpu": 0}),
            None,
            id="no-device-is-dropped",
        ),
        pytest.param(
            make_pod("p", [container("app", {"cpu": 1})], resources={"requests": {"cpu": 8}}),
            within(cpu=5000),
            [(None, "cpu", 5000)],
            id="pod-level-resources",
        ),
        pytest.param(make_pod("p", [sized("app", 8)]), within(cpu=900), None, id="nothing-helps"),
        pytest.param(make_pod("p", [sized("app", 8)]), within(), None, id="nothing-is-needed"),
    ],
)
def test_the_smallest_cut(pod, fits, expected):
    assert cut(pod, fits) == expected


@pytest.mark.parametrize(("asked", "room", "expected"), [(1, 8, 2), (5, 8, 4), (9, 7, 6)])
def test_cpus_are_rounded_to_whole_cores(asked, room, expected):
    def fits(requests):
        return requests["cpu"] % 2000 == 0 and requests["cpu"] <= room * 1000

    assert cut(make_pod("p", [sized("app", asked)]), fits, {2}) == [("app", "cpu", expected * 1000)]
