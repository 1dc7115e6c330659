"""An ODE's formulas as symident takes them.

It runs its input through SymPy's parser, so it gets only stand-in names and exact fractions.
"""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from popnoise.errors import ModelError
from popnoise.formulas import NUMERIC, Formula
from popnoise.identify.dynamics.ode_system import TIME

HIGHEST_DEGREE = 200  # of a formula, counting every power; symbolic work explodes beyond it
LARGEST_NUMBER = 1e100
LONGEST_NUMBER = 12  # characters; a longer number stands for an irrational one, such as ln 10


class _Term(NamedTuple):
    text: str
    shown: str
    """In the user's names."""
    degree: float
    known: bool


class Rewriter:
    """A root, logarithm or exponential of known things becomes one more known constant."""

    def __init__(self, unknown: Iterable[str], known: Iterable[str]) -> None:
        self.known = list(known)
        self.derived: list[str] = []
        """The formulas of the further known constants."""
        self.alias = dict.fromkeys(TIME, "time")
        self.alias |= {name: f"v{k}v" for k, name in enumerate([*unknown, *self.known])}

    def __call__(self, formula: Formula) -> str:
        names = {n: _Term(self.alias[n], quoted(n), 1, n in self.known) for n in formula.names}
        operations = {sign: partial(self._apply, formula, sign) for sign in NUMERIC}
        return _term(formula.compute(names, operations)).text

    def _constant(self, shown: str) -> _Term:
        if shown not in self.alias:
            self.alias[shown] = f"v{len(self.alias)}v"
            self.derived.append(shown)
        return _Term(self.alias[shown], shown, 1, True)

    def _apply(self, formula: Formula, sign: str, *operands: Any) -> _Term | Fraction:
        if not any(isinstance(operand, _Term) for operand in operands):
            return self._number(formula, sign, *operands)
        first, last = _term(operands[0]), _term(operands[-1])
        known = first.known and last.known
        if len(operands) == 1:
            shown = f"{sign}({first.shown})"
            return (
                self._constant(shown)
                if known
                else _Term(f"{sign}({first.text})", shown, first.degree, False)
            )
        shown = f"({first.shown}{sign}{last.shown})"
        degree = max(first.degree, last.degree) if sign in "+-" else first.degree + last.degree
        if sign == "^":
            power = operands[1] if isinstance(operands[1], Fraction) else None
            whole = power is not None and power.denominator == 1
            if known and not whole:
                return self._constant(shown)
            if first.known and power is None:
                # symident leaves out of its coordinates an exponent whose base is constant.
                logarithm = self._constant(f"log({first.shown})")
                return _Term(f"exp({last.text}*{logarithm.text})", shown, degree, False)
            degree = degree if power is None else first.degree * math.ceil(abs(power))
        if degree > HIGHEST_DEGREE:
            raise ModelError(f"{formula.text} has a degree above the limit of {HIGHEST_DEGREE}.")
        return _Term(f"({first.text}{sign}{last.text})", shown, degree, known)

    def _number(self, formula: Formula, sign: str, *operands: Any) -> _Term | Fraction:
        """Exact where it can be, since rounding would undo a cancellation."""
        value = float(NUMERIC[sign](*map(float, operands)))
        if not (abs(value) < LARGEST_NUMBER and (not value or abs(value) > 1 / LARGEST_NUMBER)):
            raise ModelError(f"{formula.text} holds a number that is undefined or too large.")
        a, b = operands[0], operands[-1]
        if sign in ("+", "-", "*", "/"):
            return (
                a + b if sign == "+" else a - b if sign == "-" else a * b if sign == "*" else a / b
            )
        return (
            Fraction(str(value))
            if len(str(value)) <= LONGEST_NUMBER
            else self._constant(str(value))
        )


def quoted(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def _term(value: _Term | Fraction) -> _Term:
    if isinstance(value, _Term):
        return value
    return _Term(f"({value})", f"({float(value)})", 0, True)
