"""What the brightest cells say of still brighter ones that the sample missed.

Under a long tail most samples hold too few bright cells, and some hold too many. So noise is worked
out again with a fitted log-normal tail in their place. docs/theory/tails.md derives each step.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.cells.sample import Sample
from popnoise.moments.censored_tail import compute_censored_moment, compute_saturation_brightness
from popnoise.results import Floats

FEWEST, NEAR, MOST = 4, 20, 250
"""Cells in a tail: at least, in the near fit, and in the wide fit at most."""
MOST_SHARE, PER_ROOT = 1 / 4, 2.5  # the wide fit takes this share, or this many times √n
ORIGIN_SHARE = 0.02  # brightness counts from this quantile, which removes any offset
ORIGIN_CELLS = 100  # fewer cells show an offset poorly, and only that part of it is removed
LIGHT, HEAVY = 0.5, 1.0
"""The log-SDs at which the fit starts to count, and counts in full."""
HEAVIEST, LEEWAY = 1.92, 5
"""The log-SD is taken to be at most HEAVIEST + LEEWAY / √n, unless both fits exceed that."""
MAX_CENSORED_LOG_SD = 15  # the moments of a steeper tail would overflow
SCAN_POINT_COUNT = 9  # values of z at which a censored tail is evaluated
DARK = 0.25  # cells under this share of the mean are kept out of the tail
VALLEY = 2  # the least ratio between neighbouring cells that parts two modes
NO_BOUND = 100  # an upper limit of this many times the estimate bounds nothing
DOWNWARD = 1.9  # a bright fluke raises the fitted log-SD too, so doubt reaches further down
DISCOUNT = np.array([2, 0])  # standard errors off each fit's share of the cells
DIFFERENCE_DOUBT = 0.3  # how far |C − Y| moves with the tail's weight
POWER_DOUBT = 2  # standard errors added to the power with which |C − Y| grows
SURVEYED = 2**15  # cells that are enough to find where the brightest begin

_score = np.vectorize(lambda share: -NormalDist().inv_cdf(share), otypes=[float])


@dataclass(frozen=True, eq=False)
class Tail:
    """A near and a wide fit, along the first axis, to the reporters' average less `origin`."""

    n: Any
    origin: Floats
    count: Floats
    threshold: Floats
    log_sd: Floats
    power: Floats
    """(C − Y)² grows as brightness to this power, from `difference` at the threshold."""
    difference: Floats
    whole: Floats
    """The sample's mean brightness, mean squared brightness and mean (C − Y)²."""
    own: Floats
    """The part of `whole` that the tail's cells make up."""
    relative: bool
    """Whether noise is divided by the squared mean."""
    brightest: Floats
    upper_bound: Floats
    """The brightness at which the detector saturates. Infinite if its maximum is unknown."""

    @classmethod
    def of(cls, cells: Cells) -> Self | None:
        """None when the tail is light, as it is in most microscopy."""
        sample, n = cells.sample, np.asarray(cells.sample.n)
        if sample.first.shape[-1] < 2 * FEWEST:
            return None
        wide = np.minimum(MOST_SHARE * n, PER_ROOT * np.sqrt(n)).clip(FEWEST, MOST).astype(int)
        origin, bright, squares = _brightest(sample, wide.max() + 1)
        mean = sum(sample.means) / 2 - origin
        lit = np.sum(bright > DARK * mean[..., None], axis=-1)
        least = 1e-3 * abs(bright[..., :1])  # keeps logarithms finite where the rest are dark
        bright = np.fmax(bright, least)
        wide = np.minimum(wide, np.minimum(lit - 1, _upper_half_of_mode(bright))).clip(min=FEWEST)
        count = np.array([np.minimum(wide, NEAR), wide])
        inside = np.arange(bright.shape[-1]) < count[..., None]
        threshold = np.take_along_axis(bright[None], count[..., None], -1)[..., 0]
        usable = (mean > 0) & (n >= 2 * FEWEST)
        with np.errstate(all="ignore"):
            logs = np.where(inside & usable[..., None], np.log(bright / threshold[..., None]), 0)
        share = np.minimum((count + 1) / (n + 1), 0.9)
        score = _score(share)
        expected = np.exp(-(score**2) / 2) / math.sqrt(2 * math.pi) / share - score
        log_sd = logs.sum(axis=-1) / count / expected
        if (log_sd.min(axis=0) <= LIGHT).all():
            return None

        squares = np.where(inside, squares, 0)
        power = _power(logs[1], squares[1], inside[1])
        difference = np.vecdot(squares[1], np.exp(-power[..., None] * logs[1])) / wide
        difference = difference * (threshold / threshold[1]) ** power
        moments, members = sample.moments, np.where(inside, bright, 0)
        whole = np.array([mean, mean**2 + moments.sum / 4, moments.difference])
        own = np.sum([members, members**2, squares], axis=-1) / n
        relative = cells.scaled or cells.by_mean
        brightest = bright[..., 0]
        saturation = compute_saturation_brightness(cells, threshold[1] + origin) - origin
        # One reporter can rise further after the other has saturated.
        upper_bound = np.maximum(saturation, brightest)
        fit = count, threshold, log_sd, power, difference
        return cls(n, origin, *fit, whole, own, relative, brightest, upper_bound)

    @property
    def weight(self) -> Floats:
        """How much each fit counts, from 0 to 1."""
        return ((self.log_sd - LIGHT) / (HEAVY - LIGHT)).clip(0, 1)

    @property
    def censored(self) -> Any:
        """Whether the detector's maximum bounds the tail."""
        return np.isfinite(self.upper_bound)

    @property
    def headroom(self) -> Floats:
        """The fraction of the detector's range above the brightest cell. 1 for a light tail."""
        is_long = (self.weight > 0).all(axis=0)
        with np.errstate(all="ignore"):
            return np.where(is_long, 1 - self.brightest / self.upper_bound, 1)

    @property
    def steepest(self) -> Any:
        """The cap on the log-SD. It substitutes for an upper bound that is unknown."""
        return np.where(self.censored, MAX_CENSORED_LOG_SD, HEAVIEST + LEEWAY / np.sqrt(self.n))

    def unbounded(self, z: float) -> Any:
        """Whether the cells set no upper limit on the noise, at `z` standard errors."""
        too_steep = (self.log_sd > self.steepest).all(axis=0)
        too_large = self.factors(np.array([z]))[0, ..., 0] > NO_BOUND
        return ~self.censored & (too_steep | too_large)

    def scan_factors(self, z: float) -> Floats:
        """Return the `factors` from −`z` to `z` among which the noise has its extremes.

        A censored tail that grows heavier eventually raises the squared mean more than the
        variance, so its maximum can be interior. An uncensored tail takes only the two ends.
        """
        if not self.censored.any():
            return self.factors(np.array([-z, z]))
        factors = self.factors(np.linspace(-z, z, SCAN_POINT_COUNT))
        factors[1:-1] = np.where(self.censored[..., None], factors[1:-1], factors[0])
        return factors

    @np.errstate(all="ignore")  # data sets without a tail may hold too few cells
    def factors(self, z: Floats) -> Floats:
        """What Var(C + Y) and Var(C − Y) are multiplied by, if the tail is `z` errors heavier.

        The shape is that of `z`, then any leading axes, then 2. Of the two fits the one that
        changes less stands, so the very brightest cells can overrule the wide fit.
        """
        z = np.expand_dims(z, tuple(range(1, 1 + self.count.ndim)))
        error = self.weight / np.sqrt(self.count)
        sd = np.minimum(self.log_sd * np.exp(np.minimum(z, DOWNWARD * z) * error), self.steepest)
        share = np.minimum((self.count + 1) / (self.n + 1), 0.9) * np.exp(-(DISCOUNT * error.T).T)
        score = _score(share)

        def moment(power: Any) -> Floats:
            return compute_censored_moment(power, sd, score, self.upper_bound / self.threshold)

        rest = (self.whole[:, None] - self.own) * (1 - share) / (1 - self.count / self.n)
        mean = rest[0] + self.threshold * moment(1)
        variance = rest[1] + self.threshold**2 * moment(2) - mean**2
        apart = self.difference * np.exp(DIFFERENCE_DOUBT * z * error) * moment(self.power)
        found = np.stack(
            [variance / (self.whole[1] - self.whole[0] ** 2), (rest[2] + apart) / self.whole[2]], -1
        )
        if self.relative:
            found *= ((self.whole[0] + self.origin) / (mean + self.origin))[..., None] ** 2
        near, wide = np.moveaxis(
            np.where((self.weight > 0)[..., None] & (found > 0), found, 1), 1, 0
        )
        return np.median([near, wide, np.ones_like(near)], axis=0)


def _brightest(sample: Sample, count: int) -> tuple[Floats, Floats, Floats]:
    """The origin; and the brightest cells' averages above it, falling, with their (C − Y)²."""
    first, second = sample.first, sample.second
    step = first.shape[-1] // SURVEYED + 1
    survey = np.sort(first[..., ::step] + second[..., ::step])  # absent cells sort last
    rank = (ORIGIN_SHARE * np.sum(~np.isnan(survey), axis=-1, keepdims=True)).astype(int)
    sure = np.minimum(np.expand_dims(sample.n, -1) / ORIGIN_CELLS, 1)
    origin = sure * np.take_along_axis(survey, rank, -1).clip(min=0) / 2
    if first.ndim == 1:
        blocks = (slice(start, start + SURVEYED) for start in range(0, len(first), SURVEYED))
        kept = np.concatenate(
            [at.start + np.flatnonzero(first[at] + second[at] >= survey[-count]) for at in blocks]
        )
        first, second = first[kept], second[kept]
    order = np.argsort(-(first + second), kind="stable")[..., :count]
    first, second = (np.take_along_axis(values, order, -1) for values in (first, second))
    gap = np.subtract(*sample.means)[..., None]
    return origin[..., 0], (first + second) / 2 - origin, (first - second - gap) ** 2


def _upper_half_of_mode(bright: Floats) -> Any:
    """Half the cells above the first gap that is wider than they spread; else all of them."""
    with np.errstate(all="ignore"):
        spread, gap = bright[..., :1] / bright[..., :-1], bright[..., :-1] / bright[..., 1:]
    valley = (gap > np.maximum(spread, VALLEY)) & (np.arange(gap.shape[-1]) >= FEWEST)
    return np.where(valley.any(axis=-1), valley.argmax(axis=-1) // 2, bright.shape[-1])


def _power(logs: Floats, squares: Floats, inside: Any) -> Floats:
    """The steepest growth of (C − Y)² that the cells allow: 1 for counts, and 2 at most."""
    count = inside.sum(axis=-1, keepdims=True)
    spread = np.where(inside, logs - logs.sum(axis=-1, keepdims=True) / count, 0)
    distances = np.sqrt(squares)
    floor = 0.05 * distances.sum(axis=-1, keepdims=True) / count + 1e-300  # for ties
    precision = np.vecdot(spread, spread) + 1e-300
    slope = np.vecdot(spread, np.log(distances + floor)) / precision
    return 2 * (slope + POWER_DOUBT / np.sqrt(precision)).clip(0, 1)
