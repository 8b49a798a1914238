"""Cuts a file into documents and decodes each alone, so that one mistake costs one document.

No one parser will do. libyaml refuses some valid JSON, and is many times slower on a snapshot.
orjson is for those snapshots, and `json` for what orjson cannot do: see `_json_stream`.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import orjson

from extender.collector import collector_paused
from extender.errors import FieldPath, InputError
from extender.files.scalars import plain_scalar
from extender.files.syntax import TextError, diagnose
from extender.files.yaml_values import key_lines, load_yaml

# In characters. Longer documents are a program's output, and reading them twice would be slow.
MAX_LOCATED = 8 * 2**20
MAX_HAND_WRITTEN_JSON = 2**20

_SEPARATOR = re.compile(r"\n(?:%[A-Z].*\n){0,8}---(?=\s|\Z)")
_OPENS_AS_JSON = re.compile(r'\s*(?:\[\s*)*\{\s*"')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NOT_SPACE = re.compile(r"\S")


@dataclass(frozen=True)
class Section:
    """The text of one document."""

    file: str
    first_line: int
    text: str
    as_kubectl: bool

    def place(self, path: FieldPath) -> str:
        """`file:line` of the field, or of the nearest thing around it that was written out."""
        while path and path not in self._lines:
            path = path[:-1]
        if path not in self._lines:
            return self.file
        return f"{self.file}:{self.first_line + self._lines[path]}"

    @cached_property
    def _lines(self) -> dict[FieldPath, int]:
        return key_lines(self.text.replace("\t", " ")) if len(self.text) <= MAX_LOCATED else {}

    def decode(self) -> list[tuple["Section", object]]:
        """Its values, each with its own text: several if JSON objects follow one another."""
        try:
            with collector_paused(freeze=False):
                return [each for each in self._decode() if each[1] is not None]
        except TextError as error:
            line = max(self.first_line + error.line, 1)
            raise InputError(f"{self.file}:{line}: {error.problem}") from error

    def _decode(self) -> list[tuple["Section", object]]:
        # By content, not by suffix: standard input has none, and a .yaml file may hold JSON.
        if not _OPENS_AS_JSON.match(self.text):
            return self._yaml()
        hand_written = len(self.text) <= MAX_HAND_WRITTEN_JSON
        if not hand_written:
            with suppress(orjson.JSONDecodeError):
                return [(self, orjson.loads(self.text))]
        try:
            return list(self._json_stream())
        except json.JSONDecodeError as error:
            problem = f"not valid JSON: {error.msg} (column {error.colno})"
            if not self.text[error.pos :].strip():
                problem = "the JSON ends too early; the file may have been cut short"
            mistake = diagnose(self.text, [error.lineno - 1], problem)
        except RecursionError:
            raise TextError(0, "the JSON is nested too deeply") from None
        if not hand_written:
            raise mistake
        try:
            return self._yaml()  # flow style, or JSON with a trailing comma or a # comment
        except TextError as error:
            raise mistake if error.__cause__ else error from None

    def _yaml(self) -> list[tuple["Section", object]]:
        return [(self, value) for value in load_yaml(self.text, as_kubectl=self.as_kubectl)]

    def _json_stream(self) -> Iterator[tuple["Section", object]]:
        """orjson reads one value only, rounds numbers, and lets a repeated key pass."""
        repeated = False

        def mapping(pairs: list[tuple[str, object]]) -> dict[str, object]:
            nonlocal repeated
            result = dict(pairs)
            repeated |= len(result) < len(pairs)
            return result

        decoder = json.JSONDecoder(
            object_pairs_hook=mapping,
            parse_float=plain_scalar,
            parse_int=plain_scalar,
            parse_constant=str,
        )
        end, line = 0, 0
        while found := _NOT_SPACE.search(self.text, end):
            line += self.text.count("\n", end, found.start())
            value, end = decoder.raw_decode(self.text, found.start())
            section = replace(
                self, first_line=self.first_line + line, text=self.text[found.start() : end]
            )
            if _SURROGATE.search(section.text) and not _is_unicode(value):
                raise TextError(line, "a \\u escape here is half of a surrogate pair; remove it")
            if repeated:
                try:
                    section._yaml()  # which knows the key's line
                except TextError as error:
                    raise TextError(line + error.line, error.problem) from None
            yield section, value
            line += section.text.count("\n")


def _is_unicode(value: object) -> bool:
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return False
    return True


def split_sections(file: str, text: str, *, as_kubectl: bool) -> Iterator[Section]:
    """Cuts at lines of `---` before any parsing, as kubectl does."""
    # The added newline lets the first line match too, and makes the line count start from 1.
    text, start, line = "\n" + text, 0, 0
    for separator in _SEPARATOR.finditer(text):
        yield Section(file, line, text[start : separator.start() + 1], as_kubectl)
        line += text.count("\n", start, separator.end())
        start = separator.end()
    yield Section(file, line, text[start:], as_kubectl)
