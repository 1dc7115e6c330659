"""The nearest output covariance that the assumptions allow."""

import functools
from collections.abc import Sequence
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from popnoise.identify.assumptions import Assumption
from popnoise.identify.convex.blocks import combine, failed_solve, sizes_of, split_space
from popnoise.identify.convex.space import Space, build_space, try_space
from popnoise.identify.convex.tolerances import DUST, RANK_FLOOR
from popnoise.identify.limits import Knowledge, limit_of
from popnoise.identify.structure import Structure
from popnoise.results import Floats

PULL = 1e-6  # the cost of a unit of trace, which keeps the unseen part of Σθ finite
ROUGH = 1e-3  # the relative gap and residuals of a solve that may be used, whatever its status
INWARD = 1e-6  # a fit steps this far towards the centre, so that the set around it has an interior
SAFELY_INWARD = 1e-4  # the same, where rounding has swallowed that step
VANISHED = 1e-6  # a fitted variance under this share of a typical one is zero


class Projection:
    """Least squares over Σθ. `metric` turns the lower triangle of Σy into unit-variance errors."""

    def __init__(self, space: Space, metric: Floats) -> None:
        self.space, self.metric, L = space, metric, space.structure.L
        self._covariances = space.covariance(space.region.chart)
        self._origin, *slopes = self._image(L @ self._covariances @ L.T)
        self._slopes = np.reshape(slopes, (-1, len(metric)))
        floor = RANK_FLOOR * max(np.linalg.norm(self._slopes), 1)
        self._reachable, self.fixed = split_space(self._slopes.T, floor)
        self._inverse = np.linalg.pinv(self._slopes @ self._reachable.T)
        self._faces: dict[tuple[int, ...], Projection | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Projection, (self.space, self.metric)  # a cached solver cannot be pickled

    @classmethod
    def under(
        cls, structure: Structure, assumptions: Sequence[Knowledge], metric: Floats
    ) -> "Projection":
        return cls(build_space(structure, assumptions, fitted=False), metric)

    def _image(self, covariance: Floats) -> Floats:
        return covariance[..., *np.tril_indices(covariance.shape[-1])] @ self.metric.T

    def misfit(self, covariance: Floats, shift: Floats | float = 0.0) -> float:
        """The squared distance from a Σy, moved by `shift` in the metric, to the allowed ones."""
        target = self._image(covariance) + shift - self._origin
        return float(((self._nearest(target) @ self._slopes - target) ** 2).sum())

    def nearest(self, covariance: Floats, safely: bool = False) -> Floats:
        """An allowed Σy. A variance that the fit takes to zero is exactly so, unless `safely`."""
        point = self._nearest(self._image(covariance) - self._origin)
        variances = combine(np.r_[1, point], self._covariances).diagonal()
        possible = self._covariances[0].diagonal() > 0
        vanished = possible & (variances < VANISHED * self.space.scales**2)
        if vanished.any() and not safely and (face := self._face(tuple(np.flatnonzero(vanished)))):
            return face.nearest(covariance)
        if not self._is_inside(point, inward := SAFELY_INWARD if safely else INWARD):
            point = point * (1 - inward)
        L = self.space.structure.L
        return L @ combine(np.r_[1, point], self._covariances) @ L.T

    def _face(self, vanished: tuple[int, ...]) -> "Projection | None":
        if vanished not in self._faces:
            structure = self.space.structure
            zeros = [Assumption(variance=structure.parameters[k], equals=0) for k in vanished]
            limits = [*self.space.assumptions, *(limit_of(zero, structure) for zero in zeros)]
            space = try_space(structure, limits, fitted=False)
            self._faces[vanished] = Projection(space, self.metric) if space else None
        return self._faces[vanished]

    def _is_inside(self, point: Floats, margin: float) -> bool:
        blocks = (combine(np.r_[1, point], block) for block in self.space.region.blocks)
        return all(np.linalg.eigvalsh(block)[0] >= margin for block in blocks)

    def _nearest(self, target: Floats) -> Floats:
        reachable = self._reachable @ target
        if self._is_inside(point := reachable @ self._inverse, 0):
            return point
        rows = self.space.region.rows
        # A target very far from the set is solved for in units of its own length.
        for unit in (1, max(float(np.linalg.norm(reachable)), 1)):
            solver = self._first_solver if unit == 1 else self._solver(unit)
            solver.update(b=np.r_[reachable / unit, rows[0]])
            solution = solver.solve()
            gap = abs(solution.obj_val - solution.obj_val_dual) / max(
                abs(solution.obj_val), unit**-2
            )
            solved = solution.status == clarabel.SolverStatus.Solved
            if solved or max(gap, solution.r_prim, solution.r_dual) < ROUGH:
                point = np.array(solution.x[: len(point)])
                slack = solution.s[len(reachable) :]
                return point / (1 + np.linalg.norm(rows[0] + point @ rows[1:] - slack))
        raise failed_solve(f"fitting the output covariance ended with {solution.status}")

    @functools.cached_property
    def _first_solver(self) -> clarabel.DefaultSolver:
        return self._solver(1)

    def _solver(self, unit: float) -> clarabel.DefaultSolver:
        """Its variables are a point and the residuals, so that the objective is small."""
        region, count = self.space.region, len(self._reachable)
        rows = np.where(abs(region.rows) < DUST, 0, region.rows)
        matrix = sparse.block_array(
            [
                [self._reachable @ self._slopes.T / unit, -sparse.eye_array(count)],
                [-rows[1:].T, None],
            ]
        )
        squares = sparse.diags_array(np.r_[np.zeros(region.dimension), np.ones(count)])
        cones = [
            clarabel.ZeroConeT(count),
            *map(clarabel.PSDTriangleConeT, sizes_of(region.blocks)),
        ]
        settings = clarabel.DefaultSettings()
        settings.verbose = settings.presolve_enable = settings.chordal_decomposition_enable = False
        settings.max_threads = 1
        # The centre is always feasible, but a target far away can make it seem otherwise.
        settings.tol_infeas_rel = settings.reduced_tol_infeas_rel = 0
        cost = np.r_[PULL / unit**2 * rows[1:] @ rows[0], np.zeros(count)]
        offsets = np.r_[np.zeros(count), rows[0]]
        return clarabel.DefaultSolver(
            squares.tocsc(), cost, matrix.tocsc(), offsets, cones, settings
        )
