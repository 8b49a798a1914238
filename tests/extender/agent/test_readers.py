"""The checkpoints and `numafit.dev/state`, as they were really written, and damaged."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.agent.checkpoints import Block, Files, Held, parse_checkpoints
from extender.agent.holdings import Matcher
from extender.cpusets import format_cpuset, parse_cpuset
from extender.errors import InputError
from extender.fields import Fields
from extender.objects.state_annotation import MAX_STATE_BYTES
from extender.objects.topology import parse_nrt
from tests.commands import numafit, saved
from tests.damage import damaged, each_single_fault
from tests.lab.objects import make_pod
from tests.rig import Rig

DATA = Path(__file__).parents[2] / "data/agent"
FILES = [json.loads((DATA / f"{name}.json").read_text()) for name in Files._fields]
CLUSTER = json.loads((DATA / "cluster.json").read_text())["items"]
NRT = next(each for each in CLUSTER if each["kind"] == "NodeResourceTopology")
STATE = json.loads(NRT["metadata"]["annotations"]["numafit.dev/state"])
UIDS = {e["metadata"]["name"]: e["metadata"]["uid"] for e in CLUSTER if e["kind"] == "Pod"}
ALLOCATABLE = frozenset(range(16)) - {0, 8}


def parsed(files):
    return parse_checkpoints(Files(*(json.dumps(each).encode() for each in files)), ALLOCATABLE)


def with_state(state):
    text = state if isinstance(state, str) else json.dumps(state)
    return NRT | {"metadata": NRT["metadata"] | {"annotations": {"numafit.dev/state": text}}}


def sized(cpus):
    return make_pod("asked", {"cpu": cpus, "memory": "1Gi"})


@given(st.frozensets(st.integers(0, 9999)))
def test_a_cpuset_reads_as_it_was_written(ids):
    assert parse_cpuset(Fields({"cpus": format_cpuset(ids)}), "cpus") == ids


def test_version_1_of_the_state_stays_readable(tmp_path):
    """`leaky` keeps two CPUs of zone 0 that the figures show as free."""
    pods = [saved(tmp_path / f"{n}.json", sized(n)) for n in (4, 6)]
    flags = "--snapshot", DATA / "cluster.json", "-o", "json"

    codes = [numafit("explain", "-f", pod, *flags).json[0]["nodes"][0]["code"] for pod in pods]

    assert codes == ["", "TopologyAffinityError"]
    assert Rig(*CLUSTER).free() == {(2, 4)}
    assert numafit("doctor", *flags, "--ignore", "limits").json == []


class TestCheckpoints:
    def test_a_departed_pod_is_dropped_only_if_it_was_seen_running(self):
        checkpoints, matcher = parsed(FILES), Matcher()
        without_inits = {
            uid: {"app": containers["app"]} for uid, containers in checkpoints.pods.items()
        }
        running = [without_inits[uid] for uid in UIDS.values()]

        first = matcher.match(checkpoints, running)
        second = matcher.match(checkpoints, running[1:])

        assert checkpoints.is_whole
        assert (len(first.pods), first.running) == (3, set(UIDS.values()))
        assert first.pods.keys() - second.pods.keys() == {next(iter(UIDS.values()))}
        assert sum(first.memory_used.values()) - sum(second.memory_used.values()) == 1 << 30

    @pytest.mark.parametrize("uids", ["ab", "ba"])
    def test_departed_pods_in_overlapping_groups_free_all_their_memory(self, uids):
        blocks = Block("memory", (0, 1), 6), Block("memory", (0,), 2)
        pods = {u: {"app": Held(memory=frozenset({e}))} for u, e in zip(uids, blocks, strict=True)}
        used = {(0, "memory"): 5, (1, "memory"): 3}
        checkpoints, matcher = parsed(FILES)._replace(pods=pods, memory_used=used), Matcher()
        matcher.match(checkpoints, pods.values())

        assert not any(matcher.match(checkpoints, []).memory_used.values())

    def test_of_two_pods_with_equal_memory_neither_is_taken_for_the_one_that_runs(self):
        checkpoints = parsed(FILES)
        held = {
            "app": checkpoints.pods[UIDS["leaky"]]["app"]._replace(
                cpus=frozenset(), devices=frozenset()
            )
        }
        twins, matcher = checkpoints._replace(pods={"a": held, "b": held}), Matcher()

        assert matcher.match(twins, [held, held]).running == {"a", "b"}
        one_left = matcher.match(twins, [held])
        assert (one_left.pods.keys(), one_left.running) == ({"a", "b"}, set())

    @pytest.mark.parametrize("file", [0, 1], ids=["cpu", "memory"])
    def test_a_file_between_two_writes_is_not_whole(self, file):
        files = [each | {"entries": {}} if n == file else each for n, each in enumerate(FILES)]

        assert not parsed(files).is_whole

    def test_the_copy_in_data_is_the_authority(self):
        newer = [{"policyName": "static", "data": json.dumps(FILES[0]), "other": 1}, *FILES[1:]]

        assert parsed(newer) == parsed(FILES)

    @pytest.mark.parametrize(
        ("cpu", "cause"),
        [
            ({"version": 9}, "a format that numafit does not know"),
            (FILES[0] | {"podEntries": {"uid": {"cpuSet": "1"}}}, "pod-level resource managers"),
            ([], "expected an object"),
        ],
    )
    def test_an_unknown_format_is_an_error_that_names_the_file(self, cpu, cause):
        with pytest.raises(InputError, match=f"cpu_manager_state.*{cause}"):
            parsed([cpu, *FILES[1:]])

    @given(damaged(FILES).filter(lambda files: len(files) == 3))
    def test_damage_gives_a_result_or_an_error(self, files):
        with suppress(InputError):
            checkpoints = parsed(files)
            assert Matcher().match(checkpoints, []).pods == checkpoints.pods

    @given(st.binary(max_size=40))
    def test_other_bytes_are_an_error(self, data):
        with pytest.raises(InputError):
            parse_checkpoints(Files(data, data, data), ALLOCATABLE)


class TestState:
    def test_no_single_fault_spoils_the_nrt(self):
        figures = parse_nrt(Fields(NRT)).report
        read = [parse_nrt(Fields(with_state(each))) for each in each_single_fault(STATE)]

        assert all(each.report == figures for each in read)
        assert all(each.agent.state or each.agent.problem for each in read)

    @given(damaged(STATE))
    def test_a_damaged_one_leaves_the_node_a_verdict(self, state):
        rig = Rig(*CLUSTER)
        rig.put(with_state(state))
        rig.remove(next(each for each in CLUSTER if each["kind"] == "Pod"))

        assert rig.refusal(sized(16)) == "InsufficientAllocatable"
        assert rig.refusal(sized(2)) != "UnreadableTopology"
        assert rig.http.get("/").status_code == 200
        assert not any(rig.cache.faults.counts().values())

    @pytest.mark.parametrize(
        ("state", "cause"),
        [
            (" " * MAX_STATE_BYTES + "{}", "is larger than 240 KiB"),
            ("[" * 5000, "line 1"),
            (STATE | {"pods": {str(n): {"c": {"cpu": "0-9999"}} for n in range(11)}}, "100,000"),
        ],
        ids=["bytes", "depth", "cpus"],
    )
    def test_its_limits(self, state, cause):
        assert cause in parse_nrt(Fields(with_state(state))).agent.problem
