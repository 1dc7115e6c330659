"""The slope of ln(noise) on a numeric condition; see docs/theory/ratios.md.

A point is one replicate of one condition. The least-squares slope is judged up to three times: by
the cells, by the replicates, and by the conditions' scatter about the line. The least certain
judgement stands. A shared blank's error is added to each.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from popnoise.experiment.ratios import LONGEST_ARM, TINY, Side, holm
from popnoise.experiment.slope_errors import Tracks, TrendPoints, judge_slope, less_means
from popnoise.moments.student import critical_value
from popnoise.remarks import Remark
from popnoise.results import Floats, Interval

# In standard errors. An estimate counts up to CLEAR of them, so that one precise point cannot
# vouch for others. Where the average is under FAINT, logarithms follow the errors, not the noise.
CLEAR, FAINT = 3, 1.5


@dataclass(frozen=True)
class Slope(Interval[float]):
    """The change in ln(noise) for a step of 1 in the column, or in its natural logarithm."""

    intercept: float = math.nan
    """The line's ln(noise) where the column, or its logarithm, is zero."""
    p_value: float = math.nan
    """Two-sided, against a slope of 0. It agrees with the interval."""
    degrees_of_freedom: float = math.nan
    limited_by: str | None = None
    """The least certain judgement: "cells", "replicates", "scatter about the line" or, for a
    common slope, "scatter that series share"."""
    note: Remark | None = None
    """Why there is no slope, or why its interval is open."""
    adjusted_p_value: float = math.nan
    verdict: str = "no slope"
    """Otherwise "rises", "falls" or "no clear trend", by the adjusted p-value. It is "probably
    rises" or "probably falls" if only the slope's own interval excludes 0."""


def with_verdicts(slopes: Sequence[Slope], level: float) -> list[Slope]:
    """If nothing changes, the chance of any plain "rises" or "falls" is at most 1 - `level`."""

    def judge(slope: Slope, p: float) -> Slope:
        direction = "rises" if slope.value > 0 else "falls"
        doubted = f"probably {direction}" if slope.p_value < 1 - level else "no clear trend"
        return replace(slope, adjusted_p_value=p, verdict=direction if p < 1 - level else doubted)

    pairs = zip(slopes, holm([slope.p_value for slope in slopes]), strict=True)
    return [slope if math.isnan(slope.value) else judge(slope, p) for slope, p in pairs]


def slope_of(
    placement: TrendPoints, sides: Sequence[Side], tracks: Tracks | None, level: float
) -> Slope:
    """`sides` are the conditions in the placement's order. Without `tracks`, no cell recurs."""
    from scipy.sparse import csr_array, vstack
    from scipy.special import stdtr

    values = np.concatenate([side.values for side in sides])
    error, down, up = np.concatenate([side.errors for side in sides]).T
    shifts = vstack([csr_array(side.shifts) for side in sides])
    whole = np.sqrt(error**2 + shifts.power(2).sum(axis=1)) + TINY * abs(values).max()
    weights = placement.weights
    faint = [_clearness(values / whole, side * weights) < FAINT for side in (1, -1)]
    if all(faint):
        return Slope(math.nan, math.nan, math.nan, note=Remark("no-slope"))

    # The logarithm, without its bias. It stays finite for an estimate at or below zero.
    logs = np.log((values + np.sqrt(values**2 + 2 * whole**2)) / 2)
    size = np.maximum(values, whole)
    # A group's interval allows for few cells and long tails, and its standard error does not.
    z = critical_value(level, tracks.freedom if tracks else math.inf)
    errors = np.fmax(error, np.sqrt(down * np.fmin(up, LONGEST_ARM * error)) / z) / size
    value = float(weights @ logs)
    residuals = less_means(logs - value * placement.position, placement.block)

    judgements = judge_slope(placement, residuals, errors, tracks)
    variances, freedoms = np.transpose(list(judgements.values()))
    blank = np.sum((shifts.T @ (weights / size)) ** 2)
    variances = np.maximum(variances, TINY * (weights @ weights))
    freedoms = freedoms * (1 + blank / variances) ** 2  # the blank's error is well known
    margins = critical_value(level, freedoms) * np.sqrt(variances + blank)
    p = 2 * float(np.max(stdtr(freedoms, -abs(value) / np.sqrt(variances + blank))))
    widest = int(np.argmax(margins))
    lower, upper = np.where(faint, [-np.inf, np.inf], value + margins[widest] * np.array([-1, 1]))
    return Slope(
        value,
        float(lower),
        float(upper),
        float(np.mean(logs - value * placement.position)),
        math.nan if faint[value < 0] else p,
        float(freedoms[widest]),
        list(judgements)[widest],
        Remark("slope-open", end="high" if faint[0] else "low") if any(faint) else None,
    )


def _clearness(scores: Floats, weights: Floats) -> float:
    """How many standard errors above zero the points with positive weights are, on average."""
    return float(np.average(np.clip(scores, -CLEAR, CLEAR), weights=np.maximum(weights, 0)))
