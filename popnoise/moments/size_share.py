"""How much of the extrinsic noise cell size explained."""

from typing import Any

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.cells.sample import Sample, along
from popnoise.cells.signal_moments import Numbers, SignalMoments
from popnoise.moments.influence import errors_of
from popnoise.moments.intervals import interval
from popnoise.moments.mixture_errors import propagate_mixture_errors
from popnoise.results import Floats, Interval


def size_share(cells: Cells, level: float) -> Interval[Any] | None:
    """The covariance that went with size, over the covariance before it was taken out."""
    if cells.slopes is None:
        return None
    if cells.signal is not None:
        share = _compute_signal_share(cells.signal.moments)[0]
        margin = propagate_mixture_errors(cells, _compute_signal_share).margin(level)[0]
        return interval(share, share - margin, share + margin)
    (first, second), links = cells.slopes, _links(cells)
    explained = np.sum(first * links[1], axis=0)[..., None]
    remaining = cells.moments.shared[..., None]
    before = explained + remaining

    def influence(part: Sample, block: slice, u: Floats, v: Floats) -> list[Floats]:
        if part.size is None:  # a blank without sizes
            return [-explained * u * v / before**2]
        size = part.size[..., block]
        with_first, with_second = (along(part.per_size(link), size) for link in links)
        on_explained = with_second * u + with_first * v
        if part is cells.sample:
            on_explained += along(first, size) * along(second, size)
        return [(remaining * on_explained - explained * u * v) / before**2]

    share, margin = (explained / before)[..., 0], errors_of(cells, influence).margin(level)[..., 0]
    return interval(share, share - margin, share + margin)


def covariate_shares(cells: Cells) -> dict[str, float]:
    """Each covariate's part of one data set's `size_share`. Correlated ones halve an overlap."""
    if cells.slopes is None:
        return {}
    (first, second), links = cells.slopes, _links(cells)
    parts = (first * links[1] + second * links[0]) / 2
    shares = parts / (parts.sum() + cells.moments.shared)
    if cells.signal is not None:  # apportion the corrected share as among the gated cells
        shares = parts / parts.sum() * _compute_signal_share(cells.signal.moments)
    return dict(zip(cells.covariates, shares.tolist(), strict=True))


def _compute_signal_share(moments: SignalMoments) -> Numbers:
    explained = moments.explained[0, 1]
    return np.array([explained / (explained + moments.covariance[0, 1])])


def _links(cells: Cells) -> list[Floats]:
    """Each reporter's covariance with each covariate, before the correction."""
    covariance = cells.sample.size_covariance
    return [np.einsum("...jk,k...->j...", covariance, slopes) for slopes in cells.slopes or ()]
