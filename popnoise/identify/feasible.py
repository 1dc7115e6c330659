"""Every covariance of the parameters that fits the outputs and what is assumed (Text S5)."""

import functools
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from popnoise.display import Section
from popnoise.errors import ModelError, OptionError, printable
from popnoise.identify import fuv
from popnoise.identify.assumptions import (
    Assumption,
    Stated,
    Statement,
    Statements,
    expand_within_limit,
    in_words,
    stated,
)
from popnoise.identify.bounds import Bounds, linear_bounds
from popnoise.identify.convex.space import build_space, convex_form
from popnoise.identify.correlation import correlation_bounds
from popnoise.identify.enumeration import Enumerable
from popnoise.identify.infinities import spelt_out
from popnoise.identify.inputs import as_array
from popnoise.identify.limits import limit_of, resolved
from popnoise.identify.naming import arranged
from popnoise.identify.next_outputs import OutputRanking, rank_outputs
from popnoise.identify.outputs import linear_model
from popnoise.identify.structure import Structure
from popnoise.identify.subjects import Given, Quantity, Query, Subject
from popnoise.identify.sweeps import Sweep, sweep
from popnoise.identify.tipping import Loosening, TippingPoint
from popnoise.identify.views import Entry
from popnoise.keywords import checks_keywords
from popnoise.progress import search_progress, silenced
from popnoise.randomness import chosen_seed
from popnoise.results import FilePath, Floats


@checks_keywords
class FeasibleSet(Enumerable):
    """All Σθ ⪰ 0 with L Σθ Lᵀ = Σy that meet the assumptions.

    Args:
        L: The matrix of y = Lθ, with a row for each output and a column for each parameter. Or the
            outputs as formulas, such as "CL/F", here or in `outputs`.
        output_covariance: Σy, in full or as the rows of its lower triangle.
        parameters: Their names, by default theta1, theta2, …
        outputs: Their names, by default y1, y2, … or their formulas.
        output_means: The means of y, to learn about those of θ.
        assumptions: Each an `Assumption`, a dict of its keys, a `Constraint` or its function.
        scale: "log" if Σy and Σθ are of logarithms, or "linear". By default the formulas decide.
        typical: Parameters' values by name, at which to linearise formulas that need it.

    Raises:
        ModelError: The model is malformed, or no covariance fits it (`InfeasibleError`).
        SolverError: The solver could not tell whether any covariance fits.

    Example:
        >>> paper = popnoise.FeasibleSet([[1, 1, 0], [0, 0, 1]], [[1, -0.2], [-0.2, 0.5]])
        >>> paper.assume(variance="theta2", max=0.25).bounds("theta1").text()
        '0.2500 to 2.250'
    """

    def __init__(
        self,
        L: ArrayLike | None = None,
        output_covariance: ArrayLike = (),
        *,
        parameters: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        output_means: ArrayLike | None = None,
        assumptions: Statements = None,
        scale: str | None = None,
        typical: Mapping[str, float] | None = None,
    ) -> None:
        model = linear_model(L, parameters, outputs, scale, typical)
        structure = Structure(model, output_covariance, output_means)
        self._settle(structure, expand_within_limit(assumptions, len(structure.parameters)))

    def _settle(self, structure: Structure, assumptions: Statements, explain: bool = True) -> None:
        self.structure = structure
        self.parameters, self.outputs = structure.parameters, structure.outputs
        self.assumptions = tuple(stated(assumptions, len(self.parameters)))
        self._limits = [resolved(each, structure) for each in self.assumptions]
        self._space = build_space(structure, convex_form(structure, self._limits), explain=explain)

    @classmethod
    def on(cls, structure: Structure, assumptions: Statements, explain: bool = False) -> Self:
        """The set of a `structure` under `assumptions`. To `explain` a conflict takes a search."""
        feasible = cls.__new__(cls)
        feasible._settle(structure, assumptions, explain)
        return feasible

    @staticmethod
    @checks_keywords
    def from_toml(path: FilePath) -> "FeasibleSet":
        """Read the model file at `path`. A Σy with standard errors is fitted to the assumptions."""
        from popnoise.identify.modelfile import read_model

        return read_model(path).checked().feasible()

    def replace(self, **changes: Any) -> "FeasibleSet":
        """The same model with `changes` to some of the constructor's arguments."""
        arguments = self.structure.arguments(changes)
        arguments["assumptions"] = self.assumptions
        return FeasibleSet(**arguments | changes)

    def assume(self, *statements: Statement, **keys: Any) -> Self:
        """A smaller set, under more assumptions: `statements`, or the `keys` of an `Assumption`."""
        return self.under([*self.assumptions, *statements, *([keys] if keys else [])])

    def under(self, assumptions: Statements) -> Self:
        """The same model under these `assumptions` alone."""
        limits = expand_within_limit(assumptions, len(self.parameters))
        return self.on(self.structure, limits, explain=True)

    def trying(self, *statements: Statement) -> Self:
        """As `assume`, but quick to refuse `statements` that cannot hold."""
        return self.on(self.structure, [*self.assumptions, *statements])

    def parted(self, other: Assumption) -> tuple[list[Stated], list[Any]]:
        """The assumptions about anything else, and those on the same quantity as `other`."""
        limit = limit_of(other, self.structure)
        pairs = list(zip(self.assumptions, map(limit.shares_subject, self._limits), strict=True))
        return [a for a, same in pairs if not same], [a for a, same in pairs if same]

    def bounds(self, first: Quantity, second: Quantity | None = None) -> Bounds:
        """The range of the variance of `first`, or of its covariance with `second`.

        Each is the name of a parameter or an output, a formula in them, or {name: weight}.
        """
        second = first if second is None else second
        weights = np.outer(self.structure.weights(first), self.structure.weights(second))
        return linear_bounds(self._space, weights, Subject(covariance=(first, second)).subject)

    def bounds_of(self, *, gap: float = fuv.GAP, progress: bool = True, **keys: Any) -> Bounds:
        """The range of what `keys` name, such as `sd="F"` or `fuv="a", given=["b"]`.

        The keys are variance, sd, cv, covariance, correlation, and fuv with given. `gap` and
        `progress` are as in `fuv_bounds`.
        """
        query, structure = Query.of(keys), self.structure
        if not fuv.LEAST_GAP <= gap < 1:
            raise OptionError(f"gap must lie between 1e-6 and 1, not {gap}.")
        if query.kind not in ("fuv", "correlation"):
            bounds = self.bounds(*query.pair)
            if query.kind in ("sd", "cv"):
                return bounds.converted(structure.spread_scale(query).spread, query.subject)
            return bounds
        with search_progress(printable(label := self.label(query)), progress) as watch:
            if query.kind == "fuv":
                question = fuv.ask(structure, query.pair[0], query.given)
                return fuv.fuv_bounds(self._space, question, gap, watch)
            first, second = map(structure.weights, query.pair)
            return correlation_bounds(self._space, first, second, label, gap, watch)

    def label(self, query: Query) -> str:
        """What results call the subject of a `query`."""
        if query.kind == "fuv":
            return fuv.ask(self.structure, query.pair[0], query.given).label
        return query.subject

    def correlation_bounds(
        self, first: Quantity, second: Quantity, *, gap: float = fuv.GAP, progress: bool = True
    ) -> Bounds:
        """The range of the correlation of `first` and `second`, wherever both vary.

        Both ends are global. `gap`, for the squared correlation, and `progress` are as in
        `fuv_bounds`.
        """
        return self.bounds_of(correlation=(first, second), gap=gap, progress=progress)

    def linear_bounds(self, weights: ArrayLike) -> Bounds:
        """The range of sum(`weights` * Σθ), for any p × p matrix of weights."""
        return linear_bounds(self._space, self._square(weights, "weights"), "sum(weights * Σθ)")

    @functools.cached_property
    def entry_bounds(self) -> dict[Entry, Bounds]:
        """The range of each entry on and above the diagonal."""
        names = self.parameters
        return {(a, b): self.bounds(a, b) for index, a in enumerate(names) for b in names[index:]}

    def fuv_bounds(
        self, target: Quantity, given: Given = None, *, gap: float = fuv.GAP, progress: bool = True
    ) -> Bounds:
        """The range of the share of the variance of `target` that `given` leaves unexplained.

        `given` names outputs or identifiable parameters: by default the identifiable parameters,
        or the outputs if there is none. Both ends are global, and `gap` is the accuracy sought.
        A long search shows its `progress` on standard error.
        """
        return self.bounds_of(fuv=target, given=given, gap=gap, progress=progress)

    def predictor(
        self, covariance: ArrayLike, target: Quantity, given: Given = None
    ) -> fuv.Predictor:
        """The best linear predictor of `target` from `given` if Σθ is `covariance`."""
        question = fuv.ask(self.structure, target, given)
        return question.predictor(self._square(covariance, "covariance"), self.structure)

    def sweep(
        self,
        target: Quantity | None = None,
        given: Given = None,
        *,
        of: Mapping[str, Any] | None = None,
        progress: bool = True,
        **keys: Any,
    ) -> Sweep:
        """The `fuv_bounds` of `target` and `given`, or the `bounds_of` `of`, as a limit varies.

        `keys` are an `Assumption`'s, with a list as in `variance="theta2", max=[0.1, 0.2]`.
        It stands in for any assumption that the set has on the same quantity. `progress` is shown.
        """
        if (target is None) == (of is None):
            raise OptionError("A sweep needs either the target of an FUV, or of={…}.")
        query = Query(fuv=target, given=given) if of is None else Query.of(of)
        return sweep(self, query, keys, progress)

    def tipping_point(
        self,
        conclusion: Mapping[str, Any],
        *,
        side: str | None = None,
        progress: bool = True,
        **keys: Any,
    ) -> TippingPoint:
        """How far a limit on what `keys` name can be loosened before `conclusion` is lost.

        `conclusion` has the keys of `bounds_of`, and a min or a max that is to hold strictly.
        `side` is "max", "min" or, by default for two quantities, "both". `progress` is shown.
        """
        with silenced(not progress):
            return Loosening.of(conclusion, side, keys).tipping_point(self)

    def rank_outputs(
        self,
        candidates: Sequence[Quantity] | None = None,
        *,
        seed: int | None = None,
        progress: bool = True,
        **keys: Any,
    ) -> OutputRanking:
        """Rank further outputs by the range that they would leave for what `keys` name.

        `candidates` are by default the parameters that are not identifiable, and `keys` are as in
        `bounds_of`. `seed` picks the matrices that stand in for the truth. `progress` is shown.
        """
        candidates = self.structure.hidden if candidates is None else candidates
        return rank_outputs(self, candidates, Query.of(keys), chosen_seed(seed), progress)

    def to_dict(self) -> dict[str, Any]:
        """The model, what its outputs fix, and the range of each entry, as strict JSON."""
        model = self.structure.to_dict()
        fixed = {key: model.pop(key) for key in ("identifiable", "means")}
        entries = [
            {"entry": entry, "identifiable": self.structure.covariance(*entry) is not None}
            | bounds.record()
            for entry, bounds in self.entry_bounds.items()
        ]
        assumed = {"assumptions": list(map(str, self.assumptions))}
        return spelt_out(model | assumed | fixed | {"entries": entries})

    def to_frame(self) -> pd.DataFrame:
        """A row for each of `entry_bounds`."""
        return pd.DataFrame([bounds.record() for bounds in self.entry_bounds.values()])

    def sections(self) -> Sequence[Section]:
        return [*self.structure.sections(), self.table()]

    def table(self, more: Sequence[Bounds] = ()) -> Section:
        """The range of each entry, and of any `more`."""
        rows = [[bounds.label, bounds.text()] for bounds in (*self.entry_bounds.values(), *more)]
        notes = [f"Assuming {in_words(self.assumptions)}."]
        return Section("Covariance of the parameters", ["entry", "feasible values"], rows, notes)

    def _square(self, values: ArrayLike, what: str) -> Floats:
        axis, size = copy(self.structure.parameter_axis), len(self.parameters)
        matrix = as_array(arranged(values, what, axis, axis), what, 2)
        if matrix.shape != (size, size):
            raise ModelError(f"{what} must be {size} × {size}, not of shape {matrix.shape}.")
        return matrix
