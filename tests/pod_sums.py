"""Pods created on a real 1.34.3 API server, with what the real scheduler charged for each.

A case has `manifest` (as typed), `pod` (as stored), `requests` and `qos`.
"""

import json
import lzma
from functools import cache
from pathlib import Path


@cache
def pod_sums():
    with lzma.open(Path(__file__).parent / "data" / "pod-sums.jsonl.xz", "rt") as lines:
        return [json.loads(line) for line in lines]
