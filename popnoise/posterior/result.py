"""The result of `fit`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from popnoise.display import Section, number, span
from popnoise.errors import DataError, OptionError, require_choice
from popnoise.keywords import checks_keywords
from popnoise.moments.closed_form import NoiseEstimate
from popnoise.moments.noise import Noise
from popnoise.moments.per_reporter import ReporterNoise
from popnoise.posterior.agreement import compare_with_closed_form, describe_misfit
from popnoise.posterior.diagnostics import Diagnostics
from popnoise.posterior.fitted_model import DETERMINISTICS, FittedModel, extract_draws
from popnoise.posterior.predictive import PredictiveCheck, check_posterior
from popnoise.posterior.tail_sensitivity import check_tail_sensitivity
from popnoise.results import FilePath, Floats, Interval, plain

if TYPE_CHECKING:
    from popnoise.plots.style import Figure
    from popnoise.posterior.models.priors import Priors

CELL_COLUMNS = [name + end for name in ("mean", "variance") for end in ("", "_lower", "_upper")]


@checks_keywords
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class NoisePosterior(Noise):
    """Posterior medians with equal-tailed intervals."""

    epsilon: Interval[float]
    """The variance of the cells' variances, in the units of intrinsic noise squared.

    None with one reporter.
    """
    closed_form: NoiseEstimate
    trace: xr.DataTree
    diagnostics: Diagnostics
    priors: dict[str, str]
    """Each parameter's prior, as text."""
    model: str
    seed: int
    chain_draws: int
    fitted_model: FittedModel
    replaced_priors: "Priors | None" = None
    """The distributions given as `priors`. A loaded posterior has `stored_prior` instead."""
    stored_prior: xr.DataTree | None = None
    """The groups `prior` and `log_prior` of a file that was fitted under replaced priors."""

    @classmethod
    def from_trace(
        cls,
        trace: xr.DataTree,
        closed_form: NoiseEstimate,
        diagnostics: Diagnostics,
        priors: dict[str, str],
        model: str,
        seed: int,
        chain_draws: int,
        *,
        fitted_model: FittedModel,
        replaced_priors: "Priors | None" = None,
    ) -> Self:
        """Return the quantiles of the trace's draws, with the remarks that they call for."""
        level = closed_form.level
        probabilities = _get_probabilities(level)
        intervals: dict[str, Any] = dict.fromkeys(DETERMINISTICS)
        for name in intervals.keys() & trace["posterior"].data_vars.keys():
            quantiles = np.quantile(trace["posterior"][name].to_numpy(), probabilities)
            intervals[name] = Interval(*quantiles.tolist())
        warnings = []
        notes = list(closed_form.notes)
        if diagnostics.faults:
            warnings.append(diagnostics.describe())
        else:
            notes.append(diagnostics.describe())
        notes += describe_misfit(trace, closed_form.n)
        warnings += compare_with_closed_form(intervals, closed_form)
        warnings += check_tail_sensitivity(trace, fitted_model, level)
        return cls(
            **intervals,
            n=closed_form.n,
            means=closed_form.means,
            level=level,
            left_out=closed_form.left_out,
            warnings=(*warnings, *closed_form.warnings),
            notes=tuple(notes),
            scaled=closed_form.scaled,
            model=model,
            seed=seed,
            chain_draws=chain_draws,
            closed_form=closed_form,
            trace=trace,
            diagnostics=diagnostics,
            priors=priors,
            fitted_model=fitted_model,
            replaced_priors=replaced_priors,
        )

    @property
    def options(self) -> dict[str, Any]:
        scaling = {"normalize": self.closed_form.data.normalize, "scaled": self.scaled}
        return scaling | {"model": self.model, "seed": self.seed, "draws": self.chain_draws}

    @property
    def title(self) -> str:
        return f"Posterior noise: {self.n:,} cells ({self.model} model)"

    def quantities(self) -> dict[str, Interval[Any]]:
        intervals = {name: getattr(self, name) for name in DETERMINISTICS}
        return {name: interval for name, interval in intervals.items() if interval}

    def closed_form_values(self) -> dict[str, float]:
        """The closed-form value of each quantity. ε's comes from the kurtosis of C − Y."""
        cells = self.closed_form.data
        if cells.single:
            return {"total": self.closed_form.total.value}
        squares = [np.subtract(*part.centred()) ** 2 for part in cells.parts]
        fourth = [np.mean(square**2) - 3 * np.mean(square) ** 2 for square in squares]
        values = {name: found.value for name, found in self.closed_form.quantities().items()}
        return values | {"epsilon": float((fourth[0] - sum(fourth[1:])) / 12 / cells.scale**2)}

    def table(self) -> tuple[list[str], list[list[str]]]:
        header, rows = super().table()
        if self.epsilon:
            rows[-1][0] = "ε (variance of variances)"
        values = map(number, self.closed_form_values().values())
        rows = [[*row[:3], value, *row[3:]] for row, value in zip(rows, values, strict=True)]
        fano = self.closed_form.fano
        if fano:
            estimate = f"{number(fano.value)} ({span(fano.lower, fano.upper)})"
            rows.append(["Fano factor", "", "", estimate, "", ""])
        return [*header[:3], "closed form", *header[3:]], rows

    def sections(self) -> Sequence[Section]:
        """The posterior, between the closed form's further tables."""
        above, below = (
            [replace(section, title=f"{section.title}, closed form") for section in sections]
            for sections in (self.closed_form.sections_above(), self.closed_form.sections_below())
        )
        return [*above, *super().sections(), *below]

    @property
    def per_reporter(self) -> tuple[ReporterNoise, ...] | None:
        """That of the closed form, since the model takes the reporters to be equivalent."""
        return self.closed_form.per_reporter

    def to_frame(self) -> pd.DataFrame:
        return super().to_frame().assign(closed_form=pd.Series(self.closed_form_values()))

    def to_dict(self) -> dict[str, Any]:
        closed_form = self.closed_form.to_dict()
        extras = {
            "epsilon": self.epsilon,
            "closed_form": self.closed_form.quantities(),
            "diagnostics": vars(self.diagnostics),
            "priors": self.priors,
        }
        return closed_form | super().to_dict() | plain(extras)

    def draws(self, name: str) -> Floats:
        """All posterior draws of one quantity, chain after chain."""
        require_choice("name", name, self.quantities())
        return self.trace["posterior"][name].to_numpy().ravel()

    def cells(self) -> pd.DataFrame:
        """Each cell's posterior mean and variance with their intervals, on the normalised scale.

        One row for every input row, in order. Censored cells and rows that were left out hold NaN.
        One reporter is an `OptionError`.
        """
        self._require_two_reporters("cells()")
        cells = self.closed_form.data
        table = np.full((len(cells.used), len(CELL_COLUMNS)), np.nan)
        table[cells.used] = self._cell_table
        frame = pd.DataFrame(table, index=cells.labels, columns=CELL_COLUMNS, copy=False)
        scale = f"normalised scale ({cells.normalize})"
        frame.attrs = {"scale": scale, "level": self.level}
        return frame.rename_axis(index="row", columns=scale)

    @cached_property
    def _cell_table(self) -> Floats:
        return self.fitted_model.summarize_cells(extract_draws(self.trace["posterior"]), self.level)

    def noise_curve(self) -> pd.DataFrame:
        """Intrinsic noise as a smooth function of a cell's mean, with a band at each point.

        The columns are `mean`, on the normalised scale; `intrinsic`, which is `variance` over the
        squared mean; and the `_lower` and `_upper` of those two. Each is a quantile of the draws.
        One reporter is an `OptionError`.
        """
        self._require_two_reporters("noise_curve()")
        means, variances = self.fitted_model.compute_variance_curve(
            extract_draws(self.trace["posterior"])
        )
        curves = {"intrinsic": variances, "variance": variances}
        if self.scaled:
            is_positive = means > 0
            if not is_positive.any():
                raise DataError(
                    "noise_curve() needs cells with positive means, and there are none."
                )
            means = means[is_positive]
            variances = variances[:, is_positive]
            curves = {"intrinsic": variances / means**2, "variance": variances}
        columns = {"mean": means}
        for name, draws in curves.items():
            median, lower, upper = np.quantile(draws, _get_probabilities(self.level), axis=0)
            columns |= {name: median, f"{name}_lower": lower, f"{name}_upper": upper}
        return pd.DataFrame(columns)

    def _require_two_reporters(self, method_name: str) -> None:
        if self.closed_form.data.single:
            raise OptionError(
                f"{method_name} needs two reporters, and this fit has one. One reporter cannot "
                "separate a cell's mean from its variance, so only total noise is estimated."
            )

    def posterior_predictive(self, seed: int | None = 0) -> PredictiveCheck:
        """Data sets simulated from the fitted model, beside the observed cells."""
        draws = extract_draws(self.trace["posterior"])
        return check_posterior(self.closed_form.data, self.fitted_model, draws, seed)

    def to_arviz(
        self, *, max_cells: int = 2000, vector_parameters: bool = False, seed: int | None = 0
    ) -> xr.DataTree:
        """The trace with the groups that ArviZ's checks, plots and comparisons read.

        Args:
            max_cells: Bounds the memory. With more cells, `log_likelihood` sums them in this many
                random folds, and `observed_data` and the predictive groups have this many cells.
            vector_parameters: Whether `posterior` and `prior` include the parameters that are
                vectors. ArviZ draws at most 40 panels, so its plots then need `var_names`.
            seed: Of the folds, the choice of cells and the simulations. Posteriors to be compared
                need the same `seed` and `max_cells`.

        Returns:
            A DataTree with `posterior`, `sample_stats`, `observed_data`, `log_likelihood`,
            `posterior_predictive`, `prior`, `log_prior` and `prior_predictive`.

        Raises:
            DataError: The posterior was loaded from a file of format 1.
        """
        from popnoise.posterior.arviz_groups import build_arviz_tree

        return build_arviz_tree(self, max_cells, vector_parameters, seed)

    def plot_scatter(self) -> "Figure":
        """The reporters' scatter, with its intrinsic and extrinsic axes."""
        return self.closed_form.plot()

    def plot_posterior(self) -> "Figure":
        """Posterior densities, with the closed form marked."""
        from popnoise.plots.fits import densities

        return densities(self)

    plot = plot_posterior

    def plot_cells(self) -> "Figure":
        """Each cell's variance against its mean, and the `noise_curve`."""
        from popnoise.plots.fits import variance_against_mean

        return variance_against_mean(self)

    def plot_predictive(self) -> "Figure":
        """The posterior predictive check."""
        return self.posterior_predictive().plot()

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        """Write one netCDF file that both `popnoise.load` and ArviZ read.

        Args:
            path: The file. If its name ends in .json or .csv, it gets the summary alone.
            overwrite: Whether to replace a file of that name. Otherwise that is an `OutputError`.
        """
        from popnoise.posterior.storage import save

        if Path(path).suffix.lower() in (".json", ".csv"):
            return super().save(path, overwrite)
        save(self, path, overwrite)


def _get_probabilities(level: float) -> list[float]:
    """Return the probabilities of the median and of an equal-tailed interval's limits."""
    return [0.5, (1 - level) / 2, (1 + level) / 2]
