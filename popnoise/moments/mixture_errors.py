"""Errors of statistics of the expressing cells' moments, when a mixture has estimated those."""

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.cells.signal_moments import SignalMoments, Statistic
from popnoise.moments.influence import Errors
from popnoise.moments.spillover_error import compute_covariance_drifts, normalize_drifts
from popnoise.results import Floats


def propagate_mixture_errors(cells: Cells, statistic: Statistic) -> Errors:
    """Return the error of `statistic` from the cells, the blank and the spillover matrix."""
    assert cells.signal is not None
    errors = Errors.from_shifts(compute_mixture_drifts(cells, statistic))
    covariances = cells.signal.propagate_errors(statistic)
    for covariance, freedom in zip(covariances, cells.signal.degrees_of_freedom, strict=True):
        errors += Errors(covariance, np.diagonal(covariance) ** 2 / freedom)
    return errors


def compute_mixture_drifts(cells: Cells, statistic: Statistic) -> Floats:
    """Return what each of `cells.drifts` adds to `statistic`, in a column for each."""
    assert cells.signal is not None
    moments, units = cells.signal.moments, cells.units
    mixings, shifts = normalize_drifts(cells)
    changes = np.zeros((len(moments.flatten()), len(shifts)))
    for index, mixing in enumerate(mixings * units[:, None] / units):
        changes[:, index] = SignalMoments(
            dark_fraction=0.0,
            means=shifts[index] * units,
            covariance=compute_covariance_drifts(mixing, moments.covariance),
            blank_covariance=compute_covariance_drifts(mixing, moments.blank_covariance),
            explained=compute_covariance_drifts(mixing, moments.explained),
        ).flatten()
    return cells.signal.differentiate(statistic) @ changes
