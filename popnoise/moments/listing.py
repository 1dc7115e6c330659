"""A result that is one table: estimators side by side, their theory, or subsamples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from popnoise.display import Section, number
from popnoise.remarks import Remark, records
from popnoise.results import Result, plain

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Listing(Result):
    """Rows of named values."""

    title: str
    rows: Sequence[dict[str, Any]]
    keys: Sequence[str]
    """The columns that identify a row."""
    shown: Sequence[str]
    """The columns that are printed after the keys; `to_frame` has them all."""
    notes: Sequence[Remark] = ()
    warnings: Sequence[Remark] = ()

    def sections(self) -> Sequence[Section]:
        columns = [*self.keys, *self.shown]
        rows = [[_text(row[column]) for column in columns] for row in self.rows]
        header = [column.replace("_", " ") for column in columns]
        return [Section(self.title, header, rows, self.notes, self.warnings)]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(list(self.rows)).set_index(list(self.keys))

    def to_dict(self) -> dict[str, Any]:
        return plain({"rows": self.rows} | records(self.notes, self.warnings))


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return number(value, 4) if isinstance(value, float) else str(value)
