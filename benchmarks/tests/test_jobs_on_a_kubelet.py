"""What the Jobs benchmark needs of the lab."""

from tests.lab import NRT_PATH, ControlPlane, Json, fingerprint, make_pod, wait_for
from tests.lab.kubelet import GI, KubeletConfig, NfdExporter, Node


def available(nrt: Json, resource: str) -> list[int]:
    zones = sorted(nrt["zones"], key=lambda zone: zone["name"])
    entries = (each for zone in zones for each in zone["resources"])
    return [int(each["available"]) for each in entries if each["name"] == resource]


def test_containers_exit_and_a_late_exporter_follows(kubelet_control: ControlPlane) -> None:
    control, run_times = kubelet_control, {"short": 0.5}
    config = KubeletConfig("restricted")
    with Node(
        control,
        "worker",
        config=config,
        run_time=lambda pod: run_times.get(pod["metadata"]["name"]),
    ) as node:
        empty = node.free()
        short = node.submit(make_pod("short", {"cpu": 2, "memory": "1Gi"}, restartPolicy="Never"))
        wait_for(lambda: control.get(short)["status"]["phase"] == "Succeeded", "the pod to end")
        wait_for(lambda: node.free() == empty, "its CPUs to be free")

        exporter = NfdExporter(control, node, seed=1, period=3600, delay=0.5)
        try:
            wide = node.submit(make_pod("wide", {"cpu": 10, "memory": "20Gi"}))

            def with_the_pod() -> Json | None:
                nrt = control.api.find(f"{NRT_PATH}/worker")
                return nrt if nrt and available(nrt, "memory") == [0, 11 * GI] else None

            attributes = wait_for(with_the_pod, "an NRT that a checkpoint write set off")[
                "attributes"
            ]
        finally:
            exporter.stop()
        assert attributes[-1]["value"] == fingerprint([("default", "wide")])
        assert control.get(wide)["status"]["phase"] != "Succeeded"
