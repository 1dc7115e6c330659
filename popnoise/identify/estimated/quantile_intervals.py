"""A bound's interval, from its values at draws of Σy."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from popnoise.display import Section, number, span
from popnoise.errors import DataError
from popnoise.identify.infinities import spelt_out
from popnoise.remarks import Remark, records
from popnoise.results import Floats, Interval, Result

INTERVALS = "Bounds, with the uncertainty of the output covariance"
RANK_ROUNDING = 1e-9  # keeps rounding in a level such as 0.95 from moving a whole rank


@dataclass(frozen=True, repr=False)
class MeasuredBounds(Result):
    """Bounds at the estimate of Σy, each with an interval for the uncertainty in Σy."""

    label: str
    lower: Interval[float]
    upper: Interval[float]
    level: float
    warnings: Sequence[Remark] = ()

    def to_dict(self) -> dict[str, Any]:
        return spelt_out(asdict(self) | records((), self.warnings))

    def to_frame(self) -> pd.DataFrame:
        return pd.json_normalize(asdict(self) | {"warnings": " ".join(self.warnings)}, sep="_")

    def sections(self) -> Sequence[Section]:
        return [interval_table([self], warnings=self.warnings)]


def interval_table(results: Sequence[MeasuredBounds], **remarks: Sequence[str]) -> Section:
    name = f"{results[0].level * 100:g}% interval"
    rows = [[result.label, *_texts(result.lower), *_texts(result.upper)] for result in results]
    header = ["", "least", name, "greatest", name]
    return Section(INTERVALS, header, rows, **remarks)


def mark_point_estimates(sections: Sequence[Section]) -> list[Section]:
    """Return `sections` with a note under each table that its figures have no intervals."""
    marked = list(sections)
    for index, section in enumerate(sections):
        if section.rows:
            marked[index] = replace(section, notes=[*section.notes, Remark("point-estimates")])
    return marked


def _texts(end: Interval[float]) -> tuple[str, str]:
    return number(end.value), span(end.lower, end.upper)


def tail_rank(level: float, draws: int) -> int:
    """The order statistic that leaves at most the stated probability in each tail."""
    if not (rank := math.floor((1 - level) / 2 * (draws + 1) + RANK_ROUNDING)):
        needed = math.ceil(2 / (1 - level) - 1 - RANK_ROUNDING)
        raise DataError(
            f"There are {draws} draws of the output covariance, and a {level:g} interval needs "
            f"{needed}. Give more draws."
        )
    return rank


def interval(
    value: float, draws: Floats, level: float, widest: tuple[float, float], resampled: bool
) -> Interval[float]:
    """A draw that is NaN could lie anywhere within `widest`.

    `resampled` cells repeat the bias of the estimate, so the interval reaches further against it.
    """
    lows, highs = (np.sort(np.where(np.isnan(draws), end, draws)) for end in widest)
    ranks = np.full(2, tail_rank(level, count := len(draws)))
    if resampled:
        bias = special.ndtri(
            ((draws < value).sum() - (draws > value).sum()) / (count + 1) / 2 + 0.5
        )
        tails = special.ndtr(special.ndtri((1 - level) / 2) + 2 * bias * np.array([1, -1]))
        ranks = np.clip(np.floor(tails * (count + 1) + RANK_ROUNDING), 1, ranks).astype(int)
    low, high = float(lows[ranks[0] - 1]), float(highs[-ranks[1]])
    return Interval(value, min(low, value), max(high, value))
