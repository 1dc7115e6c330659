"""Which one further piece of knowledge would narrow what is known about a parameter."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from popnoise.errors import InfeasibleError
from popnoise.identify.assumptions import Assumption
from popnoise.identify.bounds import SHOWN_GAP, Bounds
from popnoise.identify.feasible import FeasibleSet
from popnoise.identify.fuv import ROUGH_GAP, ask
from popnoise.identify.subjects import Given

MOST_TRIED, MOST_SHOWN = 12, 5
HELPFUL = 1.98  # of the 2 that `remaining` gives an assumption that narrows nothing


@dataclass(frozen=True)
class Suggestion:
    """What would follow for the target if one more assumption could be justified."""

    assumption: Assumption
    fuv: Bounds
    variance: Bounds

    def record(self) -> dict[str, Any]:
        ranges = {"fuv": self.fuv.record(), "variance": self.variance.record()}
        return {"assumption": str(self.assumption)} | ranges


def suggest(feasible: FeasibleSet, target: str, given: Given = None) -> list[Suggestion]:
    """Try plain assumptions one at a time, and return those that narrow a range, best first."""
    fuv, variance = feasible.fuv_bounds(target, given, gap=ROUGH_GAP), feasible.bounds(target)

    def remaining(after: Suggestion) -> float:
        """The shares of the FUV's range and of the variance's range that are left, summed."""
        return _share_left(fuv, after.fuv) + _share_left(variance, after.variance)

    tried = []
    for assumption in itertools.islice(_candidates(feasible, target, given), MOST_TRIED):
        with suppress(InfeasibleError):
            narrowed = feasible.trying(assumption)
            fuv_after = narrowed.fuv_bounds(target, given, gap=ROUGH_GAP)
            tried.append(Suggestion(assumption, fuv_after, narrowed.bounds(target)))
    return sorted((each for each in tried if remaining(each) < HELPFUL), key=remaining)[:MOST_SHOWN]


def variance_ladder(feasible: FeasibleSet, name: str) -> list[float]:
    """Twelve plausible upper limits for a variance, from just above its least value."""
    bounds = feasible.bounds(name)
    top = min(bounds.upper, bounds.lower + feasible.typical_variances[name])
    return [float(f"{limit:.4g}") for limit in np.linspace(bounds.lower, top, 13)[1:]]


def _candidates(feasible: FeasibleSet, target: str, given: Given) -> Iterator[Assumption]:
    """Limits on the parameters that the target is confounded with, then zero covariances."""
    structure = feasible.structure
    unseen = dict(zip(feasible.parameters, structure.null != 0, strict=True))
    partners = [name for name in unseen if name != target and unseen[name] @ unseen[target]]
    for name in partners[:3]:
        yield Assumption(variance=name, max=variance_ladder(feasible, name)[2])
        yield Assumption(covariance=(target, name), equals=0)
    for name, known in itertools.product([*partners, target], structure.identifiable):
        # No covariance between the target and its predictor would be assuming the answer.
        if name != target or known not in ask(structure, target, given).given:
            yield Assumption(covariance=(name, known), equals=0)


def _share_left(before: Bounds, after: Bounds) -> float:
    width, left = before.upper - before.lower, after.upper - after.lower
    if np.isinf(width):
        return 1 if np.isinf(left) else 0.5
    return left / width if width > SHOWN_GAP * before.upper else 1
