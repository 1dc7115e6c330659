"""The scales on which a formula is linear, and its slopes where it is linear on none."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from popnoise.formulas import Formula, Operations
from popnoise.results import Floats

IMAGINARY = 1e-30  # a step this far along the imaginary axis gives a slope exact to rounding


@dataclass(frozen=True)
class LinearForm:
    """A formula, or its logarithm, as an offset plus weights on names or on their logarithms."""

    logged: bool
    offset: float
    weights: dict[str, float]
    scales: dict[str, bool]
    """For each name with a weight, whether that weighs its logarithm."""


class _Terms(NamedTuple):
    """A value and its logarithm as weights on (1, the names, their logarithms), or else NaN."""

    plain: Floats
    logged: Floats


@functools.lru_cache(maxsize=1024)
def exact_forms(formula: Formula) -> tuple[LinearForm, ...]:
    """Every way in which a formula is exactly linear. A single name has two."""
    names = formula.names
    one, *units = np.eye(1 + 2 * len(names))
    leaves = {name: _Terms(units[k], units[len(names) + k]) for k, name in enumerate(names)}
    forms = []
    for logged, terms in enumerate(formula.compute(leaves, _algebra(one))):
        plain, logs = terms[1:].reshape(2, -1)
        if np.isfinite(terms).all() and not (plain * logs).any():
            used = np.flatnonzero(plain + logs)
            weights = {names[k]: float(plain[k] + logs[k]) for k in used}
            scales = {names[k]: bool(logs[k]) for k in used}
            forms.append(LinearForm(bool(logged), float(terms[0]), weights, scales))
    return tuple(forms)


def _algebra(one: Floats) -> Operations:
    never = one * np.nan

    def constant(weights: Floats) -> float:
        return np.nan if weights[1:].any() else weights[0]

    def known(*candidates: Floats) -> Floats:
        return next((each for each in candidates if np.isfinite(each).all()), never)

    def terms(plain: Floats = never, logged: Floats = never) -> _Terms:
        return _Terms(
            known(plain, one * np.exp(constant(logged))),
            known(logged, one * np.log(constant(plain))),
        )

    def power(x: _Terms, y: _Terms) -> _Terms:
        plain = one * np.power(constant(x.plain), constant(y.plain))
        return terms(plain, known(x.logged * constant(y.plain), y.plain * constant(x.logged)))

    return {
        "number": lambda value: terms(one * value),
        "+": lambda x, y: terms(x.plain + y.plain),
        "-": lambda x, y: terms(x.plain - y.plain),
        "*": lambda x, y: terms(
            known(x.plain * constant(y.plain), y.plain * constant(x.plain)), x.logged + y.logged
        ),
        "/": lambda x, y: terms(x.plain / constant(y.plain), x.logged - y.logged),
        "^": power,
        "exp": lambda x: terms(logged=x.plain),
        "log": lambda x: terms(x.logged),
    }


def slopes(formula: Formula, point: Mapping[str, float]) -> dict[str, float]:
    steps = [IMAGINARY * (abs(point[name]) or 1) for name in formula.names]
    moves = dict(zip(formula.names, 1j * np.diag(steps), strict=True))
    moved = formula.compute({name: point[name] + move for name, move in moves.items()})
    return dict(zip(formula.names, (np.imag(moved) / steps).tolist(), strict=True))


def tangent(formula: Formula, point: Mapping[str, float], logged: bool) -> LinearForm | None:
    """The linear form that matches a formula near a point; None if it has none there."""
    value, at = formula.compute(point), np.array([point[name] for name in formula.names])
    with np.errstate(all="ignore"):
        weights = np.array(list(slopes(formula, point).values())) * (at / value if logged else 1)
        offset = np.log(value) - weights @ np.log(at) if logged else value - weights @ at
    if not np.isfinite(offset):
        return None
    named = dict(zip(formula.names, weights.tolist(), strict=True))
    return LinearForm(logged, float(offset), named, dict.fromkeys(named, logged))
