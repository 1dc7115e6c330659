"""Saturation: a pile of values at the very top, far higher than ties just below it explain."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from popnoise.bias import require_accepted
from popnoise.detector_limits import MAXIMUM_TOLERANCE
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask
from popnoise.sensitivity import is_exclusion_material

MIN_PILE_COUNT = 3
LEAST_CEILING = 127
"""Whole numbers that end below this are counts, not the top of a detector."""
NEIGHBOURS, FEWEST_NEIGHBOURS = 20, 3


class InternalChoice(StrEnum):
    """Values of `saturated` that the package sets, and that users cannot."""

    CENSOR = "censor"


CENSOR = InternalChoice.CENSOR
"""As an unset `saturated`, but values that a fit can treat as censored are never refused."""


@dataclass(frozen=True)
class Screening:
    """The outcome of one check of the cells' values."""

    excluded: Mask | None = None
    notes: tuple[Remark, ...] = ()
    warnings: tuple[Remark, ...] = ()


def is_unset(choice: str | None) -> bool:
    """Return whether the user left `saturated` unset."""
    return choice is None or choice is CENSOR


def find_saturated(signals: Mapping[str, Floats], ceilings: Mapping[str, float]) -> dict[str, Mask]:
    """Return which values reach their ceiling, for each signal in which any does."""
    piles = {name: signals[name] >= top for name, top in ceilings.items() if top < math.inf}
    return {name: pile for name, pile in piles.items() if pile.any()}


def screen_saturation(
    signals: Mapping[str, Floats],
    ceilings: Mapping[str, float],
    choice: str | None,
    accept: Collection[str],
    censorable: Collection[str] = (),
) -> Screening:
    """Apply `choice`, "keep", "drop" or `CENSOR`, to the cells in which a signal is saturated.

    A saturated cell's true value is unknown, so the result is biased whether it is kept or
    dropped. The difference between those two results is taken as the size of that bias.
    `censorable` names the signals whose saturated values a fit can treat as lower bounds.

    Raises:
        BiasError: The bias is material, and neither the user's choice nor censoring covers it.
    """
    if choice is CENSOR:
        covered = {name: top for name, top in ceilings.items() if name in censorable}
        uncovered = {name: top for name, top in ceilings.items() if name not in censorable}
        first = screen_saturation(signals, covered, "keep", accept, censorable)
        second = screen_saturation(signals, uncovered, None, accept)
        return Screening(None, first.notes + second.notes, first.warnings + second.warnings)
    piles = find_saturated(signals, ceilings)
    if not piles:
        return Screening()
    saturated = np.logical_or.reduce(list(piles.values()))
    counts = count_events(saturated)
    is_censorable = all(name in censorable for name in piles)
    excluded, fate = None, "kept"
    if choice == "drop":
        excluded, fate = saturated, "dropped"
    outcome = {**counts, "fate": fate, "censorable": is_censorable}
    if not is_exclusion_material(list(signals.values()), saturated):
        return Screening(excluded, notes=(Remark("few-saturated", **outcome),))
    if choice is None:
        tops = [
            f"{name} ({pile.mean():.1%} at {ceilings[name]:.6g})" for name, pile in piles.items()
        ]
        name = next(iter(piles))
        advice = ""
        if is_censorable:
            advice = Remark("or-fit-censored")
        remark = Remark(
            "looks-saturated", **counts, tops=tops, name=name, top=ceilings[name], advice=advice
        )
        require_accepted(remark, accept)
    return Screening(excluded, warnings=(Remark("many-saturated", **outcome),))


def count_events(selected: Mask) -> dict[str, float]:
    """Return the `count` of `selected` events, all `events`, and their `share`, for a remark."""
    count = int(np.count_nonzero(selected))
    return {"count": count, "events": len(selected), "share": count / len(selected)}


def ceiling(values: Floats, claimed: float = math.inf) -> float:
    """The value at which a detector stopped; infinite if it never did.

    One value at the limit that the instrument `claimed` is enough, if none goes beyond it.
    """
    top = float(np.fmax.reduce(values, initial=-math.inf))
    if math.isclose(top, claimed, rel_tol=MAXIMUM_TOLERANCE):
        return top
    if (pile := np.count_nonzero(values == top)) < MIN_PILE_COUNT or top <= 0:
        return math.inf
    below, ties = (
        part[-NEIGHBOURS:] for part in np.unique(values[values < top], return_counts=True)
    )
    if len(below) < FEWEST_NEIGHBOURS or (top < LEAST_CEILING and (below % 1 == 0).all()):
        return math.inf
    # Ties come of repeated rows, and of rounding where the values lie close together.
    crowding = ties.sum() * np.diff(below).min() / (top - below[0])
    expected = 2 + 4 * (ties.mean() - 1) + 4 * math.sqrt(crowding)
    # Resampling with replacement repeats single values far more often than their mean count.
    if pile > max(expected, 2 * ties.max()):
        return top
    return math.inf
