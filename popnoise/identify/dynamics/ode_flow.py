"""Integrate an ODE away from initial values at which it has no Taylor series."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import integrate, linalg

from popnoise.identify.dynamics.ode_system import TIME, OdeSystem
from popnoise.identify.linearising import IMAGINARY
from popnoise.results import Floats

RELATIVE_TOLERANCE = 1e-13
MIN_STATE_SCALE = 1e-6  # multiplied by the smallest nonzero initial value, if that is under 1
INTEGRATION_ERROR = 1e-10  # smaller relative values are zero
RANK_TOLERANCE = 1e-8
MAX_STEPS = 2000
MAX_TIME_CONSTANTS = 1  # of the fastest mode, whose decay erases the effect of its initial value
START_TIME = 1e-40  # a rate such as a Weibull hazard, t^(b − 1), can be infinite at 0 itself


@dataclass(frozen=True)
class Flow:
    """The solution at `time`."""

    time: float
    input_values: dict[str, float]
    displacements: dict[str, float]
    """Each state's change since t = 0."""
    jacobian: Floats
    """The derivatives of the states (rows) by the parameters and the unknown initial values."""
    state_scales: dict[str, float]
    """The magnitude of each state and of its derivatives, at least `min_scale`."""
    min_scale: float
    """Below this magnitude the integration error is absolute, not relative."""
    evaluation_count: int


def integrate_flow(system: OdeSystem, values: Mapping[str, float], max_time: float) -> Flow | None:
    """Integrate to `max_time`, or for `MAX_TIME_CONSTANTS` if that is shorter.

    Return None if the integration fails. `values` has each input's value at t = 0.
    The derivatives come from complex steps, with one copy of the system for each unknown.
    """
    unknowns = (*system.parameters, *system.free_states)
    zeros = np.zeros(len(unknowns), complex)
    constants: dict[str, Any] = {name: value + zeros for name, value in values.items()}
    constants |= dict.fromkeys(TIME, zeros)
    for index, name in enumerate(unknowns):
        constants[name][index] += 1j * IMAGINARY
    for state, formula in system.initial.items():
        constants[state] = formula.compute(constants) + zeros
    start = np.array([constants[state] for state in system.equations])

    def compute_inputs(now: float) -> dict[str, float]:
        return {name: values[name] * (1 + np.sin(values[name] * now)) for name in system.inputs}

    def evaluate_equations(now: float, parameters: Mapping[str, Any], states: Any) -> Any:
        current = {**parameters, **dict.fromkeys(TIME, now), **compute_inputs(now)}
        current |= dict(zip(system.equations, states, strict=True))
        rates = np.empty_like(states)
        for index, formula in enumerate(system.equations.values()):
            rates[index] = formula.compute(current)
        return rates

    def compute_rates(now: float, packed: Floats) -> Floats:
        real, scaled = packed.reshape(2, *start.shape)
        return _pack(evaluate_equations(now, constants, real + 1j * IMAGINARY * scaled))

    def compute_fastest_rate(now: float, packed: Floats) -> float:
        """Return the spectral radius of the Jacobian, which the states' units do not change."""
        states = packed.reshape(2, *start.shape)[0, :, 0]
        steps = IMAGINARY * np.where(states, abs(states), 1)
        perturbed = states[:, None] + 1j * np.diag(steps)
        jacobian = evaluate_equations(now, values, perturbed).imag / steps
        return float(abs(np.linalg.eigvals(np.nan_to_num(jacobian, posinf=0, neginf=0))).max())

    packed_start = _pack(start)
    if not np.isfinite([packed_start, compute_rates(START_TIME, packed_start)]).all():
        return None
    initial_sizes = abs(start[:, 0].real)
    min_scale = MIN_STATE_SCALE * initial_sizes[initial_sizes > 0].min(initial=1)
    solver = integrate.DOP853(
        compute_rates,
        START_TIME,
        packed_start,
        max_time,
        rtol=RELATIVE_TOLERANCE,
        atol=INTEGRATION_ERROR * min_scale,
    )
    with np.errstate(all="ignore"):
        for _ in range(MAX_STEPS):
            solver.step()
            if solver.status == "failed":
                return None
            time_constants = solver.t * compute_fastest_rate(solver.t, solver.y)
            if solver.status == "finished" or time_constants > MAX_TIME_CONSTANTS:
                break
        else:
            return None
    end, jacobian = solver.y.reshape(2, *start.shape)
    changes = end[:, 0] - start[:, 0].real
    changes[abs(changes) < INTEGRATION_ERROR * abs(end[:, 0])] = 0
    scales = abs(np.hstack([end, jacobian])).max(axis=1, initial=min_scale)
    return Flow(
        time=solver.t,
        input_values=compute_inputs(solver.t),
        displacements=dict(zip(system.equations, changes.tolist(), strict=True)),
        jacobian=jacobian,
        state_scales=dict(zip(system.equations, scales.tolist(), strict=True)),
        min_scale=min_scale,
        evaluation_count=solver.nfev,
    )


def _pack(states: Any) -> Floats:
    """Scale the imaginary parts up to derivatives, so that the step size control sees them."""
    return np.ravel([states.real, states.imag / IMAGINARY])


def restrict_to_flow(system: OdeSystem, null_space: Floats, flow: Flow) -> Floats:
    """Return the directions in the parameters that the initial values allow too.

    `null_space` has a row for each direction in (parameters, states at `flow.time`). Its steps in
    the states are in units of `flow.state_scales`.
    """
    parameter_count = null_space.shape[1] - len(flow.jacobian)
    parameter_steps, state_steps = np.hsplit(null_space, [parameter_count])
    by_parameter, by_initial_value = np.hsplit(flow.jacobian, [parameter_count])
    state_steps = state_steps * list(flow.state_scales.values())
    by_initial_value = by_initial_value * [flow.state_scales[name] for name in system.free_states]
    # A combination of the rows is allowed if unknown initial values can make up its mismatch.
    mismatch = np.hstack([state_steps.T - by_parameter @ parameter_steps.T, by_initial_value])
    if not len(null_space):
        return parameter_steps
    term_sizes = abs(state_steps.T) + abs(by_parameter) @ abs(parameter_steps.T)
    scales = np.hstack([term_sizes, abs(by_initial_value)]).max(axis=1, keepdims=True)
    scales = np.maximum(scales, flow.min_scale)
    _, singular_values, vectors = linalg.svd(mismatch / scales)
    weights = vectors[np.count_nonzero(singular_values > RANK_TOLERANCE) :, : len(null_space)]
    directions = weights @ parameter_steps
    directions[abs(directions) < INTEGRATION_ERROR] = 0
    return directions
