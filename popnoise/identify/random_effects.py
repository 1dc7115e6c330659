"""Columns of random effects in the output of NONMEM, Monolix and nlmixr2."""

import math
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from popnoise.bias import is_material, require_accepted
from popnoise.data.table import Table
from popnoise.errors import DataError
from popnoise.formulas import Formula
from popnoise.remarks import Remark
from popnoise.results import Floats

# PHI is not among them: it includes the typical value MU, if the model defines one.
RANDOM_EFFECT_NAME = re.compile(r"ETA\(\d+\)|ETA?\d+|eta[_.].+", re.IGNORECASE)
PHI_FILE_COLUMN = re.compile(r"\b(ETA|PHI|ETC|PHC)\((\d+)(,\d+)?\)", re.IGNORECASE)
VARIANCE_PREFIXES = {"ETA": "ETC", "PHI": "PHC"}


def is_centered(formula: Formula, logged: bool) -> bool:
    """Return whether `formula` is made of random effects, with no typical value added to them."""
    if not all(map(RANDOM_EFFECT_NAME.fullmatch, formula.names)):
        return False
    return bool(formula.compute(dict.fromkeys(formula.names, 0.0)) == float(logged))


def validate_phi_columns(table: Table, text: str) -> None:
    """Refuse a formula `text` that names a column of a .phi file, if `table` has other ones."""
    names = [match[0] for match in PHI_FILE_COLUMN.finditer(text)]
    missing = [name for name in names if not table.matches(name)]
    present = list(filter(PHI_FILE_COLUMN.fullmatch, table.columns))
    if missing and present:
        raise DataError(
            f"{table.source} has no column {missing[0]}. It has {', '.join(present)}. "
            "NONMEM writes ETA and ETC after FOCE, but PHI and PHC after SAEM, IMP, ITS and BAYES. "
            "Use the file's names in columns and errors under [data]. PHI is MU + ETA, so its "
            "variance includes the effect of any covariate in MU."
        )


def find_variance_columns(table: Table, names: Sequence[str]) -> dict[str, str]:
    """Return the column of conditional variances for each of `names` that has one in `table`."""
    found = {}
    for match in filter(None, map(PHI_FILE_COLUMN.fullmatch, names)):
        prefix = VARIANCE_PREFIXES.get(match[1].upper())
        column = f"{prefix}({match[2]},{match[2]})"
        if prefix and table.matches(column):
            found[match[0]] = column
    return found


def check_shrinkage(
    values: Mapping[str, Floats], variance_columns: Mapping[str, str], accept: Collection[str]
) -> list[Remark]:
    """Refuse shrunken estimates that the model does not declare as such, if that matters."""
    for name, column in variance_columns.items():
        complete = np.isfinite(values[name] + values[column])
        if not complete.any():
            continue
        bias = values[column][complete].mean()
        variance = values[name][complete].var() + bias
        if is_material(bias, variance * math.sqrt(2 / complete.sum())):
            remark = Remark("shrinkage-ignored", name=name, column=column, share=bias / variance)
            return [require_accepted(remark, accept)]
    return []
