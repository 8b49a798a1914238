"""Mistakes in the text of a document, and how to mend them."""

import re

TEMPLATE_FIX = (
    "this is an unrendered template; render it first (helm template, envsubst) and give the output"
)
_TEMPLATE = re.compile(r"\{\{|\{%|\$\{|<%")
_FIXES = (
    (re.compile(r"^(<{7}|={7}|>{7})"), "this is a merge conflict marker; resolve the conflict"),
    (re.compile(r"^[ -]*\t"), "a tab cannot indent YAML; use spaces"),
    (re.compile("[\u00a0\u2007\u202f]"), "this line has a no-break space; use a plain one"),
    (re.compile("[\u2018\u2019\u201c\u201d]"), "this line has curly quotes; use straight ones"),
    (re.compile(r"^```"), "this is a Markdown fence; remove the line"),
    (re.compile(r"(^|\s)(//|/\*)"), "JSON and YAML have no such comments; remove it"),
)


class TextError(Exception):
    """A mistake at one line, counted from 0 within the document's own text."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line
        self.problem = problem


def is_template(text: str) -> bool:
    return _TEMPLATE.search(text) is not None


def diagnose(text: str, suspects: list[int], problem: str) -> TextError:
    """A parser's complaint, or a plainer one if a suspect line shows a well-known slip."""
    lines = text.split("\n", max(suspects) + 1)
    for number in suspects:
        line = lines[number][:1000].split(" #")[0] if 0 <= number < len(lines) else ""
        if line.startswith("#"):
            continue
        if is_template(line):
            return TextError(number, TEMPLATE_FIX)
        for slip, fix in _FIXES:
            if slip.search(line):
                return TextError(number, fix)
    return TextError(suspects[0], problem)
