"""Read a model from TOML, and write a starter; see docs/reference/model-files.md."""

from dataclasses import dataclass, fields
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from popnoise.errors import InfeasibleError, ModelError, OutputError
from popnoise.identify.assumptions import MAX_ASSUMPTION_COUNT, Assumption
from popnoise.identify.data_columns import DATA_KEYS
from popnoise.identify.dynamics.combinations import Combinations, analyse_ode
from popnoise.identify.estimated.reported import Reported
from popnoise.identify.feasible import FeasibleSet
from popnoise.identify.measured import MeasuredSet
from popnoise.identify.outputs import MODEL_KEYS, LinearModel, linear_model
from popnoise.identify.subjects import Query, Subject, require_keys
from popnoise.identify.toml_reader import read_toml
from popnoise.keywords import checks_keywords
from popnoise.results import FilePath
from popnoise.spelling import option


def _keys(kind: type[Any], *more: str) -> tuple[str, ...]:
    return (*(field.name for field in fields(kind)), *more)


TABLES = {
    "ode": ("equations", "observed", "initial", "known", "inputs"),
    "data": DATA_KEYS,
    "sweep": _keys(Assumption, "of"),
    "next": _keys(Query, "candidates"),
}
LISTS = {
    "assume": _keys(Assumption),
    "fuv": ("parameter", "given"),
    "bound": _keys(Query, "assuming"),
    "tipping": _keys(Subject, "conclusion", "side", "assuming"),
}
KEYS = (*MODEL_KEYS, *_keys(Reported, "output_means", "normalize"), *LISTS, *TABLES)


@dataclass(frozen=True)
class ModelFile:
    """A model file whose keys are known to be spelt right. Its values are checked where used."""

    path: Path
    table: dict[str, Any]

    def arguments(self) -> dict[str, Any]:
        """Those of `FeasibleSet`, but for the output moments."""
        if not self._has_outputs:
            hint = f" popnoise combinations {self.path} lists what its ODE identifies."
            raise ModelError(
                f"{self.path} has no L and no outputs. Give the outputs as formulas, or L with one "
                f"row for each output, before any [[table]].{hint * ('ode' in self.table)}"
            )
        given = {key: self.table.get(key) for key in MODEL_KEYS}
        return given | {"assumptions": self.table.get("assume", [])}

    @property
    def _has_outputs(self) -> bool:
        return "L" in self.table or bool(self.table.get("outputs"))

    def model(self) -> LinearModel:
        return linear_model(**{key: self.arguments()[key] for key in MODEL_KEYS})

    def reported(self) -> Reported:
        self.arguments()
        return Reported.among(self.table)

    def combinations(self) -> Combinations:
        """What the ODE identifies, with any outputs checked against it."""
        if "ode" not in self.table:
            raise ModelError(f"{self.path} has no [ode] table.")
        return analyse_ode(self.model() if self._has_outputs else None, **self.table["ode"])

    def checked(self) -> Self:
        """Refuses outputs that the file's ODE, if it has one, does not identify."""
        if "ode" in self.table:
            self.combinations()
        return self

    def feasible(self) -> FeasibleSet:
        if (reported := self.reported()).has_errors:
            return self.measured(seed=0).estimate
        covariance = reported.covariance(self.model().output_axis)
        means = self.table.get("output_means")
        try:
            return FeasibleSet(output_covariance=covariance, output_means=means, **self.arguments())
        except InfeasibleError as error:
            raise InfeasibleError(
                f"{error} The output covariance was taken as exact. If it is an estimate, give "
                f"output_covariance_se, or the cells with {option('--data')}."
            ) from None

    def measured(self, **drawing: Any) -> MeasuredSet:
        typed: dict[str, Any] = vars(self.reported()) | {
            "output_means": self.table.get("output_means")
        }
        return MeasuredSet.from_fit(**typed, **self.arguments(), **drawing)


def read_model(path: FilePath) -> ModelFile:
    path = Path(path)
    table = read_toml(path)
    require_keys(table, KEYS, str(path))
    for key, known in LISTS.items():
        entries = table.get(key, [])
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise ModelError(f"Write each {key} in {path} under its own [[{key}]] heading.")
        if len(entries) > MAX_ASSUMPTION_COUNT:
            raise ModelError(
                f"{path} has {len(entries):,} [[{key}]] tables, and the limit is "
                f"{MAX_ASSUMPTION_COUNT:,}."
            )
        for entry in entries:
            require_keys(entry, known, f"[[{key}]]")
    for key, known in TABLES.items():
        if not isinstance(table.get(key, {}), dict):
            raise ModelError(f"Write the {key} in {path} under one [{key}] heading.")
        require_keys(table.get(key, {}), known, f"[{key}]")
    if not all(isinstance(question.get("parameter"), str) for question in table.get("fuv", [])):
        raise ModelError('Each [[fuv]] needs a parameter, such as parameter = "theta1".')
    return ModelFile(path, table)


@checks_keywords
def write_starter_model(path: FilePath) -> None:
    """Write a commented model file to edit.

    Args:
        path: The file to create. An existing one is never replaced.

    Returns:
        None.

    Raises:
        OutputError: The file exists or cannot be written.

    Example:
        >>> popnoise.write_starter_model("starter.toml")
        >>> popnoise.FeasibleSet.from_toml("starter.toml").outputs
        ('first', 'second')
    """
    try:
        with Path(path).open("xb") as file:
            file.write(files(__package__).joinpath("starter.toml").read_bytes())
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}. Choose another name.") from error
