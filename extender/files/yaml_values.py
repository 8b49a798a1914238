"""Builds values from libyaml's events.

PyYAML's loaders build a tree of nodes first, which for a snapshot takes more than twice the time
and many times the memory. They also bound neither nesting nor aliases, and let a repeated key win.
"""

from collections.abc import Iterator
from typing import Any

import yaml

from extender.errors import FieldPath
from extender.files.scalars import plain_scalar
from extender.files.syntax import TextError, diagnose

MAX_DEPTH = 200
# Aliases may stand for this many values in a document, plus so many for each one written out.
MAX_ALIASED = 100_000
MAX_ALIASED_PER_VALUE = 100

_Loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_MERGE = "<<"
_HEAD_KEYS = ("apiVersion", "kind")
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
Event = Any  # the stubs leave events untyped


def load_yaml(text: str, *, as_kubectl: bool) -> list[object]:
    """The documents in `text`. Raises TextError.

    In YAML a mapping's own keys beat those that `<<` merges in. To kubectl, the later one wins.
    """
    try:
        return list(_Builder(text, as_kubectl).documents())
    except yaml.MarkedYAMLError as error:
        marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark] or [0]
        if "nesting depth" in str(error.problem):  # a newer libyaml may see it before we do
            raise TextError(marks[0], _TOO_DEEP) from error
        problem = f"not valid YAML: {error.problem}; check the indentation, quotes and brackets"
        opening = text.count("\n", 0, len(text) - len(text.lstrip()))
        raise diagnose(text, [*marks, marks[0] - 1, opening], problem) from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0))
        fix = "remove it, or if the file is compressed, unpack it first"
        raise TextError(
            line, f"has the control character U+{error.character:04X}; {fix}"
        ) from error


class _Builder:
    def __init__(self, text: str, as_kubectl: bool) -> None:
        self._text = text
        self._as_kubectl = as_kubectl
        self._next: Any = _Loader(text).get_event
        self._anchors: dict[str, tuple[object, int, int]] = {}  # value, size and height
        self._written = 0
        self._aliased = 0
        self._deepest = 0

    def documents(self) -> Iterator[object]:
        while event := self._next():
            if type(event) is yaml.DocumentStartEvent:
                yield self._value(self._next(), 0)

    def _value(self, event: Event, depth: int) -> object:
        self._written += 1
        if event.anchor is None:
            return self._node(event, depth)
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        before, deepest = self._written + self._aliased, self._deepest
        self._deepest = depth
        value = self._node(event, depth)
        size = self._written + self._aliased - before + 1
        self._anchors[event.anchor] = value, size, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _node(self, event: Event, depth: int) -> object:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            typed = event.implicit[0] or event.tag in _TYPED_TAGS
            return plain_scalar(event.value) if typed else event.value
        depth += 1
        if depth > self._deepest:
            self._reach(event, depth)
        if kind is yaml.MappingStartEvent:
            return self._mapping(depth, flow=event.flow_style)
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int, *, flow: bool) -> dict[str, object]:
        mapping: dict[str, object] = {}
        merged: dict[str, object] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            simple = type(event) is yaml.ScalarEvent and event.anchor is None
            key = event.value if simple else self._unusual_key(event, depth)
            value = self._value(self._next(), depth)
            if key in mapping:
                fix = "put a line of --- between objects" if key in _HEAD_KEYS else "keep one"
                raise _at(event, f"the key {key!r} appears twice in one mapping; {fix}")
            if key == _MERGE:
                incoming = self._merged(event, value)
                merged |= incoming
                if self._as_kubectl:
                    mapping |= {name: incoming[name] for name in mapping.keys() & incoming}
                continue
            if flow and value is None and key[:1].isdigit() and mapping:
                _refuse_decimal_comma(event, mapping, key)
            mapping[key] = value
        return merged | mapping if merged else mapping

    def _unusual_key(self, event: Event, depth: int) -> str:
        if type(event) in (yaml.ScalarEvent, yaml.AliasEvent):
            key = self._value(event, depth)
            if not isinstance(key, dict | list):
                return str(key)
        raise diagnose(self._text, [event.start_mark.line], "a key must be plain text")

    @staticmethod
    def _merged(event: Event, value: object) -> dict[str, object]:
        merged: dict[str, object] = {}
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise _at(event, "<< takes a mapping or a list of mappings, as in <<: *defaults")
            merged |= source
        return merged

    def _alias(self, event: Event, depth: int) -> object:
        if event.anchor not in self._anchors:
            fix = f"define &{event.anchor} in full before it, in the same document"
            raise _at(event, f"*{event.anchor} has no anchor; {fix}")
        value, size, height = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > (limit := MAX_ALIASED + MAX_ALIASED_PER_VALUE * self._written):
            raise _at(event, f"aliases expand to more than {limit:,} values; nest them less")
        self._reach(event, depth + height)
        return value

    def _reach(self, event: Event, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise _at(event, _TOO_DEEP)
        self._deepest = max(self._deepest, depth)


def _at(event: Event, problem: str) -> TextError:
    return TextError(event.start_mark.line, problem)


def _refuse_decimal_comma(event: Event, mapping: dict[str, object], rest: str) -> None:
    """`{cpu: 1,5}` is valid YAML for `{cpu: 1, "5": null}`, which nobody means."""
    key, whole = next(reversed(mapping.items()))
    if isinstance(whole, int):
        fix = f"write {whole}.{rest} for a fraction, or {whole}{rest}"
        raise _at(event, f"{key}: '{whole},{rest}' is split in two by its comma; {fix}")


def key_lines(text: str) -> dict[FieldPath, int]:
    """The line of every key and list item in a YAML or JSON document, as far as it parses."""
    lines: dict[FieldPath, int] = {}
    next_event: Any = _Loader(text).get_event

    def walk(event: Event, path: FieldPath) -> None:
        lines.setdefault(path, event.start_mark.line)
        if len(path) > MAX_DEPTH:
            raise yaml.YAMLError
        if type(event) is yaml.MappingStartEvent:
            while type(key := next_event()) is not yaml.MappingEndEvent:
                inner = (*path, getattr(key, "value", ""))
                walk(key, inner)
                walk(next_event(), inner)
        elif type(event) is yaml.SequenceStartEvent:
            index = 0
            while type(item := next_event()) is not yaml.SequenceEndEvent:
                walk(item, (*path, index))
                index += 1

    try:
        while event := next_event():
            if isinstance(event, yaml.NodeEvent):
                walk(event, ())
    except yaml.YAMLError:
        pass  # a few JSON escapes are not YAML; the lines found so far still help
    return lines
