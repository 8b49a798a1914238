"""The agent beside a real kubelet, and `serve` with no configuration."""

import json
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest
import trustme

from extender.agent.pod_resources import KubeletDownError, PodResources
from extender.errors import ClusterError
from tests.lab import container, free_port, make_nrt, make_pod, run_numafit, wait_for
from tests.lab.crd import NRT_PATH
from tests.lab.kubelet import DevicePool, KubeletConfig, Machine, Node, agent_flags, agent_on
from tests.lab.kubelet.devices import PLUGIN_SECRET
from tests.rig import Rig

AFFINITY = "TopologyAffinityError"
GPU, STATE = "example.com/gpu", "numafit.dev/state"
SMT = Machine(zones=2, cores_per_zone=4, threads_per_core=2)
CONFIG = KubeletConfig(full_pcpus_only=True, reserved_cpus=SMT.siblings(0))


def sized(cpus, gpus=0):
    return {"cpu": cpus, "memory": "1Gi", **({GPU: gpus} if gpus else {})}


class Lab:
    def __init__(self, control, stack):
        self.control, self._stack = control, stack
        config = replace(CONFIG, port=free_port())
        self.node = stack.enter_context(Node(control, "n", SMT, config, [DevicePool(GPU, [2, 2])]))

    def start_agent(self, *flags):
        agent = self._stack.enter_context(agent_on(self.control, self.node, *flags))
        self._stack.callback(lambda: print(agent.log_text()))
        return agent

    def nrt(self):
        return self.control.api.get(f"{NRT_PATH}/n")

    def state(self):
        return json.loads(self.nrt()["metadata"]["annotations"][STATE])

    def run(self, pod):
        stored = self.node.submit(pod)
        assert self.node.verdict(stored).admitted
        self.node.wait_running(stored)
        return stored

    def holders(self, *pods):
        uids = {pod["metadata"]["uid"] for pod in pods}
        wait_for(lambda: self.state()["pods"].keys() == uids, "the agent to show the pods", 20)

    def doctor(self):
        flags = f"--kubeconfig={self.control.kubeconfig}", "--ignore=limits", "--output=json"
        result = run_numafit("doctor", *flags, "--ignore=serve")  # it runs outside the cluster
        return json.loads(result.stdout)


@pytest.fixture
def lab(kubelet_control):
    with ExitStack() as stack:
        yield Lab(kubelet_control, stack)


def code(serve, pod):
    failed = serve.filter(pod, ["n"]).get("FailedNodes")
    return failed["n"].rpartition("(")[2][:-1] if failed else None


def figures(nrt):
    return {
        (zone["name"], each["name"]): (each["capacity"], each["allocatable"], each["available"])
        for zone in nrt["zones"]
        for each in zone["resources"]
        if each["allocatable"] != "0"
    }


def test_serve_knows_what_no_nrt_shows(lab, start_numafit):
    agent = lab.start_agent()
    serve = start_numafit("serve", "--kubeconfig", lab.control.kubeconfig)
    leaky = lab.run(make_pod("leaky", sized(2, 1), [container("fetch", sized(4, 2))]))
    full = lab.run(make_pod("full", sized(6)))
    lab.holders(leaky, full)

    nrt, theirs = lab.nrt(), lab.node.nrt()
    assert figures(nrt) == figures(theirs)
    assert sorted(map(str, nrt["attributes"])) == sorted(map(str, theirs["attributes"]))
    assert nrt["metadata"]["ownerReferences"][0]["uid"] == lab.node.manifest()["metadata"]["uid"]
    checkpoint = lab.node.kubelet_dir / "device-plugins/kubelet_internal_checkpoint"
    entries = json.loads(checkpoint.read_text())["Data"]["PodDeviceEntries"]
    assert not any(text in json.dumps(nrt) for text in (PLUGIN_SECRET, entries[0]["AllocResp"]))
    asked = {"kept": sized(4), "odd": sized(1), "fits": sized(2, 2)}
    expected = {"kept": "TopologyAffinityError", "odd": "SMTAlignmentError", "fits": None}
    wait_for(lambda: {k: code(serve, make_pod(k, asked[k])) for k in asked} == expected, "verdicts")
    (bypass,) = lab.doctor()  # the lab creates its pods with a nodeName
    assert (bypass["check"], bypass["objects"]) == ("bypass", ["default/full", "default/leaky"])
    assert 'numafit_agent_nodes{state="exact"} 1.0' in serve.get("/metrics").text

    lab.node.delete(leaky)
    lab.holders(full)
    assert code(serve, make_pod("kept", sized(6, 2))) is None
    version = lab.nrt()["metadata"]["resourceVersion"]
    agent.restart()
    time.sleep(1.5)
    assert lab.state()["pods"].keys() >= {full["metadata"]["uid"]}
    assert lab.state()["unlisted"] or lab.nrt()["metadata"]["resourceVersion"] == version
    assert agent.get("/healthz").status == 200
    assert agent.stop() == 0


def test_a_kubelet_restart_and_a_dead_plugin_never_empty_the_state(lab):
    lab.start_agent()
    pod = lab.run(make_pod("trainer", sized(4, 1)))
    lab.holders(pod)
    before = lab.nrt()

    lab.node.restart_kubelet()
    later = lab.control.create(make_pod("later", sized(2), nodeName="n"))
    lab.holders(pod, later)
    assert figures(lab.nrt())["node-0", GPU] == ("2", "2", "1")
    lab.node.start_plugins()
    lab.holders(pod, later, last := lab.run(make_pod("last", sized(2, 1))))
    lab.node.stop_plugins()
    wait_for(lambda: ("node-0", GPU) not in figures(lab.nrt()), "the devices to go")

    lab.holders(pod, later, last)
    since = f"resourceVersion={before['metadata']['resourceVersion']}&timeoutSeconds=1"
    events = lab.control.kubectl("get", "--raw", f"{NRT_PATH}?watch=true&{since}").stdout
    states = [json.loads(line)["object"]["metadata"]["annotations"] for line in events.splitlines()]
    assert states
    assert all(pod["metadata"]["uid"] in json.loads(each[STATE])["pods"] for each in states)
    assert not lab.state()["missing"]


def test_a_pod_waits_for_a_kubelet_that_is_down_and_so_meets_no_stale_memory(lab, start_numafit):
    lab.start_agent()
    serve = start_numafit("serve", "--kubeconfig", lab.control.kubeconfig)
    gone, stays, new = (make_pod(name, sized(2) | {"memory": "12Gi"}) for name in "abc")
    gone, stays = lab.run(gone), lab.run(stays)
    lab.holders(gone, stays)
    lab.node.delete(gone)
    lab.holders(stays)

    lab.node.stop_kubelet()
    wait_for(lambda: code(serve, new) == "KubeletDown", "serve to know", 20)
    assert code(serve, make_pod("unpinned", {})) is None

    lab.node.restart_kubelet()
    wait_for(lambda: code(serve, new) is None, "the kubelet to be back")
    assert lab.node.verdict(lab.node.submit(new)).admitted


def test_a_kubelet_at_its_rate_limit_is_not_taken_to_be_down(lab):
    kubelet = PodResources(lab.node.kubelet_dir)
    with pytest.raises(ClusterError, match="has refused a call") as raised:
        list(map(PodResources.names, [kubelet] * 5000))

    assert not isinstance(raised.value, KubeletDownError)


def test_a_dead_plugins_devices_are_refused_while_the_node_still_offers_them(lab):
    lab.start_agent()
    node = lab.node.manifest()
    lab.node.stop_plugins()
    wait_for(lambda: ("node-0", GPU) not in figures(lab.nrt()), "the devices to go")

    rig = Rig(node, lab.nrt())
    assert [rig.refusal(make_pod("a", sized(2, n))) for n in (0, 1)] == [None, AFFINITY]


def test_init_memory_that_a_restarted_kubelet_allocates_again_stays_charged(lab):
    lab.start_agent()
    pod = lab.run(make_pod("a", sized(2), [container("fetch", sized(2) | {"memory": "6Gi"})]))
    lab.holders(pod)
    lab.node.restart_kubelet()
    uid = pod["metadata"]["uid"]
    wait_for(lambda: "memory" in lab.state()["pods"][uid]["fetch"], "the init container's memory")
    # Only now: a restart would end it, since the kubelet then wants as many whole cores again.
    full = lab.run(make_pod("full", sized(8)))
    lab.holders(pod, full)

    pods = map(lab.control.get, (pod, full))
    rig = Rig(lab.node.manifest(), lab.nrt(), *pods, now=time.time())
    probe = make_pod("probe", sized(2) | {"memory": "10Gi"})
    assert rig.refusal(probe) == lab.node.verdict(lab.node.submit(probe)).reason == AFFINITY


def test_it_catches_up_after_an_api_server_outage_and_a_deleted_nrt(lab):
    agent = lab.start_agent()
    lab.control.restart_apiserver()
    pod = lab.run(make_pod("a", sized(2)))
    lab.holders(pod)

    lab.control.api.delete(f"{NRT_PATH}/n")

    wait_for(lambda: lab.control.api.find(f"{NRT_PATH}/n"), "a new NRT")
    lab.holders(pod)
    assert "Traceback" not in agent.log_text()


def test_it_takes_over_a_leftover_nrt_and_stands_down_for_a_live_exporter(lab):
    theirs = make_nrt("n", [{"cpu": 6}, {"cpu": 8}])
    lab.control.apply(theirs)
    agent = lab.start_agent()
    assert lab.state()["pods"] == {}

    lab.control.kubectl("patch", "noderesourcetopology/n", "--type=merge", "-p", json.dumps(theirs))
    wait_for(lambda: "stoodDownFor" in lab.state(), "the agent's note")
    lab.run(make_pod("a", sized(2)))

    assert lab.nrt()["zones"] == theirs["zones"]
    assert "numafit_agent_stood_down 1.0" in agent.get("/metrics").text
    (finding,) = (each for each in lab.doctor() if each["check"] == "agent")
    assert "stood down for another exporter (kubectl-patch)" in finding["message"]


def test_with_only_the_sockets_and_no_configz_it_publishes_the_figures_and_says_so(lab, tmp_path):
    lab.run(make_pod("a", sized(4, 1)))
    for name in ("pod-resources", "device-plugins"):
        (tmp_path / name).symlink_to(lab.node.kubelet_dir / name)
    trustme.CA().cert_pem.write_to_path(tmp_path / "other-ca.crt")
    flags = f"--kubelet-dir={tmp_path}", f"--kubelet-ca={tmp_path}/other-ca.crt"

    once = run_numafit("agent", *agent_flags(lab.node), flags[0], "--once")
    assert (once.returncode, lab.control.api.find(f"{NRT_PATH}/n")) == (0, None)
    assert figures(json.loads(once.stdout)) == figures(lab.node.nrt())
    assert "cpu_manager_state: No such file" in once.stderr

    lab.start_agent(*flags)
    missing = lab.state()["missing"]
    assert "certificate verify failed" in missing["settings"]
    messages = [each["message"] for each in lab.doctor()]
    assert [cause in " ".join(messages) for cause in missing.values()] == [True, True]
