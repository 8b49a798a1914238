"""The verdicts of real kubelets, asked through /filter."""

import pytest

from tests.corpus import RECORDINGS, Tally, read_lines
from tests.rig import Rig


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.name)
def test_filter_agrees_with_real_kubelets(recording):
    lines = list(read_lines(recording))
    pools, objects = {}, []
    for line in lines:
        pool = pools.setdefault(str(line.pool), {**line.pool, "selector": {"is": len(pools)}})
        objects += _as_a_node_of_its_own(line, pool["selector"])
    rig = Rig(*objects, config={"nodePools": list(pools.values())})

    tally = Tally()
    for line in lines:
        tally.add(line, rig.refusal(line.raw["pod"], line.id) or "")

    assert set(tally.plain) == {"right"}, tally.plain
    assert tally.share_wrong <= 0.003, tally.hidden


def _as_a_node_of_its_own(line, labels):
    raw = line.raw
    yield {**raw["node"], "metadata": {"name": line.id, "labels": labels}}
    yield {**raw["nrt"], "metadata": {"name": line.id}}
    for pod in raw["running"]:
        metadata = {**pod["metadata"], "uid": f"{line.id}/{pod['metadata']['uid']}"}
        yield {**pod, "metadata": metadata, "spec": {**pod["spec"], "nodeName": line.id}}
