"""Durations as Go writes them, such as `90s` or `1m30s`, and with `d` for days.

durationpy would also take `-5s`, `1w` and `5mm` (months), and refusing those is as much code.
"""

import re

DAY = 86400
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": DAY}
_TERM = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)")


def parse_duration(text: str) -> float | None:
    """In seconds; None if `text` is no duration."""
    if not text or _TERM.sub("", text):
        return None
    return sum(float(count) * _SECONDS[unit] for count, unit in _TERM.findall(text))
