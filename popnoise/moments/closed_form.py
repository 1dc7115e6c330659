"""Closed-form noise estimates with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from popnoise.cells.preparation import prepare
from popnoise.cells.prepared import Cells
from popnoise.display import Section
from popnoise.errors import OptionError, require_choice, require_level
from popnoise.keywords import checks_keywords, takes_options
from popnoise.moments.checks.dominance import dominant_cells
from popnoise.moments.checks.equivalence import Equivalence, check_equivalence, thinned
from popnoise.moments.checks.findings import (
    check_negative_variance,
    notes_on,
    quantile_warnings,
    warnings_on,
)
from popnoise.moments.estimators import Estimator, every_estimator
from popnoise.moments.fano import fano_factor
from popnoise.moments.intervals import interval, variances_of
from popnoise.moments.listing import Listing
from popnoise.moments.mixture_errors import propagate_mixture_errors
from popnoise.moments.noise import COMPONENTS, Noise
from popnoise.moments.per_reporter import ReporterNoise, per_reporter, reporter_table
from popnoise.moments.size_share import covariate_shares, size_share
from popnoise.options import Context, Scaling
from popnoise.remarks import Remark
from popnoise.results import Interval, plain

if TYPE_CHECKING:
    from popnoise.plots.style import Figure


@checks_keywords
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class NoiseEstimate(Noise):
    """The result of `estimate`."""

    data: Cells
    rule: Estimator
    standard_errors: dict[str, Any]
    size_share: Interval[Any] | None = None
    """The part of extrinsic noise that size explained, if size was taken out."""
    equivalence: Equivalence | None = None
    """None with leading axes, and after quantile normalisation, which forces equivalence."""
    dominant_rows: tuple[Any, ...] = ()
    """The labels of any few cells on which the estimate hangs. They are still used."""
    tail_log_sd: float | None = None
    """That of a log-normal fitted to one data set's brightest cells. None for a light tail."""
    fano: Interval[float] | None = None
    """Variance over mean, for one reporter whose values are whole numbers."""

    @property
    def options(self) -> dict[str, Any]:
        scaling = {"normalize": self.data.normalize, "scaled": self.scaled}
        return scaling | vars(self.rule) | self.rule.key

    @property
    def title(self) -> str:
        means = ", equal means" if self.rule.about_zero else ""
        count = f"{np.size(self.means[0]):,} data sets" if self.data.used.ndim > 1 else ""
        return f"Closed-form noise: {count or f'{self.n:,} cells'} ({self.rule.estimator}{means})"

    @property
    def unusable(self) -> dict[tuple[int, ...], str]:
        """Why each data set whose results are NaN could not be used, by its index."""
        return dict(self.data.unusable)

    @property
    def serial_widening(self) -> float:
        """Roughly, the factor by which dependence between rows raises the standard errors."""
        remarks = (*self.data.notes, *self.data.warnings)
        return max((remark.values.get("widening", 1.0) for remark in remarks), default=1.0)

    @property
    def degrees_of_freedom(self) -> Any:
        """Of the standard errors: cells, or the effective number of clusters, less one."""
        return self.data.sample.degrees_of_freedom

    def standard_error(self, component: str) -> Any:
        """The sampling error of a quantity, with that of the blank and the clusters in it."""
        require_choice("component", component, self.standard_errors)
        return self.standard_errors[component]

    def quantities(self) -> dict[str, Interval[Any]]:
        return super().quantities() | ({"Fano_factor": self.fano} if self.fano else {})

    @cached_property
    def per_reporter(self) -> tuple[ReporterNoise, ...] | None:
        """Each reporter's own noise, whether or not they are equivalent.

        None with one reporter, with leading axes, and after quantile normalisation.
        """
        cells = self.data
        apart = not cells.single and cells.used.ndim == 1 and "quantile" not in cells.normalize
        return per_reporter(self) if apart else None

    @property
    def reporters_shown(self) -> tuple[ReporterNoise, ...]:
        """`per_reporter`, where it is the better answer."""
        unequal = self.equivalence and not self.equivalence.equivalent
        return self.per_reporter or () if unequal or self.data.sample.third is not None else ()

    @cached_property
    def expressing(self) -> "NoiseEstimate | None":
        """The expressing cells' noise, if over a tenth of the cells look like the blank."""
        lit = self.data.expressing
        return _estimate(lit, self.rule, self.level) if lit else None

    @cached_property
    def nonexpressing_fraction(self) -> Interval[float] | None:
        """The fraction of cells that express nothing, where a mixture had to estimate it."""
        cells = self.data.expressing or self.data
        if cells.signal is None:
            return None
        errors = propagate_mixture_errors(cells, lambda moments: np.array([moments.dark_fraction]))
        margin = errors.margin(self.level)[0]
        ends = cells.signal.moments.dark_fraction + margin * np.array([0, -1, 1])
        return interval(*ends.clip(0, 1))

    @cached_property
    def quantile_normalized(self) -> "NoiseEstimate | None":
        """The quantile-normalised estimate, when the reporters are not equivalent.

        It uses the cells of the equivalence check, and is None with a background.
        """
        if not self.equivalence or self.equivalence.equivalent or self.data.blank is not None:
            return None
        cells = thinned(self.data)
        if not cells.by_mean:
            if min(map(float, cells.sample.means)) <= 0:
                return None
            cells = replace(cells, normalize="mean").take(np.arange(cells.sample.n))
        cells = replace(cells.with_matched_quantiles(), normalize="quantile")
        return _estimate(cells, self.rule, self.level)

    def estimators(self) -> Listing:
        """Every estimator on the same cells, side by side, as in the paper's Table 4."""
        if self.data.used.ndim > 1:
            raise OptionError("estimators() compares one data set. Estimate a single one first.")
        if self.data.single:
            raise OptionError("The estimators differ in how they split two reporters' noise.")
        variances = {
            about_zero: variances_of(self.data, about_zero) for about_zero in (False, True)
        }
        rows = []
        for rule in every_estimator(self.rule.correlation):
            rows.append(rule.key)
            for name, found in (
                variances[rule.about_zero].noise(*rule(self.data), self.level).items()
            ):
                ends = {f"{name}_lower": found.lower, f"{name}_upper": found.upper}
                rows[-1] |= {name: found.value, **ends}
        title = f"Estimators side by side ({'η²' if self.data.scaled else 'variances'})"
        shown = (*COMPONENTS, "extrinsic_fraction")
        return Listing(title, rows, ("estimator", "equal_means"), shown)

    def sections(self) -> Sequence[Section]:
        return [*self.sections_above(), *super().sections(), *self.sections_below()]

    def sections_above(self) -> list[Section]:
        """Each reporter's own noise comes first, where the usual split would mislead."""
        rows = [(each.name, each) for each in self.reporters_shown]
        return (
            [reporter_table(rows, "η²" if self.scaled else "variance", self.level)] if rows else []
        )

    def sections_below(self) -> list[Section]:
        sections = []
        if lit := self.expressing:
            title = f"For comparison: the {lit.n:,} cells that stand out from the blank"
            notes = [note for note in lit.data.warnings if note.code == "expressing-threshold"]
            if fraction := self.nonexpressing_fraction:
                title = "For comparison: the expressing cells"
                notes = [Remark("expressing-corrected", fraction=fraction)]
            sections.append(Section(title, *lit.table(), notes))
        if side := self.quantile_normalized:
            which = f"{side.n:,} cells chosen at random" if side.n < self.n else "the same cells"
            note = "The gap between the two tables shows how much the reporters' mismatch matters."
            title = f"For comparison: {which}, quantile-normalised"
            sections.append(Section(title, *side.table(), [note], [*quantile_warnings(side.data)]))
        return sections

    def to_dict(self) -> dict[str, Any]:
        side = self.quantile_normalized
        extras = {
            "size_share": self.size_share,
            "size_shares": covariate_shares(self.data) if self.data.used.ndim == 1 else {},
            "fano": self.fano,
            "per_reporter": self.per_reporter,
            "dark_share": self.data.dark_share,
            "nonexpressing_fraction": self.nonexpressing_fraction,
            "expressing": (lit := self.expressing) and {"cells": lit.n, **lit.quantities()},
            "clusters": self.data.clusters,
            "tail_log_sd": self.tail_log_sd,
            "dominant_rows": self.dominant_rows,
            "equivalence": self.equivalence,
            "quantile_normalized": side and {"cells": side.n, **side.quantities()},
        }
        document = super().to_dict() | plain(extras)
        document.pop("Fano_factor", None)
        return document

    def plot(self) -> "Figure":
        """The reporters' scatter, with its intrinsic and extrinsic axes; or one's histogram."""
        from popnoise.plots.histogram import reporter_histogram
        from popnoise.plots.scatter import reporter_scatter

        return reporter_histogram(self) if self.data.single else reporter_scatter(self)


@takes_options
def estimate(
    first: ArrayLike,
    second: ArrayLike | None = None,
    *,
    level: float = 0.95,
    scaling: Scaling,
    rule: Estimator,
    context: Context,
) -> NoiseEstimate:
    """Intrinsic, extrinsic and total noise from two reporters measured in the same cells.

    Args:
        first: One reporter, with a value for each cell along the last axis. Leading axes are
            separate data sets. NaN, None, pd.NA and masked values are missing.
        second: The other. Labelled arrays are matched by label, as are `size` and `cluster`.
            Without it there is only a `total`, and `background` is one array or (values, size).
        level: The intervals' probability.

    Returns:
        A `NoiseEstimate`, whose `intrinsic`, `extrinsic`, `total` and `extrinsic_fraction` each
        have a `value`, a `lower` and an `upper`. Read its `warnings`.

    Raises:
        DataError: The cells are too few, cannot be paired, or hold no two signals.
        OptionError: An option is misspelt, or does not go with another.

    Example:
        >>> cells = popnoise.simulate(5000, intrinsic=0.02, seed=1)
        >>> round(popnoise.estimate(cells.first, cells.second).intrinsic.value, 2)
        0.02
    """
    cells = prepare(first, second, scaling=scaling, context=context)
    return estimate_cells(cells, level=level, rule=rule)


@takes_options
def estimate_cells(cells: Cells, *, level: float = 0.95, rule: Estimator) -> NoiseEstimate:
    """The second half of `estimate`: noise (Fu and Pachter, Table 1), and the checks of it.

    Args:
        cells: What `prepare` returned.
        level: The intervals' probability.

    Returns:
        A `NoiseEstimate`.

    Raises:
        OptionError: The estimator or the level is not a possible one.

    Example:
        >>> cells = popnoise.prepare([1, 2, 3, 6], [2, 1, 4, 5])
        >>> round(popnoise.estimate_cells(cells, estimator="elss").intrinsic.value, 4)
        0.0556
    """
    require_level(level)
    result = replace(_estimate(cells, rule, level), size_share=size_share(cells, level))
    check_negative_variance(result)
    single = cells.used.ndim == 1
    if cells.counted:
        result = replace(result, fano=fano_factor(result))
    if single and not cells.single and "quantile" not in cells.normalize:
        result = replace(result, equivalence=check_equivalence(cells, level))
    if len(dominant := dominant_cells(cells.sample) if single else np.arange(0)):
        result = replace(result, dominant_rows=tuple(cells.rows[dominant].tolist()))
    notes = tuple(notes_on(result))
    if cells.unusable:
        shown = ("n", "means", "standard_errors", "size_share", *result.quantities())
        result = replace(result, **{name: _blanked(getattr(result, name), cells) for name in shown})
    return replace(result, warnings=tuple(warnings_on(result, dominant)), notes=notes)


def _blanked(found: Any, cells: Cells) -> Any:
    """With NaN, or no cells, for each unusable data set."""
    if isinstance(found, Interval):
        return Interval(**_blanked(vars(found), cells))
    if isinstance(found, dict):
        return {name: _blanked(each, cells) for name, each in found.items()}
    if found is None or isinstance(found, tuple):
        return found and tuple(_blanked(each, cells) for each in found)
    found = np.array(np.broadcast_to(found, cells.used.shape[:-1]))
    found[*np.transpose(list(cells.unusable))] = np.nan if found.dtype.kind == "f" else 0
    return found


def _estimate(cells: Cells, rule: Estimator, level: float) -> NoiseEstimate:
    variances = variances_of(cells, rule.about_zero)
    tail = variances.tail
    with np.errstate(all="ignore" if cells.single else None):  # one reporter has no ratios
        found = variances.noise(*rule(cells), level)
    if cells.single:
        found = dict.fromkeys(found) | {"total": found["total"]}
    return NoiseEstimate(
        **found,
        n=cells.sample.n,
        means=cells.means[:1] if cells.single else cells.means,
        level=level,
        left_out=cells.left_out,
        scaled=cells.scaled,
        rule=rule,
        data=cells,
        standard_errors=variances.standard_errors(),
        tail_log_sd=float(tail.log_sd.min()) if tail and cells.used.ndim == 1 else None,
    )
