"""The small types that every kind of result is made of."""

import math
import os
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from popnoise.display import Displayable
from popnoise.keywords import checks_keywords

if TYPE_CHECKING:
    import pandas as pd

type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type FilePath = str | os.PathLike[str]
type Source = FilePath | pd.DataFrame

FORMAT_VERSION = 1
"""Written into every stored JSON and CSV file. Posteriors' netCDF files have their own version."""


@dataclass(frozen=True)
class Interval[T: (float, Floats)]:
    """An estimate and its interval. The fields are arrays when the input had leading axes."""

    value: T
    lower: T
    upper: T


@checks_keywords
class Saveable:
    """What every result can do. One that is a table has `to_frame` as well."""

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON holds it. An infinite or undefined number becomes None."""
        return plain(self)

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        """Write the result to one file.

        Args:
            path: A name that ends in .json for `to_dict`, or in .csv for `to_frame`.
            overwrite: Whether to replace a file of that name.

        Raises:
            OutputError: The file exists, cannot be written, or has another ending.
        """
        from popnoise.writing import save_result

        save_result(self, path, overwrite)


class Result(Displayable, Saveable):
    """A result that prints itself as tables."""


def plain(value: Any) -> Any:
    """`value` as strict JSON holds it: lists for arrays, and None for NaN and infinities."""
    if type(value) in (str, int, bool):  # most of a large document
        return value
    if type(value) is float:
        return value if math.isfinite(value) else None
    if is_dataclass(value) and not isinstance(value, type):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
