"""Finds input files and decodes them, whichever editor or shell saved them."""

import codecs
import io
import json
import os
import sys
from pathlib import Path

from extender.errors import InputError

STDIN = "-"
_SUFFIXES = (".json", ".yaml", ".yml")
_STRAY_BYTES = "numafit-cp1252"


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    """Files from older Windows editors must keep their text, and no library call does that.

    errors="replace" spoils names, and charset_normalizer takes some such files for UTF-16.
    """
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_STRAY_BYTES, _as_cp1252)


def files_at(path: str) -> list[str]:
    """`path` itself, or the JSON and YAML files at any depth of that folder."""
    if path == STDIN or not os.path.isdir(path):  # noqa: PTH112 (Path("") is a folder)
        return [path]

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    files = []
    for folder, folders, names in os.walk(path, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += [
            str(Path(folder, name))
            for name in sorted(names)
            if name.lower().endswith(_SUFFIXES) and not name.startswith(".")
        ]
    if not files:
        raise InputError(f"{path}: this folder has no {', '.join(_SUFFIXES)} file")
    return files


def display_name(file: str) -> str:
    return "<stdin>" if file == STDIN else file


def read_text(file: str) -> str:
    """The file's text, with no byte order marks, and with every line ending in a newline alone."""
    name = display_name(file)
    try:
        data = sys.stdin.buffer.read() if file == STDIN else Path(file).read_bytes()
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}") from error
    return decode_text(name, data)


def decode_text(name: str, data: bytes) -> str:
    encoding = json.detect_encoding(data)  # YAML has the same rule as JSON
    errors = _STRAY_BYTES if "utf-8" in encoding else "strict"
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding, errors).read()
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: is damaged {encoding}; save it as UTF-8") from error
    return text.replace("\ufeff", "")  # files joined with `cat` have marks in the middle too
