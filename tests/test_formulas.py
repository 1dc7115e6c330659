"""Formulas mean what they do on paper, and nothing in one is ever run."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popnoise import PopnoiseError
from popnoise.formulas import definition, parse

VALUES = {"a": 2.0, "b": 3.0, "lambda": 5.0, "f.tot.c": 7.0, "FSC-A": 11.0, "γ": 13.0, "exp": 17.0}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a + b*a^2", 14),
        ("-a^2", -4),
        ("a^b^a", 512),
        ("a**-1", 0.5),
        ("a/b/a", 1 / 3),
        ("lambda − γ × a", -21),
        ("f.tot.c / `FSC-A`", 7 / 11),
        ("1e-3*a + .5 + 007", 7.502),
        ("exp(a) + exp", math.e**2 + 17),
        ("log10(100) + log2(8) + ln(1) + sqrt(a*8)", 9),
    ],
)
def test_arithmetic(text, value):
    assert parse(text).compute(VALUES) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').system('true')", "it holds"),
        ("open(a)", "'open' is no function"),
        ("a(b + 1)", r"lacks a \*"),
        ("2a", "out of place"),
        ("a if b else a", "out of place"),
        ("a // b", "out of place"),
        ("exp()", "out of place"),
        ("exp(*a)", "out of place"),
        ("(a + b", "out of place"),
        ("", "out of place"),
        ("a[0]", r"it holds '\['"),
        ("1,5*a", "it holds ','"),
        ("1e999", "too large"),
        ("-" * 1500 + "a", "nests over 100"),
        ("a+" * 150 + "a", "nests over 100"),
        ("a" * 2001, "limit is 2,000"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(PopnoiseError, match=message):
        parse(text)


def test_a_tower_of_powers_overflows_at_once():
    assert parse("9^9^9^9").compute({}) == np.inf


def test_definitions():
    assert definition("c = a*b") == ("c", "a*b")
    assert definition("`x=1` = a") == ("x=1", "a")
    assert definition("`x=1`*a") == (None, "`x=1`*a")


trees = st.recursive(
    st.sampled_from([("a", 2.0), ("b", 3.0), ("0.5", 0.5)]),
    lambda parts: st.builds(
        lambda x, y, sign: (f"({x[0]}{sign}{y[0]})", {"+": x[1] + y[1], "*": x[1] * y[1]}[sign]),
        parts,
        parts,
        st.sampled_from("+*"),
    ),
    max_leaves=12,
)


@given(trees)
def test_random_formulas(tree):
    assert parse(tree[0]).compute(VALUES) == pytest.approx(tree[1])


@given(st.text("ab01.e+-*/^()` _", max_size=14))
def test_any_text_is_read_or_refused(text):
    try:
        formula = parse(text)
    except PopnoiseError:
        return
    assert np.shape(formula.compute(dict.fromkeys(formula.names, 2.0))) == ()
