import json
import logging

from hypothesis import given
from hypothesis import strategies as st

from extender.logs import JsonFormatter, TextFormatter

any_text = st.text(st.characters())


def record(message, **fields):
    return logging.makeLogRecord({"msg": message, "levelname": "INFO", "created": 0, **fields})


def test_text_shows_the_extra_fields():
    line = TextFormatter().format(record("bound", pod="web-0", why='no "room"', zones=2))
    assert line == r'1970-01-01T00:00:00.000Z INFO    bound pod=web-0 why="no \"room\"" zones=2'


@given(any_text, any_text)
def test_nothing_a_user_writes_can_start_a_line_or_move_the_cursor(message, value):
    for formatter in (TextFormatter(), JsonFormatter()):
        assert formatter.format(record(message + "\n\x1b[2J", pod=value)).isprintable()


@given(st.text(), st.text())
def test_json_gives_back_what_was_logged(message, value):
    event = json.loads(JsonFormatter().format(record(message, pod=value, level="forged")))
    assert (event["message"], event["pod"], event["level"]) == (message, value, "info")


def test_a_traceback_stays_on_the_line():
    failed = record("failed", exc_info=(ValueError, ValueError("two\nlines"), None))
    assert TextFormatter().format(failed).endswith(r'exception="ValueError: two\nlines"')
