"""Seeded workloads, and the churn that they go through."""

import random
from collections.abc import Callable
from contextlib import suppress

from benchmarks.burst.cluster import GPU, Cluster
from benchmarks.burst.journal import WORKLOAD, Life
from tests.lab import ApiError, Json, container, make_pod, object_path


def controller(pod: Json, replicas: int, kind: str = "Deployment") -> Json:
    name = pod["metadata"]["name"]
    labels = {WORKLOAD: name}
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
    }
    if kind == "StatefulSet":
        spec |= {"serviceName": name, "podManagementPolicy": "Parallel"}
    else:
        spec["strategy"] = {"rollingUpdate": {"maxSurge": "50%", "maxUnavailable": "50%"}}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def sized(cpu: int | str, gibibytes: int, gpus: int = 0) -> dict[str, int | str]:
    return {"cpu": cpu, "memory": f"{gibibytes}Gi"} | ({GPU: gpus} if gpus else {})


def _controllers(pick: Callable[[int, int], int]) -> list[Json]:
    """Together they ask for about 100 of the four nodes' 124 CPUs."""
    proxy = container("proxy", sized(1, 1), sidecar=True)
    migrate = container("migrate", sized(pick(3, 5), 4))
    pair = [container("left", sized(pick(2, 4), 2)), container("right", sized(2, 3))]
    burstable_gpu = container("app", {GPU: 1}, {"cpu": "500m", GPU: 1})
    return [
        controller(make_pod("web", sized(2, pick(1, 3))), 5),
        controller(make_pod("mesh", sized(pick(2, 3), 2), [proxy]), 4),
        controller(make_pod("app", sized(2, 2), [migrate]), 3),
        controller(make_pod("pair", pair), 2),
        controller(make_pod("train", sized(pick(5, 7), 8, gpus=1)), 3),
        controller(make_pod("infer", [burstable_gpu]), 3),
        controller(make_pod("cache", sized("500m", pick(10, 14))), 3),
        controller(make_pod("solver", sized(pick(9, 11), 6)), 2),
        controller(make_pod("tools", [container("app", {}, {"cpu": "100m"})]), 2),
        controller(make_pod("db", sized(4, pick(5, 8))), 3, "StatefulSet"),
    ]


class Churn:
    """Each step is one action. The seed fixes the actions; their victims depend on who runs."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._random = random.Random(cluster.setup.seed)
        self._controllers = _controllers(self._random.randint)
        self._jobs: list[Json] = []
        self._steps = 0

    def start(self) -> None:
        # Wider than a zone, so only `restricted` takes it, with its memory in a group.
        self._add_job(make_pod("wide", sized(18, 36)))
        self._cluster.control.create(*self._controllers)

    def step(self) -> None:
        self._steps += 1
        actions = self._evict, self._force_delete, self._scale, self._roll_out, self._run_job
        self._random.choices(actions, weights=(4, 4, 2, 1, 3))[0]()

    def _victims(self) -> list[Life]:
        chooser = random.Random(self._random.random())
        lives = [each for each in self._cluster.journal.lives() if each.is_live and each.admitted]
        return chooser.sample(lives, min(len(lives), chooser.randint(1, 4)))

    def _evict(self) -> None:
        for life in self._victims():
            self._delete_gracefully(life.pod)

    def _force_delete(self) -> None:
        for life in self._victims():
            self._cluster.control.delete(life.pod)

    def _scale(self) -> None:
        chosen = self._random.choice(self._controllers)
        usual = chosen["spec"]["replicas"]
        self._patch(chosen, {"replicas": self._random.randint(usual // 2, usual * 2)})

    def _roll_out(self) -> None:
        template = {"metadata": {"annotations": {"revision": str(self._steps)}}}
        self._patch(self._random.choice(self._controllers), {"template": template})

    def _run_job(self) -> None:
        """A bare pod of a new shape. It takes the place of the oldest of three."""
        pick = self._random.randint
        apps = [
            container(f"app-{index}", sized(pick(1, 4), pick(1, 8), gpus=pick(0, 3) // 3))
            for index in range(pick(1, 2))
        ]
        init = [
            container(f"init-{index}", sized(pick(1, 4), pick(1, 6)), sidecar=bool(pick(0, 1)))
            for index in range(pick(0, 2))
        ]
        self._add_job(make_pod(f"job-{self._steps}", apps, init))

    def _add_job(self, pod: Json) -> None:
        self._jobs.append(self._cluster.control.create(pod))
        if len(self._jobs) > 3:
            self._delete_gracefully(self._jobs.pop(0))

    def _patch(self, chosen: Json, spec: Json) -> None:
        self._cluster.control.api.patch(object_path(chosen), {"spec": spec})

    def _delete_gracefully(self, pod: Json) -> None:
        with suppress(ApiError):  # it has gone already
            self._cluster.control.api.request("DELETE", object_path(pod))
