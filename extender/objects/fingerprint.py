"""The pod fingerprint, by which an exporter says which pods its figures count."""

import struct
from collections.abc import Iterable

from xxhash import xxh64_hexdigest, xxh64_intdigest

FINGERPRINT_PREFIX = "pfp0v001"


def pod_token(namespace: str, name: str) -> int:
    return xxh64_intdigest(name.encode(), seed=xxh64_intdigest(namespace.encode()))


def fingerprint(tokens: Iterable[int]) -> str:
    ordered = sorted(tokens)
    return FINGERPRINT_PREFIX + xxh64_hexdigest(struct.pack(f"<{len(ordered)}Q", *ordered))
