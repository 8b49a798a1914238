"""The agent in the chart: when it is there, what it sees, what it may write, and its CRD."""

import json
import shutil
from contextlib import closing
from urllib.parse import urlsplit

import pytest
import yaml

from tests.deploy.chart import CHART, DEPLOY, EVERYTHING, IMAGES, NAMESPACE, UPGRADE, pick
from tests.deploy.test_components import apply, refusal, rights
from tests.lab import Api, ControlPlane, Numafit, free_port, make_nrt, make_pod, wait_for
from tests.lab.crd import CRD_PATH, NRT_PATH
from tests.lab.kubelet import DevicePool, KubeletConfig, Node, agent_flags
from tests.lab.numafit import run_numafit
from tests.rig import cpu_zones

AGENT = "--set=agent.enabled=true"
INSTALL = ("install", "numafit", CHART, IMAGES, "--create-namespace")
STATE = "numafit.dev/state"


def kinds(objects):
    return {each["kind"] for each in objects}


def names(objects):
    return {(each["kind"], each["metadata"]["name"]) for each in objects}


def released(helm):
    return [each for each in yaml.safe_load_all(helm.run("get", "manifest", "numafit")) if each]


def agent_spec(objects):
    return pick(objects, "DaemonSet", "numafit-agent")["spec"]["template"]["spec"]


def mounts(spec):
    """The node's path behind each of the container's; None for a volume of another kind."""
    paths = {each["name"]: each.get("hostPath", {}).get("path") for each in spec["volumes"]}
    (container,) = spec["containers"]
    assert all(each["readOnly"] for each in container["volumeMounts"])
    return {each["mountPath"]: paths[each["name"]] for each in container["volumeMounts"]}


def token_on(control, node):
    """As a kubelet gets for the agent's pod. With no node, one that is bound to no pod."""
    spec = {}
    if node:
        pod = make_pod(f"agent-{node}", {"cpu": "10m"}, namespace=NAMESPACE)
        pod["spec"] |= {"nodeName": node, "serviceAccountName": "numafit-agent"}
        name = control.create(pod)["metadata"]["name"]
        spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": name}
    path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/numafit-agent/token"
    return control.api.create(path, {"spec": spec})["status"]["token"]


def client_on(control, node):
    return closing(Api(urlsplit(control.url).port, control.ca_file, token_on(control, node)))


def wait_until_served(control):
    wait_for(lambda: control.api.find(NRT_PATH), "the CRD to be served")


def test_nothing_of_it_is_there_unasked(helm):
    objects = helm.render(EVERYTHING, "--set=podMonitor.enabled=true")
    assert "agent" not in json.dumps(sorted(names(objects)))
    assert not kinds(objects) & {"DaemonSet", "CustomResourceDefinition"}
    listed = yaml.safe_load((DEPLOY / "manifests/kustomization.yaml").read_text())["resources"]
    assert listed == ["namespace.yaml", "scheduler.yaml"]


def test_a_default_that_is_removed_stays_removed(helm):
    whole = {"tolerations", "nodeSelector", "priorityClassName"}
    removed = (f"--set=agent.{key}=null" for key in (*whole, "resources.limits", "extraArgs"))
    spec = agent_spec(helm.render(AGENT, *removed))

    assert spec["containers"][0]["resources"].keys() == {"requests"}
    assert whole & spec.keys() == set()


def test_secrets_stay_hidden_though_that_value_is_removed(helm):
    assert agent_spec(helm.render(AGENT, "--set=agent.hide=null")) == agent_spec(helm.render(AGENT))


def test_it_is_root_and_no_more(helm):
    spec = agent_spec(helm.render(AGENT))
    assert spec["securityContext"]["runAsUser"] == 0
    assert not spec.keys() & {"hostPID", "hostNetwork", "hostIPC"}
    assert spec["containers"][0]["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    hidden = dict.fromkeys(f"/host/kubelet/{each}" for each in ("pods", "plugins", "pki"))
    assert mounts(spec) == {"/host/kubelet": "/var/lib/kubelet", **hidden}


def test_device_plugins_stay_where_they_are_when_the_kubelets_folder_moves(helm):
    moved = (AGENT, "--set=agent.kubeletDir=/data/kubelet/,agent.hide={pods}")
    devices = {"/host/kubelet/device-plugins": "/var/lib/kubelet/device-plugins"}
    assert mounts(agent_spec(helm.render(*moved))) == devices | {
        "/host/kubelet": "/data/kubelet",
        "/host/kubelet/pods": None,
        "/host/mount-point": "/data/kubelet/device-plugins",
    }
    lesser = agent_spec(helm.render(*moved, "--set=agent.socketsOnly=true"))
    assert mounts(lesser) == devices | {
        "/host/kubelet/pod-resources": "/data/kubelet/pod-resources"
    }


def test_each_form_of_it_applies(cluster, helm):
    values = {"extraArgs": ["--kubelet-url=https://$(NODE_NAME):10250"], "kubeletDir": "/data"}
    values |= {"enabled": True, "createCRD": False, "kubeletCA": cluster.ca_file.read_text()}
    for sockets_only in (False, True):
        options = [f"--set-json=agent={json.dumps(values | {'socketsOnly': sockets_only})}"]
        helm.run("lint", "--strict", "--kube-version=1.34.3", CHART, IMAGES, *options)
        objects = helm.render(*options, "--set=podMonitor.enabled=true")
        assert "CustomResourceDefinition" not in kinds(objects)
        apply(cluster, [each for each in objects if each["kind"] != "PodMonitor"])
        daemons = cluster.get(pick(objects, "DaemonSet", "numafit-agent"))["spec"]
        assert daemons["template"]["spec"]["containers"][0]["args"][-1] == values["extraArgs"][0]
        assert (
            pick(objects, "PodMonitor", "numafit-agent")["spec"]["selector"] == daemons["selector"]
        )


def test_an_upgrade_from_a_chart_without_it_starts_it_only_when_asked(cluster, helm, tmp_path):
    ignore = shutil.ignore_patterns("*agent*", "crd.yaml", "NOTES.txt")
    old = shutil.copytree(CHART, tmp_path / "old", ignore=ignore)
    values = yaml.safe_load((old / "values.yaml").read_text())
    defaults = values.pop("agent")
    (old / "values.yaml").write_text(yaml.safe_dump(values))
    cluster.remove_nrt_crd()
    helm.run("install", "numafit", old, IMAGES)
    before = released(helm)
    assert "no NodeResourceTopology CRD" in helm.run(*UPGRADE)
    assert released(helm) == before
    assert cluster.api.find(CRD_PATH) is None

    # Helm gives the templates none of the new defaults here.
    assert "WARNING" not in helm.run(*UPGRADE, AGENT)
    after, fresh = released(helm), helm.render(AGENT)
    assert names(after) == names(fresh)
    assert agent_spec(after) == agent_spec(fresh)
    nested = "--set=agent.resources.limits.memory=512Mi,agent.nodeSelector.pool=numa"
    nested += ",agent.createCRD=false,agent.socketsOnly=true,agent.kubeletDir=/data"
    nested += ",agent.kubeletCA=,agent.hide={pods},agent.extraArgs={--log-level=debug}"
    helm.run(*UPGRADE, nested)
    assert agent_spec(released(helm)) == agent_spec(helm.render(AGENT, nested))
    repeated = (CHART / "templates/_agent.tpl").read_text().split('"numafit.agentDefaults" -}}')[1]
    assert yaml.safe_load(repeated.partition("{{")[0]) | {"hasDefaults": True} == defaults


def test_its_crd_outlives_upgrades_and_the_release(cluster, helm):
    cluster.remove_nrt_crd()
    helm.run(*INSTALL, AGENT)
    wait_until_served(cluster)
    nrt = cluster.create(make_nrt("n", cpu_zones(4, 4)))
    helm.run(*UPGRADE)
    assert "CustomResourceDefinition" in kinds(released(helm))
    for step in (
        (*UPGRADE, "--set=agent.enabled=false"),
        ("rollback", "numafit", "1"),
        ("uninstall", "numafit"),
        ("install", "other", CHART, IMAGES, AGENT),
    ):
        helm.run(*step)
        assert cluster.get(nrt) == nrt


@pytest.mark.parametrize("version", ["v1alpha2", "v1alpha1"])
def test_anothers_crd_is_left_alone(cluster, helm, version):
    def written_by_clients():
        """The API server goes on adding conditions to a new CRD's status."""
        crd = cluster.api.get(CRD_PATH)
        metadata = crd["metadata"]
        writers = [
            each for each in metadata["managedFields"] if each.get("subresource") != "status"
        ]
        return metadata | {"resourceVersion": "", "managedFields": writers}, crd["spec"]

    cluster.install_nrt_crd([version])
    theirs = written_by_clients()
    assert ("lacks v1alpha2" in helm.run(*INSTALL, AGENT)) == (version == "v1alpha1")
    helm.run("uninstall", "numafit")
    assert written_by_clients() == theirs


def test_its_crd_keeps_what_other_exporters_write_and_refuses_nonsense(cluster):
    cluster.remove_nrt_crd()
    cluster.kubectl("create", "--validate=strict", "-f", DEPLOY / "manifests/crd.yaml")
    wait_until_served(cluster)
    nrt = make_nrt("n", cpu_zones(4, 4)) | {"topologyPolicies": ["SingleNUMANodePodLevel"]}
    nrt["zones"][0] |= {"parent": "socket-0", "attributes": [{"name": "a", "value": "b"}]}
    nrt["zones"][0]["resources"][0]["capacity"] = 8
    assert cluster.create(nrt) | {"metadata": nrt["metadata"]} == nrt
    assert "HTTP 422" in refusal(cluster.api.patch, f"{NRT_PATH}/n", {"zones": [{"name": "a"}]})


def test_its_token_writes_only_its_own_nodes_nrt(helm, shared_control):
    # Some distributions turn this on. It is the only check of ownerReferences.
    strict = ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]
    with ControlPlane(apiserver_args=strict) as control:
        helm.kubeconfig = control.kubeconfig
        helm.run(*INSTALL, AGENT)
        verbs = ("get", "list", "watch", "create", "patch")
        reads = {("get", "nodes"), ("get", "nodes/configz")}
        expected = reads | {(verb, "noderesourcetopologies") for verb in verbs}
        assert rights(control, "numafit-agent") == expected

        mine, theirs, absent = (make_nrt(each, cpu_zones(4)) for each in ("mine", "theirs", "new"))
        owner = {"apiVersion": "v1", "kind": "Node", "name": "mine", "uid": "1"}
        mine["metadata"]["ownerReferences"] = [owner]
        control.create(theirs)
        change = {"metadata": {"annotations": {STATE: "{}"}}}

        def is_denied(call, *args):
            answer = refusal(call, *args)
            return "HTTP 403" in answer and "only its own node's NRT" in answer

        with client_on(control, "mine") as api, client_on(control, None) as unbound:
            wait_for(lambda: is_denied(api.create, f"{NRT_PATH}?dryRun=All", absent), "the policy")
            assert is_denied(api.patch, f"{NRT_PATH}/theirs", change)
            assert is_denied(api.apply, f"{NRT_PATH}/new", absent)
            assert is_denied(unbound.create, NRT_PATH, mine)
            api.create(NRT_PATH, mine)
            assert STATE in api.patch(f"{NRT_PATH}/mine", change)["metadata"]["annotations"]
            assert is_denied(unbound.patch, f"{NRT_PATH}/mine", change)
            # So the guide says to delete the NRTs that another exporter leaves.
            adopt = {"metadata": {"ownerReferences": [owner | {"uid": "2"}]}}
            assert "can't delete" in refusal(api.patch, f"{NRT_PATH}/mine", adopt)


def test_it_runs_with_the_charts_rights_and_crd(helm, kubelet_control, tmp_path):
    control = kubelet_control
    control.remove_nrt_crd()
    helm.kubeconfig = control.kubeconfig
    helm.run(*INSTALL, AGENT, f"--set-file=agent.kubeletCA={control.ca_file}")
    wait_until_served(control)
    objects = released(helm)
    for name, text in pick(objects, "ConfigMap", "numafit-agent")["data"].items():
        (tmp_path / name).write_text(text)
    (container,) = agent_spec(objects)["containers"]
    arguments = [each.replace("/etc/numafit", str(tmp_path)) for each in container["args"]]
    guarded = {
        "authentication": {"webhook": {"enabled": True}, "anonymous": {"enabled": False}},
        "authorization": {"mode": "Webhook"},
    }
    config = KubeletConfig(port=free_port(), extra=guarded)
    with Node(control, "n", config=config, devices=[DevicePool("example.com/gpu", [2, 2])]) as node:
        pod = node.submit(make_pod("pinned", {"cpu": 2, "memory": "1Gi", "example.com/gpu": 1}))
        node.wait_running(pod)
        kubeconfig = control.kubeconfig_for_token(token_on(control, "n"))
        # The last of a flag counts, so the lab's folders and address replace the pod's.
        command = [*arguments, *agent_flags(node), f"--kubeconfig={kubeconfig}"]
        with Numafit(*command) as agent:
            for probe in ("readinessProbe", "livenessProbe"):
                assert agent.get(container[probe]["httpGet"]["path"]).status == 200

            def stored_whole():
                stored = control.api.get(f"{NRT_PATH}/n")
                written = json.loads(run_numafit(*command, "--once").stdout)
                metadata = {key: stored["metadata"][key] for key in written["metadata"]}
                return stored | {"metadata": metadata} == written and stored

            nrt = wait_for(stored_whole, "the NRT to be stored as it was written", 30)
            state = json.loads(nrt["metadata"]["annotations"][STATE])
            assert state["missing"] == {}
            assert pod["metadata"]["uid"] in state["pods"]
            (owner,) = nrt["metadata"]["ownerReferences"]
            assert owner["uid"] == node.manifest()["metadata"]["uid"]
            node.delete(pod)
            wait_for(lambda: control.get(nrt)["zones"] != nrt["zones"], "the agent's patch", 30)
