"""From an ODE and what is observed to the identifiable combinations, and a check of outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from popnoise.display import Section
from popnoise.errors import ModelError
from popnoise.formulas import Formula, parse
from popnoise.identify.dynamics.invariants import Invariants, rank
from popnoise.identify.dynamics.ode_system import OdeSystem
from popnoise.identify.dynamics.rewriting import quoted
from popnoise.identify.linearising import slopes
from popnoise.identify.naming import Names, position
from popnoise.identify.outputs import MAX_PARAMETERS, LinearModel
from popnoise.keywords import checks_keywords
from popnoise.remarks import Remark, records
from popnoise.results import Result

MOST_STATES = 20


@dataclass(frozen=True, repr=False)
class Combinations(Result):
    """What perfect observations of one cell would fix, up to a few distinct solutions."""

    parameters: Names
    identifiable: Names
    """The parameters that are fixed by themselves."""
    combinations: Names
    """Independent formulas, those parameters included. All that is fixed is a function of them."""
    count: int
    """How many there are. `combinations` has fewer if some have no simple form."""
    notes: Sequence[Remark] = ()
    warnings: Sequence[Remark] = ()
    outputs: Names = field(default=())
    """Those of a model that were checked, and are identifiable."""

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | records(self.notes, self.warnings)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"combination": self.combinations})

    def sections(self) -> Sequence[Section]:
        rows = [[formula] for formula in self.combinations]
        notes = [f"Independent combinations: {self.count}, of {len(self.parameters)} parameters."]
        if hidden := [name for name in self.parameters if name not in self.identifiable]:
            notes.append(f"Not identifiable by themselves: {', '.join(hidden)}.")
        if self.outputs:
            notes.append(f"Checked against the ODE: {', '.join(self.outputs)}.")
        title = "What the ODE identifies in one cell"
        return [Section(title, ["combination"], rows, [*notes, *self.notes], self.warnings)]


@checks_keywords
def identifiable_combinations(
    equations: Mapping[str, str],
    observed: Sequence[str] | str,
    *,
    initial: Mapping[str, str | float] | None = None,
    known: Sequence[str] = (),
    inputs: Sequence[str] = (),
) -> Combinations:
    """Say which combinations of an ODE's parameters are identifiable. Needs the extra `ode`.

    Args:
        equations: Each state's rate of change, as a formula. `t` is time, and any name that is
            given no other role is a parameter.
        observed: Formulas for what is measured over time.
        initial: States' initial values, as numbers or formulas. Any other is unknown.
        known: Constants whose values are known, such as a dose.
        inputs: Known functions of time, such as an inducer's concentration.

    Returns:
        The identifiable parameters and combinations. Every continuous symmetry is searched for.

    Raises:
        ModelError: The ODE is malformed or too large, or symident is not installed.

    Example:
        >>> ode = {"m": "km - gm*m", "p": "kp*m - gp*p"}
        >>> popnoise.identifiable_combinations(ode, "p").combinations
        ('gm', 'gp', 'km*kp')
    """
    return analyse_ode(None, equations, observed, initial, known, inputs)


def analyse_ode(
    model: LinearModel | None,
    equations: Any = None,
    observed: Any = None,
    initial: Any = None,
    known: Any = (),
    inputs: Any = (),
) -> Combinations:
    """As `identifiable_combinations`, refusing any output of `model` that is not identifiable."""
    system = _system(equations, observed, {} if initial is None else initial, known, inputs)
    invariants = Invariants(system)
    basis = tuple(invariants.basis())
    alone = tuple(name for name in system.parameters if quoted(name) in basis)
    notes = [Remark("ode-local")]
    if system.free_states:
        notes.append(Remark("ode-initial-unknown", states=list(system.free_states)))
    warnings = []
    if unnamed := invariants.count - len(basis):
        warnings.append(Remark("ode-unnamed", count=unnamed))
    found = Combinations(system.parameters, alone, basis, invariants.count, notes, warnings)
    return found if model is None else _checked(found, invariants, model)


def _checked(found: Combinations, invariants: Invariants, model: LinearModel) -> Combinations:
    own, outputs = model.parameter_axis.names, model.output_axis.names
    columns = [position(name, found.parameters, "unknown of the ODE called") for name in own]
    points = invariants.points[:, columns]
    gradients = np.zeros((len(outputs), *invariants.points.shape))
    for row, output in enumerate(outputs):
        if formula := model.formulas.get(output):
            each = [slopes(formula, dict(zip(own, point, strict=True))) for point in points]
            gradients[row][:, columns] = [[at.get(name, 0) for name in own] for at in each]
        else:
            gradients[row][:, columns] = model.L[row] / (points if model.logged else 1)
    wrong = [name for name, g in zip(outputs, gradients, strict=True) if not invariants.keeps(g)]
    if wrong:
        raise ModelError(
            f"The ODE does not identify {', '.join(wrong)}, so no cell's value of it can have been "
            f"estimated. It identifies {', '.join(found.combinations) or 'nothing'}. Write the "
            "outputs in those, or add to the [ode] table what is known, such as initial values."
        )
    spanned, notes, unused = (
        [*invariants.known, *np.nan_to_num(gradients[:, 0])],
        list(found.notes),
        [],
    )
    for text in found.combinations:
        if rank([*spanned, gradient := invariants.gradients(text)[0]]) > rank(spanned):
            spanned.append(gradient)
            unused.append(text)
    notes += [Remark("ode-unused", combinations=unused)] if unused else []
    return replace(found, outputs=tuple(outputs), notes=notes)


def _system(equations: Any, observed: Any, initial: Any, known: Any, inputs: Any) -> OdeSystem:
    if not (isinstance(equations, Mapping) and equations and isinstance(initial, Mapping)):
        raise ModelError('equations and initial give each state a formula, as in {m = "k - g*m"}.')
    system = OdeSystem(
        {state: _formula(text) for state, text in equations.items()},
        [_formula(text) for text in _listed(observed, "observed")],
        {state: _formula(text) for state, text in initial.items()},
        tuple(dict.fromkeys(_listed(known, "known"))),
        tuple(dict.fromkeys(_listed(inputs, "inputs"))),
    )
    states = tuple(system.equations)
    formulas = [*system.equations.values(), *system.observed, *system.initial.values()]
    others = tuple(dict.fromkeys(n for f in formulas for n in f.names if n not in states))
    for state, formula in system.initial.items():
        position(state, states, "state")
        if set(formula.names) & {*states, *system.inputs}:
            raise ModelError(f"The initial value of {state} may use only parameters and constants.")
    for name in (*system.known, *system.inputs):
        position(name, others, "constant or input")
    if not system.observed or not all(set(f.names) & set(states) for f in system.observed):
        raise ModelError(f"observed needs formulas that each use a state: {', '.join(states)}.")
    if len(states) > MOST_STATES or not 0 < len(system.parameters) <= MAX_PARAMETERS:
        raise ModelError(
            f"The ODE has {len(states)} states and {len(system.parameters)} parameters. It may "
            f"have up to {MOST_STATES} states, and needs 1 to {MAX_PARAMETERS} parameters."
        )
    return system


def _listed(texts: Any, key: str) -> Names:
    texts = [texts] if isinstance(texts, str) else texts
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise ModelError(f"{key} must be a list of texts, not {texts!r}.")
    return tuple(texts)


def _formula(text: Any) -> Formula:
    if isinstance(text, bool) or not isinstance(text, str | int | float):
        raise ModelError(f"Expected a formula or a number in the ODE, not {text!r}.")
    return parse(str(text))
