"""Columns made by arithmetic on others."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from popnoise.data.table import fold
from popnoise.data.values import Label, Labels, typed_label
from popnoise.errors import DataError, OptionError
from popnoise.formulas import Formula, definition, parse
from popnoise.results import Floats
from popnoise.spelling import option_name

MOST_STEPS = 10_000  # of a formula, once the derived columns in it are written out
SURVEYED = 5000

type Derived = Mapping[str, Formula]
"""By folded name. Each uses only a table's own columns and its file's labels."""


def definitions(derive: str | Iterable[str] | Mapping[str, str] | None) -> list[tuple[str, str]]:
    if isinstance(derive, Mapping):
        return [(str(name), str(text)) for name, text in derive.items()]
    found = []
    for text in [derive] if isinstance(derive, str) else derive or ():
        name, formula = definition(str(text))
        if not name:
            raise OptionError(
                f"{option_name('--derive')} takes NAME = FORMULA, such as "
                f"'c = total - background * area', not {text!r}."
            )
        found.append((name, formula))
    return found


def written_out(pairs: Iterable[tuple[str, str]]) -> Derived:
    """A formula may use the columns that were derived before it, and may replace one."""
    found: dict[str, Formula] = {}
    for name, text in pairs:
        parts = [
            found[fold(step[1])].steps if step[0] == "name" and fold(step[1]) in found else [step]
            for step in parse(text).steps
        ]
        if sum(map(len, parts)) > MOST_STEPS:
            raise OptionError(f"Written out, {name} takes over {MOST_STEPS:,} steps. Simplify it.")
        found[fold(name)] = Formula(text, tuple(step for part in parts for step in part))
    return found


def sources(name: str, derived: Derived, labels: Collection[str]) -> list[str]:
    """The columns that a name rests on. `labels` are folded."""
    if (formula := derived.get(fold(name))) is None:
        return [name]
    return [each for each in formula.names if fold(each) not in labels]


def computed(
    name: str, formula: Formula, columns: Mapping[str, Floats], labels: Mapping[str, Label | None]
) -> tuple[Floats, int]:
    """A derived column, and in how many rows it is undefined though its own columns are not."""
    values: dict[str, Floats | float] = {}
    for each in formula.names:
        if fold(each) not in labels:
            values[each] = columns[each]
            continue
        label = labels[fold(each)]
        if not isinstance(
            number := typed_label(label) if isinstance(label, str) else label, int | float
        ):
            raise DataError(f"{name} needs a number for {each}, and this file's is {label!r}.")
        values[each] = float(number)
    length = len(next(iter(columns.values())))
    column = np.array(np.broadcast_to(formula.compute(values), length), float)
    if (undefined := ~np.isfinite(column)).any():
        column[undefined] = np.nan
        for own in values.values():
            undefined &= ~np.isnan(own)
    return column, int(undefined.sum())


def main_source(values: Floats, candidates: Mapping[str, Floats]) -> str:
    """The column that a derived reporter follows most closely: its signal."""
    some = slice(None, None, len(values) // SURVEYED + 1)

    def likeness(name: str) -> float:
        pair = np.array([values[some], candidates[name][some]])
        pair = pair[:, np.isfinite(pair).all(axis=0)]
        varies = pair.size and np.ptp(pair, axis=1).all()
        return float(np.corrcoef(pair)[0, 1]) if varies else -1

    return max(candidates, key=likeness)


def as_labels(values: Floats) -> Labels:
    found, codes = np.unique(values, return_inverse=True)
    labels = [None if np.isnan(x) else int(x) if x.is_integer() else x for x in found.tolist()]
    return Labels(codes, labels)
