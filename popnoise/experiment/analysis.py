"""The noise of every group of an experiment."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from popnoise.data.density import DensityGate
from popnoise.data.table import Spillover
from popnoise.display import Displayable, Section, number
from popnoise.errors import DataError, OptionError
from popnoise.experiment.groups import FailedGroup, GroupResult, digest
from popnoise.experiment.settings import Settings
from popnoise.experiment.side_tables import (
    expressing_overview,
    reporter_overview,
    side_columns,
    spillover_table,
    with_interval,
)
from popnoise.keywords import checks_keywords
from popnoise.moments.listing import Listing
from popnoise.moments.noise import COMPONENTS, QUANTITIES
from popnoise.moments.planning import CellsNeeded, plan_from
from popnoise.remarks import Remark, records
from popnoise.results import FilePath, Interval, Result, plain

if TYPE_CHECKING:
    import pandas as pd

    from popnoise.plots.style import Figure

MOST_IN_FULL = 3
"""More groups than this are printed as one table."""


@checks_keywords
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Analysis(Result):
    """The result of `analyse`."""

    reporters: tuple[str, ...]
    groups: tuple[GroupResult, ...]
    failures: tuple[FailedGroup, ...]
    keys: tuple[str, ...]
    """The labels that tell the groups apart."""
    ungrouped: dict[str, int]
    """Rows that belong to no group, by reason."""
    notes: tuple[Remark, ...]
    """Remarks on all groups. Each group's `noise` has its own."""
    warnings: tuple[Remark, ...]
    settings: Settings
    files: tuple[str, ...]
    inputs: tuple[Path, ...] = ()
    """The files that were read. Saving never replaces one, and never records their folders."""
    compared: dict[str, Any] = field(default_factory=dict)
    """The further options of a comparison."""
    spillover: Spillover | None = None
    """The matrix that was estimated from single-colour controls."""
    blank_gates: dict[str, DensityGate | None] = field(default_factory=dict)
    """Each blank by name, with its density gate if it has one."""

    @property
    def options(self) -> dict[str, Any]:
        """The method, the files' names, every option and, for a fit, the seed."""
        return self.settings.record() | {"files": list(self.files)} | self.compared

    @property
    def components(self) -> tuple[str, ...]:
        """One reporter gives the total alone."""
        return COMPONENTS if self.reporters[1:] else ("total",)

    @property
    def measure(self) -> str:
        return "η²" if self.settings.scaling.scaled else "variance"

    @property
    def interval_name(self) -> str:
        return f"{self.settings.level * 100:g}% interval"

    def rows(self) -> dict[str, Any]:
        """How many rows were read, left out for each reason, and used."""
        outcomes, left_out = [*self.groups, *self.failures], Counter(self.ungrouped)
        for outcome in outcomes:
            left_out.update(outcome.left_out)
        read = sum(outcome.read for outcome in outcomes) + sum(self.ungrouped.values())
        return {"read": read, "left_out": dict(left_out), "used": read - left_out.total()}

    def sections(self) -> Sequence[Section]:
        if len(self.groups) > MOST_IN_FULL:
            return [*self.side_tables(), self.overview(), self.checks(), *self.accounting()]
        own = [section for group in self.groups for section in self.details(group)]
        return [*own, *spillover_table(self.spillover), *self.reading(), *self.accounting()]

    def side_tables(self) -> list[Section]:
        """Each reporter's own noise, the expressing cells' and the spillover, where they apply."""
        return [
            *reporter_overview(self),
            *expressing_overview(self),
            *spillover_table(self.spillover),
        ]

    def reading(self) -> list[Section]:
        """Any remarks on the files as a whole."""
        section = Section("Reading the files", notes=self.notes, warnings=self.warnings)
        return [section] if self.notes or self.warnings else []

    def details(self, group: GroupResult) -> list[Section]:
        """One group in full."""
        return _named(group, group.noise)

    def overview(self, components: Sequence[str] | None = None) -> Section:
        """One line for each group. By default it leaves out a total that is split."""
        components = components or self.components[:2]
        header = [", ".join(self.keys), "cells"]
        for name in components:
            header += [f"{name} {self.measure}", "η" if self.settings.scaling.scaled else "SD"]
        rows = []
        for group in self.groups:
            rows.append([", ".join(group.values(self.keys)) or group.name, f"{group.used:,}"])
            for found in (getattr(group.noise, name) for name in components):
                rows[-1] += [
                    with_interval(found),
                    number(found.value**0.5 if found.value >= 0 else float("nan")),
                ]
        fano_factors = [group.closed_form.fano for group in self.groups]
        if all(fano_factors):
            header.append("Fano factor")
            if self.settings.fits:
                header[-1] += ", closed form"
            for row, fano_factor in zip(rows, filter(None, fano_factors), strict=True):
                row.append(with_interval(fano_factor))
        kind = "Posterior" if self.settings.fits else "Closed-form"
        return Section(f"{kind} noise, with {self.interval_name}s", header, rows)

    def checks(self) -> Section:
        """Every kind of note and warning, once each, with the groups that it concerns."""
        notes = digest([(group.name, group.noise.notes) for group in self.groups])
        warnings = digest([(group.name, group.noise.warnings) for group in self.groups])
        return Section(
            "Notes and warnings", notes=[*self.notes, *notes], warnings=[*self.warnings, *warnings]
        )

    def accounting(self) -> list[Section]:
        """Where every row went, and why any group gave no answer."""
        rows = self.rows()
        lost = [(f"left out: {reason}", count) for reason, count in rows["left_out"].items()]
        counts = [("read", rows["read"]), *lost, ("used", rows["used"])]
        sections = [Section(f"Rows: {rows['read']:,} read, and all used")]
        if lost:
            sections = [Section("Rows", ["", "rows"], [[what, f"{n:,}"] for what, n in counts])]
        if self.failures:
            sections.append(Section("Could not be used", warnings=list(map(str, self.failures))))
        return sections

    def estimators(self) -> "PerGroup":
        """Every estimator side by side, for each group."""
        return PerGroup(self, "estimators", tuple(g.closed_form.estimators() for g in self.groups))

    def cells_needed(self, precision: float = 0.1) -> "PerGroup":
        """How many cells like each group's put an estimate within `precision` of the truth."""
        plans = [plan_from(group.closed_form, precision) for group in self.groups]
        return PerGroup(self, "cells_needed", tuple(plans))

    def to_dict(self) -> dict[str, Any]:
        """The JSON document of docs/reference/results.md."""
        groups = [
            {"group": group.labels, **group.noise.to_dict(), "rows_read": group.read}
            | records([*self.notes, *group.noise.notes], [*self.warnings, *group.noise.warnings])
            for group in self.groups
        ]
        failures = [failure.to_dict() for failure in self.failures]
        head: dict[str, Any] = {
            "reporters": self.reporters,
            "options": self.options,
            "rows": self.rows(),
        }
        head["spillover"] = self.spillover
        return plain(head | {"groups": groups, "failures": failures})

    def to_frame(self) -> "pd.DataFrame":
        """One row for each group. Those that failed come last, with a "problem"."""
        rows = []
        for group in self.groups:
            row: dict[str, Any] = {"cells": group.used, "rows_read": group.read}
            row |= zip(("mean_first", "mean_second"), group.noise.means, strict=False)
            for name in QUANTITIES:
                found = getattr(group.noise, name) or Interval(np.nan, np.nan, np.nan)
                row |= {
                    name: found.value,
                    f"{name}_lower": found.lower,
                    f"{name}_upper": found.upper,
                }
            row["warnings"] = " ".join([*self.warnings, *group.noise.warnings])
            rows.append(row | side_columns(group.closed_form))
        rows += [{"cells": 0, "rows_read": f.read, "problem": f.message} for f in self.failures]
        return labelled([each.labels for each in (*self.groups, *self.failures)], rows)

    def cells(self) -> "pd.DataFrame":
        """After a fit, each gated cell's labels, row in its file, and posterior mean and variance.

        The values are on the normalised scale, which the column "scale" names.
        """
        return self._stacked(lambda post: post.cells().rename_axis(columns=None).reset_index())

    def noise_curves(self) -> "pd.DataFrame":
        """After a fit, each group's labels and `noise_curve`, unless its cells are too few."""

        def curve(post: Any) -> "pd.DataFrame | None":
            with suppress(DataError):
                return post.noise_curve()
            return None

        return self._stacked(curve)

    def _stacked(self, table_of: Callable[[Any], "pd.DataFrame | None"]) -> "pd.DataFrame":
        """A table from each group's posterior, one below the other, after the groups' labels."""
        import pandas as pd

        if not self.settings.fits:
            raise OptionError("Only a fit has results for each cell. Use method='fit'.")
        found = [table_of(group.noise) for group in self.groups]
        tables = [pd.DataFrame() if each is None else each for each in found]
        table = pd.concat(tables, ignore_index=True)
        owner = np.repeat(range(len(tables)), list(map(len, tables)))
        table["scale"] = f"normalised: {self.settings.scaling.normalize}"
        labels = _label_frame([group.labels for group in self.groups], table.columns)
        return labels.astype("category").take(owner).reset_index(drop=True).join(table)

    def plot_groups(self) -> "Figure":
        """A forest plot of each component across the groups."""
        from popnoise.plots.conditions import forest

        return forest(self)

    def plot_against_mean(self) -> "Figure":
        """Each group's intrinsic and extrinsic noise against its mean expression."""
        from popnoise.plots.conditions import noise_against_mean

        return noise_against_mean(self)

    def plot_gates(self) -> "Figure":
        """The density gate of each group and each blank, over its scatter."""
        from popnoise.plots.density_gates import gate_grid

        gates = {group.name: group.gate for group in self.groups}
        gates |= {f"blank: {name}": gate for name, gate in self.blank_gates.items()}
        if not (found := {name: gate for name, gate in gates.items() if gate}):
            raise OptionError("There is no density gate. Ask for one with densest=0.5.")
        return gate_grid(found)

    def save(self, folder: FilePath, overwrite: bool = False) -> None:
        """Write the summary, the plots, the report and any posteriors into a folder.

        Args:
            folder: Is made if it does not exist.
            overwrite: Whether to replace an earlier run's files, which is otherwise an
                `OutputError`. No other file is ever replaced.
        """
        from popnoise.report.noise_folder import write_results

        write_results(self, None, Path(folder).expanduser(), overwrite)


@dataclass(frozen=True, repr=False, eq=False)
class PerGroup(Result):
    """A further result for each group of an analysis, in the same order."""

    analysis: Analysis
    key: str
    """Its name in each group's JSON."""
    results: tuple[Listing | CellsNeeded, ...]

    def sections(self) -> Sequence[Section]:
        pairs = zip(self.analysis.groups, self.results, strict=True)
        return [section for group, result in pairs for section in _named(group, result)]

    def to_dict(self) -> dict[str, Any]:
        document = self.analysis.to_dict()
        for entry, result in zip(document["groups"], self.results, strict=True):
            entry[self.key] = result.to_dict()
        return document

    def to_frame(self) -> "pd.DataFrame":
        """The groups' tables, one below the other."""
        import pandas as pd

        pairs = zip(self.analysis.groups, self.results, strict=True)
        return pd.concat(
            {group.name: result.to_frame() for group, result in pairs}, names=["group"]
        )


def _named(group: GroupResult, result: Displayable) -> list[Section]:
    first, *rest = result.sections()
    return [replace(first, title=f"{group.name}. {first.title}") if group.labels else first, *rest]


def _label_frame(labels: Sequence[dict[str, Any]], taken: Any) -> "pd.DataFrame":
    """Labels as columns. One named like a column of results is marked, so that both survive."""
    import pandas as pd

    frame = pd.DataFrame(list(labels), index=range(len(labels)), dtype=object).infer_objects()
    return frame.rename(columns=lambda key: f"{key} (label)" if key in taken else key)


def labelled(labels: Sequence[dict[str, Any]], rows: Sequence[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    table = pd.DataFrame(list(rows))
    return _label_frame(labels, table.columns).join(table)
