"""From a table of cells to each group's outputs and errors, as a model file's [data] says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from popnoise.bias import require_accepted
from popnoise.data.dataset import Dataset, Group, group_name
from popnoise.data.files import open_table
from popnoise.data.gates import parse_gates
from popnoise.data.signals import read_signals
from popnoise.data.table import Table
from popnoise.data.values import Integers, Label
from popnoise.errors import DataError, ModelError, require_choice
from popnoise.formulas import Formula, parse
from popnoise.identify.estimated.triangles import matrices
from popnoise.identify.naming import Names
from popnoise.identify.output_gates import is_truncation_material
from popnoise.identify.outputs import LinearModel
from popnoise.identify.random_effects import (
    check_shrinkage,
    find_variance_columns,
    is_centered,
    validate_phi_columns,
)
from popnoise.options import Reading
from popnoise.remarks import FORMS, Remark
from popnoise.results import Floats, Source

DATA_KEYS = ("columns", "errors", "estimates")


@dataclass(frozen=True)
class Population:
    """One group of cells, as `MeasuredSet.from_cells` takes it."""

    arguments: dict[str, Any]
    labels: dict[str, Label] = field(default_factory=dict)
    read: int | None = None
    left_out: dict[str, int] = field(default_factory=dict)
    notes: Sequence[Remark] = ()
    warnings: Sequence[Remark] = ()

    @property
    def name(self) -> str:
        return group_name(self.labels)


def read_populations(
    source: Source, model: LinearModel, keys: Mapping[str, Any], reading: Reading
) -> tuple[list[Population], Dataset]:
    table = open_table(source, None, reading.decimal)
    outputs = model.output_axis.names
    logged = [name in model.logged for name in outputs]
    columns = _parse_output_columns(keys, outputs, table)
    errors = [_formula(text, table) for text in _error_texts(keys, len(outputs))]
    signals, extras = _list_names(columns), _list_names(errors)
    shrunken = keys.get("estimates") == "shrunken"
    variance_columns = {}
    if not shrunken:
        variance_columns = find_variance_columns(table, signals)
    extras = list(dict.fromkeys([*extras, *variance_columns.values()]))
    dataset = read_signals(table, signals, extras, reading)
    gate_warnings = [warning for warning in dataset.warnings if warning.code == "gate-on-output"]
    ungated = {}
    if gate_warnings:
        ungated = _read_ungated_groups(table, signals, reading, gate_warnings)

    def build_population(group: Group) -> Population:
        values = dict(zip(signals, group.signals, strict=True)) | group.extras
        cells = _computed(columns, values, group.rows)
        arguments: dict[str, Any] = {
            "cells": pd.DataFrame(cells, group.rows, list(outputs)),
            "cluster": group.cluster,
            "centered": any(map(is_centered, columns, logged, strict=True)),
        }
        if errors:
            arguments["errors"] = matrices(_computed(errors, values, group.rows))
            arguments["shrunken"] = shrunken
        whole = ungated.get(group_name(group.labels))
        if whole:
            is_removed = ~np.isin(whole.rows, group.rows)
            all_values = dict(zip(signals, whole.signals, strict=True))
            all_cells = np.column_stack([formula.compute(all_values) for formula in columns])
            if is_truncation_material(cells, all_cells[is_removed], logged):
                require_accepted(gate_warnings[0], reading.accept)
        shrinkage_warnings = check_shrinkage(values, variance_columns, reading.accept)
        notes = (*dataset.notes, *group.notes)
        warnings = (*dataset.warnings, *group.warnings, *shrinkage_warnings)
        return Population(arguments, group.labels, group.read, group.left_out, notes, warnings)

    return list(map(build_population, dataset.groups)), dataset


def _parse_output_columns(keys: Mapping[str, Any], outputs: Names, table: Table) -> list[Formula]:
    texts = keys.get("columns")
    if texts is None:
        return [Formula(name, (("name", name),)) for name in outputs]
    if not isinstance(texts, list) or len(texts) != len(outputs):
        raise ModelError(f"columns in [data] needs an entry for each of {', '.join(outputs)}.")
    columns = [_formula(text, table) for text in texts]
    if not all(formula.names for formula in columns):
        raise ModelError("Each of columns in [data] must use a column of the table.")
    return columns


def _list_names(formulas: Sequence[Formula]) -> list[str]:
    return list(dict.fromkeys(name for formula in formulas for name in formula.names))


def _read_ungated_groups(
    table: Table, signals: Sequence[str], reading: Reading, gate_warnings: Sequence[Remark]
) -> dict[str, Group]:
    """Return each group by name, as it is without the gates that `gate_warnings` name."""
    skipped = {warning.values["gate"] for warning in gate_warnings}
    gates = parse_gates(reading.keep)
    others = [str(gate) for gate in gates if str(gate) not in skipped]
    dataset = read_signals(table, signals, (), replace(reading, keep=others, saturated="keep"))
    return {group_name(group.labels): group for group in dataset.groups}


def _error_texts(keys: Mapping[str, Any], size: int) -> list[Any]:
    if ("errors" in keys) != ("estimates" in keys):
        raise ModelError(
            'In [data], errors goes with estimates = "separate" for cells fitted one by one, or '
            '"shrunken" for those of a mixed-effects fit. The two need opposite corrections.'
        )
    if (rows := keys.get("errors")) is None:
        return []
    require_choice("estimates", keys["estimates"], ("separate", "shrunken"))
    lengths = (
        [len(row) if isinstance(row, list) else 0 for row in rows] if isinstance(rows, list) else []
    )
    if lengths != list(range(1, size + 1)):
        raise ModelError(
            f"errors in [data] must be the {size} rows of a lower triangle, such as "
            '[["se_a^2"], [0, "se_b^2"]].'
        )
    return [text for row in rows for text in row]


def _formula(text: Any, table: Table) -> Formula:
    """A column, whatever characters its name has, or else a formula in columns."""
    text = str(text)
    validate_phi_columns(table, text)
    named = table.matches(text) and not text.replace(".", "").isdecimal()
    return Formula(text, (("name", text),)) if named else parse(text)


def _computed(formulas: Sequence[Formula], values: Mapping[str, Floats], rows: Integers) -> Floats:
    """A column for each formula: missing where one of its own columns is, and otherwise defined."""
    table = np.empty((len(next(iter(values.values()))), len(formulas)))
    for column, formula in zip(table.T, formulas, strict=True):
        column[:] = formula.compute(values)
        missing = np.any([np.isnan(values[name]) for name in formula.names], axis=0)
        undefined = rows[np.isnan(column) & ~missing].tolist()
        if undefined:
            raise DataError(
                f"{formula.text} is undefined in {len(undefined):,} rows "
                f"({FORMS['list'](undefined)}). Check its columns."
            )
    return table
