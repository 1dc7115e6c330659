"""Linear matrix inequalities, the one form in which this package holds a convex set.

A block is an array of shape (n, d, d). It stands for the constraint that the sum of
v[c] * block[c] over c is positive semidefinite. A scalar inequality is a block with d = 1.
"""

import functools
import math
from collections.abc import Sequence

import clarabel
import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from popnoise.errors import SolverError
from popnoise.identify.convex.tolerances import DUST
from popnoise.results import Floats

type Blocks = Sequence[Floats]

TOLERANCES = (1e-8, 1e-8, 1e-11)  # Clarabel's gaps and residuals, at each `care` of a `Program`


@functools.cache
def _triangle(size: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    rows, columns = np.tril_indices(size)
    return rows, columns, np.where(rows == columns, 1.0, np.sqrt(2))


def pack(matrices: Blocks) -> Floats:
    """Symmetric matrices side by side in Clarabel's vector form, which keeps inner products."""
    parts = []
    for matrix in matrices:
        rows, columns, weights = _triangle(matrix.shape[-1])
        parts.append(matrix[..., rows, columns] * weights)
    return np.concatenate(parts, axis=-1)


def unpack(packed: Floats, sizes: Sequence[int]) -> list[Floats]:
    """The inverse of `pack`."""
    matrices, start = [], 0
    for size in sizes:
        rows, columns, weights = _triangle(size)
        matrix = np.empty((*packed.shape[:-1], size, size))
        entries = packed[..., start : start + len(rows)] / weights
        matrix[..., rows, columns] = matrix[..., columns, rows] = entries
        matrices.append(matrix)
        start += len(rows)
    return matrices


def sizes_of(blocks: Blocks) -> list[int]:
    return [block.shape[-1] for block in blocks]


def combine(weights: Floats, block: Floats) -> Floats:
    """A block's value at a point, or the block in new coordinates, one to a row of `weights`."""
    flat = block.reshape(len(block), math.prod(block.shape[1:]))
    return (weights @ flat).reshape(*weights.shape[:-1], *block.shape[1:])


def split_space(matrix: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """Orthonormal rows v for which v @ matrix is not zero, and those for which it is."""
    vectors, values, _ = np.linalg.svd(matrix, full_matrices=matrix.shape[0] > matrix.shape[1])
    rank = np.count_nonzero(values > tolerance)
    return vectors.T[:rank], vectors.T[rank:]


class Program:
    """Maximise linear functions of x where offset + x @ rows, unpacked, is semidefinite.

    `care` is 0 for a quick first try, 1 for a second try, and 2 for all the digits there are.
    """

    def __init__(self, offset: Floats, rows: Floats, sizes: Sequence[int], care: int) -> None:
        settings = clarabel.DefaultSettings()
        settings.verbose = settings.presolve_enable = settings.equilibrate_enable = False
        settings.chordal_decomposition_enable = False
        settings.max_threads = 1
        settings.iterative_refinement_enable = care > 0
        settings.tol_feas = settings.tol_gap_abs = settings.tol_gap_rel = TOLERANCES[care]
        cones = [clarabel.PSDTriangleConeT(size) for size in sizes]
        # Entries of the largest blocks serve as the variables, which makes the problem sparse.
        priority = np.repeat(sizes, [size * (size + 1) // 2 for size in sizes]) ** 2
        pivots = linalg.qr(rows * priority, mode="r", pivoting=True)[1][: len(rows)]
        self._change = np.linalg.inv(rows[:, pivots])
        rows = self._change @ rows
        rows[np.abs(rows) < DUST] = 0
        self._solver = clarabel.DefaultSolver(
            _no_quadratic(len(rows)), np.zeros(len(rows)), _columns(-rows), offset, cones, settings
        )

    def maximise(self, objective: Floats) -> tuple[Floats, Floats, Floats]:
        """The solution, its slack and its dual. Callers check them, and trust no status."""
        self._solver.update(q=-self._change @ objective)
        solution = self._solver.solve()
        point, slack, dual = map(np.array, (solution.x, solution.s, solution.z))
        if not np.isfinite(point.sum() + slack.sum() + dual.sum()):
            raise failed_solve(f"it ended with {solution.status}")
        return point @ self._change, slack, dual


@functools.cache
def _no_quadratic(size: int) -> sparse.csc_array:
    return sparse.csc_array((size, size))


def _columns(rows: Floats) -> sparse.csc_array:
    """The sparse transpose. Built from its parts, as converting takes longer than a small solve."""
    columns, indices = np.nonzero(rows)
    starts = np.searchsorted(columns, np.arange(len(rows) + 1))
    return sparse.csc_array((rows[columns, indices], indices, starts), shape=rows.T.shape)


def failed_solve(reason: str) -> SolverError:
    return SolverError(
        f"The convex solver failed: {reason}. Write the parameters in units that make their "
        "variances alike, and drop limits that are far wider or narrower than the data."
    )
