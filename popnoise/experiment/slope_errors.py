"""How uncertain a slope is: by the cells, by the replicates, and by the scatter about the line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from popnoise.data.values import Integers
from popnoise.results import Floats

type Judgements = dict[str, tuple[float, float]]
"""The slope's variance and its degrees of freedom, by each source that the design has."""


@dataclass(frozen=True)
class TrendPoints:
    """Where each point lies. The codes count from 0, and a condition's points are neighbours."""

    position: Floats
    """The column, or its logarithm."""
    condition: Integers
    series: Integers
    replicate: Integers
    """Points with one code are of one day, or one position."""

    @cached_property
    def pairing(self) -> str:
        if self._spans(self.replicate).any():
            return "paired"
        alone = np.bincount(self.condition).max() == np.bincount(self.replicate).max() == 1
        return "unreplicated" if alone else "nested"

    @cached_property
    def block(self) -> Integers:
        """Points that share an intercept. Each replicate has its own, unless one would be lost."""
        own = self.pairing == "paired" and self._spans(self.strand).all()
        return self.strand if own else self.series

    @cached_property
    def strand(self) -> Integers:
        """A code for each replicate within each series."""
        return codes_of(list(zip(self.series.tolist(), self.replicate.tolist(), strict=True)))

    @cached_property
    def weights(self) -> Floats:
        """The slope is the sum of these times the points' logarithms."""
        centred = less_means(self.position, self.block)
        return centred / (centred @ centred)

    def _spans(self, codes: Integers) -> Any:
        """Whether the points of each code lie at more than one position."""
        return np.bincount(np.unique([codes, self.position], axis=1)[0].astype(int)) > 1


def codes_of(labels: Sequence[Any]) -> Integers:
    known: dict[Any, int] = {}
    return np.array([known.setdefault(label, len(known)) for label in labels])


@dataclass(frozen=True)
class Tracks:
    """How the points' sampling errors go together, because they hold the same cells."""

    shares: Any
    """A sparse row of unit length for each point, with each cluster's part in its error. None
    if the clusters cannot be matched."""
    freedom: float = math.inf


def judge_slope(
    placement: TrendPoints, residuals: Floats, errors: Floats, tracks: Tracks | None
) -> Judgements:
    found = {"cells": _by_cells(placement.weights * errors, tracks)}
    if placement.pairing != "unreplicated":
        found["replicates"] = _by_replicates(placement, residuals)

    return found | _by_scatter(placement, residuals, errors, tracks, found)


def _by_scatter(
    placement: TrendPoints,
    residuals: Floats,
    errors: Floats,
    tracks: Tracks | None,
    found: Judgements,
) -> Judgements:
    """By the conditions' distances from the line, which hold what their replicates share."""
    counts = np.bincount(placement.condition)
    freedom = min(len(counts) - placement.series.max(), len(residuals) - placement.block.max()) - 2
    if freedom < 1:
        return {}
    means = np.bincount(placement.condition, residuals) / counts
    lever = np.sum(np.bincount(placement.condition, placement.weights) ** 2)
    # Errors that persist from one condition to the next tilt the line more than they scatter
    # about it. The part that the scatter cannot show is added to it.
    hidden = [(0.0, math.inf)]
    if tracks and tracks.shares is not None:
        shown = _expected_squares(placement, tracks.shares.multiply(errors[:, None])) / freedom
        hidden.append((found["cells"][0] - lever * shown, tracks.freedom))
    if placement.pairing == "paired":
        spare = len(residuals) - len(counts) - (placement.block.max() - placement.series.max())
        within = np.sum(less_means(residuals, placement.condition) ** 2) / max(spare, 1)
        excess = found["replicates"][0] - lever * within * np.mean(1 / counts)
        # The factor restores the share of the replicates' tilts that `within` holds too.
        hidden.append((excess * (1 + 1 / freedom), found["replicates"][1]))
    options = [(lever * (means @ means) / freedom, freedom)]
    place = codes_of(placement.position.tolist())
    if placement.series.any() and place.max() > 1:  # series may share a dose's or a frame's error
        means = np.bincount(place, residuals) / np.bincount(place)
        lever, freedom = np.sum(np.bincount(place, placement.weights) ** 2), place.max() - 1
        options.append((lever * (means @ means) / freedom, freedom))
    (unseen, steadiness), own = max(hidden), {}
    for name, (seen, freedom) in zip(
        ("scatter about the line", "scatter that series share"), options, strict=False
    ):
        combined = (seen + unseen) ** 2 / (seen**2 / freedom + unseen**2 / steadiness or 1)
        own[name] = seen + unseen, np.clip(combined, 1, freedom)
    return own


def _by_cells(moves: Floats, tracks: Tracks | None) -> tuple[float, float]:
    if tracks is None:
        return float(moves @ moves), math.inf
    if tracks.shares is None:  # the worst case: each half of the line holds the same cells
        return moves[moves > 0].sum() ** 2 + moves[moves < 0].sum() ** 2, tracks.freedom
    return np.sum((tracks.shares.T @ moves) ** 2), tracks.freedom


def _by_replicates(placement: TrendPoints, residuals: Floats) -> tuple[float, float]:
    """Each replicate's pull on the slope. If all have every condition, a t-test of their slopes."""
    weights, replicate = placement.weights, placement.replicate
    shares = leverage = np.bincount(replicate, weights**2) / (weights @ weights)
    freedom = max(1 / float(shares @ shares) - 1, 1)
    if placement.block is placement.series:  # then a replicate pulls the intercept too
        strand, series = placement.strand, placement.series
        part = np.bincount(strand)[strand] / np.bincount(series)[series]
        leverage = shares + np.bincount(replicate, part) / np.bincount(replicate)
    pulls = np.bincount(replicate, weights * residuals)
    variance = float(np.sum(pulls**2 / np.maximum(1 - leverage, 1 / len(residuals))))
    if placement.pairing == "paired":
        return variance, freedom
    # As for a ratio, pooling guards against the ends' few replicates agreeing by chance.
    freedom = max(len(residuals) - placement.series.max() - 2, 1)
    pooled = float(residuals @ residuals / freedom * (weights @ weights))
    return max(variance, pooled), max(min(freedom, len(pulls) - 2), 1)


def _expected_squares(placement: TrendPoints, moves: Any) -> float:
    """The conditions' sum of squares about the line that the clusters' `moves` alone would give."""
    from scipy.sparse import csr_array

    condition, first = placement.condition, np.unique(placement.condition, return_index=True)[1]
    averaging = csr_array(
        (1 / np.bincount(condition)[condition], (condition, range(len(condition))))
    )
    means, series = averaging @ moves, placement.series[first]
    levels = csr_array((np.bincount(series)[series] ** -0.5, (series, range(len(series))))) @ means
    centred = less_means(placement.position[first], series)
    tilts = means.T @ centred / np.linalg.norm(centred)
    return float(means.power(2).sum() - levels.power(2).sum() - tilts @ tilts)


def less_means(values: Floats, codes: Integers) -> Floats:
    return values - (np.bincount(codes, values) / np.bincount(codes))[codes]
