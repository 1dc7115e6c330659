"""How far a suspect subset of cells moves the estimates, in standard errors."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from popnoise.bias import is_material
from popnoise.results import Floats, Mask

MIN_REFERENCE_CELL_COUNT = 3


def is_exclusion_material(columns: Sequence[Floats], excluded: Mask) -> bool:
    """Return whether the `excluded` cells shift a mean or a variance of `columns` materially."""
    values = np.array(columns)
    complete = np.isfinite(values).all(axis=0)
    return is_change_material(values[:, complete], values[:, complete & ~excluded])


@np.errstate(all="ignore")  # overflow is refused later, with a message on units
def is_change_material(values: Floats, reference: Floats) -> bool:
    """Return whether two versions of the cells, with a row for each column, differ materially.

    Noise is a function of each column's mean and variance, and of the variances of their
    differences. Standard errors are those of `reference`, since outliers inflate their own.
    """
    cell_count = reference.shape[1]
    if cell_count < MIN_REFERENCE_CELL_COUNT:
        return True
    scales = reference.std(axis=1, keepdims=True)
    scales[scales == 0] = 1
    values = _append_differences(values / scales)
    reference = _append_differences(reference / scales)
    squares = (reference - reference.mean(axis=1, keepdims=True)) ** 2
    variances = squares.mean(axis=1)
    mean_shifts = values.mean(axis=1) - reference.mean(axis=1)
    variance_shifts = values.var(axis=1) - variances
    mean_errors = np.sqrt(variances / cell_count)
    variance_errors = squares.std(axis=1) / np.sqrt(cell_count)
    return is_material([mean_shifts, variance_shifts], [mean_errors, variance_errors])


def _append_differences(rows: Floats) -> Floats:
    differences = [first - second for first, second in pairwise(rows)]
    return np.vstack([rows, *differences])
