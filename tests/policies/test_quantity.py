import math
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.quantity import QuantityError, format_amount, from_amount, parse_quantity, to_amount


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1", 1),
        ("+1", 1),
        ("-1.5", Fraction(-3, 2)),
        (".5", Fraction(1, 2)),
        ("2.", 2),
        ("007", 7),
        (" 1 ", 1),
        (".", 0),
        ("Mi", 0),
        ("100u", Fraction(1, 10_000)),
        ("1.1Gi", Fraction(11 * 2**30, 10)),
        ("1E3", 1000),
        ("1E", 10**18),
        ("100e-3", Fraction(1, 10)),
        ("0.1n", Fraction(1, 10**9)),
        ("1e-999999999", Fraction(1, 10**9)),
        ("100Ei", 2**63 - 1),
    ],
)
def test_grammar(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("1GB", "write 1Gi (powers of 1024) or 1G (of 1000)"),
        ("1K", "write 1Ki (powers of 1024) or 1k"),
        ("512mb", "write 512Mi"),
        ("1KiB", "write 1Ki"),
        ("1 Gi", "write 1Gi"),
        ("1,5", "write 1.5"),
        ("1,500m", "write 1500m or 1.500m"),
        ("1_000", "write 1000"),
        ("2 cores", "write 2, with no unit"),
        ("1e999999999", "too large"),
        ("9" * 5000, "at most 128 characters"),
        *((text, "such as 2") for text in ("", "1e1.5", "1e3Ki", "0x10", "٣", "nan")),
    ],
    ids=lambda text: text[:12],
)
def test_a_refusal_gives_the_fix(text, fix):
    with pytest.raises(QuantityError) as refusal:
        parse_quantity(text)
    assert fix in str(refusal.value)


@given(st.decimals(0, 10**6, places=12), st.integers(-12, 12))
def test_agrees_with_decimal_arithmetic(number, exponent):
    nanos = math.ceil(Fraction(number) * Fraction(Decimal(10) ** exponent) * 10**9)
    assert parse_quantity(f"{number:f}e{exponent}") == Fraction(nanos, 10**9)


@given(
    st.sampled_from(["cpu", "memory", "example.com/gpu"]),
    st.integers(0, 4000),
    st.sampled_from([1, 1000, 2**10, 10**9, 2**30]),
)
def test_a_printed_amount_reads_back(resource, count, unit):
    value = parse_quantity(format_amount(resource, count * unit))
    assert to_amount(resource, value) == count * unit
    assert value == from_amount(resource, count * unit)


@settings(max_examples=300)
@given(st.text("0123456789+-.,eEKMGiBmnuk _", max_size=14) | st.text(max_size=6))
def test_any_text_is_a_whole_number_of_billionths_or_is_refused(text):
    with suppress(QuantityError):
        assert (parse_quantity(text) * 10**9).denominator == 1
