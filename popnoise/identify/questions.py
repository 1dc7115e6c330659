"""Answer the questions of a model file, for one population."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from popnoise.errors import InfeasibleError
from popnoise.identify.advice import Suggestion, suggest, variance_ladder
from popnoise.identify.assumptions import in_words
from popnoise.identify.bounds import Bounds
from popnoise.identify.estimated.quantile_intervals import MeasuredBounds
from popnoise.identify.feasible import FeasibleSet
from popnoise.identify.measured import MeasuredSet
from popnoise.identify.subjects import Query, Subject
from popnoise.identify.tipping import Loosening
from popnoise.identify.views import Entry
from popnoise.remarks import Remark

MOST_FUVS = 3  # a file with no question is asked about so many unidentifiable parameters
FEW = 4  # with more parameters, covariances get no interval; with more hidden, no correlations
FIXED_FUV = 1e-9  # a range no wider than this and its gap has no distribution to draw


@dataclass(frozen=True)
class Scenario:
    """The model under one list of assumptions."""

    feasible: FeasibleSet
    measured: MeasuredSet | None
    mark: str = ""
    """Follows the label of each answer under it, unless the assumptions are the model's."""

    @property
    def caption(self) -> str:
        return f"{self.mark.strip()} assumes {in_words(self.feasible.assumptions)}."

    def __str__(self) -> str:
        test = self.measured and self.measured.test
        tested = f" Against the data, p = {test.p_value:.2g}." if test and test.statistic else ""
        return self.caption + tested

    @property
    def warnings(self) -> list[Remark]:
        return self.measured.test.warnings if self.measured else []

    def record(self) -> dict[str, Any]:
        return {
            "mark": self.mark.strip(),
            "assumptions": list(map(str, self.feasible.assumptions)),
            "test": self.measured and self.measured.test.to_dict(),
        }


class Questions:
    """`answers` gives the fields of an `Identification`."""

    def __init__(self, table: Mapping[str, Any], main: Scenario) -> None:
        self.table, self.main, self.feasible = table, main, main.feasible
        self.scenarios: dict[str, Scenario] = {}
        self.intervals: dict[str, MeasuredBounds] = {}

    def answers(self, draws: int, seed: int, cap: float | None) -> dict[str, Any]:
        feasible, table, queries = self.feasible, self.table, self._fuv_queries()
        asked = [self._split(keys) for keys in table.get("bound", [])]
        tippings = [self._split(keys) for keys in table.get("tipping", [])]
        # Every question is checked before the long work starts.
        subjects: list[Subject] = [Query.of(keys) for _, keys in asked]
        loosenings = [(scenario, _loosening(**keys)) for scenario, keys in tippings]
        subjects += [part for _, each in loosenings for part in (each.subject, each.query)]
        for subject in [*subjects, *queries]:
            list(map(feasible.structure.weights, subject.pair))
        found: dict[str, Any] = {"preferred": self._entries_of(subjects)}
        if keys := table.get("sweep"):
            first = {"of": queries[0].keys} if queries else {}
            found["sweep"] = feasible.sweep(**first | keys)
        if (keys := table.get("next")) is not None:
            found["ranking"] = feasible.rank_outputs(**keys, seed=seed)

        self._measure_entries()
        found["correlations"] = self._correlations()
        found["asked"] = [self._answer(scenario, keys) for scenario, keys in asked]
        found["fuvs"] = [self._answer(self.main, query.keys) for query in queries]
        found["tipping_points"], found["tipping_sweeps"] = [], []
        for scenario, loosening in loosenings:
            self._tip(scenario, loosening, found)
        if queries:
            found = self._advice(queries[0], found["fuvs"][0], draws, seed, cap) | found
        scenarios, intervals = list(self.scenarios.values()), list(self.intervals.values())
        return found | {"scenarios": scenarios, "intervals": intervals}

    def _fuv_queries(self) -> list[Query]:
        if asked := self.table.get("fuv"):
            return [Query(fuv=each["parameter"], given=each.get("given")) for each in asked]
        swept = "of" in self.table.get("sweep", {"of": None})
        if swept and {"bound", "tipping", "next"} & set(self.table):
            return []
        varying = (n for n in self.feasible.structure.hidden if self.feasible.bounds(n).upper > 0)
        return [Query(fuv=name) for name in itertools.islice(varying, MOST_FUVS)]

    def _split(self, keys: Mapping[str, Any]) -> tuple[Scenario, dict[str, Any]]:
        """A question's scenario, and the rest of its keys."""
        rest = {key: value for key, value in keys.items() if key != "assuming"}
        if "assuming" not in keys:
            return self.main, rest
        if (key := repr(keys["assuming"])) not in self.scenarios:
            measured = self.main.measured and self.main.measured.under(keys["assuming"])
            feasible = measured.estimate if measured else self.feasible.under(keys["assuming"])
            self.scenarios[key] = Scenario(feasible, measured, f" [{len(self.scenarios) + 1}]")
        return self.scenarios[key], rest

    def _entries_of(self, subjects: Sequence[Subject]) -> list[Entry]:
        pairs: Any = (subject.pair for subject in subjects)
        return [pair for pair in pairs if all(name in self.feasible.parameters for name in pair)]

    def _answer(self, scenario: Scenario, keys: Mapping[str, Any]) -> Bounds:
        bounds = scenario.feasible.bounds_of(**keys)
        label = bounds.label + scenario.mark
        if scenario.measured and label not in self.intervals:
            self.intervals[label] = replace(scenario.measured.bounds_of(**keys), label=label)
        return replace(bounds, label=label)

    def _measure_entries(self) -> None:
        feasible = self.feasible
        for first, second in feasible.entry_bounds if self.main.measured else ():
            few = len(feasible.parameters) <= FEW
            if first == second or (few and (first, second) in feasible.free_entries()):
                self._answer(self.main, {"covariance": (first, second)})

    def _correlations(self) -> list[Bounds]:
        hidden, found = self.feasible.structure.hidden, []
        for pair in itertools.combinations(hidden, 2) if len(hidden) <= FEW else ():
            covariance = self.feasible.entry_bounds[pair]
            if covariance.lower or covariance.upper:
                with suppress(InfeasibleError):
                    found.append(self.feasible.correlation_bounds(*pair))
        return found

    def _tip(self, scenario: Scenario, loosening: Loosening, found: dict[str, Any]) -> None:
        measured = scenario.measured
        point = (
            measured.tipped(loosening) if measured else loosening.tipping_point(scenario.feasible)
        )
        point = replace(point, conclusion=point.conclusion + scenario.mark)
        found["tipping_points"].append(point)
        if point.holds == "until" and point.value:
            found["tipping_sweeps"].append(loosening.swept(scenario.feasible, point))

    def _advice(
        self, query: Query, fuv: Bounds, draws: int, seed: int, cap: float | None
    ) -> dict[str, Any]:
        feasible, target, found = self.feasible, query.pair[0], dict[str, Any]()
        if draws and fuv.upper > fuv.lower + fuv.gap + FIXED_FUV:
            found["distribution"] = feasible.fuv_distribution(
                target, query.given, n=draws, seed=seed, max_variance=cap
            )
        if isinstance(target, str) and target in feasible.parameters:
            found["suggestions"] = suggest(feasible, target, query.given)
            if not self.table.get("sweep") and (keys := self._default_sweep(found["suggestions"])):
                found["sweep"] = feasible.sweep(target, query.given, **keys)
        return found

    def _default_sweep(self, suggestions: Sequence[Suggestion]) -> dict[str, Any]:
        """Vary the most helpful limit on a variance."""
        for suggestion in suggestions:
            if isinstance(name := suggestion.assumption.variance, str):
                same = self.feasible.parted(suggestion.assumption)[1]
                floors = [a.min for a in same if a.variance and a.min is not None]
                ladder = variance_ladder(self.feasible, name)
                return {"variance": name, "min": max(floors, default=None), "max": ladder}
        return {}


def _loosening(conclusion: Any = None, side: str | None = None, **keys: Any) -> Loosening:
    return Loosening.of(conclusion, side, keys)
