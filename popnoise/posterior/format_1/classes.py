"""Classes of cells: the fixed building blocks of format 1's mixture model.

With normal reporters, a cell's average (C + Y) / 2 ~ N(M, Σ²/2) and its difference
C − Y ~ N(0, 2Σ²) are independent. Within a class M is normal and Σ² is fixed, so the cell
integrates out in closed form.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from popnoise.results import Floats


@dataclass(frozen=True, eq=False)
class Classes:
    """In class k a cell's mean is N(`mean`[k], `width`[k]²) and its variance `variance`[k]."""

    mean: Floats
    width: Floats
    variance: Floats

    @property
    def average_variance(self) -> Floats:
        """The variance of (C + Y) / 2 in each class."""
        return self.width**2 + self.variance / 2

    def log_density(self, average: Floats, squared_difference: Floats) -> Floats:
        """The log density of each cell (rows) in each class (columns)."""
        spread = self.average_variance
        return -0.5 * (
            (average[:, None] - self.mean) ** 2 / spread
            + squared_difference[:, None] / (2 * self.variance)
            + np.log(8 * np.pi**2 * spread * self.variance)
        )

    def simulate_cells(
        self, class_indices: NDArray[np.intp], rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Return an average and a difference for each entry of `class_indices`."""
        scores = rng.standard_normal((2, *class_indices.shape))
        average_sd = np.sqrt(self.average_variance)[class_indices]
        difference_sd = np.sqrt(2 * self.variance)[class_indices]
        return self.mean[class_indices] + average_sd * scores[0], difference_sd * scores[1]

    @classmethod
    def from_dataset(cls, stored: xr.DataTree | xr.DataArray) -> Self:
        return cls(*(stored[name].to_numpy() for name in ("mean", "width", "variance")))
