import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.errors import InputError
from extender.objects.cap_annotation import Cap, format_cap, parse_cap
from extender.recommender.state import format_state
from policies.resources import freeze

EXAMPLE = '{"cpu": "30500m", "memory": "118Gi", "expires": "2031-01-01T12:00:00Z"}'
EXPIRES = 1925035200
RESOURCES = st.sampled_from(["cpu", "memory", "pods", "hugepages-1Gi", "example.com/gpu"])


def test_example():
    cap = parse_cap(EXAMPLE)
    assert cap == Cap((("cpu", 30500), ("memory", 118 * 2**30)), EXPIRES)
    assert cap.in_force(EXPIRES - 1)
    assert not cap.in_force(EXPIRES)


def test_without_an_expiry_it_never_ends():
    assert parse_cap('{"cpu": 4}').in_force(1e18)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cpu=4", "not JSON"),
        ("null", "expected an object"),
        ("[1]", "expected an object"),
        ('{"memory": "4GB"}', "write 4Gi"),
        ('{"memory": "-1"}', "negative"),
        ('{"memory": null}', "expected a quantity"),
        ('{"memory": "Gi"}', "expected a quantity"),
        ('{"Memory": "1Gi"}', "'Memory' is neither"),
        ('{"cpu": 1, "expires": "tomorrow"}', "expires: expected a time"),
        ('{"cpu": 1, "expires": ""}', "expires: is empty"),
        (" " * 5000, "the limit is"),
    ],
)
def test_malformed(text, cause):
    with pytest.raises(InputError, match=f"numafit.dev/allocatable: .*{cause}"):
        parse_cap(text)


def test_measured_comes_only_from_the_state_written_with_this_cap():
    assert parse_cap(EXAMPLE, format_state({}, Cap((), EXPIRES, 1000))).measured == 1000
    assert parse_cap(EXAMPLE, format_state({}, Cap((), EXPIRES - 5, 1000))).measured is None
    assert parse_cap(EXAMPLE, "garbage") == parse_cap(EXAMPLE)


@given(st.dictionaries(RESOURCES, st.integers(0, 2**62)), st.none() | st.integers(0, 2**33))
def test_round_trip(amounts, expires):
    cap = Cap(freeze(amounts), expires)
    assert parse_cap(format_cap(cap)) == cap


@given(
    st.dictionaries(
        RESOURCES | st.sampled_from(["expires", "version", "measured"]),
        st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.lists(st.none()),
    )
)
def test_any_json_is_a_cap_or_an_input_error(value):
    with suppress(InputError):
        assert all(amount >= 0 for _, amount in parse_cap(json.dumps(value)).amounts)
    assert parse_cap(EXAMPLE, json.dumps(value)).expires == EXPIRES
