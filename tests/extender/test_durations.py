import pytest

from extender.durations import DAY, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"), [("1m30s", 90), ("1m500ms", 60.5), ("1.5h", 5400), ("2d", 2 * DAY)]
)
def test_a_duration_is_read_in_seconds(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "60", "-5s", "5 s", "1mm", "1h1mm"])
def test_a_slip_is_no_duration(text):
    assert parse_duration(text) is None
