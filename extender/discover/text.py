"""Pools as YAML, for a configuration file or for the chart."""

import re
import textwrap
from collections.abc import Sequence

import yaml

from extender.discover.pools import Pool
from extender.output import some

# Helm takes more for a number or a boolean than PyYAML quotes, such as 1e3, 08 and n.
_PLAIN = re.compile(r"[A-Za-z].+")


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if _PLAIN.fullmatch(text) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_values(pools: Sequence[Pool]) -> str:
    return f"config:\n{textwrap.indent(as_yaml(pools), '  ')}"


def as_yaml(pools: Sequence[Pool]) -> str:
    text = "nodePools:\n" if pools else "nodePools: []\n"
    for pool in pools:
        entry = f"# {some(pool.nodes)}\n{yaml.dump([pool.entry], Dumper=_Dumper, sort_keys=False)}"
        text += textwrap.indent(entry, "  ")
    return text
