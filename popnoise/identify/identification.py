"""Everything that `popnoise identify` reports about a model file."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from popnoise.display import Section
from popnoise.identify.advice import Suggestion
from popnoise.identify.bounds import Bounds
from popnoise.identify.data_columns import Population
from popnoise.identify.distribution import FuvDistribution
from popnoise.identify.dynamics.combinations import Combinations
from popnoise.identify.enumeration import PAIR_DRAWS
from popnoise.identify.estimated.measurement import Measurement
from popnoise.identify.estimated.quantile_intervals import (
    MeasuredBounds,
    interval_table,
    mark_point_estimates,
)
from popnoise.identify.feasible import FeasibleSet
from popnoise.identify.infinities import spelt_out
from popnoise.identify.measured import MeasuredSet
from popnoise.identify.next_outputs import OutputRanking
from popnoise.identify.questions import Scenario
from popnoise.identify.sweeps import Sweep
from popnoise.identify.tipping import TippingPoint, tipping_table
from popnoise.identify.views import Entry
from popnoise.keywords import checks_keywords
from popnoise.remarks import Remark, records
from popnoise.results import FilePath, Result
from popnoise.spelling import option

if TYPE_CHECKING:
    from popnoise.plots.style import Figure

SURFACE_DRAWS = 500


@dataclass(frozen=True)
class IdentifyOptions:
    """The options of a call to `identify_model`, with the seed and the cap that were used."""

    model: str
    data: str | None
    normalize: str
    max_variance: float | None
    draws: int | None
    resamples: int
    level: float
    seed: int
    sweep: dict[str, Any] | None
    by: list[str]
    keep: list[str]
    cluster: list[str]
    accept: list[str]


@checks_keywords
@dataclass(frozen=True, repr=False)
class Identification(Result):
    """What a model's outputs and assumptions say about its parameters, and what they do not."""

    feasible: FeasibleSet
    fuvs: Sequence[Bounds]
    settings: IdentifyOptions
    distribution: FuvDistribution | None = None
    """This and the suggestions concern the first FUV."""
    suggestions: Sequence[Suggestion] = ()
    sweep: Sweep | None = None
    correlations: Sequence[Bounds] = ()
    """Among the parameters that are not identifiable, if there are few."""
    asked: Sequence[Bounds] = ()
    """For each [[bound]]."""
    tipping_points: Sequence[TippingPoint] = ()
    tipping_sweeps: Sequence[Sweep] = ()
    scenarios: Sequence[Scenario] = ()
    """The assumptions of the questions that have their own."""
    ranking: OutputRanking | None = None
    ode: Combinations | None = None
    measured: MeasuredSet | None = None
    intervals: Sequence[MeasuredBounds] = ()
    population: Population = field(default_factory=lambda: Population({}))
    preferred: Sequence[Entry] = ()
    """The entries that the questions name."""
    inputs: Sequence[Path] = ()
    """The files that were read. Saving never replaces one."""

    @property
    def options(self) -> dict[str, Any]:
        """The options of the call, with the seed and the cap that were used."""
        return asdict(self.settings)

    @property
    def measurement(self) -> Measurement | None:
        return self.measured.measurement if self.measured else None

    @property
    def warnings(self) -> list[Remark]:
        own = self.measured.warnings if self.measured else self.feasible.structure.model.warnings
        parts: list[Any] = [
            *filter(None, [self.ode]),
            self.population,
            *self.scenarios,
            *self.intervals,
        ]
        return list(dict.fromkeys([*own, *(w for part in parts for w in part.warnings)]))

    @property
    def notes(self) -> list[Remark]:
        """On the data and their use."""
        if not (measured := self.measured):
            return []
        notes = [measured.measurement.source, *self.population.notes]
        left_out = [f"{n:,} {reason}" for reason, n in self.population.left_out.items()]
        if left_out and self.population.read:
            notes.append(Remark("rows-left-out", read=self.population.read, reasons=left_out))
        if measured.conflicts and not measured.test.degrees_of_freedom:
            notes.append(Remark("draws-moved", conflicts=measured.conflicts, draws=measured.draws))
        return notes

    def to_dict(self) -> dict[str, Any]:
        """What identify.json holds. An infinite bound is the text "Infinity" or "-Infinity"."""
        found, rows = self.measurement, self.population
        cells = found and found.cells and {"cells": found.cells, "incomplete": found.incomplete}
        document = {
            "options": self.options,
            **(self.measured or self.feasible).to_dict(),
            "correlations": [bounds.record() for bounds in self.correlations],
            "bounds": [bounds.to_dict() for bounds in self.asked],
            "tipping_points": [point.to_dict() for point in self.tipping_points],
            "scenarios": [scenario.record() for scenario in self.scenarios],
            "next_outputs": self.ranking and self.ranking.to_dict(),
            "ode": self.ode and self.ode.to_dict(),
            "fuv": [fuv.to_dict() for fuv in self.fuvs],
            "fuv_distribution": self.distribution and self.distribution.to_dict(),
            "suggestions": [suggestion.record() for suggestion in self.suggestions],
            "sweep": self.sweep and self.sweep.to_dict(),
            "data": cells and cells | {"rows_read": rows.read, "left_out": rows.left_out},
            "intervals": [interval.to_dict() for interval in self.intervals],
        }
        notes = [*self.feasible.structure.model.notes, *self.notes]
        return spelt_out(document | records(notes, self.warnings))

    def ranges(self) -> list[Bounds]:
        """Of each entry of Σθ, each correlation, each [[bound]] and each FUV, once."""
        found = [*self.feasible.entry_bounds.values(), *self.correlations, *self.asked, *self.fuvs]
        return list({bounds.label: bounds for bounds in found}.values())

    def to_frame(self) -> pd.DataFrame:
        """A row for each of `ranges`."""
        return pd.DataFrame([bounds.record() for bounds in self.ranges()])

    def tables(self) -> dict[str, pd.DataFrame]:
        """Each table that applies, by name."""
        parts: dict[str, Sequence[Any]] = {
            "bounds": [self],
            "intervals": self.intervals,
            "sweep": [self.sweep],
            "tipping": self.tipping_points,
            "next-outputs": [self.ranking],
        }
        frames = {name: [part.to_frame() for part in each if part] for name, each in parts.items()}
        return {name: pd.concat(each) for name, each in frames.items() if each}

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        """Each figure that applies, with its name."""
        feasible, seed, cap = self.feasible, self.settings.seed, self.settings.max_variance
        if self.intervals or self.asked:
            yield "ranges", self.plot_ranges()
        entries = feasible.drawn_entries(self.preferred)
        if entries and (n := min(self.settings.draws or 0, PAIR_DRAWS)):
            drawn = self.measured or feasible
            yield "pairs", drawn.plot_pairs(entries, n=n, seed=seed, max_variance=cap)
        named = [name for entry in (*self.preferred, *entries) for name in entry]
        varying = [a for a, b in feasible.free_entries() if a == b]
        pairs = itertools.combinations(
            [n for n in dict.fromkeys(named + varying) if n in varying], 2
        )
        solid = (p for p in pairs if feasible.dimension(p, (p[0], p[0]), (p[1], p[1])) > 1)
        if pair := next(solid, None):
            yield "surface", self._plot_surface(*pair)
        if self.distribution:
            yield "fuv", self.distribution.plot()
        if self.sweep:
            yield "sweep", self.sweep.plot()
        for number, curve in enumerate(self.tipping_sweeps, 1):
            yield f"tipping-{number}", curve.plot()

    def _plot_surface(self, first: str, second: str) -> "Figure":
        """In a plane, if two of the three entries fix the other."""
        entries, used = [(first, first), (second, second), (first, second)], self.settings
        if self.feasible.dimension(*entries) == 3:
            return self.feasible.plot_surface(first, second, max_variance=used.max_variance)
        plane = entries[::2] if self.feasible.dimension(*entries[::2]) == 2 else entries[:2]
        drawn = self.measured or self.feasible
        return drawn.plot_pairs(
            plane, n=SURFACE_DRAWS, seed=used.seed, max_variance=used.max_variance
        )

    def plot_ranges(self) -> "Figure":
        """The range of each variance, correlation and answer, with any intervals."""
        from popnoise.plots.ranges import plot_ranges

        return plot_ranges({"": self})

    def save(self, folder: FilePath, *, overwrite: bool = False) -> None:  # type: ignore[override]
        """Write a report, JSON, tables and figures in `folder`. `overwrite` replaces old ones."""
        from popnoise.report.model_folder import save_identification

        save_identification(self, Path(folder), overwrite)

    def sections(self) -> Sequence[Section]:
        warnings = [Section("Warnings", warnings=self.warnings)] if self.warnings else []
        return [*self.model_sections(), *self.answer_sections(), *self.advice_sections(), *warnings]

    def model_sections(self) -> list[Section]:
        """What the ODE, the outputs and the data say by themselves."""
        tested = self.measured and (self.feasible.assumptions or self.measured.test.statistic)
        parts = [self.ode, self.feasible.structure, self.measured and tested and self.measured.test]
        found = (section for part in parts if part for section in part.sections())
        return [Section(s.title, s.header, s.rows, s.notes) for s in found]

    def answer_sections(self) -> list[Section]:
        sections = [self.feasible.table(self.correlations)]
        sections += [section for each in (*self.asked, *self.fuvs) for section in each.sections()]
        sections = self._mark_estimates(sections)
        if any(fuv.lower == 0 and fuv.upper == 1 for fuv in self.fuvs):
            note = "An FUV from 0 to 1 says nothing. Only knowledge of your own can narrow it."
            sections.append(Section("What is not known", notes=[note]))
        if self.intervals:
            sections.append(interval_table(self.intervals, notes=self.notes))
        if self.tipping_points:
            sections.append(tipping_table(self.tipping_points))
        if self.scenarios:
            notes = list(map(str, self.scenarios))
            sections.append(Section("Questions with assumptions of their own", notes=notes))
        return sections

    def advice_sections(self) -> list[Section]:
        sections = list(self.distribution.sections()) if self.distribution else []
        if not self.settings.draws:
            remedy = option("--draws 1000")
            note = f"None were made. For the average FUV and the pair plot, pass {remedy}."
            sections.append(Section("Uniform draws", notes=[note]))
        if self.suggestions:
            first = self.suggestions[0]
            rows = [[str(s.assumption), s.fuv.text(), s.variance.text()] for s in self.suggestions]
            header = ["if you also knew", first.fuv.label, first.variance.label]
            note = "These are examples, not findings. Assume only what you can justify."
            sections.append(Section("What further knowledge would help", header, rows, [note]))
        shown = [self.ranking, self.settings.sweep and self.sweep]
        sections += [section for part in shown if part for section in part.sections()]
        return self._mark_estimates(sections)

    def _mark_estimates(self, sections: list[Section]) -> list[Section]:
        if self.measured:
            return mark_point_estimates(sections)
        return sections
