"""First-order effects of an estimated spillover matrix's errors, which `Cells.drifts` holds."""

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.results import Floats


def normalize_drifts(cells: Cells) -> tuple[Floats, Floats]:
    """Return each drift's mixing matrix and its shift of the means, on the normalised scale.

    The shapes are (drifts, reporters, reporters) and (drifts, reporters), with any third reporter.
    """
    means = cells.reporter_means
    count = len(means)
    if cells.drifts is None:
        return np.zeros((0, count, count)), np.zeros((0, count))
    covered = cells.drifts.shape[1]  # earlier releases stored none for a third reporter
    mixing = np.zeros((len(cells.drifts), count, count))
    mixing[:, :covered, :covered] = cells.drifts[..., :-1]
    shifts = mixing[..., :covered] @ means[:covered]
    shifts[:, :covered] += cells.drifts[..., -1]
    units = cells.units
    return mixing * units / units[:, None], shifts / units


def compute_covariance_drifts(mixing: Floats, covariance: Floats) -> Floats:
    """Return the change in `covariance` under each `mixing` matrix."""
    change = mixing @ covariance
    return change + change.mT
