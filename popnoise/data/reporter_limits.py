"""Carry a detector's maximum and its saturated events through compensation and formulas."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from popnoise.data.measuring import Measurements
from popnoise.data.table import fold
from popnoise.data.values import Selection
from popnoise.detector_limits import DetectorLimits
from popnoise.results import Floats, Mask


@dataclass(frozen=True)
class ReporterLimits:
    """The limits of those reporters of a table that increase with exactly one detector's column.

    For any other, such as a ratio of two channels, a saturated value is no lower bound.
    """

    pair: tuple[str, str]
    """The reporters' names. One reporter stands as both."""
    columns: dict[str, str]
    """The detector's column, by reporter."""
    row_maxima: dict[str, Floats]
    """Each row's reporter with that column at the detector's maximum, where this is known."""
    censorable: frozenset[str]
    """The columns whose saturation only makes reporters lower bounds."""

    @classmethod
    def from_measurements(cls, cells: Measurements) -> Self:
        request = cells.request
        columns = {}
        row_maxima = {}
        for name in request.reporters:
            column, *other_columns = cells.carriers[name]
            if other_columns or not request.censorable:
                continue
            maximum = cells.detectors.maxima[column]
            if maximum == math.inf and fold(name) not in request.derived:
                columns[name] = column
                continue
            top = np.fmax.reduce(cells.detectors.signals[column])
            if top < maximum < math.inf:
                top = maximum
            at_top = cells.compute_with_constant(name, column, top)
            values = cells.numbers[name]
            if not np.all(at_top >= values, where=np.isfinite(values)):
                continue
            columns[name] = column
            if maximum < math.inf:
                row_maxima[name] = at_top
        censorable = set(columns.values())
        for name in request.signals:
            if name not in columns:
                censorable -= set(cells.carriers[name])
        pair = request.reporters[0], request.reporters[-1]
        return cls(pair, columns, row_maxima, frozenset(censorable))

    def select(self, rows: Selection, censored: Mapping[str, Mask]) -> DetectorLimits:
        """Return the limits of a group's `rows`, given which of them each column has `censored`."""
        first, second = (self._get_maximum(name, rows) for name in self.pair)
        if not censored:
            return DetectorLimits((first, second))
        uncensored = np.zeros_like(next(iter(censored.values())))
        masks = [censored.get(self.columns.get(name, ""), uncensored) for name in self.pair]
        return DetectorLimits((first, second), np.array(masks))

    def _get_maximum(self, name: str, rows: Selection) -> float:
        if name not in self.row_maxima:
            return math.inf
        maximum = float(np.fmax.reduce(self.row_maxima[name][rows], initial=math.nan))
        if math.isnan(maximum):  # no row has a value
            return math.inf
        return maximum
