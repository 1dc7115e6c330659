"""Simple formulas in the parameters that no symmetry changes."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy import linalg

from popnoise.errors import ModelError
from popnoise.formulas import parse
from popnoise.identify.dynamics.coefficients import find_coefficients
from popnoise.identify.dynamics.expressions import ATOMIC
from popnoise.identify.dynamics.ode_system import OdeSystem
from popnoise.identify.dynamics.power_factors import find_power_factors
from popnoise.identify.dynamics.rewriting import quoted
from popnoise.identify.dynamics.sensitivities import PRECISION_MESSAGE, Sensitivities
from popnoise.identify.dynamics.symmetries import Symmetries, prepare_search
from popnoise.identify.linearising import slopes
from popnoise.identify.subjects import product
from popnoise.results import Floats

DEPENDENT = 1e-9  # a vector this near the span of others, beside its length, is within it
POINTS = 6  # random points at which a formula is tried
MOST_FACTORS, MOST_TERMS = 3, 1000  # in the sums that are searched
LONGEST = 20  # terms in one sum
MAX_PRODUCT_FACTORS = 200
MAX_DIRECT_TERMS = 100  # for more, starting symident is quicker than evaluating the sensitivities
MAX_SEARCH_WORK = 2e7  # of the sensitivities for one list of terms

type DirectionFunction = Callable[[Floats, np.random.Generator], Floats]


class Invariants:
    """Tests at random positive parameters, where an identity that holds is one everywhere.

    The count and every verdict rest on the sensitivities alone. symident's closed forms, which are
    far cheaper to evaluate at many points, only serve to propose formulas with many terms.
    """

    def __init__(self, system: OdeSystem) -> None:
        self._system, self.variables = system, system.constants
        self._search_symmetries = prepare_search(system)
        self._sensitivities = Sensitivities(system)
        self.known = np.eye(len(self.variables))[len(system.parameters) :]
        """The gradients of the known constants, which follow the parameters."""
        self._rng = np.random.default_rng(0)
        self.points = self._rng.uniform(0.5, 2, (POINTS, len(self.variables)))
        compute_directions = self._sensitivities.compute_directions
        self._moves = [self._span_directions(compute_directions, point) for point in self.points]
        # The exact rank is the same at almost every point, so a difference is rounding error.
        if len(set(map(rank, self._moves))) > 1:
            raise ModelError(PRECISION_MESSAGE)
        self.count = len(system.parameters) - rank(self._moves[0])
        """How many independent combinations are identifiable."""
        self._samples: list[tuple[Floats, Floats]] = []
        """Further points, each with its directions, from which sums are proposed."""

    def _span_directions(self, compute_directions: DirectionFunction, point: Floats) -> Floats:
        """Return the directions at `point`, stacked over unknown initial values."""
        directions = compute_directions(point, self._rng)
        while self._system.free_states and len(directions):
            extended = np.vstack([directions, compute_directions(point, self._rng)])
            if not np.isfinite(extended).all() or rank(extended) == rank(directions):
                break
            directions = extended
        return directions

    @cached_property
    def _symmetries(self) -> Symmetries | None:
        """symident's closed forms, if they span the same directions as the sensitivities."""
        symmetries = self._search_symmetries()
        if symmetries is None:
            return None
        for point, expected in zip(self.points, self._moves, strict=True):
            directions = self._span_directions(symmetries.compute_directions, point)
            if not np.isfinite(directions).all() or not _have_same_span(directions, expected):
                return None
        return symmetries

    def gradients(self, text: str) -> Floats:
        """Of a formula, at each of the points."""
        found = (
            slopes(parse(text), dict(zip(self.variables, p, strict=True))) for p in self.points
        )
        with np.errstate(all="ignore"):  # callers skip a point at which it is not finite
            return np.array([[each.get(name, 0) for name in self.variables] for each in found])

    def keeps(self, gradients: Floats) -> bool:
        """Whether the function with these gradients is identifiable."""
        pairs = [
            (m, g) for m, g in zip(self._moves, gradients, strict=True) if np.isfinite(g).all()
        ]
        return bool(pairs) and all(
            (abs(m @ g) <= DEPENDENT * (abs(m) @ abs(g))).all() for m, g in pairs
        )

    def basis(self) -> list[str]:
        """Independent identifiable formulas, simplest first: `count`, unless some are unwieldy."""
        chosen: list[str] = []
        spanned = list(self.known)
        candidates = self._candidates()
        while len(chosen) < self.count:
            text = next(candidates, None)
            if text is None:
                break
            gradients = self.gradients(text)
            if not np.isfinite(gradients[0]).all() or not self.keeps(gradients):
                continue
            if rank([*spanned, gradients[0]]) > len(spanned):
                chosen.append(text)
                spanned.append(gradients[0])
        return chosen

    def _candidates(self) -> Iterator[str]:
        """Single parameters, products of powers, the ODE's own coefficients, then other sums."""
        names = list(map(quoted, self.variables))
        yield from names
        yield from self._propose_products(names)
        power_factors = find_power_factors(self._system)
        factors = names + power_factors
        if power_factors:
            yield from self._propose_products(factors[:MAX_PRODUCT_FACTORS], orient=True)
        coefficients = find_coefficients(self._system)
        if coefficients:
            yield from (coefficient.text for coefficient in coefficients)
            factors += [coefficient.format_operand(ATOMIC) for coefficient in coefficients]
            factors = list(dict.fromkeys(factors))
            yield from self._propose_products(factors[:MAX_PRODUCT_FACTORS], orient=True)
        yield from self._propose_sums(names)

    def _propose_products(self, factors: Sequence[str], orient: bool = False) -> Iterator[str]:
        """With `orient`, each product is inverted if that shortens its denominator."""
        rows: list[Floats] = []
        for point, directions in zip(self.points, self._moves, strict=True):
            rows.extend(directions @ self._compute_log_gradients(factors, point).T)
        # Once a further point adds no rank, the relations among the factors are determined.
        previous_rank = -1
        while rank(rows) > previous_rank:
            previous_rank = rank(rows)
            point = self._draw_point()
            directions = self._sensitivities.compute_directions(point, self._rng)
            rows.extend(directions @ self._compute_log_gradients(factors, point).T)
        for powers in _relations(np.reshape(rows, (-1, len(factors)))):
            sign = -1 if orient and sum(powers) < 0 else 1
            yield _format_product(factors, [sign * power for power in powers])

    def _compute_log_gradients(self, factors: Sequence[str], point: Floats) -> Floats:
        """Return a row for each factor, which is zero where the factor is undefined."""
        values = dict(zip(self.variables, point, strict=True))
        gradients = np.zeros((len(factors), len(point)))
        for gradient, formula in zip(gradients, map(parse, factors), strict=True):
            indices = [self.variables.index(name) for name in formula.names]
            with np.errstate(all="ignore"):
                gradient[indices] = list(slopes(formula, values).values())
                gradient /= formula.compute(values)
        return np.nan_to_num(gradients, posinf=0, neginf=0)

    def _draw_point(self) -> Floats:
        return np.exp(self._rng.uniform(-1, 1, len(self.variables)))

    def _propose_sums(self, names: Sequence[str]) -> Iterator[str]:
        factors = [(k, sign) for sign in (1, -1) for k in self._find_relevant_indices()]
        terms: list[tuple[int, ...]] = []
        for count in range(1, MOST_FACTORS + 1):
            for some in itertools.combinations_with_replacement(factors, count):
                term = tuple(some.count((k, 1)) - some.count((k, -1)) for k in range(len(names)))
                if sum(map(abs, term)) == count:
                    terms.append(term)
                if len(terms) > MOST_TERMS:
                    return
            if self._is_expensive(len(terms)) and self._symmetries is None:
                return
            terms.sort(key=lambda term: min(term) < 0)  # sums without fractions read best
            powers = np.array(terms)
            changes = [
                directions / point @ powers.T * np.exp(powers @ np.log(point))
                for point, directions in self._draw_samples(len(terms))
            ]
            for weights in _relations(np.vstack(changes)):
                yield _sum([product(dict(zip(names, t, strict=True))) for t in terms], weights)

    def _find_relevant_indices(self) -> list[int]:
        """Return those of the parameters, and of known constants that change the directions."""
        indices = list(range(len(self._system.parameters)))
        for index, axis in enumerate(self.known, start=len(indices)):
            point = self.points[0] + axis
            directions = self._span_directions(self._sensitivities.compute_directions, point)
            if not _have_same_span(directions, self._moves[0]):
                indices.append(index)
        return indices

    def _is_expensive(self, sample_count: int) -> bool:
        return sample_count * self._sensitivities.work > MAX_SEARCH_WORK

    def _draw_samples(self, term_count: int) -> list[tuple[Floats, Floats]]:
        """Return enough points and directions to determine the relations among that many terms."""
        source: Sensitivities | Symmetries = self._sensitivities
        if term_count > MAX_DIRECT_TERMS or self._is_expensive(term_count):
            source = self._symmetries or source
        while len(self._samples) < term_count + POINTS:
            point = self._draw_point()
            self._samples.append((point, source.compute_directions(point, self._rng)))
        return self._samples[: term_count + POINTS]


def _have_same_span(first: Floats, second: Floats) -> bool:
    return rank(first) == rank(second) == rank([*first, *second])


def _format_product(factors: Sequence[str], powers: Sequence[int]) -> str:
    bases = {}
    for factor, power in zip(factors, powers, strict=True):
        if abs(power) > 1 and "^" in factor:
            bases[f"({factor})"] = power
        elif power:
            bases[factor] = power
    return product(bases)


def rank(rows: Sequence[Floats] | Floats) -> int:
    kept = [row / np.linalg.norm(row) for row in rows if row.any()]
    return int(np.linalg.matrix_rank(kept, DEPENDENT)) if kept else 0


def _relations(columns: Floats) -> Iterator[list[int]]:
    """For each column that earlier ones span, whole weights that sum them all to zero."""
    size = columns.shape[1]
    basis, triangle, kept = np.zeros((size, len(columns))), np.zeros((size, size)), list[int]()
    for index, column in enumerate(columns.T):
        count = len(kept)
        along = basis[:count] @ column
        along += basis[:count] @ (column - along @ basis[:count])  # once more, for rounding
        rest = column - along @ basis[:count]
        if (length := np.linalg.norm(rest)) > DEPENDENT * max(np.linalg.norm(column), 1):
            basis[count], triangle[: count + 1, count] = rest / length, np.r_[along, length]
            kept.append(index)
        elif count:
            weights = np.eye(1, size, index)[0]
            weights[kept] = -linalg.solve_triangular(triangle[:count, :count], along)
            fractions = [Fraction(weight).limit_denominator(100) for weight in weights]
            common = math.lcm(*(fraction.denominator for fraction in fractions))
            if 1 < sum(map(bool, fractions)) <= LONGEST:
                yield [int(fraction * common) for fraction in fractions]


def _sum(terms: Sequence[str], weights: Sequence[int]) -> str:
    parts = [
        f"{'-' if weight < 0 else '+'} {f'{abs(weight)}*' * (abs(weight) != 1)}{term}"
        for term, weight in zip(terms, weights, strict=True)
        if weight
    ]
    return " ".join(parts).removeprefix("+ ")
