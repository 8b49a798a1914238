"""The scenarios of `benchmarks.priority`, on real kubelets."""

import pytest

from benchmarks.priority.gangs import two_jobs
from benchmarks.priority.urgent import trials


@pytest.fixture(autouse=True)
def _programs(binary):
    for name in ("kube-scheduler", "kube-controller-manager"):
        binary(name)


def test_an_urgent_pod_gets_its_zone_from_one_victim(kubelet_control):
    done, refused = trials(kubelet_control, 2, with_agent=False)

    assert ([each.victims for each in done], refused) == ([1, 1], 0)


def test_of_two_jobs_one_runs_whole_and_the_other_follows(kubelet_control):
    outcome = two_jobs(kubelet_control, 1, with_agent=True)

    assert (outcome.overlap, outcome.refused) == (0, 0)
