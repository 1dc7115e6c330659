"""The ratio of a noise component between two conditions; see docs/theory/ratios.md.

A condition's noise is the mean of its replicates' estimates. The log ratio is judged twice: by the
cells' own intervals, and by Student's t on the replicates' scatter. The less certain one stands.
A shared blank's error is added to both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from popnoise.experiment.design import Condition
from popnoise.experiment.groups import GroupResult
from popnoise.experiment.shared_errors import SharedErrors
from popnoise.moments.student import critical_value
from popnoise.remarks import Remark
from popnoise.results import Floats, Interval

TINY = 1e-30
LONGEST_ARM = 5  # in standard errors; beyond that, a limit tells of the tail and not of the level


@dataclass(frozen=True)
class Ratio(Interval[float]):
    """A condition's noise over the reference's. All NaN if either is not positive."""

    probability_of_increase: float = math.nan
    degrees_of_freedom: float = math.nan
    """Infinite without replicates."""
    note: Remark | None = None
    """Why there is no ratio, or why its interval is open."""
    adjusted_p_value: float = math.nan
    """Two-sided, against a ratio of 1, and adjusted for all the ratios of the comparison."""
    verdict: str = "no ratio"
    """Otherwise "higher", "lower" or "no clear difference", by the adjusted p-value."""


def holm(p_values: ArrayLike) -> list[float]:
    """The p-values, adjusted for their number. An undefined one counts as 1."""
    own = np.nan_to_num(np.asarray(p_values, float), nan=1)
    order, adjusted = np.argsort(own), np.empty(len(own))
    adjusted[order] = np.minimum(np.maximum.accumulate(own[order] * np.arange(len(own), 0, -1)), 1)
    return adjusted.tolist()


def probability(p: float) -> str:
    if math.isnan(p):
        return "–"
    return "> 0.999" if p > 0.999 else "< 0.001" if p < 0.001 else f"{p:.3f}"


def judged(ratios: Sequence[Ratio], level: float) -> list[Ratio]:
    """The ratios with their verdicts, by Holm's method.

    If conditions do not differ, the chance of any "higher" or "lower" is at most 1 - `level`.
    """
    chances = np.array([ratio.probability_of_increase for ratio in ratios])
    adjusted = holm(2 * np.minimum(chances, 1 - chances))

    def with_verdict(ratio: Ratio, p: float) -> Ratio:
        direction = "higher" if ratio.value > 1 else "lower"
        verdict = direction if p < 1 - level else "no clear difference"
        return replace(ratio, adjusted_p_value=p, verdict=verdict)

    pairs = zip(ratios, adjusted, strict=True)
    return [ratio if math.isnan(ratio.value) else with_verdict(ratio, p) for ratio, p in pairs]


@dataclass(frozen=True)
class Side:
    """One component in one condition. Each array has a row for each replicate."""

    name: str
    values: Floats
    errors: Floats
    """The standard error from sampling cells, and how far their interval reaches down and up."""
    shifts: Any
    """The errors that replicates may share, as `SharedErrors` gives them: sparse or dense."""

    @cached_property
    def mean(self) -> float:
        return float(self.values.mean())

    @cached_property
    def sampling(self) -> Floats:
        """The three `errors` of the mean, relative to it."""
        return np.linalg.norm(self.errors, axis=0) / self.values.sum()

    @property
    def blank(self) -> Floats:
        """The `shifts` of the mean, relative to it. They add up instead of averaging out."""
        return self.shifts.sum(axis=0) / self.values.sum()

    def weighted(self, weights: Floats) -> "Side":
        rows = weights[:, None]
        return Side(self.name, self.values * weights, self.errors * rows, self.shifts * rows)


def sides_of(
    condition: Condition, components: Sequence[str], shared_errors: SharedErrors
) -> dict[str, Side]:
    """Each component of a condition. The files of one replicate are averaged."""
    replicates = list(condition.replicates.values())
    sides = {}
    for name in components:
        errors = []
        for groups in replicates:
            by_file = [_cell_errors(g, name, shared_errors.get_norm(g, name)) for g in groups]
            errors.append(np.linalg.norm(by_file, axis=0) / len(groups))
        shifts = shared_errors.build_matrix(replicates, name)
        sides[name] = Side(
            condition.name, np.array(condition.values(name)), np.array(errors), shifts
        )
    return sides


def _cell_errors(group: GroupResult, name: str, shared_error: float) -> Floats:
    """A group's standard error and the two arms of its interval, without the blank's part."""
    found, error = getattr(group.noise, name), group.closed_form.standard_error(name)
    own = np.sqrt(np.maximum(1 - shared_error**2 / (error**2 or 1), 0))
    return own * np.array([error, found.value - found.lower, found.upper - found.value])


def interval_of(side: Side, level: float) -> Interval[float]:
    """A condition's own noise. Each limit is the wider of the cells' and the replicates'."""
    count, z = len(side.values), critical_value(level)
    blank = np.sum((side.shifts.sum(axis=0) / count) ** 2)
    arms = np.sqrt(np.sum(side.errors[:, 1:] ** 2, axis=0) / count**2 + z**2 * blank)
    if count > 1 and (scatter := side.values.var(ddof=1) / count):
        freedom = (count - 1) * (1 + blank / scatter) ** 2
        t = critical_value(level, freedom)
        reach = np.full(2, t * math.sqrt(scatter + blank))
        if side.values.min() > 0 and arms[0] < side.mean:  # days multiply noise, and do not add
            relative = np.log(side.values).var(ddof=1) / count + blank / side.mean**2
            reach = side.mean * abs(np.expm1(t * math.sqrt(relative) * np.array([-1, 1])))
        arms = np.maximum(arms, reach)
    return Interval(side.mean, side.mean - float(arms[0]), side.mean + float(arms[1]))


def ratio_of(top: Side, bottom: Side, paired: bool, level: float) -> Ratio:
    """`top` over `bottom`. Paired sides have the same replicates in the same order."""
    from scipy.special import stdtr  # here, so that `estimate` does not wait for SciPy

    for side in (bottom, top):
        if side.mean <= 0:
            why = Remark("no-ratio", condition=side.name, estimate=side.mean)
            return Ratio(math.nan, math.nan, math.nan, note=why)
    if paired:
        top, bottom = _levelled(top, bottom)
    centre, z = math.log(top.mean / bottom.mean), critical_value(level)
    reaches = _log_reach(top, z), _log_reach(bottom, z)
    blank = np.sum((top.blank - bottom.blank) ** 2)
    # Replicates that agree better than their cells allow do so by luck, so that sets a floor.
    floors = np.array([top.sampling[0], bottom.sampling[0]]) ** 2 + TINY
    relative = top.values / top.mean, bottom.values / bottom.mean
    scatter, freedom = (_paired_scatter if paired else _nested_scatter)(*relative, floors)
    # One row for the cells and one for the replicates; a column for each limit.
    variances = np.array([(reaches[0] ** 2 + reaches[1][::-1] ** 2) / z**2, [scatter] * 2]) + blank
    # Satterthwaite again: the blank's error is well known, so it steadies the total.
    freedoms = np.array([[math.inf], [freedom * (1 + blank / scatter) ** 2]])
    margins = np.max(critical_value(level, freedoms) * np.sqrt(variances), axis=0)
    with np.errstate(over="ignore", divide="ignore"):
        lower, upper = np.exp(centre + margins * [-1, 1]).tolist()
        facing = variances[:, int(centre < 0)]  # of the limit that faces a ratio of 1
        doubt = np.max(stdtr(freedoms[:, 0], -abs(centre) / np.sqrt(facing)))
    chance = math.nan if np.isinf(facing[0]) else float(1 - doubt if centre > 0 else doubt)
    note = None
    for arm, code in ((1, "ratio-unbounded"), (0, "ratio-open")):
        if vague := [
            s.name for s, r in zip((top, bottom), reaches, strict=True) if np.isinf(r[arm])
        ]:
            note = Remark(code, conditions=" or ".join(vague))
    return Ratio(top.mean / bottom.mean, lower, upper, chance, freedom, note)


def _levelled(top: Side, bottom: Side) -> tuple[Side, Side]:
    """Each pair divided by its level of noise, so that the noisiest day does not set the ratio.

    Upper limits measure the level, because estimates near zero would give wild weights.
    """
    uppers = np.array(
        [
            side.values + np.fmin(side.errors[:, 2], LONGEST_ARM * side.errors[:, 0])
            for side in (top, bottom)
        ]
    )
    if uppers.min() > 0:
        levelled = [side.weighted(1 / np.sqrt(uppers).prod(axis=0)) for side in (top, bottom)]
        if min(side.mean for side in levelled) > 0:
            return levelled[0], levelled[1]
    return top, bottom


def _log_reach(side: Side, z: float) -> Floats:
    """The cells' sampling error on the log scale. It is endless where zero is within reach."""
    _, below, above = side.sampling
    clear = below**2 + z**2 * (side.blank @ side.blank) < 1
    return np.array([-math.log1p(-below) if clear else math.inf, math.log1p(above)])


def _paired_scatter(top: Floats, bottom: Floats, floors: Floats) -> tuple[float, float]:
    """The log ratio's variance and degrees of freedom, from replicates relative to their mean."""
    # A pair that still weighs more than the others hides part of its own deviation, and unequal
    # pairs count as fewer equal ones.
    weights = (abs(top) + abs(bottom)) / np.sum(abs(top) + abs(bottom))
    variance = np.sum(((top - bottom) / len(top)) ** 2 / np.maximum(1 - weights, TINY))
    return float(max(variance, floors.sum())), max(float(1 / (weights @ weights)) - 1, 1)


def _nested_scatter(top: Floats, bottom: Floats, floors: Floats) -> tuple[float, float]:
    """The same for independent replicates, with Welch's degrees of freedom."""
    counts = np.array([len(top), len(bottom)])
    freedoms = counts - 1
    if not freedoms.any():
        return TINY, math.inf
    squares = counts * [top.var(), bottom.var()]
    shares = np.maximum(squares / np.maximum(freedoms, 1) / counts, floors)
    # Pooling guards against a condition whose few replicates agree by chance, or that has one.
    pooled = squares.sum() / freedoms.sum() * np.sum(1 / counts)
    welch = shares.sum() ** 2 / np.sum(shares**2 / freedoms) if freedoms.all() else freedoms.sum()
    return float(max(shares.sum(), pooled)), float(welch)
