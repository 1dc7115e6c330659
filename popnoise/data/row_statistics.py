"""Whether a row holds a statistic of some cells, and how likely a real cell is to match as well."""

import bisect
import math
from collections.abc import Sequence

import numpy as np

from popnoise.results import Floats

ROWS_IN_FULL = 100_000
"""More cells than this are not searched for quartiles."""
ORDER_STATISTICS, SUM, STATISTICS = 5, 10, 16
"""Places in `_Column.statistics`: the end of the quantiles, the sum, and the end of all."""
CERTAIN = 1e-7
"""A sum this unlikely needs no second column."""
STALE = 0.25
"""How far a sum or an SD may have moved if cells were deleted after it was computed."""


class _Column:
    """The statistics of one column's cells, as further cells are added."""

    def __init__(self, values: Floats) -> None:
        if math.isnan(total := values.sum()):
            total = (values := values[~np.isnan(values)]).sum()
        self.n, self.sum, self.squares = len(values), float(total), float(values @ values)
        self.unit = float(last_places(values[:100]).min(initial=1))
        self.few = self.n <= ROWS_IN_FULL
        self.sorted = np.sort(values).tolist() if self.few else [values.min(), values.max()]
        self.logs = float(np.log(values).sum()) if self.few else math.nan

    def add(self, value: float) -> None:
        if not math.isnan(value):
            self.n, self.sum = self.n + 1, self.sum + value
            self.squares += value * value
            self.logs += math.log(value) if value > 0 else math.nan
            bisect.insort(self.sorted, value)

    def statistics(self) -> list[tuple[float, float, float]]:
        """Each statistic, and how far it moves by the cells' rounding and by a few deletions."""
        n, unit, values = max(self.n, 2), self.unit, self.sorted or [math.nan]
        mean, small = self.sum / n, 1.2 * unit / math.sqrt(n)
        variance = max(self.squares - self.sum * mean, 0) / (n - 1)
        sd = math.sqrt(variance)
        ordered = [(values[0], 0.0, 0.0), (values[-1], 0.0, 0.0)]
        for share in (0.25, 0.5, 0.75):
            below, part = divmod(share * (len(values) - 1), 1)
            pair = values[int(below)], values[int(below) + (part > 0)]
            between = pair[0] + part * (pair[1] - pair[0]) if self.few else math.nan
            ordered.append((between, unit / 2 * (part > 0), 0.0))
        cv, geometric = sd / (mean or math.nan), math.exp(min(self.logs / n, 700))
        return [
            *ordered,
            (mean, small, sd / math.sqrt(n)),
            (geometric, small, 0),
            (sd, small, STALE * sd),
            (sd * math.sqrt(1 - 1 / n), small, 0),
            (sd / math.sqrt(n), small, 0),
            (self.sum, n * small, STALE * abs(self.sum)),
            (variance, 2 * sd * small, 0),
            *((value, 0, 0) for value in (cv, 100 * cv, cv * cv, n)),
        ]


def last_places(values: Floats) -> Floats:
    """The last decimal place that each value shows."""
    scales = 10.0 ** np.arange(9)[:, None]
    exact = np.rint(values * scales) / scales == values
    return np.where(exact, 1 / scales, 1e-9).max(axis=0)


def rounding_of(values: Floats, places: Floats) -> Floats:
    """How far printing may have moved each value: half its last place, or its sixth digit."""
    return 0.505 * places + 5e-6 * abs(values)


def match_chances(
    columns: Sequence[Floats], cells: int, rows: int, starts: int, stale: bool = False
) -> Floats | None:
    """For each of the `rows` after the first `cells`, a real cell's chance of matching as it does.

    The axes are start, row and statistic, with NaN for no match. From start k, the first k of the
    rows count as cells. A row must match in most columns, and roughly will do if `stale`.
    None if no row matches.
    """
    chances, present = [], np.zeros((rows, 1))
    for column in columns:
        known, values = _Column(column[:cells]), column[cells : cells + rows]
        table = []
        for value in values[:starts].tolist():
            table.append(known.statistics())
            known.add(value)
        statistics, slack, drift = np.transpose(table, (2, 0, 1))[:, :, None]
        rounding = rounding_of(values, last_places(values))[:, None]
        gaps, reach = abs(values[:, None] - statistics), rounding + slack
        if stale:
            reach = np.where(gaps <= reach, reach, reach + drift)
        matches = (gaps <= reach) & np.triu(np.ones((starts, rows), bool))[..., None]
        # A 0 or a 1 is the rounded form of too many statistics.
        matches[..., ORDER_STATISTICS:] &= rounding <= 0.3 * abs(values[:, None])
        if len(columns) <= 2 and not matches.any():
            return None
        sample = column[: cells : -(-cells // ROWS_IN_FULL)]
        sample = sample[~np.isnan(sample)] if np.isfinite(sample).any() else np.zeros(1)
        spread = sample.std() or 1
        far = ((values - sample.mean()) / spread) ** 2
        rarity = (1 + far / 2) * np.where(values > 3 * abs(sample).max(), cells, 1)
        near = np.count_nonzero(abs(sample - values[:, None]) <= rounding, axis=1)
        # A minimum ties with one cell by its nature, but zeros tie for other reasons.
        ties = np.maximum(near - (values != 0), 0) / len(sample)
        # Skewed cells crowd far more closely than their SD suggests.
        window = 0.2 * abs(values)[:, None] + rounding
        crowd = np.mean(abs(sample - values[:, None]) <= window, axis=1, keepdims=True) / window
        density = np.maximum(1 / spread / rarity[:, None], crowd)
        if known.unit == 1:  # a fraction among whole numbers
            density[values % 1 > 0] /= 100
        chance = np.minimum(reach * density + ties[:, None], 1)
        chances.append(np.where(matches, chance, np.nan))
        present += ~np.isnan(values[:, None])
    matched = np.count_nonzero(~np.isnan(chances), axis=0)
    enough = matched >= np.maximum(min(2, len(columns)), present / 2)
    enough[..., SUM] |= np.any(np.less(chances, CERTAIN), axis=0)[..., SUM]
    if not enough.any():
        return None
    best = np.where(enough, np.nanprod(chances, axis=0), np.nan)
    # Tables repeat rows for many reasons, so a copy of a cell proves nothing.
    for row in np.flatnonzero(enough.any(axis=(0, 2))):
        if np.all([x[: cells + row] == x[cells + row] for x in columns], axis=0).any():
            best[:, row] = np.where(enough[:, row], 1, np.nan)
    return best
