"""Stands in for an extender that binds, with the habits of HAMi's.

Its filter passes one node, the first by name. Its bind takes a while, and sends no annotation.
"""

import json
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .api import Json
from .control_plane import ControlPlane

RESOURCE = "example.com/vgpu"
MOST = 8  # it has no node for a pod that asks for more of that


class OtherBinder:
    """Context manager. `extender` is its entry in a scheduler's configuration."""

    def __init__(self, control: ControlPlane, delay: float = 0) -> None:
        self.bound: list[str] = []
        self.most = MOST
        self.tries: Counter[str] = Counter()  # by pod, once it has been judged
        self._control, self._delay = control, delay
        verbs = {"/filter": self._filter, "/bind": self._bind}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                body = json.dumps(verbs[self.path](call)).encode()
                self.send_response(200)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.extender = {
            "urlPrefix": f"http://127.0.0.1:{self._server.server_port}",
            "filterVerb": "filter",
            "bindVerb": "bind",
            "nodeCacheCapable": True,
            "httpTimeout": "30s",
            "managedResources": [{"name": RESOURCE, "ignoredByScheduler": True}],
        }

    def __enter__(self) -> "OtherBinder":
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def add_to(self, config: Json) -> None:
        """An `edit` for `start_scheduler`."""
        del config["extenders"][0]["bindVerb"]
        config["extenders"].append(self.extender)

    def _filter(self, call: Json) -> Json:
        pod = call["Pod"]
        is_refused = int(pod["spec"]["containers"][0]["resources"]["limits"][RESOURCE]) > self.most
        self.tries[pod["metadata"]["name"]] += 1
        if is_refused:
            return {"FailedNodes": dict.fromkeys(call["NodeNames"], "no such device")}
        return {"NodeNames": [min(call["NodeNames"])]}

    def _bind(self, call: Json) -> Json:
        time.sleep(self._delay)
        name = call["PodName"]
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": call["Node"]}}
        self.bound.append(name)
        path = f"/api/v1/namespaces/{call['PodNamespace']}/pods/{name}/binding"
        self._control.api.create(path, binding)
        return {}
