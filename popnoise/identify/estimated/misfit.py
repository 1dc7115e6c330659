"""Fit an estimated Σy under the assumptions, and test them against it.

See docs/theory/estimated-covariances.md.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special

from popnoise.display import Section, number
from popnoise.errors import InfeasibleError, ModelError, SolverError
from popnoise.identify.assumptions import Stated
from popnoise.identify.convex.blocks import pack
from popnoise.identify.convex.projection import Projection
from popnoise.identify.convex.space import convex_part, try_space
from popnoise.identify.estimated.error_likelihood import ErrorLikelihood, ScoringStep
from popnoise.identify.estimated.measurement import Measurement, even_normals
from popnoise.identify.estimated.triangles import entries, matrices
from popnoise.identify.feasible import FeasibleSet
from popnoise.identify.limits import Knowledge
from popnoise.identify.structure import Structure
from popnoise.remarks import Remark
from popnoise.results import Floats, Result, plain

REJECTED, DOUBTED = 1e-3, 0.05  # p-values under which assumptions are refused, and warned of
DECISIVE = 1e-12  # a smaller p-value is only bounded, not worked out
RIDGE = 1e-4  # of each variance, so that a singular Σy has a metric
LEAST_ERROR = 1e-6  # an entry that was fixed gets this share of the greatest error variance
MOST_REWEIGHTINGS, SETTLED = 20, 1e-4
NULL_DRAWS = 64  # each with its mirror image, for the part of the test that inequalities make
NO_MISFIT = 1e-4  # a smaller χ² is the solver's rounding
RETREATS = (0, 1e-4, 0.01, 0.1, 0.25, 0.5, 0.75)  # shares of the way from a draw back to the fit
PRIOR_CELL_COUNT = 10  # the weight of the normal model in the null of precision-weighted cells
MOST_NAMED, AS_BLAMEWORTHY = 4, 0.5


@dataclass(frozen=True, repr=False)
class AssumptionTest(Result):
    """Whether the data contradict the assumptions."""

    statistic: float
    """From cells, the likelihood ratio χ² of normal ones; otherwise Wald's χ²."""
    degrees_of_freedom: int
    """How many equalities the assumptions put on Σy. Inequalities can be contradicted too."""
    p_value: float
    """It allows for skew, clusters and inequalities, so it is not just the tail of that χ²."""
    at_odds: tuple[str, ...] = ()
    """If the p-value is under 0.05, the assumptions that it would help most to drop."""

    @property
    def warnings(self) -> list[Remark]:
        if self.p_value >= DOUBTED:
            return []
        suspects = self.at_odds or [Remark("no-assumption-at-odds")]
        return [Remark("assumptions-doubted", p=self.p_value, suspects=list(suspects))]

    def to_dict(self) -> dict[str, Any]:
        return plain(self)

    def sections(self) -> Sequence[Section]:
        title = "Test of the assumptions against the data"
        if not self.statistic and not self.degrees_of_freedom:
            return [Section(title, notes=[Remark("assumptions-unopposed")])]
        row = [number(self.statistic), str(self.degrees_of_freedom), number(self.p_value, 2)]
        notes = [Remark("assumptions-fitted")]
        return [Section(title, ["χ²", "equalities", "p"], [row], notes, self.warnings)]


class CovarianceFit:
    """The allowed Σy nearest to an estimate: by normal likelihood for cells, else by least squares.

    Raises InfeasibleError if the data reject the assumptions.
    """

    def __init__(
        self, structure: Structure, limits: Sequence[Knowledge], found: Measurement
    ) -> None:
        self.structure, self.found = structure, found
        # Outputs that are combinations of others add nothing to the fit.
        order = linalg.qr((structure.L / self._spread()[:, None]).T, mode="r", pivoting=True)[1]
        self._rows = np.sort(order[: structure.rank])
        self.covariance = found.covariance
        self._likelihood, self._unconstrained = None, None
        if found.likelihood:
            self._likelihood = found.likelihood.select_outputs(self._rows)
            guess = found.covariance[np.ix_(self._rows, self._rows)]
            self._unconstrained = self._likelihood.maximize_semidefinite(guess)
        self.projection = Projection.under(structure, convex_part(limits), self._metric())
        statistic, p_value, metric = 0.0, 1.0, self.projection.metric
        if not self._is_allowed():
            if self._likelihood and self._unconstrained:
                statistic = self._maximize_likelihood(self._likelihood, self._unconstrained)
            else:
                self._refit()
                statistic = self._compute_statistic()
            p_value = self._compute_p_value(statistic, metric)
        at_odds = self._at_odds(metric) if p_value < DOUBTED else ()
        self.test = AssumptionTest(statistic, len(self.projection.fixed), p_value, at_odds)
        if p_value < REJECTED:
            suspects = "; ".join(at_odds) or Remark("no-assumption-at-odds")
            raise InfeasibleError(
                f"The data reject the assumptions: χ² = {number(statistic)}, p = "
                f"{f'{p_value:.1g}' if p_value else '0'}. Most at odds with them: {suspects}."
                + (" Loosen or remove one." if at_odds else "")
            )

    def best_set(self, assumptions: Sequence[Stated]) -> FeasibleSet:
        with suppress(InfeasibleError, SolverError):
            return FeasibleSet.on(self.structure.at(self.covariance), assumptions)
        if len(self.projection.space.assumptions) < len(assumptions):
            raise ModelError(
                "A correlation that is kept away from zero cannot be fitted or tested, and the "
                "estimated covariance does not meet it as it is. Limit the covariance instead, or "
                "let the correlation's limits include 0."
            )
        self.covariance = self.projection.nearest(self.covariance, safely=True)
        return FeasibleSet.on(self.structure.at(self.covariance), assumptions, explain=True)

    def set_at(self, draw: Floats, estimate: FeasibleSet) -> tuple[FeasibleSet, bool]:
        """The set at a draw of Σy that is centred on the fit, and whether it had to be moved."""
        draw = draw + (self.covariance - self.found.covariance)
        if not len(self.projection.fixed):
            with suppress(ModelError, SolverError):
                return FeasibleSet.on(self.structure.at(draw), estimate.assumptions), False
        nearest = self.projection.nearest(draw)
        # Rounding, or a limit that is not convex, can leave that just out of reach.
        for step in RETREATS:
            with suppress(ModelError, SolverError):
                structure = self.structure.at(nearest + step * (self.covariance - nearest))
                moved = self.projection.misfit(draw) > NO_MISFIT or bool(step)
                return FeasibleSet.on(structure, estimate.assumptions), moved
        return estimate, True

    def _is_allowed(self) -> bool:
        try:
            structure = self.structure.at(self.found.covariance)
        except ModelError:  # with the errors taken out, it is no covariance
            return False
        return try_space(structure, self.projection.space.assumptions) is not None

    def _spread(self) -> Floats:
        spread = np.sqrt(np.diag(self.found.covariance + self.found.noise).clip(0))
        return np.where(spread > 0, spread, spread.max() or 1)

    def _root(self, covariance: Floats) -> Floats:
        """A factor of the covariance that single cells would show."""
        total = covariance + self.found.noise + RIDGE * np.diag(self._spread() ** 2)
        return np.linalg.cholesky(total[np.ix_(self._rows, self._rows)])

    def _whitening(self, covariance: Floats) -> Floats:
        """From the entries of a change in Σy to those of the same change in whitened outputs."""
        inverse = np.linalg.solve(self._root(covariance), np.eye(len(covariance))[self._rows])
        return pack([inverse @ matrices(np.eye(len(self.found.error))) @ inverse.T]).T

    def _metric(self) -> Floats:
        if self._unconstrained:
            return self._embed_metric(self._unconstrained)
        whitening = self._whitening(self.covariance)
        if self.found.cells:
            return whitening * math.sqrt((self.found.cells - 1) / 2)
        values, vectors = np.linalg.eigh(whitening @ self.found.error @ whitening.T)
        # From few draws, the least of these are too small by chance.
        least = max(
            LEAST_ERROR * values[-1], (len(values) / self.found.freedom) ** 2 * values.mean()
        )
        return (vectors / np.sqrt(np.maximum(values, least or LEAST_ERROR**2))).T @ whitening

    def _embed_metric(self, step: ScoringStep) -> Floats:
        """Return the metric of `step`, which covers the independent outputs, on all entries."""
        basis = matrices(np.eye(len(self.found.error)))
        return step.metric @ entries(basis[:, self._rows][:, :, self._rows]).T

    def _maximize_likelihood(self, likelihood: ErrorLikelihood, best: ScoringStep) -> float:
        """Fit Σy under the assumptions, and return the likelihood ratio χ² against `best`."""
        block = np.ix_(self._rows, self._rows)

        def project(step: ScoringStep) -> Floats:
            target = self.found.covariance.copy()
            target[block] = step.target
            self.projection = Projection(self.projection.space, self._embed_metric(step))
            self.covariance = self.projection.nearest(target)
            return self.covariance[block]

        fitted = likelihood.maximize(project(best), project)
        # Beyond the semidefinite matrices, the likelihood is its quadratic approximation.
        return max(fitted.deviance - best.deviance, 0) + best.compute_distance(best.target)

    def _refit(self) -> None:
        """Least squares, weighted by its own last result, converges to maximum likelihood."""
        for _ in range(MOST_REWEIGHTINGS if self.found.cells else 1):
            before, self.covariance = (
                self.covariance,
                self.projection.nearest(self.found.covariance),
            )
            if self.found.cells:
                self.projection = Projection(self.projection.space, self._metric())
            if (abs(self.covariance - before) < SETTLED * np.outer(*[self._spread()] * 2)).all():
                break

    def _compute_statistic(self) -> float:
        """Return the likelihood ratio χ² of equally weighted cells, or else Wald's χ²."""
        found = self.found
        if not found.cells:
            return self.projection.misfit(found.covariance)
        roots = self._root(self.covariance), self._root(found.covariance)
        ratios = np.linalg.svd(np.linalg.solve(*roots), compute_uv=False) ** 2
        return (found.cells - 1) * float((ratios - 1 - np.log(ratios)).sum())

    def _compute_p_value(self, statistic: float, unconstrained_metric: Floats) -> float:
        projection = self.projection
        # The null has the fitted covariance, and the shape that the cells have.
        null = unconstrained_metric @ self.found.error @ unconstrained_metric.T
        if self._likelihood:
            null = _shrink_upwards(null, self.found.freedom)
        weights = np.linalg.eigvalsh(projection.fixed @ null @ projection.fixed.T)
        # No assumptions can be further from a draw than the whole of its error is.
        whole = np.linalg.eigvalsh(null)
        if (at_most := self._tail(statistic, whole.sum(), float(2 * whole @ whole))) < DECISIVE:
            return at_most
        shifts = even_normals(null, NULL_DRAWS, np.random.default_rng(0))
        shifts = np.vstack([shifts, -shifts])
        extra = np.array([projection.misfit(self.covariance, shift) for shift in shifts])
        extra = (extra - ((shifts @ projection.fixed.T) ** 2).sum(axis=1)).clip(0)
        share = 1.0
        if weights.sum() < NO_MISFIT:
            share, extra = float(np.mean(extra > NO_MISFIT)), extra[extra > NO_MISFIT]
        if statistic < NO_MISFIT or not share:
            return float(statistic < NO_MISFIT)
        mean, variance = weights.sum() + extra.mean(), 2 * weights @ weights + extra.var()
        return share * self._tail(statistic, mean, variance)

    def _tail(self, statistic: float, mean: float, variance: float) -> float:
        """Of a scaled χ² with that mean and variance, widened to an F as they are estimates."""
        mean = max(mean, NO_MISFIT)
        shape = 2 * mean**2 / max(variance, NO_MISFIT * mean**2)
        if math.isinf(freedom := self.found.freedom):
            return float(special.chdtrc(shape, statistic / mean * shape))
        return float(special.fdtrc(shape, freedom, statistic / mean))

    def _at_odds(self, metric: Floats) -> tuple[str, ...]:
        """The assumptions without which the misfit falls most; or a set that it needs whole."""
        limits = list(self.projection.space.assumptions)

        def misfit(kept: Sequence[Knowledge]) -> float:
            return Projection.under(self.structure, kept, metric).misfit(self.found.covariance)

        whole = misfit(limits)
        if misfit([]) > AS_BLAMEWORTHY * whole:  # no covariance at all fits
            return ()
        # Of two assumptions that do the same harm, neither would be missed.
        for limit in limits[::-1]:
            rest = [other for other in limits if other is not limit]
            limits = rest if misfit(rest) > whole * (1 - SETTLED) else limits
        gains = [whole - misfit([other for other in limits if other is not a]) for a in limits]
        worst = np.argsort(gains, kind="stable")[::-1][:MOST_NAMED]
        return tuple(str(limits[k]) for k in worst if gains[k] >= AS_BLAMEWORTHY * max(gains))


def _shrink_upwards(null: Floats, freedom: float) -> Floats:
    """Raise the eigenvalues of `null` that are under 1, their value for normal cells.

    When a few precise cells carry the weight, their fourth moments can be near zero by chance.
    """
    eigenvalues, vectors = np.linalg.eigh(null)
    shrunk = (freedom * eigenvalues + PRIOR_CELL_COUNT) / (freedom + PRIOR_CELL_COUNT)
    return (vectors * np.maximum(eigenvalues, shrunk)) @ vectors.T
