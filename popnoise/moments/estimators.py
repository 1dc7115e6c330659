"""The point estimators of Fu and Pachter (sections 3 and 4). They differ only in a divisor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.errors import OptionError, require_choice
from popnoise.keywords import Options
from popnoise.results import Floats
from popnoise.spelling import option

ESTIMATORS = ("unbiased", "min-mse", "asymptotic", "elss", "min-mse-published")


@dataclass(frozen=True)
class Estimator(Options):
    """One row of the paper's Table 1.

    Args:
        estimator: "unbiased", "min-mse", "asymptotic", "elss" or "min-mse-published".
        equal_means: Assume that the reporters' means are equal, as "elss" always does.
        correlation: The true correlation, if known, for the min-MSE estimators.
    """

    estimator: str = "unbiased"
    equal_means: bool = False
    correlation: float | None = None

    def __post_init__(self) -> None:
        require_choice("--estimator", self.estimator, ESTIMATORS)
        if self.correlation is None:
            return
        if not self.estimator.startswith("min-mse"):
            raise OptionError(
                f"Only the min-MSE estimators use a known correlation, and {self.estimator!r} "
                f"does not. Choose {option('--estimator min-mse')} or leave the correlation out."
            )
        if not -1 < self.correlation < 1:
            raise OptionError(f"correlation must lie between -1 and 1, not {self.correlation}.")

    @property
    def key(self) -> dict[str, Any]:
        """The columns that name this estimator in a table."""
        return {"estimator": self.estimator, "equal_means": self.about_zero}

    @property
    def about_zero(self) -> bool:
        """Whether the reporters' differences are squared without centring them."""
        return bool(self.equal_means) or self.estimator == "elss"

    def divisors(self, n: Any, correlation: Any) -> tuple[Any, Any]:
        """The paper's a for intrinsic and for extrinsic noise."""
        n = np.asarray(n, float)
        rho = np.asarray(correlation if self.correlation is None else self.correlation, float)
        terms = n - 1 + self.about_zero  # independent squares in the intrinsic sum
        if self.estimator == "unbiased":
            return terms, n - 1
        if self.estimator in ("asymptotic", "elss"):
            return n, n
        with np.errstate(divide="ignore"):
            extrinsic, odds = n + 1 / rho**2, rho / (1 - rho)
        if self.estimator == "min-mse":
            return terms + 2, extrinsic
        general = (2 * n**3 - 7 * n + 6 + odds * (odds + 2 * (2 - n))) / (2 * n * (n - 1))
        return terms + 2 if self.about_zero else general, extrinsic - 1 / n

    def __call__(self, cells: Cells) -> tuple[Floats, Floats]:
        """Intrinsic and extrinsic noise."""
        moments, n = cells.moments, cells.moments.n
        squares, products = (n - 1) * moments.difference / 2, (n - 1) * moments.shared
        if self.about_zero:
            squares = squares + n * np.subtract(*cells.normalized_means) ** 2 / 2
        a_intrinsic, a_extrinsic = self.divisors(n, cells.sample.moments.correlation)
        return squares / a_intrinsic / cells.scale, products / a_extrinsic / cells.scale


def every_estimator(correlation: float | None = None) -> list[Estimator]:
    """The general estimators, then those that assume equal means, as ELSS does."""
    return [
        Estimator(name, equal_means, correlation if name.startswith("min-mse") else None)
        for equal_means in (False, True)
        for name in ESTIMATORS
        if equal_means or name != "elss"
    ]


def components(intrinsic: Floats, extrinsic: Floats) -> dict[str, Floats]:
    """The five reported quantities, from the two that determine them (section 6.3)."""
    total = intrinsic + extrinsic
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "intrinsic": intrinsic,
            "extrinsic": extrinsic,
            "total": total,
            "extrinsic_fraction": extrinsic / total,
            "extrinsic_ratio": extrinsic / intrinsic,
        }
