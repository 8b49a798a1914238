"""What `image-check` runs in the image. Arguments: UID:GID, and `writable` or `read-only`."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from extender.cli.main import COMMANDS

EXAMPLE = Path(__file__).parent
fetch = build_opener(ProxyHandler({})).open


def says(text, status, *words):
    ended = subprocess.run(["numafit", *words], capture_output=True, text=True, timeout=120)
    assert ended.returncode == status, ended
    assert text in ended.stdout + ended.stderr, ended


def wait_until_ready(server, url):
    for _ in range(600):
        assert server.poll() is None, "serve has ended"
        try:
            return fetch(f"{url}/readyz", timeout=10)
        except OSError:
            time.sleep(0.1)
    sys.exit("serve did not get ready")


def filter_pod(url, cpus):
    resources = {"limits": {"cpu": cpus, "memory": "1Gi"}}
    spec = {"containers": [{"name": "app", "resources": resources}]}
    pod = {"metadata": {"name": f"of-{cpus}", "uid": str(cpus)}, "spec": spec}
    call = json.dumps({"Pod": pod, "NodeNames": ["worker"]}).encode()
    request = Request(f"{url}/filter", call, {"Content-Type": "application/json"})
    return json.load(fetch(request, timeout=10))


def check_serve():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    url, snapshot = f"http://{address}", EXAMPLE / "cluster.yaml"
    flags = ["--snapshot", snapshot, "--bind", address, "--log-level=warning"]
    with subprocess.Popen(["numafit", "serve", *flags]) as server:
        try:
            wait_until_ready(server, url)
            assert filter_pod(url, cpus=6)["NodeNames"] == ["worker"]
            assert "TopologyAffinityError" in filter_pod(url, cpus=9)["FailedNodes"]["worker"]
            assert "worker" in fetch(f"{url}/", timeout=10).read().decode()
        finally:
            server.terminate()
    assert server.returncode == 0


user, root = sys.argv[1:]
assert f"{os.getuid()}:{os.getgid()}" == user
folders = ("/", "/run", "/tmp", "/var/tmp", "/opt/numafit")
writable = [each for each in folders if os.access(each, os.W_OK)]
assert writable == ([] if root == "read-only" else ["/tmp", "/var/tmp"]), writable
says("COMMAND", 0, "--help")
for command in COMMANDS:
    says(f"usage: numafit {command}", 0, command, "--help")
# It reads the machine only after it has imported gRPC and protobuf.
nowhere = [f"--kubelet-dir={EXAMPLE}", f"--sys-dir={EXAMPLE}"]
says("has no NUMA zones", 2, "agent", "--once", "--node-name=n", *nowhere)
subprocess.run([sys.executable, "-c", "import extender.agent.loop"], check=True)
check_serve()
