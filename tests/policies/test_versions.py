import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.versions import (
    ASSUMED,
    NEWEST,
    ApiRules,
    KubeletRules,
    PodLevel,
    Version,
    api_rules,
    kubelet_rules,
    parse_version,
)

MANAGERS = "PodLevelResourceManagers"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.36", (1, 36, 0)),
        (" v1.34.3\n", (1, 34, 3)),
        ("v1.33.5-gke.1080000", (1, 33, 5)),
        ("v1.31.7-eks-473151a", (1, 31, 7)),
        ("v1.32.4+k3s1", (1, 32, 4)),
        ("v1.38.0-alpha.1", (1, 38, 0)),
        *((each, None) for each in ("", "1", "latest", "1.x", "None", "1.2.3.4")),
        ("v0.0.0-master+$Format:%H$", None),  # a build from source that was given no version
    ],
)
def test_versions_as_they_are_written(text, expected):
    assert parse_version(text) == expected


@given(st.integers(0, 99), st.integers(0, 99), st.from_regex(r"([-+][ -~]*)?", fullmatch=True))
def test_a_vendors_suffix_changes_nothing(minor, patch, suffix):
    assert parse_version(f"v1.{minor}.{patch}{suffix}") == (1, minor, patch)


def test_the_defaults_are_the_assumed_version():
    assert api_rules(ASSUMED) == ApiRules()
    assert kubelet_rules(None, {}) == KubeletRules()
    assert kubelet_rules(ASSUMED, {}) == KubeletRules(is_assumed=False)


def test_a_later_release_has_the_newest_rules():
    later = Version(1, NEWEST.minor + 3)

    assert api_rules(later) == api_rules(NEWEST)
    assert kubelet_rules(later, {}) == kubelet_rules(NEWEST, {})


@pytest.mark.parametrize(
    ("version", "gates", "expected"),
    [
        ("1.33", {"PodLevelResources": True}, PodLevel.IGNORED),
        ("1.34", {"PodLevelResources": False}, PodLevel.REFUSED),
        ("1.34", {"AllBeta": False}, PodLevel.REFUSED),
        ("1.34", {"AllBeta": False, "PodLevelResources": True}, PodLevel.UNALIGNED),
        ("1.35", {MANAGERS: True}, PodLevel.UNALIGNED),  # one pool, in the middle of an upgrade
        ("1.36", {}, PodLevel.UNALIGNED),
        ("1.36", {MANAGERS: True}, PodLevel.MANAGED),
        ("1.36", {"AllAlpha": True}, PodLevel.MANAGED),
        ("1.36", {"AllAlpha": True, MANAGERS: False}, PodLevel.UNALIGNED),
        ("1.37", {"AllAlpha": True}, PodLevel.UNALIGNED),
        ("1.37", {"AllBeta": True}, PodLevel.MANAGED),
        ("", {MANAGERS: True}, PodLevel.MANAGED),
        ("", {"AllAlpha": True}, PodLevel.UNALIGNED),
    ],
)
def test_pod_level_resources_by_version_and_gates(version, gates, expected):
    assert kubelet_rules(parse_version(version), gates).pod_level is expected
