"""Asks `/filter` about random pods on random machines, and then asks the kubelet."""

import argparse
import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random
from typing import NamedTuple

from benchmarks.burst.command import check_targets
from benchmarks.report import print_table
from extender.cli.options import notice
from extender.objects.state_annotation import KUBELET_STATE
from policies.reasons import BRIEF_DOUBTS
from tests.lab import ControlPlane, Json, LabError, Numafit, fingerprint, free_port, wait_for
from tests.lab.crd import NRT_PATH
from tests.lab.kubelet import DevicePool, Node, agent_on
from tests.lab.recorder.generate import GPU, Setup, cpu_options_setup, random_setup
from tests.lab.recorder.record import attempts
from tests.lab.recorder.trial import Trial

_ENOUGH, _FOR_EACH_KUBELET, _AT_ONCE = 2000, 45, 4


class Result(NamedTuple):
    setup: Setup
    line: Json  # as the recorder describes the kubelet's verdict
    code: str  # numafit's; empty if the node passed
    nrt: Json

    @property
    def is_wrong(self) -> bool:
        return self.line["admitted"] == bool(self.code)


def verdicts(control: ControlPlane, arguments: argparse.Namespace) -> bool:
    """Fresh verdicts under every policy, scope and option, with odd threads and devices."""
    names = [f"a{arguments.seed}-n{index}" for index in range(arguments.kubelets)]
    with (
        Numafit("serve", "--kubeconfig", control.kubeconfig) as serve,
        ThreadPoolExecutor(_AT_ONCE) as pool,
    ):
        found = pool.map(lambda name: list(_on_one_kubelet(control, serve, name)), names)
        results = [each for of_node in found for each in of_node if each.line["fitsNodeTotals"]]
    wrong = [each for each in results if each.is_wrong]
    if arguments.trace:
        lines = (json.dumps(e.line | {"numafit": e.code, "agent": e.nrt}) + "\n" for e in wrong)
        (arguments.trace / f"wrong-seed-{arguments.seed}.jsonl").write_text("".join(lines))
    rows = [_row(name, [e for e in results if name in _traits(e)]) for name in _all_traits(results)]
    header = "", "verdicts", "refused by the kubelet", "false admits", "false rejects"
    print_table("Verdicts with the agent", header, [_row("all", results), *rows])
    if wrong:
        rows = [(e.line["id"], e.line["reason"] or "admitted", e.code or "passed") for e in wrong]
        print_table("Wrong verdicts", ("pod", "the kubelet", "numafit"), rows)
    enough = f"at least {_ENOUGH:,} verdicts"
    return check_targets({enough: len(results) >= _ENOUGH, "none wrong": not wrong})


def _on_one_kubelet(control: ControlPlane, serve: Numafit, name: str) -> Iterator[Result]:
    rng = Random(name)
    setup = _setup(rng)
    config = replace(setup.config, port=free_port())
    try:
        with (
            Node(control, name, setup.machine, config, setup.devices) as node,
            agent_on(control, node),
        ):
            trial, lines = Trial(node), []
            for pod, keep in attempts(rng, setup, trial, lines, _FOR_EACH_KUBELET):
                nrt = wait_for(lambda: _current_nrt(control, trial), "the agent", 20)
                # A refused pod has a claim on room that frees up, until `serve` sees it deleted.
                pending = control.create(pod)
                code = _verdict(serve, pending, name)
                control.delete(pending)
                lines.append(trial.attempt(pod, keep=keep))
                yield Result(setup, lines[-1], code, nrt)
    except LabError as error:
        notice(f"{name} was cut short: {error}")


def _setup(rng: Random) -> Setup:
    setup = (cpu_options_setup if rng.random() < 0.2 else random_setup)(rng)
    machine, config, zones = setup.machine, setup.config, setup.machine.zones
    if machine.threads_per_core > 1 and rng.random() < 0.4:
        adjacent = replace(machine, adjacent_threads=True)
        by_place = (
            (machine.core_of(n), machine.siblings(n).index(n)) for n in config.reserved_cpus
        )
        reserved = [core * machine.threads_per_core + thread for core, thread in by_place]
        setup = replace(setup, machine=adjacent, config=replace(config, reserved_cpus=reserved))
    if zones <= 4 and rng.random() < 0.3:
        pairs = [(zone, zone + 1) for zone in range(0, zones - 1, 2)]
        odd = rng.choice(
            [
                DevicePool(GPU, [2] + [0] * (zones - 1), unaligned=4),
                DevicePool(GPU, shared=[pair for pair in pairs for _ in range(rng.randint(1, 3))]),
                DevicePool(GPU, [3] * zones, unhealthy=[1] * zones),
                DevicePool(GPU, [3] + [4] * (zones - 1), unhealthy=[1]),
            ]
        )
        setup = replace(setup, devices=[odd, *(e for e in setup.devices if e.resource != GPU)])
    return setup


def _current_nrt(control: ControlPlane, trial: Trial) -> Json | None:
    """Once it has just the running pods, and no memory of their finished init containers."""
    nrt = control.api.get(f"{NRT_PATH}/{trial.node.name}")
    names = [("default", pod["metadata"]["name"]) for pod in trial.running]
    held = json.loads(nrt["metadata"]["annotations"][KUBELET_STATE]).get("pods", {})
    is_starting = any(
        "memory" in held.get(pod["metadata"]["uid"], {}).get(init["name"], {})
        for pod in trial.running
        for init in pod["spec"].get("initContainers", [])
        if "restartPolicy" not in init
    )
    is_named = {"name": "nodeTopologyPodsFingerprint", "value": fingerprint(names)}
    return nrt if is_named in nrt["attributes"] and not is_starting else None


def _verdict(serve: Numafit, pod: Json, name: str) -> str:
    """The first that `serve` gives twice in a row, since its watches trail ours by a moment."""
    codes = []
    for _ in range(100):
        reply = serve.filter(pod, [name])
        said = reply.get("FailedNodes", {}) | reply.get("FailedAndUnresolvableNodes", {})
        codes.append(re.search(r"\((\w+)\)$", said[name])[1] if said else "")
        if codes[-2:-1] == codes[-1:] and codes[-1] not in BRIEF_DOUBTS:
            break
        time.sleep(0.1)
    return codes[-1]


def _traits(result: Result) -> list[str]:
    machine, config, devices = result.setup.machine, result.setup.config, result.setup.devices
    traits = {
        f"`{config.policy}`": True,
        f"scope `{config.scope}`": True,
        "option `full-pcpus-only`": config.full_pcpus_only,
        "option `distribute-cpus-across-numa`": config.distribute_across_numa,
        "option `align-by-socket`": config.align_by_socket,
        "option `prefer-closest-numa-nodes`": config.prefer_closest,
        "with SMT": machine.threads_per_core > 1,
        "with adjacent threads": machine.adjacent_threads,
        "with init containers or sidecars": "initContainers" in result.line["pod"]["spec"],
        "with state that a plain NRT hides": result.line["hidden"],
        "with devices in no zone": any(each.unaligned for each in devices),
        "with devices in several zones": any(each.shared for each in devices),
        "with unhealthy devices": any(each.unhealthy for each in devices),
    }
    return [name for name, holds in traits.items() if holds]


def _all_traits(results: list[Result]) -> list[str]:
    return sorted({name for each in results for name in _traits(each)})


def _row(name: str, results: list[Result]) -> tuple[object, ...]:
    wrong = Counter(each.line["admitted"] for each in results if each.is_wrong)
    refused = sum(not each.line["admitted"] for each in results)
    return name, len(results), refused, wrong[False], wrong[True]
