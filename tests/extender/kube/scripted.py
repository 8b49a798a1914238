"""An API server that plays a script, and a sink that keeps what it is given."""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import yaml


@dataclass
class Reply:
    chunks: list[bytes]
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    ending: str = "end"  # or "drop", or "hang"


def answer(value, status=200, headers=None):
    return Reply([json.dumps(value).encode()], status, headers or {})


def refusal(status, message="no", headers=None):
    return answer({"kind": "Status", "code": status, "message": message}, status, headers)


def thing(name, version="1"):
    return {"metadata": {"name": name, "uid": name, "resourceVersion": version}}


def page(*names, version="10", more=""):
    metadata = {"resourceVersion": version, "continue": more}
    items = [thing(name) for name in names]
    return answer({"kind": "NodeList", "apiVersion": "v1", "metadata": metadata, "items": items})


def events(*pairs, ending="end"):
    lines = [json.dumps({"type": change, "object": obj}).encode() + b"\n" for change, obj in pairs]
    return Reply(lines, ending=ending)


def write_kubeconfig(path, server, user, **cluster):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "here",
    }
    path.write_text(yaml.safe_dump(config))
    return str(path)


class ScriptedServer(ThreadingHTTPServer):
    """Gives each request the next reply. Past the end of the script, requests hang."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = deque()
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def play(self, *replies):
        self.replies.extend(replies)

    def queries(self, key):
        return [request["query"].get(key) for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def play_next(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.replies.popleft() if self.server.replies else Reply([], ending="hang")
        self.server.requests.append(
            {
                "path": url.path,
                "query": dict(parse_qsl(url.query)),
                "headers": self.headers,
                "body": body,
            }
        )
        self.close_connection = reply.ending != "end"
        self.send_response_only(reply.status)
        for name, value in (reply.headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in reply.chunks + [b""] * (reply.ending == "end"):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if reply.ending == "hang":
            self.rfile.read()

    do_GET = do_POST = do_PATCH = play_next  # noqa: N815


class Store:
    """A sink. It chokes on any object whose name starts with "poison"."""

    def __init__(self):
        self.objects = {}
        self.lists = 0

    @property
    def names(self):
        return set(self.objects.copy())

    def put(self, obj):
        if obj["metadata"]["name"].startswith("poison"):
            raise ValueError("cannot digest this")
        self.objects[obj["metadata"]["name"]] = obj

    def remove(self, obj):
        self.objects.pop(obj["metadata"]["name"], None)

    def replace(self, objects):
        unseen = self.names
        for obj in objects:
            self.put(obj)
            unseen.discard(obj["metadata"]["name"])
        for name in unseen:
            del self.objects[name]
        self.lists += 1
