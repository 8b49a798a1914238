"""Sets of small numbers, written as Linux writes CPUs: `0-3,8`."""

import re
import reprlib
from collections.abc import Iterable
from itertools import groupby

from extender.fields import Fields

MAX_ID = 9999
_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")


def parse_cpuset(fields: Fields, key: str) -> frozenset[int]:
    text = fields.scalar(key).replace(" ", "")
    spans = []
    for part in text.split(",") if text else ():
        ends = _RANGE.fullmatch(part)
        span = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else None
        if not span:
            raise fields.error(
                key, f'got {reprlib.repr(text)}; write CPU ids and ranges, such as "0-1,32-33"'
            )
        spans.append(span)
    ids: list[int] = []
    for span in sorted(spans, key=lambda each: each.start):  # so that overlaps cost nothing
        ids += range(max(span.start, ids[-1] + 1 if ids else 0), span.stop)
    return frozenset(ids)


def format_cpuset(ids: Iterable[int]) -> str:
    runs = (
        [n for _, n in run] for _, run in groupby(enumerate(sorted(ids)), lambda e: e[1] - e[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
