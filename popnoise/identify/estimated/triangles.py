"""Symmetric matrices as the vectors of their lower triangles."""

import math

import numpy as np

from popnoise.results import Floats


def entries(matrices: Floats) -> Floats:
    """The lower triangle, row by row."""
    return matrices[..., *np.tril_indices(matrices.shape[-1])]


def matrices(values: Floats) -> Floats:
    """The inverse of `entries`."""
    size = math.isqrt(2 * values.shape[-1])
    rows, columns = np.tril_indices(size)
    filled = np.empty((*values.shape[:-1], size, size))
    filled[..., rows, columns] = filled[..., columns, rows] = values
    return filled
