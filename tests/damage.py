"""Fuzzing: valid objects with a few values replaced or removed, which reach deep into a parser."""

import copy

from hypothesis import strategies as st

_REMOVE = object()
_AWKWARD = [
    *(None, True, False, 0, 1, -1, 1.0, 1.5, 2**63, 2**70, 1e308),
    *("", " ", "-1", "1", "0", "1GB", "1e999999999", "9" * 5000, "\x00", "\ud800", "٣", "{{ x }}"),
    *("Always", "Guaranteed", "Node", "node-0", "cpu", "9999-12-31T23:59:59-23:59"),
    *([], {}, [None], [[]], [{}], ["x"], {"": None}, {"cpu": []}, {"cpu": "0"}),
]


def paths_in(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths_in(value[key], (*path, key))


def _apply(value, path, replacement):
    for key in path[:-1]:
        value = value[key]
    if replacement is _REMOVE:
        del value[path[-1]]
    else:
        value[path[-1]] = copy.deepcopy(replacement)


def each_single_fault(original):
    """Every value in turn, replaced by every awkward one, and removed."""
    for path in paths_in(original):
        for replacement in (*_AWKWARD, _REMOVE):
            value = _copied_along(original, path)
            _apply(value, path, replacement)
            yield value


def _copied_along(value, path):
    value = copy.copy(value)
    if len(path) > 1:
        value[path[0]] = _copied_along(value[path[0]], path[1:])
    return value


@st.composite
def damaged(draw, original):
    value = copy.deepcopy(original)
    for _ in range(draw(st.integers(1, 4))):
        if paths := list(paths_in(value)):
            replacement = st.sampled_from([_REMOVE, *_AWKWARD]) | st.text(max_size=8)
            _apply(value, draw(st.sampled_from(paths)), draw(replacement))
    return value
