"""One model identified in each group of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from popnoise.display import Section
from popnoise.identify.data_columns import Population
from popnoise.identify.estimated.quantile_intervals import interval_table
from popnoise.identify.identification import Identification, IdentifyOptions
from popnoise.keywords import checks_keywords
from popnoise.results import FilePath, Result

if TYPE_CHECKING:
    from popnoise.plots.style import Figure


@checks_keywords
@dataclass(frozen=True, repr=False)
class GroupedIdentification(Result):
    groups: Sequence[Identification]
    """Each has its labels in `population.labels`."""
    failures: Sequence[tuple[Population, str]]
    """The groups that gave no answer, and why."""
    settings: IdentifyOptions
    read: int
    left_out: dict[str, int]
    """Rows that belong to no group, by reason."""
    inputs: Sequence[Path]

    @property
    def by_name(self) -> dict[str, Identification]:
        return {group.population.name: group for group in self.groups}

    def to_dict(self) -> dict[str, Any]:
        failures = [
            {"group": lost.labels, "message": message, "rows_read": lost.read}
            for lost, message in self.failures
        ]
        return {
            "options": asdict(self.settings),
            "groups": [{"group": each.population.labels} | each.to_dict() for each in self.groups],
            "failures": failures,
            "rows_read": self.read,
            "left_out": self.left_out,
        }

    def to_frame(self) -> pd.DataFrame:
        """Each group's ranges, after its labels."""
        return self.tables()["bounds"]

    def tables(self) -> dict[str, pd.DataFrame]:
        parts: dict[str, list[pd.DataFrame]] = {}
        for group in self.groups:
            for name, table in group.tables().items():
                for key, label in reversed(group.population.labels.items()):
                    table.insert(0, f"{key}_" if key in table else key, label)
                parts.setdefault(name, []).append(table)
        return {name: pd.concat(each, ignore_index=True) for name, each in parts.items()}

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        yield "ranges", self.plot_ranges()

    def plot_ranges(self) -> "Figure":
        """The groups side by side, for each of the first few ranges."""
        from popnoise.plots.ranges import plot_ranges

        return plot_ranges(self.by_name)

    def save(self, folder: FilePath, *, overwrite: bool = False) -> None:  # type: ignore[override]
        """Write a report, JSON, tables and figures in `folder`. `overwrite` replaces old ones."""
        from popnoise.report.model_folder import save_identification

        save_identification(self, Path(folder), overwrite)

    def overview(self) -> Section:
        """Every group's intervals, one quantity after another."""
        labels = list(dict.fromkeys(i.label for group in self.groups for i in group.intervals))
        found = [(i, name) for name, group in self.by_name.items() for i in group.intervals]
        found.sort(key=lambda pair: labels.index(pair[0].label))
        return interval_table([replace(i, label=f"{i.label}, {name}") for i, name in found])

    def accounting(self) -> Section:
        left_out = [f"Left out, {reason}: {count:,}." for reason, count in self.left_out.items()]
        failures = [f"{lost.name}: {message}" for lost, message in self.failures]
        notes = [f"{self.read:,} rows were read, and {len(self.groups)} groups gave an answer."]
        return Section("Groups", notes=[*notes, *left_out], warnings=failures)

    def sections(self) -> Sequence[Section]:
        own = (
            Section(f"{name}: {s.title}", s.header, s.rows, s.notes, s.warnings)
            for name, group in self.by_name.items()
            for s in group.sections()
        )
        return [*own, self.overview(), self.accounting()]
