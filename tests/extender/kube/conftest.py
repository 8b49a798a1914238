import pytest

from extender.kube.client import connect
from extender.kube.watch import Timing, Watcher

from .scripted import ScriptedServer, Store, write_kubeconfig


@pytest.fixture
def server():
    with ScriptedServer() as scripted:
        yield scripted


@pytest.fixture
def client(server, tmp_path):
    return connect(write_kubeconfig(tmp_path / "kubeconfig", server.url, {"token": "secret"}))


@pytest.fixture
def store():
    return Store()


@pytest.fixture
def start_watcher(store):
    """Starts a watcher that feeds `store` and retries quickly."""
    started = []

    def start(client, resource, **timing):
        quick = Timing(first_backoff=0.01, longest_backoff=0.1, **timing)
        started.append(Watcher(client, resource, store, timing=quick))
        started[-1].start()
        return started[-1]

    yield start
    for watcher in started:
        watcher.stop()
