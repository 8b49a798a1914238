"""Logs: one line an event on standard error, as text or JSON, with the `extra=` fields shown."""

import argparse
import json
import logging
import sys
import threading
from datetime import UTC, datetime

from extender.output import printable

_STANDARD_ATTRIBUTES = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}
# At debug level these log every request, and can log credentials.
_LIBRARIES = ("kubernetes", "oauthlib", "requests_oauthlib", "urllib3")


def configure_logging(arguments: argparse.Namespace) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter() if arguments.log_format == "json" else TextFormatter())
    logging.basicConfig(level=arguments.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    threading.excepthook = _log_thread_failure
    for library in _LIBRARIES:
        logging.getLogger(library).setLevel(logging.ERROR)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        words = [_time(record), f"{record.levelname:<7}", record.getMessage()]
        words += [f"{key}={_quote(str(value))}" for key, value in _fields(self, record).items()]
        return printable(" ".join(words))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        # Unlike orjson, `json` escapes all that is not ASCII, lone surrogates included.
        return json.dumps(event | _fields(self, record) | event, default=str, skipkeys=True)


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _fields(formatter: logging.Formatter, record: logging.LogRecord) -> dict[str, object]:
    fields = {key: value for key, value in vars(record).items() if key not in _STANDARD_ATTRIBUTES}
    if record.exc_info:
        fields["exception"] = formatter.formatException(record.exc_info)
    return fields


def _quote(value: str) -> str:
    is_one_word = value and not any(character in value for character in ' "=')
    return value if is_one_word else json.dumps(value, ensure_ascii=False)


def _log_thread_failure(failure: threading.ExceptHookArgs) -> None:
    name = failure.thread.name if failure.thread else "unknown"
    logging.getLogger(__name__).critical("thread %s died", name, exc_info=failure.exc_value)
