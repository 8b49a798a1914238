"""The API server misbehaves. `serve` runs in this process, so that its timeouts can be short."""

import json
from contextlib import ExitStack
from itertools import count

import pytest

from extender.config.model import Config
from extender.kube.client import connect
from extender.kube.watch import Timing
from extender.scheduling.service import Service
from extender.web.app import create_app
from tests.lab import make_nrt, wait_for
from tests.lab.fault_proxy import FaultProxy, expire, hang, refuse
from tests.rig import cpu_zones, machine

from .stage import cpus, least_rights, sample

QUICK = Timing(stream=1, silence=2.5, first_backoff=0.02, longest_backoff=0.2)


class Served:
    def __init__(self, control, proxy, kubeconfig):
        self.control, self.proxy = control, proxy
        self.service = Service(Config(), connect(str(kubeconfig)), timing=QUICK)
        self.http = create_app(self.service).test_client()
        self._serial = count()

    def post(self, verb, **call):
        return self.http.post(f"/{verb}", json=call).json

    def refuses(self, node):
        """Whether a pod of four CPUs is kept off the node."""
        reply = self.post("filter", Pod=cpus("probe", 4), NodeNames=[node])
        assert reply["Error"] == ""
        return node in reply.get("FailedNodes", {})

    def add_tight_node(self):
        name = f"tight-{next(self._serial)}"
        self.control.create(*machine(name, 3, 3))
        return name

    def wait_until_seen(self, node):
        wait_for(lambda: self.refuses(node), f"{node} and its NRT to be seen")

    def wait_ready(self):
        wait_for(lambda: self.http.get("/readyz").status_code == 200, "/readyz")

    def wait_unready(self, *words):
        def says_so():
            reply = self.http.get("/readyz")
            return reply.status_code == 503 and all(word in reply.text for word in words)

        wait_for(says_so, f"/readyz to say {words}")

    def gauge(self, name, resource):
        return sample(self.http.get("/metrics").text, name, resource=resource)


@pytest.fixture
def proxy(control):
    with FaultProxy(control) as proxy:
        yield proxy


@pytest.fixture
def kubeconfig(control, proxy):
    return proxy.reroute(least_rights(control))


@pytest.fixture
def serve(control, proxy, kubeconfig):
    with ExitStack() as stack:

        def start(*, ready=True):
            served = Served(control, proxy, kubeconfig)
            served.service.start()
            stack.callback(served.service.stop)
            if ready:
                served.wait_ready()
            return served

        yield start


def test_until_the_lists_are_in_the_verbs_answer_with_an_error(serve, proxy):
    denied = proxy.inject(refuse(403, message="pods is forbidden"), "GET /api/v1/pods")
    served = serve(ready=False)
    served.wait_unready("pods are not listed yet", "pods is forbidden")
    assert "not ready" in served.post("filter", Pod=cpus("p", 1), NodeNames=["n"])["Error"]
    assert "not ready" in served.post("bind", PodName="p", PodNamespace="d", Node="n")["Error"]
    assert served.http.get("/healthz").status_code == 200
    denied.lift()
    served.wait_ready()


@pytest.mark.parametrize(
    ("action", "cause"),
    [(hang, "timed out"), (refuse(403), "HTTP 403"), (refuse(429, retry_after=1), "HTTP 429")],
    ids=["hangs", "403", "429"],
)
def test_a_stale_view_is_told_and_mends_itself(serve, proxy, action, cause):
    served = serve()
    known = served.add_tight_node()
    served.wait_until_seen(known)

    fault = proxy.inject(action, "GET ")
    proxy.hang_watches() if action is hang else proxy.drop_watches()
    served.wait_unready("the view of nodes is stale", cause)
    assert served.gauge("watch_stale", "nodes") == 1
    assert served.gauge("watch_age_seconds", "nodes") > QUICK.stream
    assert served.http.get("/healthz").status_code == 200
    assert served.refuses(known)  # the last view still serves

    missed = served.add_tight_node()
    fault.lift()
    served.wait_until_seen(missed)
    served.wait_ready()


def test_after_a_410_a_new_list_replaces_the_view(serve, control, proxy):
    served = serve()
    gone = served.add_tight_node()
    served.wait_until_seen(gone)
    proxy.inject(expire, "watch=true")
    proxy.drop_watches()
    control.delete(machine(gone, 3, 3)[0])
    served.wait_until_seen(served.add_tight_node())
    assert not served.refuses(gone)


def test_a_rotated_token_is_picked_up(serve, control, proxy, kubeconfig, tmp_path):
    config, token_file = json.loads(kubeconfig.read_text()), tmp_path / "token"
    old = config["users"][0]["user"]["token"]
    token_file.write_text(old)
    config["users"][0]["user"] = {"tokenFile": str(token_file)}
    kubeconfig.write_text(json.dumps(config))
    served = serve()

    def revoke_old(exchange, fault):
        revoked = exchange.headers["Authorization"] == f"Bearer {old}"
        return refuse(401)(exchange, fault) if revoked else exchange.forward()

    proxy.inject(revoke_old)
    served.wait_unready("HTTP 401")
    renewed = json.loads(control.kubeconfig_for_service_account("serve").read_text())
    token_file.write_text(renewed["users"][0]["user"]["token"])
    served.wait_until_seen(served.add_tight_node())
    served.wait_ready()


def test_the_crd_is_missing_then_installed_as_v1alpha1_removed_and_back(serve, control, caplog):
    node, nrt = machine("n", 3, 3)
    control.remove_nrt_crd()
    control.create(node)
    served = serve()
    assert not served.refuses("n")
    assert served.gauge("watch_missing", "noderesourcetopologies") == 1

    control.install_nrt_crd(["v1alpha1"])
    control.create(make_nrt("n", cpu_zones(3, 3), version="v1alpha1"))
    served.wait_until_seen("n")
    assert caplog.text.count("CRD is not installed") == 1

    control.remove_nrt_crd()
    wait_for(lambda: served.gauge("watch_missing", "noderesourcetopologies"), "the CRD's absence")
    assert not served.refuses("n")
    served.wait_ready()

    control.install_nrt_crd()
    control.create(nrt)
    served.wait_until_seen("n")


def test_unless_budgets_can_be_read_no_victim_is_added(serve, control, proxy):
    control.create(*machine("n", 3, 0))
    offered, further = (control.create(cpus(f"of-{n}", n, nodeName="n")) for n in (5, 8))
    call = {"n": {"Pods": [{"UID": offered["metadata"]["uid"]}]}}
    urgent = cpus("urgent", 8, priority=1)
    urgent["spec"]["containers"].append({**urgent["spec"]["containers"][0], "name": "second"})
    denied = proxy.inject(refuse(403), "poddisruptionbudgets")
    served = serve()

    def victims():
        return served.post("preempt", Pod=urgent, NodeNameToMetaVictims=call)[
            "NodeNameToMetaVictims"
        ]

    assert victims() == {}
    denied.lift()
    assert {"UID": further["metadata"]["uid"]} in wait_for(victims, "the budgets")["n"]["Pods"]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_thread_fails_healthz(serve, monkeypatch):
    served = serve()

    def die(*_):
        raise SystemExit

    monkeypatch.setattr(served.service.feeds.nodes, "put", die)
    monkeypatch.setattr(served.service.cache, "catch_up", lambda: 1 / 0)
    served.add_tight_node()
    served.wait_unready("the watch of nodes has stopped", "the cache thread has stopped")
    assert served.http.get("/healthz").status_code == 503
    assert served.gauge("watch_alive", "nodes") == 0
