"""The result of `estimate_genes`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from popnoise.display import Section, number, span
from popnoise.errors import DataError, OptionError, near_matches
from popnoise.genes.gene_table import OK, PARTS, WELL_MEASURED, GeneGroup
from popnoise.genes.memory_budget import require_memory
from popnoise.keywords import checks_keywords
from popnoise.remarks import Remark, records
from popnoise.results import FilePath, Result, plain

if TYPE_CHECKING:
    from popnoise.plots.style import Figure

MOST_LISTED = 10
BYTES_PER_JSON_ROW = 4000  # a gene's dictionary, its plain copy and its text


def told(value: float, lower: float, upper: float) -> str:
    """An estimate with its interval, or an upper bound."""
    return (
        f"at most {number(upper)}" if pd.isna(value) else f"{number(value)} ({span(lower, upper)})"
    )


def most_unusual(table: pd.DataFrame, part: str, most: int) -> pd.DataFrame:
    """The genes that are called noisier than the trend, with the furthest sure excess first."""
    called = table[table["unusual"].isin([part, "both"])]
    excess = called[f"{part}_lower"] - called[f"{part}_trend"]
    return called.iloc[(-excess.to_numpy()).argsort()[:most]]


@checks_keywords
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GeneNoise(Result):
    """The noise of every gene, in each group of cells."""

    groups: dict[Any, GeneGroup]
    """By label. Without `by` there is one, called ""."""
    options: dict[str, Any]
    left_out: dict[str, int]
    """How many cells were left out, by reason."""
    own_notes: tuple[Remark, ...]
    own_warnings: tuple[Remark, ...]
    inputs: tuple[Path, ...]

    @property
    def notes(self) -> tuple[Remark, ...]:
        return *self.own_notes, *self._of_groups("notes")

    @property
    def warnings(self) -> tuple[Remark, ...]:
        return *self.own_warnings, *self._of_groups("warnings")

    def _of_groups(self, kind: str) -> list[Remark]:
        return [
            remark.about(str(name)) if self.options["by"] else remark
            for name, group in self.groups.items()
            for remark in getattr(group, kind)
        ]

    def to_frame(self) -> pd.DataFrame:
        """A row for every gene, in the input's order. With `by`, the group is indexed too."""
        tables = {name: group.table.rename_axis("gene") for name, group in self.groups.items()}
        return pd.concat(tables, names=["group"]) if self.options["by"] else tables[""].copy()

    def summary(self) -> pd.DataFrame:
        """The mean and the median of each component over the genes with a mean of 1 or more."""
        rows = [
            {"group": name, "quantity": quantity, "genes": group.summarised, **vars(found)}
            for name, group in self.groups.items()
            for quantity, found in group.summary.items()
        ]
        table = pd.DataFrame(
            rows, columns=["group", "quantity", "genes", "value", "lower", "upper"]
        )
        if self.options["by"]:
            return table.set_index(["group", "quantity"])
        return table.drop(columns="group").set_index("quantity")

    def annotate(self, data: Any, prefix: str = "noise_") -> None:
        """Write the table into an AnnData object's `.var`, replacing columns of the same names.

        Args:
            data: AnnData with these genes, or some of them.
            prefix: What the columns' names start with. With `by`, the group's name follows it.

        Raises:
            DataError: One of its genes was not analysed.
        """
        for name, group in self.groups.items():
            table, wanted = group.table, data.var_names
            if not table.index.equals(wanted):
                if table.index.has_duplicates or not wanted.isin(table.index).all():
                    raise DataError(
                        "The genes of this AnnData are not among those analysed, once each."
                    )
                table = table.loc[wanted]
            start = prefix + f"{name}_".replace("/", "_") * bool(self.options["by"])
            for column in table:
                data.var[f"{start}{column}"] = table[column].to_numpy()

    def overview(self) -> list[Section]:
        """The genome-wide summaries, and how many genes have each status."""
        lead = [self.options["by"]] if self.options["by"] else []
        rows = [
            [*[str(name)] * len(lead), part, f"{group.summarised:,}"]
            + [told(**vars(group.summary[f"{part}_{each}"])) for each in ("median", "mean")]
            for name, group in self.groups.items()
            for part in PARTS
            if group.summary
        ]
        title = (
            f"Noise (η²) of the genes with a mean count of {WELL_MEASURED} or more an allele, "
            f"with {self.options['level'] * 100:g}% intervals"
        )
        statuses = pd.DataFrame(
            {name: group.table["status"].value_counts() for name, group in self.groups.items()}
        ).T
        statuses = statuses.reindex(columns=list(dict.fromkeys([OK, *statuses]))).fillna(0)
        counted = [
            [*[str(name)] * len(lead), *(f"{n:,.0f}" for n in (len(group.sizes), *own, calls))]
            for (name, group), own in zip(self.groups.items(), statuses.to_numpy(), strict=True)
            for calls in [(group.table["unusual"] != "").sum()]
        ]
        return [
            *([Section(title, [*lead, "", "genes", "median", "mean"], rows)] if rows else []),
            Section("Genes by status", [*lead, "cells", *statuses.columns, "unusual"], counted),
        ]

    def unusual_tables(self, name: Any) -> list[Section]:
        where, sections = f" in {name}" if self.options["by"] else "", []
        for part in PARTS:
            genes = most_unusual(self.groups[name].table, part, MOST_LISTED)
            shown = genes[["mean", *(part + end for end in ("", "_lower", "_upper", "_trend"))]]
            rows = [
                [str(gene), number(mean), told(*found), number(trend)]
                for gene, (mean, *found, trend) in zip(genes.index, shown.to_numpy(), strict=True)
            ]
            title = f"The genes furthest above the trend of {part} noise{where}"
            sections += [Section(title, ["gene", "mean", part, "trend"], rows)] if rows else []
        return sections

    def checks(self) -> Section:
        lost = [f"Cells left out, {reason}: {count:,}." for reason, count in self.left_out.items()]
        return Section("Notes and warnings", notes=[*self.notes, *lost], warnings=self.warnings)

    def sections(self) -> Sequence[Section]:
        unusual = [] if self.options["by"] else self.unusual_tables("")
        return [*self.overview(), *unusual, self.checks()]

    def to_dict(self) -> dict[str, Any]:
        row_count = sum(len(group.table) for group in self.groups.values())
        require_memory(BYTES_PER_JSON_ROW * row_count, f"JSON output for {row_count:,} table rows")
        groups = [
            {"name": name, "cells": len(group.sizes), "summary": group.summary}
            | {"summarised_genes": group.summarised}
            for name, group in self.groups.items()
        ]
        found = {"options": self.options, "groups": groups, "left_out": self.left_out}
        genes = {"genes": self.to_frame().reset_index().to_dict("records")}
        return plain(found | records(self.notes, self.warnings) | genes)

    def group(self, name: Any = None) -> GeneGroup:
        """The group of this name, which is needless if there is only one."""
        if name is None and len(self.groups) == 1:
            return next(iter(self.groups.values()))
        if name not in self.groups:
            offer = near_matches(str(name), map(str, self.groups))
            raise OptionError(f"Name one of the groups, not {name!r}. {offer}")
        return self.groups[name]

    def plot(self, group: Any = None) -> "Figure":
        """Both components against expression, with the trend and the most unusual genes named."""
        from popnoise.plots.gene_plots import against_expression

        return against_expression(self.group(group).table, self.options)

    def plot_gene(self, *genes: Any, group: Any = None) -> "Figure":
        """The two alleles of a gene in each cell, with a panel for each of up to twelve genes."""
        from popnoise.plots.gene_plots import allele_panels

        return allele_panels(self.group(group), genes)

    def save(self, path: FilePath, overwrite: bool = False, genes: Sequence[Any] = ()) -> None:
        """Write a folder with the table, the figures and a report; or one .csv or .json file.

        Args:
            path: The folder, or a name that ends in .csv or .json.
            overwrite: Whether to replace earlier results.
            genes: Those whose alleles the report draws. The default is the most unusual.

        Raises:
            OutputError: It holds earlier results, or cannot be written.
        """
        from popnoise.report.gene_folder import save_genes

        if Path(path).suffix.lower() in (".csv", ".json"):
            super().save(path, overwrite)
        else:
            save_genes(self, Path(path).expanduser(), overwrite, genes)
