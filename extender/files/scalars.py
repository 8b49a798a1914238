"""Gives unquoted YAML scalars the types that kubectl gives them.

That is YAML 1.1 without base 60 and without timestamps. Where the type would lose the spelling
(`01`, `1.10`, `no`), the value keeps it, since the field may well be a name or a label.
"""

import re
from functools import lru_cache

from extender.fields import SWITCH_WORDS, Numeral, Switch

_CONSTANTS = {"true": True, "false": False} | dict.fromkeys(("", "~", "null", "Null", "NULL"))
_INTEGER = re.compile(
    r"[-+]?(?:(?P<octal>0[0-7]+)|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]*)"
)
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 128
_INT64_MAX = 2**63 - 1


@lru_cache(maxsize=8192)
def plain_scalar(text: str) -> object:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if text in SWITCH_WORDS:
        return Switch(text)
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        value = int(digits, 8 if integer["octal"] else 0)
        if abs(value) > _INT64_MAX:
            return text  # still an exact quantity, and unlike such an int it can go into JSON
        return value if str(value) == text else Numeral.spelled(value, text)
    if _DECIMAL.fullmatch(digits):
        # A float only where it prints as it was written, so that quantities stay exact.
        return float(digits) if repr(float(digits)) == digits else digits
    return text
