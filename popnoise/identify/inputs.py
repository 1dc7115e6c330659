"""Check a model's matrices, with messages in the model's own terms."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from popnoise.errors import ModelError
from popnoise.identify.convex.tolerances import ROUNDING, TINY
from popnoise.identify.naming import Names
from popnoise.results import Floats

ASYMMETRY = 1e-8  # the most by which a correlation may differ across the diagonal
IMPOSSIBLE = 1e-9  # rounding explains a correlation this far past ±1, or an eigenvalue below 0
OUT_OF_RANGE = 1e-10  # a correlation this far from what the others allow is named as the fault
NEARLY_SINGULAR = 1e-11  # rounding moves an eigenvalue by 1e-16, so a smaller one lacks five digits
SINGULAR = 1e-15  # for each output: an eigenvalue this small cannot be told from zero
INVOLVED = 1e-3  # the least weight for which an output is named as part of a combination
ENDLESS = 1e11  # a correlation near 1 / `ROUNDING` comes of a variance of zero


def as_array(values: ArrayLike, what: str, axes: int) -> Floats:
    shapes = ["a list of numbers", "a matrix of numbers, in rows of equal length"]
    expected = [*shapes, "an array of shape (draws, outputs, outputs)"][axes - 1]
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must be {expected}.") from error
    if array.ndim != axes or not array.size:
        raise ModelError(f"{what} must be {expected}, not of shape {array.shape}.")
    if not np.isfinite(array).all():
        raise ModelError(f"{what} holds {array[~np.isfinite(array)][0]}. Give finite numbers.")
    return array


def symmetric(values: ArrayLike, what: str) -> Floats:
    """A matrix typed in full, or as the rows of its lower triangle."""
    if isinstance(values, list | tuple) and all(
        isinstance(row, Collection) and len(row) == index + 1 for index, row in enumerate(values)
    ):
        lower = as_array([[*row, *[0] * (len(values) - len(row))] for row in values], what, 2)
        return lower + np.tril(lower, -1).T
    return as_array(values, what, 2)


def from_correlations(sd: ArrayLike, correlation: ArrayLike) -> Floats:
    """A covariance matrix from standard deviations and a correlation matrix or lower triangle."""
    spread, matrix = as_array(sd, "output_sd", 1), symmetric(correlation, "output_correlation")
    if (spread < 0).any():
        raise ModelError(f"output_sd cannot be negative, and holds {spread.min():g}.")
    if matrix.shape != (len(spread),) * 2 or (np.diag(matrix) != 1).any():
        raise ModelError(
            f"output_correlation must be {len(spread)} × {len(spread)} with ones on its diagonal, "
            f"not {len(matrix)} × {matrix.shape[1]} with {np.diag(matrix).tolist()}."
        )
    if abs(matrix).max() > 1:
        raise ModelError(f"output_correlation holds {abs(matrix).max():g}. Give values within ±1.")
    return matrix * np.outer(spread, spread)


def covariance_factor(values: ArrayLike, outputs: Names, rank: int) -> tuple[Floats, Floats]:
    """The checked Σy, and F of full column rank with F Fᵀ = Σy. `rank` is that of L."""
    covariance = symmetric(values, "output_covariance")
    if covariance.shape != (len(outputs),) * 2:
        raise ModelError(
            f"L has {len(outputs)} rows, so output_covariance must be {len(outputs)} × "
            f"{len(outputs)}, not {len(covariance)} × {covariance.shape[1]}."
        )
    variances = np.diag(covariance)
    if variances.min() < 0:
        raise _impossible(f"the variance of {outputs[variances.argmin()]} is {variances.min():g}")
    spread = np.sqrt(variances)
    # Beside a variance of zero, any covariance is an impossible correlation.
    floor = ROUNDING * np.abs(covariance) + TINY
    correlation = covariance / np.maximum(np.outer(spread, spread), floor)
    for i, j in np.argwhere(np.abs(correlation - correlation.T) > ASYMMETRY):
        raise ModelError(
            f"output_covariance is not symmetric: cov({outputs[i]}, {outputs[j]}) is "
            f"{covariance[i, j]:g} above the diagonal and {covariance[j, i]:g} below it."
        )
    eigenvalues, vectors = np.linalg.eigh(correlation)
    if eigenvalues[0] < -IMPOSSIBLE:
        raise _impossible(_impossible_correlation(correlation, outputs))
    kept = eigenvalues > NEARLY_SINGULAR
    unclear = ~kept & (eigenvalues > SINGULAR * len(outputs))
    unclear[: len(outputs) - rank] = False  # L itself says that these are zero.
    for index in np.flatnonzero(unclear):
        tied = ", ".join(np.array(outputs)[np.abs(vectors[:, index]) > INVOLVED])
        raise ModelError(
            f"output_covariance is nearly singular: a combination of {tied} has "
            f"{eigenvalues[index]:.0e} of their variance, and under {NEARLY_SINGULAR:g} rounding "
            "would spoil the bounds. Replace one of these outputs by that combination, with its "
            "own variance, which may be 0."
        )
    root = spread[:, None] * vectors[:, kept] * np.sqrt(eigenvalues[kept])
    return (covariance + covariance.T) / 2, root


def _impossible(reason: str) -> ModelError:
    return ModelError(
        f"output_covariance is not positive semidefinite: {reason}. Check it for typing errors, "
        "and give more digits if it was rounded."
    )


def _impossible_correlation(correlation: Floats, outputs: Names) -> str:
    """Name a correlation beyond ±1, or else the first that the ones before it rule out."""
    for i, j in np.argwhere(np.abs(correlation) > 1 + IMPOSSIBLE):
        value = f"{correlation[i, j]:.6g}" if abs(correlation[i, j]) < ENDLESS else "infinite"
        return f"the correlation of {outputs[i]} and {outputs[j]} would be {value}, beyond ±1"
    for j in range(2, len(outputs)):
        for i in range(1, j):
            pair = [i, j]
            links = correlation[pair, :i]
            explained = links @ np.linalg.pinv(correlation[:i, :i], hermitian=True) @ links.T
            middle, width = explained[0, 1], np.sqrt(np.abs(np.prod(1 - np.diag(explained))))
            if abs(correlation[i, j] - middle) > width + OUT_OF_RANGE:
                return (
                    f"the correlation of {outputs[i]} and {outputs[j]} is {correlation[i, j]:.6g}, "
                    f"but their correlations with {', '.join(outputs[:i])} allow only "
                    f"{middle - width:.6g} to {middle + width:.6g}"
                )
    return "its correlations cannot all hold together"
