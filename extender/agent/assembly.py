"""Puts the agent's parts together."""

import time
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from extender.address import Address
from extender.agent.loop import Loop
from extender.agent.probes import serve_probes
from extender.agent.publisher import Publisher
from extender.agent.snapshots import NotYetError, Snapshot, Snapshots
from extender.agent.writes import Writes
from extender.kube.client import KubeClient
from extender.kube.resources import TOPOLOGIES
from extender.kube.watch import Timing, Watcher

# Thousands of agents watch, each for changes that are rare.
_TIMING = Timing(stream=240, silence=270, longest_backoff=10)
_PATIENCE = 60  # seconds, for one consistent reading


def take_one(snapshots: Snapshots) -> Snapshot:
    give_up = time.monotonic() + _PATIENCE
    while True:
        try:
            return snapshots.take()
        except NotYetError:
            if time.monotonic() > give_up:
                raise
            time.sleep(0.1)


def keep_current(
    client: KubeClient, name: str, kubelet_dir: Path, snapshots: Snapshots, probes: Address | None
) -> NoReturn:
    publisher = Publisher(client, name)
    own = replace(TOPOLOGIES, roots=TOPOLOGIES.roots[:1], selector=f"metadata.name={name}")
    watcher = Watcher(client, own, publisher, timing=_TIMING)
    loop = Loop(name, snapshots, Writes(kubelet_dir), publisher, watcher.health)
    watcher.start()
    if probes:
        serve_probes(probes, loop)
    loop.run()
