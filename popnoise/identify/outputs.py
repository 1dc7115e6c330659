"""How the outputs depend on the parameters: a matrix L, or formulas that come to one."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from popnoise.errors import ModelError, require_choice
from popnoise.formulas import Formula, definition, parse
from popnoise.identify.inputs import as_array
from popnoise.identify.linearising import LinearForm, exact_forms, tangent
from popnoise.identify.naming import Axis, Names, arranged, position, with_labels
from popnoise.labelled import labelled
from popnoise.remarks import Remark
from popnoise.results import Floats

MAX_PARAMETERS, MAX_OUTPUTS = 40, 1000
MODEL_KEYS = ("L", "parameters", "outputs", "scale", "typical")


@dataclass(frozen=True)
class LinearModel:
    """y = offsets + Lθ, where each name in `logged` stands for its natural logarithm."""

    L: Floats
    parameter_axis: Axis
    output_axis: Axis
    offsets: Floats
    logged: frozenset[str]
    scale: str | None
    typical: dict[str, float]
    formulas: dict[str, Formula] = field(default_factory=dict)
    """Of each output, unless L was typed."""
    approximate: Names = ()
    """The outputs that were linearised at the typical values."""

    def arguments(self, changes: Collection[str]) -> dict[str, Any]:
        """What would build this again, under its labels unless their axis is to be renamed."""
        axes = {"outputs": self.output_axis, "parameters": self.parameter_axis}
        rows, columns = (None if key in changes else axis for key, axis in axes.items())
        given: dict[str, Any] = {key: a.names if a.named else None for key, a in axes.items()}
        texts = [formula.text for formula in self.formulas.values()]
        L = texts or with_labels(self.L, rows, columns)
        return given | {"L": L, "scale": self.scale, "typical": self.typical}

    @property
    def notes(self) -> list[Remark]:
        names = dict.fromkeys(self.parameter_axis.names + self.output_axis.names)
        if self.logged and (plain := [name for name in names if name not in self.logged]):
            logs = [name for name in names if name in self.logged]
            return [Remark("scales-mixed", logged=logs, plain=plain)]
        return [Remark("scale-log")] if self.logged else []

    @property
    def warnings(self) -> list[Remark]:
        used = {name for output in self.approximate for name in self.formulas[output].names}
        point = [f"{name} = {value:g}" for name, value in self.typical.items() if name in used]
        return [Remark("linearised", outputs=list(self.approximate), point=point)] if used else []

    @property
    def caption(self) -> str:
        """What a figure must say of the scale."""
        logs = [name for name in self.parameter_axis.names if name in self.logged]
        some = "" if len(logs) == len(self.parameter_axis.names) else f" of {', '.join(logs)}"
        parts = [f"Computed on natural logarithms{some}."] if logs else []
        return " ".join(parts + ["Linearised, so approximate."] * bool(self.approximate))

    def form(self, formula: Formula) -> LinearForm | None:
        """A formula in the model's names, if it is exactly linear on their scales."""
        forms = [f for f in exact_forms(formula) if self.logged or not f.logged]
        fits = (f for f in forms if all((n in self.logged) == s for n, s in f.scales.items()))
        return next(fits, None)


def linear_model(
    L: ArrayLike | None = None,
    parameters: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    scale: str | None = None,
    typical: Mapping[str, float] | None = None,
) -> LinearModel:
    """From a matrix, from formulas in its place, or from formulas as the `outputs`."""
    if scale is not None:
        require_choice("scale", scale, ("log", "linear"))
    texts: Any = outputs if L is None else L
    written = isinstance(texts, list | tuple) and texts and all(isinstance(t, str) for t in texts)
    if written:
        return _from_formulas(texts, parameters, None if L is None else outputs, scale, typical)
    if L is None:
        raise ModelError('Give L, or the outputs as formulas, such as outputs = ["CL/F", "V/F"].')
    count, size = as_array(labelled(L, "L").values, "L", 2).shape
    _require_small(count, size)
    columns = Axis.of(parameters, "parameters", "theta", size, "columns")
    rows = Axis.of(outputs, "outputs", "y", count, "rows")
    matrix = as_array(arranged(L, "L", rows, columns), "L", 2)
    logged = frozenset(rows.names + columns.names if scale == "log" else ())
    values = _typical_values(typical, columns.names)
    return LinearModel(matrix, columns, rows, np.zeros(count), logged, scale, values)


def _require_small(outputs: int, parameters: int) -> None:
    if parameters > MAX_PARAMETERS or outputs > MAX_OUTPUTS:
        raise ModelError(
            f"L is {outputs} × {parameters}, and the limits are {MAX_OUTPUTS} outputs and "
            f"{MAX_PARAMETERS} parameters. Split the model, or merge parameters."
        )


def _typical_values(typical: Mapping[str, Any] | None, parameters: Names) -> dict[str, float]:
    if not isinstance(typical := {} if typical is None else typical, Mapping):
        raise ModelError(f"typical must give a value for each name, not {typical!r}.")
    for name, value in typical.items():
        position(name, parameters)
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise ModelError(f"The typical value of {name} must be a number, not {value!r}.")
    return {name: float(value) for name, value in typical.items()}


def _from_formulas(
    texts: Sequence[str],
    parameters: Sequence[str] | None,
    outputs: Sequence[str] | None,
    scale: str | None,
    typical: Mapping[str, float] | None,
) -> LinearModel:
    if not isinstance(parameters, Collection):
        raise ModelError('Formulas need the names in them, such as parameters = ["CL", "F"].')
    _require_small(len(texts), len(parameters))
    columns = Axis.of(parameters, "parameters", "theta", len(parameters), "columns")
    sides = [(None, text) if text in columns.names else definition(text) for text in texts]
    names = [name or text for name, text in sides] if outputs is None else outputs
    rows = Axis.of(names, "outputs", "y", len(texts), "formulas")
    formulas = [formula_of(text, columns.names) for _, text in sides]
    values = _typical_values(typical, columns.names)

    scales = dict.fromkeys(columns.names, scale == "log")
    if scale is None:
        scales = _scales(formulas, columns.names) or dict.fromkeys(columns.names, True)
    forms, approximate = [], []
    for name, formula in zip(rows.names, formulas, strict=True):
        exact = (f for f in exact_forms(formula) if f.scales.items() <= scales.items())
        if not (form := next(exact, None)):
            form = _linearised(formula, values, logged=scale != "linear")
            approximate.append(name)
        forms.append(form)
    L = np.array([[form.weights.get(name, 0.0) for name in columns.names] for form in forms])
    logged = {name for name, log in scales.items() if log}
    logged |= {name for name, form in zip(rows.names, forms, strict=True) if form.logged}
    return LinearModel(
        L,
        columns,
        rows,
        np.array([form.offset for form in forms]),
        frozenset(logged),
        scale,
        values,
        dict(zip(rows.names, formulas, strict=True)),
        tuple(approximate),
    )


def formula_of(text: str, names: Names, role: str = "parameter") -> Formula:
    """A formula that uses only `names`. One of them alone needs no backticks."""
    formula = Formula(text, (("name", text),)) if text in names else parse(text)
    for name in formula.names:
        position(name, names, role)
    return formula


def _scales(formulas: Sequence[Formula], parameters: Names) -> dict[str, bool] | None:
    """Which parameters to take logarithms of, so that every formula is linear; None if none do."""
    needed: dict[str, bool] = {}
    for forms in map(exact_forms, formulas):
        if not forms:
            return None
        for name, logged in forms[0].scales.items() if len(forms) == 1 else ():
            if needed.setdefault(name, logged) != logged:
                return None
    return dict.fromkeys(parameters, any(needed.values())) | needed


def _linearised(formula: Formula, typical: Mapping[str, float], logged: bool) -> LinearForm:
    if missing := [name for name in formula.names if name not in typical]:
        reason = "is neither a sum of parameters nor a product of their powers"
        if exact_forms(formula):
            reason = f"is not linear on the {'log' if logged else 'linear'} scale, which the rest "
            reason += "of the model needs"
        raise ModelError(
            f"The output {formula.text} {reason}. To linearise it, which is approximate, state "
            f"typical values: typical = {{ {', '.join(f'{name} = …' for name in missing)} }}."
        )
    if form := tangent(formula, typical, logged):
        return form
    remedy = 'It and they must be positive, or else set scale = "linear".'
    raise ModelError(
        f"The output {formula.text} cannot be linearised at the typical values. "
        + (remedy if logged else "It is not defined there.")
    )
