"""A burst beside another extender that binds: python -m benchmarks.other_binder.

A real scheduler starts with 30 pods waiting for 20 slots on fake nodes, whose NRTs never change.
"""

import time
from collections import Counter

from tests.end_to_end.stage import staged
from tests.lab import ControlPlane, make_pod, wait_for
from tests.lab.other_binder import RESOURCE, OtherBinder

_NODES, _SLOTS_EACH, _PODS = 5, 4, 30
_DELAYS = (0, 0.05, 0.3, 0.8, 1.5)  # seconds


def _burst(control: ControlPlane, delay: float) -> str:
    with staged(control) as stage, OtherBinder(control, delay) as other:
        for index in range(_NODES):
            stage.add(f"node-{index}", 16, 16, size=16, pods=[])
        amounts = {"cpu": 6, "memory": "1Gi", RESOURCE: 1}
        stage.submit(*(make_pod(f"pod-{index}", amounts) for index in range(_PODS)))
        control.start_scheduler(stage.numafit.url, other.add_to)
        started = time.monotonic()

        def is_over() -> bool:
            return all(each["status"].get("conditions") for each in stage.pods().values())

        wait_for(is_over, "every pod to be tried", 120, 0.2)
        took = time.monotonic() - started
        time.sleep(delay + 1)
        nodes = Counter(filter(None, (e["spec"].get("nodeName") for e in stage.pods().values())))
    too_many = sum(max(0, count - _SLOTS_EACH) for count in nodes.values())
    return f"| {delay:g} s | {nodes.total()} | {too_many} | {took:.1f} s |"


def main() -> None:
    print("| Its bind takes | Bound | Of those, fit no zone | All tried after |\n|---|---|---|---|")
    with ControlPlane() as control:
        for delay in _DELAYS:
            print(_burst(control, delay), flush=True)


if __name__ == "__main__":
    main()
