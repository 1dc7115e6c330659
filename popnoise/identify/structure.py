"""What y = Lθ and the output moments say by themselves (Text S5, equations 3.1 to 3.3)."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg

from popnoise.display import Section, number
from popnoise.errors import ModelError
from popnoise.formulas import FormulaError
from popnoise.identify.convex.tolerances import CANCELLED, DUST, RANK_FLOOR, ROUNDING
from popnoise.identify.infinities import spelt_out
from popnoise.identify.inputs import as_array, covariance_factor
from popnoise.identify.linearising import LinearForm
from popnoise.identify.naming import Names, arranged, position, with_labels
from popnoise.identify.outputs import LinearModel, formula_of
from popnoise.identify.rounding import NEGLIGIBLE, as_meant, balancing
from popnoise.identify.subjects import Quantity, Subject, describe, entry_label, product
from popnoise.results import Floats, Result

MISFIT = 1e-6  # the share by which typed moments may break a relation between rows of L


@dataclass(frozen=True)
class MeanSet:
    """The parameter means that fit the output means: point + directions @ z, for any z."""

    point: Floats
    directions: Floats


@dataclass(frozen=True)
class SpreadScale:
    """Between a variance and an SD, or a CV. A CV on the log scale is that of a log-normal."""

    unit: float = 1.0
    log_normal: bool = False

    def variance(self, spread: float) -> float:
        return math.log1p(spread**2) if self.log_normal else (spread * self.unit) ** 2

    def spread(self, variance: float) -> float:
        with np.errstate(over="ignore"):
            square = np.expm1(variance) if self.log_normal else variance
        return math.sqrt(max(square, 0)) / self.unit


class Structure(Result):
    """Which moments of θ the outputs fix, before any assumption.

    Every θ that fits is factor @ u + null @ z, where u is the whitened outputs and z is unseen.
    """

    def __init__(
        self, model: LinearModel, output_covariance: ArrayLike, output_means: ArrayLike | None
    ) -> None:
        self.model = model
        self.parameter_axis, self.output_axis = model.parameter_axis, model.output_axis
        self.L, self._rounding_note = as_meant(model.L)
        self.parameters: Names = self.parameter_axis.names
        self.outputs: Names = self.output_axis.names
        for name in set(self.parameters) & set(self.outputs):
            if (self.L[self.outputs.index(name)] != self.weights(name)).any():
                raise ModelError(f"{name!r} names both a parameter and an output. Rename one.")
        self._reduce()
        self._fit(arranged(output_covariance, "output_covariance", *[self.output_axis] * 2))
        self.output_means: Floats | None = None
        self.means: MeanSet | None = None
        if output_means is not None:
            ordered = arranged(output_means, "output_means", self.output_axis)
            self.output_means = means = as_array(ordered, "output_means", 1)
            if len(means) != (count := len(self.outputs)):
                raise ModelError(f"output_means needs {count} values, not {len(means)}.")
            point = self._solve((means - model.offsets)[:, None], "output_means")[:, 0]
            self.means = MeanSet(point, self.null)

    def at(self, output_covariance: Floats) -> Self:
        """The same model with another Σy, which is in the order of the outputs."""
        other = copy(self)
        other._fit(output_covariance)
        return other

    def _fit(self, covariance: ArrayLike) -> None:
        self.output_covariance, root = covariance_factor(covariance, self.outputs, self.rank)
        self.factor = self._solve(root, "output_covariance")

    @property
    def rank(self) -> int:
        return len(self._pivots)

    def arguments(self, changed: Collection[str]) -> dict[str, Any]:
        """What would build this again, under its labels unless the outputs are to be renamed."""
        rows = None if "outputs" in changed else self.output_axis
        return self.model.arguments(changed) | {
            "output_covariance": with_labels(self.output_covariance, rows, rows),
            "output_means": with_labels(self.output_means, rows),
        }

    def _reduce(self) -> None:
        """Row-reduce L, on a copy whose rows and columns are alike in size."""
        self._rows, self._columns = balancing(self.L)
        scaled = self.L * self._rows * self._columns
        triangle, order = linalg.qr(scaled, mode="r", pivoting=True)
        rank = np.count_nonzero(np.abs(np.diag(triangle)) > NEGLIGIBLE)
        self._pivots, free = np.sort(order[:rank]), np.sort(order[rank:])
        reduced = np.linalg.lstsq(scaled[:, self._pivots], scaled)[0]
        reduced[np.abs(reduced) < NEGLIGIBLE] = 0
        self.null = np.eye(len(order))[:, free]
        unscaled = reduced / self._columns * self._columns[self._pivots, None]
        self.null[self._pivots] = -unscaled[:, free]

    def _solve(self, values: Floats, what: str) -> Floats:
        """One solution of L @ solution = values."""
        sizes = np.linalg.norm(values, axis=1, keepdims=True)
        scaled = (self.L * self._rows * self._columns)[:, self._pivots]
        solution = np.zeros((self.L.shape[1], values.shape[1]))
        solution[self._pivots] = np.linalg.lstsq(scaled, values * self._rows)[0]
        solution[np.linalg.norm(solution, axis=1) < DUST * np.linalg.norm(solution)] = 0
        solution *= self._columns[:, None]
        misfit = np.linalg.norm(self.L @ solution - values, axis=1, keepdims=True)
        allowed = MISFIT * sizes + ROUNDING * np.linalg.norm(values * self._rows) / self._rows
        if (wrong := (misfit > allowed)[:, 0]).any():
            raise ModelError(
                f"{what} is outside the range of L: L has rank {len(self._pivots)} and ties "
                f"{', '.join(np.array(self.outputs)[wrong])} by a linear relation that {what} "
                "breaks. Drop a redundant output, or give each a noise parameter of its own."
                + (f" {self._rounding_note}" if self._rounding_note else "")
            )
        return solution

    def weights(self, quantity: Quantity) -> Floats:
        """The vector c for which a quantity is c @ θ."""
        if isinstance(quantity, Mapping):
            factors = as_array(list(quantity.values()), "A combination's weights", 1)
            return factors @ [self.weights(name) for name in quantity]
        table = np.vstack([np.eye(self.L.shape[1]), self.L])
        terms = self._form(quantity).weights
        rows = list(map((self.parameters + self.outputs).index, terms))
        return np.array(list(terms.values())) @ table[rows]

    def _form(self, text: str) -> LinearForm:
        names, role = self.parameters + self.outputs, "parameter or output"
        if not isinstance(text, str) or text in names:
            position(text, names, role)
            return LinearForm(text in self.model.logged, 0, {text: 1}, {})
        try:
            form = self.model.form(formula_of(text, names, role))
        except FormulaError:
            if not set(text) & set("+-*/^()`"):
                position(text, names, role)  # more likely a misspelt name than a formula
            raise
        if form is None or not form.weights:
            fitting = "a product or ratio of powers" if self.model.logged else "a weighted sum"
            raise ModelError(
                f"{text} is not linear on this model's scale, so it has no exact bounds. "
                f"Write {fitting} of parameters and outputs."
            )
        return form

    def spread_scale(self, subject: Subject) -> SpreadScale:
        """How the SD or the CV of a quantity relates to its variance."""
        if not (quantity := subject.cv):
            return SpreadScale()
        terms = [quantity] if isinstance(quantity, str) else quantity
        if all(self._form(term).logged for term in terms):
            return SpreadScale(log_normal=True)
        typical, weights = self.model.typical, self.weights(quantity)
        mean = self.mean(quantity)
        if mean is None and set(np.array(self.parameters)[weights != 0]) <= set(typical):
            point = np.array([typical.get(name, 0) for name in self.parameters])
            if not self.model.logged & set(np.array(self.parameters)[weights != 0]):
                mean = self._offset(quantity) + float(weights @ point)
        if not mean:
            raise ModelError(
                f"{subject.subject} needs the mean of {describe(quantity)}, which is unknown or "
                'zero. Give typical values, use sd, or set scale = "log" if the covariances are '
                "of logarithms."
            )
        return SpreadScale(abs(mean))

    def _offset(self, quantity: Quantity) -> float:
        """What a quantity has besides weights @ θ."""
        if isinstance(quantity, Mapping):
            return sum(weight * self._offset(name) for name, weight in quantity.items())
        form, own = self._form(quantity), dict(zip(self.outputs, self.model.offsets, strict=True))
        return form.offset + sum(w * own.get(name, 0) for name, w in form.weights.items())

    def is_identifiable(self, quantity: Quantity) -> bool:
        """Whether one cell's outputs fix its value of this quantity."""
        weights = self.weights(quantity)
        terms = np.abs(weights) @ np.abs(self.null)
        return bool((np.abs(weights @ self.null) <= CANCELLED * terms).all())

    @property
    def identifiable(self) -> Names:
        """The parameters that one cell's outputs fix."""
        return tuple(filter(self.is_identifiable, self.parameters))

    @property
    def hidden(self) -> Names:
        return tuple(name for name in self.parameters if not self.is_identifiable(name))

    def covariance(self, first: Quantity, second: Quantity | None = None) -> float | None:
        """The variance of one quantity or the covariance of two; None if not identifiable."""
        pair = [first, first if second is None else second]
        loadings = [self.weights(quantity) @ self.factor for quantity in pair]
        known = [self.is_identifiable(quantity) for quantity in pair]
        constant = any(k and self._is_constant(q) for k, q in zip(known, pair, strict=True))
        return 0.0 if constant else float(loadings[0] @ loadings[1]) if all(known) else None

    def _is_constant(self, quantity: Quantity) -> bool:
        weights = self.weights(quantity)
        terms = np.abs(weights) @ np.abs(self.factor)
        return bool(np.linalg.norm(weights @ self.factor) <= ROUNDING * np.linalg.norm(terms))

    def mean(self, quantity: Quantity) -> float | None:
        """A quantity's mean; None without output means, or if it is not identifiable."""
        if self.means is None or not self.is_identifiable(quantity):
            return None
        return float(self._offset(quantity) + self.weights(quantity) @ self.means.point)

    @property
    def combinations(self) -> list[dict[str, float]]:
        """A basis of the identifiable combinations: single parameters first, then rows of L."""
        basis = np.empty((0, len(self.parameters)))
        for weights in [*map(self.weights, self.identifiable), *self.L[self.L.any(axis=1)]]:
            wider = np.vstack([basis, weights])
            scaled = wider * self._columns
            scaled /= np.abs(scaled).max(axis=1)[:, None]
            if np.linalg.matrix_rank(scaled, RANK_FLOOR) > len(basis):
                basis = wider
        return [
            {n: w for n, w in zip(self.parameters, row, strict=True) if w} for row in basis.tolist()
        ]

    def written(self, terms: Mapping[str, float]) -> str:
        """A combination as the modeller would write it: as a product, if it is of logarithms."""
        return product(terms) if self.model.logged >= set(terms) else describe(terms)

    def to_dict(self) -> dict[str, Any]:
        names = ("parameters", "outputs", "L", "output_covariance")
        fixed = {"parameters": self.identifiable, "combinations": self._fixed()}
        model = {name: getattr(self, name) for name in names}
        model["log_scale"] = [n for n in self.parameters + self.outputs if n in self.model.logged]
        model["log_scale"] = list(dict.fromkeys(model["log_scale"]))
        model["approximate"] = self.model.approximate
        return spelt_out(model | {"identifiable": fixed, "means": self.means})

    def to_frame(self) -> pd.DataFrame:
        """The variance and the mean of each of `combinations`."""
        rows = [
            (self.written(row["weights"]), row["variance"], row["mean"]) for row in self._fixed()
        ]
        return pd.DataFrame(rows, columns=["identifiable", "variance", "mean"])

    def _fixed(self) -> list[dict[str, Any]]:
        return [
            {"weights": terms, "variance": self.covariance(terms), "mean": self.mean(terms)}
            for terms in self.combinations
        ]

    def sections(self) -> Sequence[Section]:
        known = {self.written(terms): terms for terms in self.combinations}
        rows = [
            [label, number(self.covariance(terms) or 0, 4)]
            + ([number(self.mean(terms) or 0, 4)] if self.means else [])
            for label, terms in known.items()
        ]
        notes = [
            f"{entry_label(a, b)} = {number(self.covariance(known[a], known[b]) or 0, 4)}"
            for a, b in itertools.combinations(known, 2)
            if len(known) <= 3
        ]
        if self._rounding_note:
            notes.append(self._rounding_note)
        if self.factor.shape[1] < len(self._pivots):
            notes.append("The output covariance is singular, so some combination does not vary.")
        if hidden := self.hidden:
            moves = "; ".join(str(np.round(move, 6).tolist()) for move in self.null.T + 0.0)
            notes.append(f"Not identifiable in one cell or in the mean: {', '.join(hidden)}.")
            if self.means:
                notes.append(
                    f"The parameter means are [{', '.join(map(number, self.means.point))}] "
                    f"plus any multiples of {moves}."
                )
        header = ["identifiable", "variance", *(["mean"] if self.means else [])]
        return [
            Section(
                "What the outputs fix",
                header,
                rows,
                [*self.model.notes, *notes],
                self.model.warnings,
            )
        ]
