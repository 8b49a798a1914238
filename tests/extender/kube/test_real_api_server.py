"""The client and the watches against a real API server, behind the fault proxy."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from extender.kube.client import ApiError, Unreachable, connect
from extender.kube.resources import DISRUPTION_BUDGETS, NODES, PODS, TOPOLOGIES, list_all
from tests.lab import ControlPlane, make_node, make_nrt, make_pod, wait_for
from tests.lab.fault_proxy import (
    FaultProxy,
    drop,
    expire,
    hang,
    lose_reply,
    refuse,
    slow_reply,
    slow_request,
)

NODE_PATH = "/api/v1/nodes"


@pytest.fixture
def proxy(control):
    with FaultProxy(control) as running:
        yield running


@pytest.fixture
def client(proxy):
    return connect(str(proxy.kubeconfig))


def node(name):
    return make_node(name, {"cpu": 4})


def wait_for_names(store, *names):
    wait_for(lambda: store.names == set(names), f"the sink to hold {names}")


def test_pages_add_up_to_the_whole_list(control, client):
    control.create(*(make_pod(f"p{index}", {"cpu": 1}) for index in range(5)))
    pages = list(client.pages("/api/v1/pods", {"limit": 2}))
    assert [len(page["items"]) for page in pages] == [2, 2, 1]
    assert [each["kind"] for each in list_all(client, PODS)] == ["Pod"] * 5


@pytest.fixture(scope="module")
def compactable(binary):
    """Its own, as other tests need the history. With no watch cache, compaction shows at once."""
    for name in ("etcd", "kube-apiserver"):
        binary(name)
    with ControlPlane(nrt_versions=(), apiserver_args=["--watch-cache=false"]) as control:
        yield control


def test_a_list_survives_compaction_between_its_pages(compactable, monkeypatch):
    monkeypatch.setattr("extender.kube.client.PAGE_SIZE", 2)
    pods = [make_pod(name, {"cpu": 1}) for name in "bdfh"]
    namesakes = [pod | {"metadata": pod["metadata"] | {"namespace": "kube-system"}} for pod in pods]
    compactable.create(*pods, *namesakes)
    client = connect(str(compactable.kubeconfig))
    listed, strict = list_all(client, PODS), client.consistent_pages("/api/v1/pods")
    found = [next(listed)]
    next(strict)

    compactable.delete(pods[2])
    compactable.create(make_pod("g", {"cpu": 1}))
    for _ in range(2):
        compactable._etcd.compact()
        found += [next(listed), next(listed)]

    with pytest.raises(ApiError, match="HTTP 410") as raised:
        next(strict)
    assert raised.value.continue_token
    assert "".join(each["metadata"]["name"] for each in [*found, *listed]) == "bdghbdfh"


def test_a_write_whose_reply_is_lost_has_an_unknown_outcome(control, proxy, client):
    proxy.inject(lose_reply, "POST")
    with pytest.raises(Unreachable):
        client.post(NODE_PATH, node("a"))
    assert control.get(node("a"))
    assert len(proxy.seen("POST")) == 1


@pytest.mark.parametrize("slow", [slow_request(), slow_reply()], ids=["request", "reply"])
def test_slow_writes_do_not_hold_up_others(proxy, client, slow):
    fault = proxy.inject(slow, "POST")
    with ThreadPoolExecutor(20) as pool:
        writes = [pool.submit(client.post, NODE_PATH, node(f"n{index}")) for index in range(20)]
        wait_for(lambda: fault.hits == 20, "all the writes to be under way")
        assert client.get("/version")["major"] == "1"
        assert not any(write.done() for write in writes)
        fault.lift()
        assert [write.result()["kind"] for write in writes] == ["Node"] * 20


def test_missing_rights_are_named_or_tolerated(control, start_watcher, caplog):
    control.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "nobody"}})
    client = connect(str(control.kubeconfig_for_service_account("nobody")))
    with pytest.raises(ApiError, match='nobody" cannot list resource "nodes"'):
        list(list_all(client, NODES))
    watcher = start_watcher(client, DISRUPTION_BUDGETS)
    wait_for(lambda: watcher.health().listed, "an empty list")
    assert watcher.health().missing
    assert "not allowed to list poddisruptionbudgets" in caplog.text


@pytest.mark.parametrize(
    ("action", "lists"),
    [
        pytest.param(drop, 1, id="drop"),
        pytest.param(hang, 1, id="hang"),
        pytest.param(refuse(429, retry_after=1), 1, id="429"),
        pytest.param(refuse(403), 1, id="403"),
        pytest.param(expire, 2, id="410"),
    ],
)
def test_changes_during_a_fault_are_caught_up(
    control, proxy, client, store, start_watcher, action, lists
):
    control.create(node("kept"), node("deleted"))
    wait_for(lambda: len(list(list_all(client, NODES))) == 2, "the nodes")
    fault = proxy.inject(action, "watch=true", times=1)
    watcher = start_watcher(client, NODES)
    wait_for(lambda: fault.hits, "the fault")
    control.delete(node("deleted"))
    control.create(node("added"))
    proxy.heal()
    wait_for_names(store, "kept", "added")
    wait_for(lambda: not watcher.health().error, "the error to clear")
    assert store.lists == lists


@pytest.mark.parametrize("fault", [FaultProxy.drop_watches, FaultProxy.hang_watches])
def test_an_open_watch_that_breaks_is_resumed(control, proxy, client, store, start_watcher, fault):
    start_watcher(client, NODES, silence=2)
    wait_for(proxy.open_watches, "the watch")
    fault(proxy)
    control.create(node("a"))
    wait_for_names(store, "a")
    assert store.lists == 1
    assert len(proxy.seen("watch=true")) > 1


def test_a_quiet_watch_keeps_its_pulse(proxy, client, start_watcher, caplog):
    watcher = start_watcher(client, NODES, stream=1)
    wait_for(lambda: watcher.health().listed and watcher.health().age > 0.5, "a quiet spell")
    wait_for(lambda: watcher.health().age < 0.5, "the server to end the stream")
    assert not proxy.seen("limit=")[1:]
    assert not caplog.text


def test_the_crd_may_go_and_come_back_in_another_version(
    control, client, store, start_watcher, caplog
):
    control.create(make_nrt("first", [{"cpu": 4}]))
    watcher = start_watcher(client, TOPOLOGIES)
    wait_for_names(store, "first")
    control.remove_nrt_crd()
    wait_for(lambda: watcher.health().missing, "the CRD to be missed")
    assert (store.names, watcher.health().listed) == (set(), True)
    control.install_nrt_crd(["v1alpha1"])
    control.create(make_nrt("second", [{"cpu": 4}], version="v1alpha1"))
    wait_for_names(store, "second")
    wait_for(lambda: not watcher.health().missing, "the CRD to count as installed")
    assert caplog.text.count("CRD is not installed") == 1


def test_a_watch_survives_a_restart_of_the_api_server(control, store, start_watcher):
    control.create(node("before"))
    watcher = start_watcher(connect(str(control.kubeconfig)), NODES)
    wait_for_names(store, "before")
    control.stop_apiserver()
    wait_for(lambda: "Connection refused" in watcher.health().error, "the outage to show")
    control.start_apiserver()
    control.create(node("after"))
    wait_for_names(store, "before", "after")
