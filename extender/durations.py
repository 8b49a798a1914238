"""Durations as Go writes them, such as `90s` or `1m30s`, and with `d` for days."""

import durationpy

DAY = 86400


def parse_duration(text: str) -> float | None:
    """In seconds; None if `text` is no duration, or a negative one."""
    if text.startswith("-") or "mm" in text:  # durationpy takes this slip for months
        return None
    try:
        return durationpy.from_str(text).total_seconds()
    except ValueError:
        return None
