"""Answers for a pod that needs nothing, without decoding the names of thousands of nodes."""

from typing import NamedTuple

_BEFORE_NAMES = b',"Nodes":null,"NodeNames":["'
_AFTER_NAMES = b'"]}'
_BETWEEN = b'","'


class SplitCall(NamedTuple):
    rest: bytes  # the request without its nodes
    names: bytes  # as the request has them, without the outermost quotes

    def is_plain(self) -> bool:
        """Whether the names are just that: every quote stands between two of them."""
        names = self.names
        return b"\\" not in names and names.count(b'"') == 2 * names.count(_BETWEEN)

    def all_pass(self) -> bytes:
        return b'{"Error":"","NodeNames":["%b"]}' % self.names

    def all_score_nothing(self) -> bytes:
        return b'[{"Host":"%b","Score":0}]' % self.names.replace(
            _BETWEEN, b'","Score":0},{"Host":"'
        )


def split_call(body: bytes) -> SplitCall | None:
    """None unless the request is laid out as kube-scheduler does it."""
    start = body.find(_BEFORE_NAMES) if body.endswith(_AFTER_NAMES) else -1
    first = start + len(_BEFORE_NAMES)
    if start < 0 or first > len(body) - len(_AFTER_NAMES):
        return None
    return SplitCall(body[:start] + b"}", body[first : -len(_AFTER_NAMES)])
