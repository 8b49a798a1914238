"""locust plays the scheduler: filter, then prioritize on what passed, for 50 pod shapes."""

import random
from itertools import count

import orjson
from locust import FastHttpUser, events, task

from benchmarks.synthetic.machines import node_names
from benchmarks.synthetic.shapes import SHAPES, pending_pod

_serial = count()


@events.init_command_line_parser.add_listener
def add_arguments(parser) -> None:
    parser.add_argument("--nodes", type=int, default=500, help="size of the synthetic cluster")


class Scheduler(FastHttpUser):
    host = "http://127.0.0.1:8888"

    def on_start(self) -> None:
        self.names = node_names(self.environment.parsed_options.nodes)
        self.draw = random.Random(next(_serial))

    @task
    def schedule(self) -> None:
        pod = pending_pod(self.draw.choice(SHAPES), f"asked-{next(_serial)}")
        passed = self.call("/filter", pod, self.names).get("NodeNames") or []
        if len(passed) > 1:
            self.call("/prioritize", pod, passed)

    def call(self, path: str, pod: dict, names: list[str]) -> dict:
        body = orjson.dumps({"Pod": pod, "Nodes": None, "NodeNames": names})
        headers = {"Content-Type": "application/json"}
        with self.client.post(path, data=body, headers=headers, catch_response=True) as response:
            reply = orjson.loads(response.content) if response.status_code == 200 else {}
            if isinstance(reply, dict) and reply.get("Error"):
                response.failure(reply["Error"])
            return reply
