"""Take cell size and an unlabelled control's mean out of the reporters."""

from dataclasses import dataclass, replace

import numpy as np

from popnoise.cells.arrays import refuse
from popnoise.cells.sample import Sample, along
from popnoise.results import Floats

COLLINEAR = 1e-10  # covariates whose correlations have a smaller eigenvalue repeat each other


@dataclass(frozen=True)
class Corrected:
    """Corrected cells and blank, with what the intervals need to know of the correction."""

    sample: Sample
    blank: Sample | None
    slopes: Floats | None
    size_gap: Floats | float


def correct(sample: Sample, blank: Sample | None) -> Corrected:
    """Regress both samples on size, then subtract the blank's mean from both."""
    slopes: Floats | None = None
    size_gap: Floats | float = 0.0
    if sample.size is not None:
        mean_size = sample.mean(sample.size)
        sample, slopes = regress_on_size(sample, "cell")
    if blank is None:
        return Corrected(sample, None, slopes, size_gap)

    offsets = np.array(blank.means)
    if blank.size is not None and slopes is not None:
        # Autofluorescence grows with size, so read the blank's line at the cells' mean size.
        size_gap = mean_size - blank.mean(blank.size)
        blank, blank_slopes = regress_on_size(blank, "blank cell")
        offsets = offsets + np.sum(blank_slopes * size_gap, axis=1)
        slopes = slopes - blank_slopes
    first, second = blank.centred()
    return Corrected(
        _minus(sample, offsets[..., None]),
        replace(blank, first=first, second=second),
        slopes,
        size_gap,
    )


def subtract_blank_mean(sample: Sample, blank: Sample) -> Sample:
    """Correct cells that have no size covariates, as `correct` does."""
    return _minus(sample, np.array(blank.means)[..., None])


def regress_on_size(sample: Sample, what: str) -> tuple[Sample, Floats]:
    """Residuals from each reporter's least-squares fit, plus its mean; and each one's slopes."""
    assert sample.size is not None
    mean = sample.mean(sample.size)
    centred = replace(sample, size=(size := sample.masked(sample.size - mean[..., None])))
    spread = np.sqrt(np.diagonal(centred.size_covariance, axis1=-2, axis2=-1))
    for own, level in zip(np.moveaxis(spread, -1, 0), mean, strict=True):
        refuse(
            own <= 1e-14 * abs(level),
            "Every {what} has size {:g}, so size explains nothing. Leave the size option out.",
            level,
            what=what,
        )
    correlations = centred.size_covariance / spread[..., None] / spread[..., None, :]
    refuse(
        (np.linalg.eigvalsh(correlations)[..., 0] < COLLINEAR) | (sample.n < len(size) + 3),
        "In the {what}s, one of the size covariates follows from the others. Leave it out.",
        what=what,
    )
    links = (np.vecdot(size, values) / (sample.n - 1) for values in sample.centred())
    slopes = np.array([centred.per_size(link) for link in links])
    return _minus(centred, np.array([along(own, size) for own in slopes])), slopes


def _minus(sample: Sample, amounts: Floats) -> Sample:
    return replace(sample, first=sample.first - amounts[0], second=sample.second - amounts[1])
