"""Bounds when Σy is estimated: fit it, solve again at draws of it, and take quantiles."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from popnoise.bias import parse_accepted_codes
from popnoise.display import Section
from popnoise.errors import (
    InfeasibleError,
    OptionError,
    SolverError,
    printable,
    require_choice,
    require_count,
    require_level,
)
from popnoise.identify.assumptions import Statements, expand_within_limit
from popnoise.identify.enumeration import PAIR_DRAWS
from popnoise.identify.estimated.measurement import MOST_DRAWS, Measurement
from popnoise.identify.estimated.misfit import CovarianceFit
from popnoise.identify.estimated.per_cell_table import cell_table
from popnoise.identify.estimated.quantile_intervals import (
    MeasuredBounds,
    interval,
    mark_point_estimates,
    tail_rank,
)
from popnoise.identify.estimated.reported import Reported
from popnoise.identify.estimated.resampling import measure
from popnoise.identify.estimated.traces import summarise_draws
from popnoise.identify.feasible import FeasibleSet
from popnoise.identify.fuv import ROUGH_GAP
from popnoise.identify.limits import resolved
from popnoise.identify.outputs import MODEL_KEYS, LinearModel, linear_model
from popnoise.identify.structure import Structure
from popnoise.identify.subjects import Given, Quantity, Query
from popnoise.identify.tipping import Loosening, TippingPoint
from popnoise.identify.views import Entry, region_view
from popnoise.keywords import checks_keywords, passes_keywords
from popnoise.progress import progress_bars, silenced
from popnoise.randomness import generator
from popnoise.remarks import Remark, records
from popnoise.results import FilePath, Floats, Result

if TYPE_CHECKING:
    from popnoise.plots.style import Figure

RESAMPLES = 199
DRAWN = 20  # draws of Σy at which figures show the set
ROUGH_HALVINGS = 10
WIDEST = {"correlation": (-1, 1), "covariance": (-math.inf, math.inf), "fuv": (0, 1)}


@checks_keywords
class MeasuredSet(Result):
    """A feasible set at an estimate of Σy, with its versions at posterior or bootstrap draws of Σy.

    `estimate` is the set at the Σy that was fitted under the assumptions, and `test` says whether
    the data contradict them. A draw that they rule out is moved to the nearest that they allow.

    Args:
        estimate: The set at the best estimate of Σy.
        draws: Of Σy, shape (draws, m, m). `conflicts` counts any that the assumptions rule out.
        level: The probability of the intervals.

    Raises:
        DataError: There are too few draws for this level.
        ModelError: A draw is not a symmetric matrix for these outputs.
        OptionError: The level is no probability, or there are over 20,000 draws.

    Example:
        >>> draws = np.linspace(0.8, 1.2, 39).reshape(-1, 1, 1)
        >>> measured = popnoise.MeasuredSet(popnoise.FeasibleSet([[1, 1]], [[1]]), draws)
        >>> round(measured.bounds("y1").upper.upper, 3)
        1.2
    """

    def __init__(self, estimate: FeasibleSet, draws: ArrayLike, *, level: float = 0.95) -> None:
        structure = estimate.structure
        found = summarise_draws(draws, copy(structure.output_axis), ["draws-correlation"])
        found = replace(found, covariance=structure.output_covariance)
        self._settle(structure, estimate.assumptions, found, level)
        self.estimate = estimate

    def _settle(
        self, structure: Structure, assumptions: Statements, found: Measurement, level: float
    ) -> None:
        require_level(level)
        self.measurement, self.level, self.draws = found, level, len(found.draws)
        tail_rank(level, self.draws)  # refuses too few
        assumptions = tuple(expand_within_limit(assumptions, len(structure.parameters)))
        self._fit = CovarianceFit(structure, [resolved(a, structure) for a in assumptions], found)
        self.estimate = self._fit.best_set(assumptions)
        self.test = self._fit.test

    @classmethod
    def of(
        cls, model: LinearModel, found: Measurement, level: float, keys: Mapping[str, Any]
    ) -> Self:
        """From what was `found` of Σy. `keys` may hold `assumptions` and `output_means`."""
        if "output_covariance" in keys:
            raise OptionError("output_covariance is estimated here. Leave it out.")
        means = found.means if keys.get("output_means") is None else keys["output_means"]
        measured = cls.__new__(cls)
        structure = Structure(model, found.stand_in(), means)
        measured._settle(structure, keys.get("assumptions"), found, level)
        return measured

    @classmethod
    @passes_keywords(FeasibleSet)
    def from_draws(
        cls,
        L: ArrayLike | None,
        draws: ArrayLike,
        *,
        level: float = 0.95,
        accept: str | Sequence[str] = (),
        **model: Any,
    ) -> Self:
        """From posterior draws of Σy, whose mean is the estimate.

        Args:
            L: The matrix of y = Lθ, or the outputs as formulas.
            draws: Of Σy, with shape (draws, m, m) or (chains, draws, m, m). Or an ArviZ trace, or
                its variable for Σy, which is matched by its coordinates.
            level: The probability of the intervals.
            accept: Codes of refusals to override. Each cause is then reported as a warning.
            **model: Further keywords of `FeasibleSet`, such as `assumptions`.

        Returns:
            The set, with its version at each draw.

        Raises:
            PopnoiseError: As for `FeasibleSet` and `MeasuredSet`.

        Example:
            >>> draws = np.linspace(0.8, 1.2, 39).reshape(-1, 1, 1)
            >>> popnoise.MeasuredSet.from_draws([[1, 1]], draws).conflicts
            0
        """
        linear = _linear(L, model)
        found = summarise_draws(draws, linear.output_axis, parse_accepted_codes(accept))
        return cls.of(linear, found, level, model)

    @classmethod
    @passes_keywords(FeasibleSet)
    def from_cells(
        cls,
        L: ArrayLike | None,
        cells: ArrayLike,
        *,
        errors: ArrayLike | None = None,
        shrunken: bool = False,
        centered: bool = False,
        cluster: ArrayLike | None = None,
        level: float = 0.95,
        normalize: str = "none",
        resamples: int = RESAMPLES,
        seed: int | None = None,
        accept: str | Sequence[str] = (),
        **model: Any,
    ) -> Self:
        """From per-cell outputs, by a Bayesian bootstrap.

        Args:
            L: The matrix of y = Lθ, or the outputs as formulas.
            cells: A row for each cell and a column for each output, on its natural scale. They
                are matched by name if labelled.
            errors: The error covariance of each cell's estimates, of shape (n, m, m), or (m, m)
                for all. On the log scale it is that of their logarithms.
            shrunken: False if cells were fitted one by one, so that each is weighted by its
                precision. True for a mixed-effects fit, whose conditional covariances are added.
            centered: Whether the cells are random effects, whose means are not the outputs' means.
                Shrunken estimates with a mean near zero are taken to be so anyway.
            cluster: Each cell's lineage or other group of dependent cells.
            level: The probability of the intervals.
            normalize: "none", or "mean" to divide each output by its mean.
            resamples: The number of draws of Σy.
            seed: Makes them repeatable.
            accept: Codes of refusals to override. Each cause is then reported as a warning.
            **model: Further keywords of `FeasibleSet`, such as `assumptions`.

        Returns:
            The set at the cells' covariance, with its version at each resample.

        Raises:
            DataError: The cells are not a table of numbers, or fewer than 20 are complete.
            BiasError: Some rows would bias the result. The message names them.
            InfeasibleError: They reject the assumptions, at p < 0.001.
            PopnoiseError: As for `FeasibleSet` and `MeasuredSet`.

        Example:
            >>> cells = np.random.default_rng(1).normal(size=(100, 1))
            >>> popnoise.MeasuredSet.from_cells([[1, 1]], cells, resamples=39, seed=1).draws
            39
        """
        require_choice("normalize", normalize, ("none", "mean"))
        require_count("--resamples", resamples, 1, MOST_DRAWS)
        linear = _linear(L, model)
        if normalize == "mean" and linear.logged:
            raise OptionError('Logarithms have no units, so leave out normalize = "mean".')
        if shrunken and errors is None:
            raise OptionError("Shrunken estimates need their conditional covariances, as errors.")
        accept = parse_accepted_codes(accept)
        table = cell_table(
            cells, linear, errors, cluster, shrunken=shrunken, centered=centered, accept=accept
        )
        found = measure(table, normalize, resamples, generator(seed))
        return cls.of(linear, found, level, model)

    @classmethod
    @passes_keywords(FeasibleSet, Reported)
    def from_fit(
        cls,
        L: ArrayLike | None,
        output_covariance: ArrayLike | None = None,
        *,
        level: float = 0.95,
        resamples: int = RESAMPLES,
        seed: int | None = None,
        **model: Any,
    ) -> Self:
        """From a fitted Σy and the errors of its estimates, by normal draws.

        Args:
            L: The matrix of y = Lθ, or the outputs as formulas.
            output_covariance: The fitted Σy, unless `output_sd` and `output_correlation` give it.
            level: The probability of the intervals.
            resamples: The number of draws of Σy.
            seed: Makes them repeatable.
            **model: The errors, under a model file's keys: `output_covariance_se`,
                `output_covariance_vcov`, or `output_sd_se` with `output_correlation_se`. And
                further keywords of `FeasibleSet`, such as `assumptions`.

        Returns:
            The set at the fit, with its version at each draw.

        Raises:
            ModelError: The errors are missing or malformed.
            InfeasibleError: The fit rejects the assumptions, at p < 0.001.
            PopnoiseError: As for `FeasibleSet` and `MeasuredSet`.

        Example:
            >>> fit = popnoise.MeasuredSet.from_fit([[1, 1]], [[1]], output_covariance_se=[[0.1]])
            >>> round(fit.bounds("y1").upper.upper, 1)
            1.2
        """
        require_level(level)
        require_count("--resamples", resamples, 1, MOST_DRAWS)
        linear = _linear(L, model)
        reported = Reported.among(model | {"output_covariance": output_covariance})
        found = reported.measurement(linear.output_axis, resamples, level, generator(seed))
        return cls.of(linear, found, level, model)

    @staticmethod
    @checks_keywords
    def from_toml(
        path: FilePath, *, level: float = 0.95, resamples: int = RESAMPLES, seed: int | None = None
    ) -> "MeasuredSet":
        """Read a model file at `path` that has standard errors. The rest is as in `from_fit`."""
        from popnoise.identify.modelfile import read_model

        return read_model(path).checked().measured(level=level, resamples=resamples, seed=seed)

    def under(self, assumptions: Statements) -> Self:
        """The same data fitted and tested under these `assumptions` alone."""
        other = type(self).__new__(type(self))
        other._settle(self._fit.structure, assumptions, self.measurement, self.level)
        return other

    @functools.cached_property
    def _drawn(self) -> list[tuple[FeasibleSet, bool]]:
        with progress_bars() as bars:
            draws = bars.track(self.measurement.draws, description="Draws of the output covariance")
            return [self._fit.set_at(draw, self.estimate) for draw in draws]

    @property
    def conflicts(self) -> int:
        return sum(moved for _, moved in self._drawn)

    @property
    def warnings(self) -> list[Remark]:
        model = self.estimate.structure.model
        return [*model.warnings, *self.measurement.warnings, *self.test.warnings]

    def bounds(self, first: Quantity, second: Quantity | None = None) -> MeasuredBounds:
        """The `FeasibleSet.bounds` of `first` and `second`, with intervals."""
        if second is None or second == first:
            return self.bounds_of(variance=first)
        return self.bounds_of(covariance=(first, second))

    def fuv_bounds(
        self, target: Quantity, given: Given = None, *, progress: bool = True
    ) -> MeasuredBounds:
        """The `FeasibleSet.fuv_bounds` of `target` and `given`, with intervals and `progress`."""
        return self.bounds_of(fuv=target, given=given, progress=progress)

    def correlation_bounds(
        self, first: Quantity, second: Quantity, *, progress: bool = True
    ) -> MeasuredBounds:
        """The `FeasibleSet.correlation_bounds` of `first` and `second`, as in `fuv_bounds`."""
        return self.bounds_of(correlation=(first, second), progress=progress)

    def bounds_of(self, *, progress: bool = True, **keys: Any) -> MeasuredBounds:
        """The `FeasibleSet.bounds_of` these `keys`, with intervals, showing `progress`."""

        def ends(feasible: FeasibleSet) -> tuple[float, float]:
            bounds = feasible.bounds_of(**keys, gap=ROUGH_GAP)
            return bounds.lower, bounds.upper

        with silenced(not progress):
            best = self.estimate.bounds_of(**keys)
            repeats = self._repeated(ends, 2, best.label)
        widest = WIDEST.get(Query.of(keys).kind, (0, math.inf))
        lower, upper = (
            interval(value, draws, self.level, widest, bool(self.measurement.cells))
            for value, draws in zip((best.lower, best.upper), repeats.T, strict=True)
        )
        warnings = self.warnings
        if undefined := int(np.isnan(repeats).any(axis=1).sum()):
            warnings.append(
                Remark("draws-undefined", label=best.label, count=undefined, draws=self.draws)
            )
        return MeasuredBounds(best.label, lower, upper, self.level, warnings)

    def tipping_point(
        self,
        conclusion: Mapping[str, Any],
        *,
        side: str | None = None,
        progress: bool = True,
        **keys: Any,
    ) -> TippingPoint:
        """As `FeasibleSet.tipping_point`, with an interval.

        Σy is fitted without the limit that is loosened.
        """
        with silenced(not progress):
            return self.tipped(Loosening.of(conclusion, side, keys))

    def tipped(self, loosening: Loosening) -> TippingPoint:
        rest = loosening.remaining(self.estimate)
        freed = self if tuple(rest) == self.estimate.assumptions else self.under(rest)
        best = loosening.tipping_point(freed.estimate)
        repeats = freed._repeated(
            lambda each: [loosening.tipping_point(each, ROUGH_HALVINGS).value], 1, best.conclusion
        )
        resampled = bool(self.measurement.cells)
        found = interval(best.value, repeats[:, 0], self.level, WIDEST["covariance"], resampled)
        return replace(best, lower=found.lower, upper=found.upper, level=self.level)

    def _repeated(
        self, solve: Callable[[FeasibleSet], Sequence[float]], count: int, label: str
    ) -> Floats:
        """A row for each draw: NaN if it is undefined there, or could not be proven."""
        drawn, rows = self._drawn, np.full((self.draws, count), np.nan)
        with progress_bars() as bars:
            for index in bars.track(range(self.draws), description=printable(label)):
                with suppress(InfeasibleError, SolverError):
                    rows[index] = solve(drawn[index][0])
        return rows

    def plot_pairs(
        self,
        entries: Sequence[Entry] | None = None,
        *,
        n: int = PAIR_DRAWS,
        seed: int | None = None,
        max_variance: float | None = None,
    ) -> "Figure":
        """As `FeasibleSet.plot_pairs`, with the edge at twenty draws of Σy as well."""
        from popnoise.plots.regions import plot_region

        entries = self.estimate.drawn_entries() if entries is None else entries
        some = self.measurement.draws[:: max(self.draws // DRAWN, 1)][:DRAWN]
        others = [self._fit.set_at(draw, self.estimate)[0] for draw in some]
        return plot_region(region_view(self.estimate, entries, others, n, seed, max_variance))

    def to_dict(self) -> dict[str, Any]:
        """The `estimate`, with the test and Σy as it was before the fit."""
        own = {
            "test": self.test.to_dict(),
            "measured_covariance": self.measurement.covariance.tolist(),
        }
        return self.estimate.to_dict() | own | records([self.measurement.source], self.warnings)

    def sections(self) -> Sequence[Section]:
        tested = self.test.sections() if self.estimate.assumptions or self.test.statistic else []
        return [*mark_point_estimates(self.estimate.sections()), *tested]


def _linear(L: ArrayLike | None, model: Mapping[str, Any]) -> LinearModel:
    return linear_model(L, **{key: model[key] for key in MODEL_KEYS if key in model})
