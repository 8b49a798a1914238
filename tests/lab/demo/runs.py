"""Two ways to play the story without kubelets. Each gives the fates without numafit, and with."""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from extender.cli.options import notice
from tests.lab import ControlPlane, Json, LabError, Numafit, make_list, object_path, wait_for
from tests.lab.pods import fits_totals, headroom

from .kubelets import FAILS, STARTS, WAITS, Fate, Kubelets
from .story import NODES, PODS, RESIDENTS, TOPOLOGIES


def on_control_plane() -> tuple[list[Fate], list[Fate]]:
    notice("Starting etcd and kube-apiserver ...")
    with ControlPlane() as control:
        control.create(*NODES.values())
        for pod in chain(*RESIDENTS.values()):
            control.create(pod)
            control.api.patch(f"{object_path(pod)}/status", {"status": pod["status"]})
        control.create(*TOPOLOGIES.values())

        notice("Placing the pods with kube-scheduler alone ...")
        with control.start_scheduler():
            alone = list(_submit_pods(control))
        for pod in PODS.values():
            control.delete(pod)

        notice("Placing them again, with numafit as its extender ...")
        with (
            Numafit("serve", "--kubeconfig", control.kubeconfig) as numafit,
            control.start_scheduler(numafit.url),
        ):
            return alone, list(_submit_pods(control))


def _submit_pods(control: ControlPlane) -> Iterator[Fate]:
    kubelets = Kubelets()
    return (decision(control, pod, kubelets.receive) for pod in PODS.values())


def decision(control: ControlPlane, manifest: Json, receive: Callable[[Json, str], Fate]) -> Fate:
    """Creates the pod. `receive` tells what the kubelet of its node does with it."""

    def fate() -> Fate | None:
        pod = control.get(manifest)
        if node := pod["spec"].get("nodeName"):
            return receive(pod, node)
        for condition in pod["status"].get("conditions", []):
            if condition.get("reason") == "Unschedulable":
                return Fate("", WAITS, condition["message"].partition(". ")[0])
        return None

    control.create(manifest)
    outcome = wait_for(fate, f"a decision on {manifest['metadata']['name']}")
    if outcome.result == FAILS:
        control.delete(manifest)  # A pod that the kubelet rejects holds nothing.
    return outcome


def on_snapshot() -> tuple[list[Fate], list[Fate]]:
    objects = chain(NODES.values(), TOPOLOGIES.values(), *RESIDENTS.values())
    with tempfile.TemporaryDirectory() as folder:
        snapshot = Path(folder, "cluster.json")
        snapshot.write_text(json.dumps(make_list(objects)))
        with Numafit("serve", "--snapshot", snapshot) as numafit:
            return list(_imitate_scheduler(None)), list(_imitate_scheduler(numafit))


def _imitate_scheduler(numafit: Numafit | None) -> Iterator[Fate]:
    """Like kube-scheduler, it checks each node's totals, and prefers the emptiest."""
    kubelets = Kubelets()
    running = {name: list(pods) for name, pods in RESIDENTS.items()}
    for pod in PODS.values():
        left = {name: headroom(node, running[name]) for name, node in NODES.items()}
        names = [name for name in NODES if fits_totals(pod, left[name])]
        reasons = Counter({"Insufficient cpu": len(NODES) - len(names)})
        if numafit and names:
            reply = _checked(numafit.filter(pod, names))
            names = reply.get("NodeNames") or []
            for key in ("FailedNodes", "FailedAndUnresolvableNodes"):
                reasons.update((reply.get(key) or {}).values())
        if not names:
            counts = ", ".join(f"{count} {reason}" for reason, count in (+reasons).items())
            yield Fate("", WAITS, f"0/{len(NODES)} nodes are available: {counts}")
            continue
        scores = numafit.prioritize(pod, names) if numafit else {}
        node = max((scores.get(name, 0), left[name]["cpu"], name) for name in names)[-1]
        if numafit:
            who = {"PodName": pod["metadata"]["name"], "PodUID": pod["metadata"]["uid"]}
            _checked(numafit.post("/bind", who | {"PodNamespace": "default", "Node": node}).json())
        fate = kubelets.receive(pod, node)
        if fate.result == STARTS:
            running[node].append(pod)
        yield fate


def _checked(reply: Json) -> Json:
    if reply.get("Error"):
        raise LabError(f"numafit answered: {reply['Error']}")
    return reply
