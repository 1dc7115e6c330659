"""Have cvxpy compile constraints into linear matrix inequalities on Σθ, in units that suit it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import cvxpy as cp
import numpy as np
from cvxpy.reductions import Dcp2Cone
from scipy import sparse

from popnoise.errors import ModelError
from popnoise.identify.convex.blocks import unpack
from popnoise.identify.convex.tolerances import RANK_FLOOR
from popnoise.results import Floats

ROOTS, NODES = 5, 5
"""Square roots and quadrature nodes in a logarithm. They keep its error under 1e-7 within a
factor of 1e8 of its argument's typical size."""


@dataclass(frozen=True)
class Compiled:
    """Constraints on the vector (1, lower triangle of Σθ, helper variables)."""

    equalities: Floats
    """The vector times this matrix is zero."""
    blocks: list[Floats]
    helpers: int
    exponentials: Sequence[Floats] = ()
    """Rows x, y and z with x ≤ y log(z / y). The last helpers are kept for these."""

    def in_units(self, typical: Floats) -> "Compiled":
        """Blocks alone, with helper variables near 1 where Σθ's entries are `typical`."""
        if not self.helpers:
            return self
        sizes = self._sizes(typical)
        each, blocks = ROOTS + NODES, list(self.blocks)
        for k, (x, y, z) in enumerate(self.exponentials):
            start = len(sizes) - each * (k + 1)
            unit, reach = (abs(row) @ sizes or 1 for row in (y, z))
            sizes[start : start + each] = unit
            shifted = x - np.log(reach / unit) * y, y, z * unit / reach
            blocks += _logarithm(*shifted, np.eye(each, len(sizes), start))
        sizes[: -self.helpers] = 1
        blocks = [block * sizes[:, None, None] for block in blocks]
        return Compiled(self.equalities * sizes[:, None], blocks, self.helpers)

    def _sizes(self, typical: Floats) -> Floats:
        """Sizes for the helpers that make the terms of each constraint alike, by least squares.

        Entry (a, b) of a block has the size √(d[a] d[b]), where d is unknown too.
        """
        forms = [(form, k, k) for k, form in enumerate(self.equalities.T)]
        count = len(forms)
        for block in self.blocks:
            pairs = combinations_with_replacement(range(block.shape[1]), 2)
            forms += [(block[:, a, b], count + a, count + b) for a, b in pairs]
            count += block.shape[1]
        for x, y, z in self.exponentials:
            forms += [(x, count, count), (y, count, count), (z, count + 1, count + 1)]
            count += 2
        table, first, second = map(np.array, zip(*forms, strict=True))
        rows, terms = np.nonzero(table)
        known = np.log(np.r_[1, typical])
        own = sparse.eye_array(table.shape[1], format="csr")[terms]
        diagonal = sparse.eye_array(count, format="csr")
        design = sparse.hstack(
            [own[:, len(known) :], -(diagonal[first[rows]] + diagonal[second[rows]]) / 2]
        )
        logs = np.log(abs(table[rows, terms])) + own[:, : len(known)] @ known
        fitted = np.linalg.lstsq((design.T @ design).toarray(), -design.T @ logs, RANK_FLOOR)[0]
        return np.exp(np.r_[known, fitted[: self.helpers]])


def symmetric_variable(size: int) -> tuple[cp.Variable, cp.Expression]:
    """The lower triangle of Σθ, and the matrix that it fills."""
    rows, columns = np.tril_indices(size)
    index = np.empty((size, size), int)
    index[rows, columns] = index[columns, rows] = np.arange(len(rows))
    entries = cp.Variable(len(rows))
    return entries, entries[index]


def compile_constraints(
    entries: cp.Variable, constraints: list[cp.Constraint], name: str
) -> Compiled:
    # The objective only marks the columns that hold Σθ.
    marker = cp.Minimize(cp.sum(entries))
    conic = Dcp2Cone().apply(cp.Problem(marker, constraints))[0]
    if not conic.constraints:
        return Compiled(np.zeros((1 + entries.size, 0)), [], 0)
    if (problem := cp.Problem(marker, conic.constraints)).is_mixed_integer():
        raise ModelError(f"Write {name} without integer variables.")
    data = problem.get_problem_data(cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND)[0]
    cones = data["dims"]
    if cones.p3d or cones.pnd:
        raise ModelError(f"Write {name} without exact power cones.")
    table = np.vstack([data["b"], -data["A"].toarray().T[np.argsort(-data["c"], kind="stable")]])
    # An infinite limit leaves 1 ≥ 0, or else -1 ≥ 0.
    endless = cones.zero + np.flatnonzero(np.isinf(table[0, cones.zero :][: cones.nonneg]))
    table[:, endless] = np.eye(len(table), 1) * np.sign(table[0, endless])
    if not np.isfinite(table).all():
        raise ModelError(f"{name} holds NaN, or an infinity that is not a plain limit.")
    spare, shared = len(table), sum(size - 2 for size in cones.soc if size > 3)
    table = np.pad(table, [(0, shared + (ROOTS + NODES) * cones.exp), (0, 0)])
    packed = sum(size * (size + 1) // 2 for size in cones.psd)
    equalities, linear, *second_order, semidefinite, exponential = np.hsplit(
        table, np.cumsum([cones.zero, cones.nonneg, *cones.soc, packed])
    )
    blocks = unpack(linear, [1] * cones.nonneg) + unpack(semidefinite, cones.psd)
    for cone in second_order:
        shares = np.eye(cone.shape[1] - 2 if cone.shape[1] > 3 else 0, len(table), spare)
        blocks += _second_order(*cone.T, shares=shares)
        spare += len(shares)
    triples = list(exponential.T.reshape(cones.exp, 3, len(table)))
    return Compiled(equalities, blocks, len(table) - 1 - entries.size, triples)


def _second_order(t: Floats, first: Floats, *rest: Floats, shares: Floats) -> list[Floats]:
    """|x| ≤ t says that the squares of the rest sum to at most (t + first)(t - first).

    cvxpy writes products that way, so this parts factors whose units may be far apart.
    """
    plus, minus = t + first, t - first
    if not rest:
        return [_scalar(plus), _scalar(minus)]
    if len(rest) == 1:
        return [_square(plus, rest[0], minus)]
    squares = [_square(plus, x, share) for x, share in zip(rest, shares, strict=True)]
    return [*squares, _scalar(minus - shares.sum(axis=0))]


def _logarithm(x: Floats, y: Floats, z: Floats, helpers: Floats) -> Iterator[Floats]:
    """x ≤ y log(z / y), after Fawzi, Saunderson and Parrilo, Found Comput Math 19:259 (2019)."""
    for root in helpers[:ROOTS]:
        yield _square(z, root, y)
        z = root
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    terms = helpers[ROOTS:] / 2**ROOTS
    for node, term in zip((nodes + 1) / 2, terms, strict=True):
        yield _square(z - y - term, np.sqrt(node) * term, y - node * term)
    yield _scalar(weights / 2 @ helpers[ROOTS:] - x)


def _square(first: Floats, between: Floats, second: Floats) -> Floats:
    return np.array([[first, between], [between, second]]).T


def _scalar(form: Floats) -> Floats:
    return form[:, None, None]
