"""Finds input files and decodes them, whichever editor or shell saved them."""

import codecs
import os
import sys
from pathlib import Path

from extender.errors import InputError

STDIN = "-"
_SUFFIXES = (".json", ".yaml", ".yml")
# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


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
    if data.startswith(_ARCHIVES):
        raise InputError(f"{name}: is compressed; unpack it first")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise InputError(f"{name}: is damaged {encoding}; save it as UTF-8") from error
        # Names and quantities are ASCII, so a legacy code page only shows in free text.
        text = data.decode("cp1252", errors="replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files joined with `cat` have marks in the middle too.
    return text.replace("\ufeff", "")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if data[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if data[:1] == b"\0" else "utf-8"
