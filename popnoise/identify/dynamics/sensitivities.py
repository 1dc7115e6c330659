"""The directions in parameter space that leave the observations unchanged, without symident.

They are the null space of the sensitivities of the observations' Taylor coefficients. That matrix
is too ill-conditioned for double precision, so its rank is found with over a hundred digits.
"""

import decimal
import itertools
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from popnoise.errors import ModelError
from popnoise.formulas import NUMERIC
from popnoise.identify.dynamics.ode_flow import integrate_flow, restrict_to_flow
from popnoise.identify.dynamics.ode_system import TIME, OdeSystem
from popnoise.identify.dynamics.taylor import Decimals, Series, SingularSeriesError, Tape
from popnoise.results import Floats

BASE_DIGITS, DIGITS_PER_UNKNOWN, DIGITS_PER_DECADE = 80, 5, 4  # the last, of the ODE's literals
MAX_EXP_DIGITS = 2000  # further digits for the values of exp, which can be tiny or huge
STALLED_ORDERS = 30  # a state that starts at zero can hide a parameter for many orders
FLOW_TIMES = (0.5, 0.05)  # the second is for a solution that does not last until the first
WORK_PER_ARRAY_OPERATION = 5  # its cost in the integrator, in `decimal` multiplications
PRECISION_MESSAGE = (
    "The ODE's terms differ too much in magnitude to tell which parameters are identifiable, as "
    "with exp(-1000*k). Replace its large numbers with names, and list those in known."
)


class Sensitivities:
    """Computes the null space at any point."""

    def __init__(self, system: OdeSystem) -> None:
        self.system = system
        self._series_work = self._flow_work = 0
        steps = [step for formula in system.formulas for step in formula.steps]
        literals = [abs(value) for kind, value in steps if kind == "number" and value]
        decades = max((abs(math.log10(literal)) for literal in literals), default=0)
        unknown_count = len(system.parameters) + len(system.equations)
        self._digits = (
            BASE_DIGITS + DIGITS_PER_UNKNOWN * unknown_count + round(DIGITS_PER_DECADE * decades)
        )
        self._step_count = len(steps)
        self._last_order: int | None = None
        """The order at which the rank last rose. It is the same at almost every point."""

    @property
    def work(self) -> int:
        """The cost of one null space, in multiplications."""
        return self._series_work + self._flow_work

    def compute_directions(self, point: Floats, rng: np.random.Generator) -> Floats:
        """Return a row for each direction, with a column for each of `system.constants`.

        Unknown initial values and the inputs are drawn from `rng`.
        """
        system = self.system
        values = dict(zip(system.constants, point.tolist(), strict=True))
        values |= {name: rng.uniform(0.5, 2) for name in (*system.free_states, *system.inputs)}
        exp_digits = _count_exp_digits(system, values)
        digits = self._digits + round(min(exp_digits, MAX_EXP_DIGITS))
        try:
            with decimal.localcontext(decimal.Context(prec=digits)):
                try:
                    null_space = self._solve_at_start(values, rng)
                except SingularSeriesError:
                    null_space = self._solve_after_start(values, rng)
        except ArithmeticError:
            raise ModelError(
                "The ODE is undefined or overflows near its initial values. Check for a division "
                "by zero or a logarithm of zero, or leave that state out of initial."
            ) from None
        directions = null_space[:, : len(system.parameters)]
        directions = directions[directions.any(axis=1)]
        if len(directions) and exp_digits > MAX_EXP_DIGITS:
            raise ModelError(PRECISION_MESSAGE)
        directions /= abs(directions).max(axis=1, keepdims=True)
        return np.pad(directions, [(0, 0), (0, len(system.known))])

    def _solve_at_start(self, values: Mapping[str, float], rng: np.random.Generator) -> Floats:
        """Return the null space in the parameters and the unknown initial values."""
        unknowns = (*self.system.parameters, *self.system.free_states)
        tape, series = self._create_tape(values, unknowns)
        return self._find_null_space(tape, series, rng)

    def _solve_after_start(self, values: Mapping[str, float], rng: np.random.Generator) -> Floats:
        """The same where no Taylor series exists at t = 0, as for `C^h` with C(0) = 0."""
        flows = (integrate_flow(self.system, values, time) for time in FLOW_TIMES)
        flow = next(filter(None, flows), None)
        if flow is None:
            raise ArithmeticError
        self._flow_work = WORK_PER_ARRAY_OPERATION * self._step_count * flow.evaluation_count
        unknowns = (*self.system.parameters, *self.system.equations)
        tape, series = self._create_tape({**values, **flow.input_values}, unknowns)
        # Adding the displacement to the exact initial value keeps a steady state exactly steady.
        for state, displacement in flow.displacements.items():
            value = series[state].coefficients[0, 0] + Decimal(displacement)
            series[state] = tape.create_series(value, unknowns.index(state))
            # Unscaled, a state of 1e12 would leave the parameters' steps below INTEGRATION_ERROR.
            series[state].coefficients[0, 1:] *= Decimal(flow.state_scales[state])
        series |= dict.fromkeys(TIME, tape.create_series(Decimal(flow.time)))
        return restrict_to_flow(self.system, self._find_null_space(tape, series, rng), flow)

    def _create_tape(
        self, values: Mapping[str, float], unknowns: tuple[str, ...]
    ) -> tuple[Tape, dict[str, Series]]:
        """Return a tape, and the value of every name at t = 0 as a constant series."""
        tape = Tape(len(unknowns), tolerance=Decimal(10) ** -(decimal.getcontext().prec // 2))
        indices = {name: index for index, name in enumerate(unknowns)}
        series = dict.fromkeys(TIME, tape.create_series(Decimal(0)))
        for name, value in values.items():
            series[name] = tape.create_series(Decimal(value), indices.get(name))
        for state, formula in self.system.initial.items():
            series[state] = tape.record_formula(formula, series)
        return tape, series

    def _find_null_space(
        self, tape: Tape, start: Mapping[str, Series], rng: np.random.Generator
    ) -> Floats:
        echelon, last_order = _EchelonForm(tape.unknown_count), 0
        for order, gradients in enumerate(_expand_observations(self.system, tape, start, rng)):
            magnitude = max(tape.get_largest_magnitude(order), abs(gradients).max())
            for gradient in gradients:
                if echelon.add_row(gradient, tape.tolerance * magnitude):
                    last_order = order
            final_order = self._last_order
            if final_order is None:
                final_order = last_order + STALLED_ORDERS
            if order >= final_order or len(echelon.rows) == tape.unknown_count:
                break
        if self._last_order is None:
            self._last_order = last_order
            self._series_work = self._step_count * (last_order + 1) ** 2 * (tape.unknown_count + 1)
        return echelon.get_null_space(tape.tolerance)


def _count_exp_digits(system: OdeSystem, values: Mapping[str, float]) -> float:
    """Return the further digits that the values of exp at t = 0 need.

    With e = exp(-168*k), only the term in e² tells k from v in v*e/(1 + e). A huge value raises
    the rounding error too, so it counts once more. The tolerance has half of the digits.
    """
    log_ranges = [0.0]

    def record_exponential(argument: Any) -> Any:
        if np.isfinite(argument):
            log_ranges.append(max(-2 * argument, 3 * argument))
        return np.exp(argument)

    operations = {**NUMERIC, "exp": record_exponential}
    start = {**values, **dict.fromkeys(TIME, 0.0)}
    with np.errstate(all="ignore"):
        for state, formula in system.initial.items():
            start[state] = formula.compute(start, operations)
        for formula in (*system.equations.values(), *system.observed):
            formula.compute(start, operations)
    return 2 * max(log_ranges) / math.log(10)


def _expand_observations(
    system: OdeSystem, tape: Tape, start: Mapping[str, Series], rng: np.random.Generator
) -> Iterator[Decimals]:
    """Yield the gradients of the observations' Taylor coefficients, one order at a time."""
    series = dict(start)
    for name in (*TIME, *system.inputs, *system.equations):
        series[name] = Series(start[name].coefficients, is_constant=False)
    rates = {name: tape.record_formula(rate, series) for name, rate in system.equations.items()}
    observations = [tape.record_formula(formula, series) for formula in system.observed]
    for order in itertools.count(1):
        yield np.array([each.get_coefficient(order - 1)[1:] for each in observations])
        increments = {name: rate.get_coefficient(order - 1) / order for name, rate in rates.items()}
        drivers = {name: float(order == 1) for name in TIME}
        drivers |= {name: rng.uniform(-1, 1) for name in system.inputs}
        for name, value in drivers.items():
            increments.setdefault(name, tape.create_series(Decimal(value)).coefficients[0])
        for name, coefficient in increments.items():
            series[name].append(coefficient)
        tape.extend(order)


class _EchelonForm:
    """The reduced row echelon form of the rows added so far, by pivot column."""

    def __init__(self, column_count: int) -> None:
        self.column_count = column_count
        self.rows: dict[int, Decimals] = {}

    def add_row(self, row: Decimals, tolerance: Decimal) -> bool:
        """Return whether `row` raised the rank."""
        for column, pivot_row in self.rows.items():
            row = row - row[column] * pivot_row
        pivot = int(abs(row).argmax())
        if abs(row[pivot]) <= tolerance:
            return False
        row = row / row[pivot]
        self.rows = {column: other - other[pivot] * row for column, other in self.rows.items()}
        self.rows[pivot] = row
        return True

    def get_null_space(self, tolerance: Decimal) -> Floats:
        """Return a basis as rows, in which entries under `tolerance` are exactly zero."""
        vectors = np.eye(self.column_count)
        for column, row in self.rows.items():
            vectors[:, column] = np.where(abs(row) > tolerance, -row, 0)
        return np.delete(vectors, list(self.rows), axis=0)
