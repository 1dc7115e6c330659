"""Intervals that do not assume normality; docs/theory/intervals.md derives them.

Every noise component is a weighted sum of a few positive variances. Each variance gets a skewed
interval of its own, and these are combined by recovering variance estimates from their limits
(MOVER). So a component may be negative, and its interval may cross zero.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.cells.sample import Sample
from popnoise.cells.signal_moments import Numbers, SignalMoments, stack_reporters, sum_by_unit
from popnoise.moments.estimators import components
from popnoise.moments.influence import TINY, Errors, covariance, on_means
from popnoise.moments.mixture_errors import compute_mixture_drifts, propagate_mixture_errors
from popnoise.moments.noise import COMPONENTS
from popnoise.moments.spillover_error import compute_covariance_drifts, normalize_drifts
from popnoise.moments.student import critical_value, variance_limit
from popnoise.moments.tails import Tail
from popnoise.results import Floats, Interval

SUM_AND_DIFFERENCE = np.array([[1, 1], [1, -1]])

type Reach = tuple[Floats, Floats]


def interval(value: Any, lower: Any, upper: Any) -> Interval[Any]:
    """An Interval that reaches its own value, of plain floats for a single data set."""
    fields: Any = value, np.fmin(lower, value), np.fmax(upper, value)
    return Interval(*(fields if np.ndim(value) else map(float, fields)))


def tail_weight(spread: Floats, n: Any) -> Floats:
    """(kurtosis + 3 skewness² - 1.5) / n of a variable, when its cells are independent.

    `spread` is the sampling covariance of the variable's standardised square and its mean.
    Skewness betrays a long tail sooner than kurtosis does. The 3 and the 1.5 come from
    simulation, as a compromise between light-tailed and heavy-tailed populations.
    """
    square, shared, mean = spread[..., 0, 0], spread[..., 0, 1], spread[..., 1, 1]
    return np.maximum(square + 3 * shared**2 / np.maximum(mean, TINY) - 0.5 / n, 0)


@dataclass(frozen=True)
class Variances:
    """Positive estimates along the last axis, and how they sum to noise."""

    values: Floats
    weights: Floats
    """One row for intrinsic and one for extrinsic noise."""
    errors: Errors
    """Of the logarithms of `values`."""
    tails: Floats
    """Each value's `tail_weight`."""
    by_blank: Floats | None = None
    """The derivatives of the logarithms of `values` by the blank's four `_statistics`.

    With `Cells.signal`, they are by its flattened moments.
    """
    between: Floats | None = None
    """The share of each value that lies between clusters."""
    freedom: Floats | None = None
    """The degrees of freedom of that share."""
    tail: Tail | None = None
    sources: tuple[int, ...] = ()
    """Whether each value rests on the cells' sum (0), their difference (1) or the blank."""
    by_drift: Floats | None = None
    """What each of the cells' `drifts` adds to the logarithms of `values`."""

    def drift_shifts(self) -> Floats:
        """What each drift adds to intrinsic noise, and to extrinsic noise."""
        if self.by_drift is None:
            return np.zeros((2, 0))
        return self.weights * self.values @ self.by_drift

    def reach(self, level: float) -> Reach:
        """How far below and above each estimate the truth may lie, as a fraction of it.

        A sample that missed a long tail understates both the variance and its error. So the
        upper limit gets a second-order term, which fades as 1/n and never outgrows the first.
        """
        margin = self.errors.margin(level)
        allowance = np.minimum(critical_value(level) ** 2 * self.tails, margin)
        if self.tail is not None and self.between is None:
            # The detector limits a missed cell's brightness, but not a missed cluster's effect.
            on_sum = np.equal(self.sources, 0)
            allowance = allowance * np.where(on_sum, self.tail.headroom[..., None], 1)
        above = np.expm1(np.minimum(margin + allowance, 50))
        if self.between is not None:  # a few clusters that happen to agree show too small an error
            above = np.maximum(above, self.between * (variance_limit(level, self.freedom) - 1))
        return -np.expm1(-margin), above

    def noise(self, intrinsic: Floats, extrinsic: Floats, level: float) -> dict[str, Any]:
        """The five intervals, around a given estimator's values."""
        limits = self.limits(level)
        if self.tail is not None:
            unbounded = self.tail.unbounded(critical_value(level))
            for name in COMPONENTS:
                limits[name][1] = np.where(unbounded, np.inf, limits[name][1])
        limits["extrinsic_fraction"] = 1 - 1 / (1 + limits["extrinsic_ratio"])
        values = components(intrinsic, extrinsic)
        return {name: interval(value, *limits[name]) for name, value in values.items()}

    @np.errstate(invalid="ignore")  # a ratio may be infinite
    def limits(self, level: float) -> dict[str, Floats]:
        """The lower and the upper limit of each component, and of their ratio."""
        reach = self.reach(level)
        inner, outer = (self.values * row for row in self.weights)
        limits = {}
        for name, terms in (("intrinsic", inner), ("extrinsic", outer), ("total", inner + outer)):
            arms = [s * abs(self._form(terms, terms, s * terms, reach)) ** 0.5 for s in (-1, 1)]
            limits[name] = terms.sum(axis=-1) + np.array(arms)
        # The variance of the reporters' average over intrinsic noise is a ratio of positives.
        limits["extrinsic_ratio"] = self._ratio(outer + inner / 2, inner, reach) - 0.5
        if self.tail is not None:
            own, ranges = self.components(), self._ranges(self.tail, critical_value(level))
            for name, (lower, upper) in limits.items():
                least, most = ranges[name]
                above = np.hypot(upper - own[name], np.maximum(most - own[name], 0))
                limits[name] = np.array([np.fmin(lower, least), np.fmax(upper, own[name] + above)])
        return limits

    def components(self, factors: Floats | float = 1.0) -> dict[str, Floats]:
        """The five quantities, with each value multiplied by its factor."""
        return components(*(np.vecdot(self.values * factors, row) for row in self.weights))

    def _ranges(self, tail: Tail, z: float) -> dict[str, Floats]:
        """Each quantity's least and most, with the tail up to `z` errors lighter or heavier."""
        scanned = tail.scan_factors(z)
        factors = np.ones((len(scanned), *self.values.shape[:-1], 4))
        factors[..., :2] = scanned
        factors = factors[..., self.sources]
        found = {}
        for name, values in self.components(factors).items():
            found[name] = np.sort(values, axis=0)[[0, -1]]
        # As in the limits, a term that is subtracted takes its lighter side.
        raising = np.where(self.weights[1] > 0, factors.max(axis=0), factors[0])
        found["extrinsic"][1] = self.components(raising)["extrinsic"]
        return found

    def standard_errors(self) -> dict[str, Floats]:
        """First-order standard errors of the five quantities."""
        inner, outer = (self.values * row for row in self.weights)
        i, e = inner.sum(axis=-1, keepdims=True), outer.sum(axis=-1, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            gradients = components(inner, outer) | {
                "extrinsic_fraction": (i * outer - e * inner) / (i + e) ** 2,
                "extrinsic_ratio": (i * outer - e * inner) / i**2,
            }
            return {
                name: np.sqrt(abs(np.vecdot(g, np.matvec(self.errors.covariance, g))))
                for name, g in gradients.items()
            }

    def _form(self, a: Floats, b: Floats, rising: Floats, reach: Reach) -> Floats:
        """The covariance of two sums, judged at the limits that the signs of `rising` pick."""
        stretch = np.where(rising > 0, reach[1], reach[0]) / np.maximum(self.errors.standard, TINY)
        return np.vecdot(a * stretch, np.matvec(self.errors.covariance, b * stretch))

    def _ratio(self, top: Floats, bottom: Floats, reach: Reach) -> Floats:
        """Fieller's limits: the r ≥ 0 at which the interval of top - r × bottom touches zero."""
        unit = self.values.sum(axis=-1, keepdims=True)
        top, bottom = top / unit, bottom / unit
        p, q = top.sum(axis=-1), bottom.sum(axis=-1)
        terms = top * abs(q[..., None]) - bottom * abs(p[..., None])
        limits = []
        for side in (-1, 1):
            a = q * q - self._form(bottom, bottom, side * terms, reach)
            b = p * q - self._form(top, bottom, side * terms, reach)
            c = p * p - self._form(top, top, side * terms, reach)
            root = b + np.sqrt(np.maximum(b * b - a * c, 0))
            with np.errstate(divide="ignore", invalid="ignore"):
                lower = np.where((c > 0) & (p > 0) & (root > 0), c / root, 0)
                upper = np.where((a > 0) & (q > 0), np.maximum(root / a, 0), np.inf)
            limits.append(lower if side < 0 else upper)
        return np.array(limits)


def variances_of(cells: Cells, about_zero: bool = False) -> Variances:
    """The variances of the reporters' sum and difference, in the cells and in their blank."""
    values, weights, sources, by_means = _terms(cells, about_zero)
    inverse = np.divide(1, values, out=np.zeros_like(values), where=values > 0)[..., None]
    by_means = by_means * inverse
    if cells.scaled and not cells.by_mean:
        by_means = by_means - 1 / np.stack(cells.sample.means, axis=-1)[..., None, :]

    errors, tails = [], np.zeros_like(values)
    between, freedom = np.zeros_like(values), np.ones_like(values)
    for position, (part, sign) in enumerate(zip(cells.parts, (1, -1), strict=False)):
        spread = covariance(part, partial(_statistics, cells))
        own = np.eye(4)[sources, 2 * position : 2 * position + 2]
        gradient = np.concatenate([own * inverse, sign * by_means], axis=-1)
        errors.append(Errors.within(part, gradient @ spread @ gradient.mT))
        for term, kind in np.argwhere(own):
            pair = np.zeros((*values.shape[:-1], 2, 4))  # a square, and the mean of u + v or u - v
            pair[..., 0, kind], pair[..., 1, 2:] = inverse[..., term, 0], (1, (-1) ** kind)
            tails[..., term] = tail_weight(pair @ spread @ pair.mT, part.n)
            if part.cluster is not None:
                between[..., term] = part.between_clusters[..., kind] * inverse[..., term, 0]
                freedom[..., term] = part.degrees_of_freedom
    by_drift = None
    if cells.drifts is not None:
        on_variances, on_both_means = _drift_effects(cells)
        by_drift = on_variances[sources] * inverse + by_means @ on_both_means
        errors.append(Errors.from_shifts(by_drift))
    variances = Variances(
        values / np.expand_dims(cells.scale, -1),
        weights,
        sum(errors[1:], errors[0]),
        tails,
        None if cells.blank is None else gradient,
        between if between.any() else None,
        freedom,
        Tail.of(cells),
        tuple(sources),
        by_drift,
    )
    if cells.signal is None:
        return variances
    return _correct_truncation(variances, cells)


def _correct_truncation(gated: Variances, cells: Cells) -> Variances:
    """Replace the values and errors by the mixture's. The tail is still that of the gated cells."""
    assert cells.signal is not None

    def compute_values(moments: SignalMoments) -> Numbers:
        means = moments.means[:2]
        units = means if cells.by_mean else np.ones(2)
        rotation = SUM_AND_DIFFERENCE / units
        values: list[Any] = []
        for matrix in (moments.covariance + moments.blank_covariance, moments.blank_covariance):
            values.extend(np.diagonal(rotation @ matrix[:2, :2] @ rotation.T))
        if len(gated.values) > len(values):  # the term of `about_zero`
            values.append(values[1] * (1 - 1 / cells.moments.n) + (means[0] - means[1]) ** 2)
        scale = np.prod(means / units) if cells.scaled else 1
        return np.array(values) / scale

    values = np.maximum(compute_values(cells.signal.moments), 0)
    inverse = np.divide(1, values, out=np.zeros_like(values), where=values > 0)

    def compute_relative_values(moments: SignalMoments) -> Numbers:
        return compute_values(moments) * inverse

    return replace(
        gated,
        values=values,
        errors=propagate_mixture_errors(cells, compute_relative_values),
        by_blank=cells.signal.differentiate(compute_relative_values),
        by_drift=compute_mixture_drifts(cells, compute_relative_values),
    )


def _drift_effects(cells: Cells) -> tuple[Floats, Floats]:
    """Return each drift's effect on each part's sum and difference variances, and on the means."""
    mixing, mean_shifts = normalize_drifts(cells)
    effects = []
    for part in cells.parts:
        changes = compute_covariance_drifts(mixing, np.cov(stack_reporters(part)))[:, :2, :2]
        effects.extend(np.einsum("ti,kij,tj->tk", SUM_AND_DIFFERENCE, changes, SUM_AND_DIFFERENCE))
    return np.array(effects), mean_shifts[:, :2].T


def blank_shifts(cells: Cells, about_zero: bool) -> dict[str, Floats]:
    """Each blank cell's, or cluster's, part in the error of each component.

    Their squares add up as variances. Groups that share the blank move together by these amounts.
    The parts of any estimated spillover come first.
    """
    shifts = np.zeros((2, 0))
    if cells.blank is not None or cells.drifts is not None:
        terms = variances_of(cells, about_zero)
        shifts = terms.drift_shifts()
        if cells.blank is not None:
            shifts = np.hstack([shifts, _blank_parts(cells, cells.blank, terms)])
    intrinsic, extrinsic = shifts
    return {"intrinsic": intrinsic, "extrinsic": extrinsic, "total": intrinsic + extrinsic}


def _blank_parts(cells: Cells, blank: Sample, terms: Variances) -> Floats:
    assert terms.by_blank is not None
    if cells.signal is None:
        own = np.array(_statistics(cells, blank, slice(None), *blank.centred()))
        deviations = sum_by_unit(own, blank)
    else:
        deviations = cells.signal.blank_shifts
    if blank.cluster is not None:
        # Comparisons take the blank's error as well known, so few clusters widen it here.
        widening = critical_value(0.95, blank.degrees_of_freedom) / critical_value(0.95)
        deviations = widening * deviations
    return terms.weights * terms.values @ terms.by_blank @ deviations


def _statistics(cells: Cells, part: Sample, block: slice, u: Floats, v: Floats) -> list[Floats]:
    """Each cell's influence on the variances of the sum and the difference, and on the means."""
    return [(u + v) ** 2, (u - v) ** 2, *on_means(cells, part, block, u, v)]


def _terms(cells: Cells, about_zero: bool) -> tuple[Floats, Floats, list[int], Floats]:
    """Each term's value, weights, the variance it rests on, and derivatives by the two means."""
    terms: list[tuple[Any, tuple[float, float], int, Floats]] = []
    for part, sign in zip(cells.parts, (1, -1), strict=False):
        m = part.moments
        for value, weight, shared in (
            (m.sum, (0, sign / 4), m.shared),
            (m.difference, (sign / 2, -sign / 4), -m.shared),
        ):
            # Dividing by an estimated mean carries that mean's error into the variances.
            slopes = np.stack([m.first + shared, m.second + shared], axis=-1)
            slopes = -2 * slopes if cells.by_mean else np.zeros_like(slopes)
            terms.append((value, weight, len(terms), slopes))
    if about_zero and cells.normalize == "none":
        # The gap between the means now counts as intrinsic noise, but not against extrinsic.
        gap, (value, _, source, slopes) = np.subtract(*cells.sample.means), terms[1]
        terms[1] = value, (0, -1 / 4), source, slopes
        squares = value * (1 - 1 / cells.moments.n) + gap**2
        terms.append((squares, (1 / 2, 0), source, np.stack([2 * gap, -2 * gap], axis=-1)))
    values, weights, sources, by_means = zip(*terms, strict=True)
    return np.stack(values, -1), np.transpose(weights), list(sources), np.stack(by_means, -2)
