"""Simulated cells from the hierarchical model (Fu and Pachter, section 2), with the truth."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from popnoise.cells.arrays import require_positive
from popnoise.errors import OptionError, require_choice, require_count
from popnoise.keywords import checks_keywords
from popnoise.randomness import generator
from popnoise.results import Floats, Saveable

MAX_CELLS = 200_000_000
type Shape = tuple[int, ...]
type Draw = Callable[[Generator, float, Shape], Floats]


def _normal(rng: Generator, cv2: float, shape: Shape) -> Floats:
    return rng.normal(1, math.sqrt(cv2), shape)


def _lognormal(rng: Generator, cv2: float, shape: Shape) -> Floats:
    return rng.lognormal(-math.log1p(cv2) / 2, math.sqrt(math.log1p(cv2)), shape)


def _gamma(rng: Generator, cv2: float, shape: Shape) -> Floats:
    return rng.gamma(1 / cv2, cv2, shape) if cv2 else np.ones(shape)


def _bimodal(rng: Generator, cv2: float, shape: Shape) -> Floats:
    """Off cells near a tenth of the mean, or nearer it when noise is low, and on cells above."""
    within = cv2 / (1 + cv2) / 20  # each state's own squared CV
    between = (1 + cv2) / (1 + within) - 1
    drop = min(0.9, math.sqrt(between))
    rise = between / drop if drop else 0.0
    on = rng.random(shape) * (drop + rise) < drop
    return np.where(on, 1 + rise, 1 - drop) * _gamma(rng, within, shape)


# Each draws values with mean 1 and a given squared coefficient of variation.
VARIANCES: dict[str, Draw] = {"lognormal": _lognormal, "gamma": _gamma}
MEANS: dict[str, Draw] = {"normal": _normal, **VARIANCES, "bimodal": _bimodal}
REPORTERS = ("normal", "student", "gamma", "poisson")


@dataclass(frozen=True, eq=False)
class Simulation(Saveable):
    """Simulated cells, and the truth before any `gain` or `noise_ratio` was applied."""

    first: Floats
    second: Floats
    cell_means: Floats
    cell_variances: Floats
    mean: float
    intrinsic: float
    """The population's η², as are `extrinsic` and `total`."""
    extrinsic: float

    @property
    def total(self) -> float:
        return self.intrinsic + self.extrinsic

    @property
    def extrinsic_fraction(self) -> float:
        return self.extrinsic / self.total if self.total else math.nan

    @property
    def intrinsic_variance(self) -> float:
        """The paper's σ²: intrinsic noise, unscaled."""
        return self.intrinsic * self.mean**2

    @property
    def extrinsic_variance(self) -> float:
        """The paper's σ_μ²: extrinsic noise, unscaled."""
        return self.extrinsic * self.mean**2


@checks_keywords
def simulate(
    n: int | Shape,
    *,
    mean: float = 1.0,
    intrinsic: float | None = None,
    extrinsic: float = 0.04,
    means: str = "normal",
    variances: str = "lognormal",
    variance_cv: float = 0.0,
    variance_power: int = 0,
    reporters: str = "normal",
    gain: float = 1.0,
    noise_ratio: float = 1.0,
    seed: int | Generator | None = None,
) -> Simulation:
    """Draw cells with means M ~ G and variances Σ² ~ H, and two reporters ~ F(M, Σ²) in each.

    Args:
        n: The number of cells, or a shape such as (data sets, cells).
        mean: The population's mean expression.
        intrinsic: The true intrinsic η², 0.02 unless given.
        extrinsic: The true extrinsic η².
        means: G, one of "normal", "lognormal", "gamma" and "bimodal" (on and off cells).
        variances: H, "lognormal" or "gamma".
        variance_cv: H's coefficient of variation at a given cell mean. With 0, H is constant.
        variance_power: Σ² grows as M to this power: 0, 1 or 2.
        reporters: F, one of "normal", "student" (5 degrees of freedom), "gamma" and "poisson".
            Poisson counts have Σ² = M, which fixes intrinsic noise at 1 / mean.
        gain: The second reporter's mean over the first's.
        noise_ratio: The second reporter's SD within a cell over the first's. The reporters are
            equivalent up to their units when this equals `gain`.
        seed: A number or a NumPy generator.

    Returns:
        The reporters `first` and `second`, each cell's mean and variance, and the true noise.

    Raises:
        OptionError: A value is out of range, or the chosen distributions do not go together.

    Example:
        >>> popnoise.simulate((3, 100), means="gamma", seed=1).first.shape
        (3, 100)
    """
    shape = n if isinstance(n, tuple) else (n,)
    for count in (*shape, math.prod(shape) if len(shape) > 1 else 1):
        require_count("n", count, 1, MAX_CELLS)
    require_choice("means", means, MEANS)
    require_choice("variances", variances, VARIANCES)
    require_choice("reporters", reporters, REPORTERS)
    require_count("variance_power", variance_power, 0, 2)
    require_positive(mean=mean, gain=gain, noise_ratio=noise_ratio)
    if reporters == "poisson":
        if intrinsic is not None or variance_cv or variance_power:
            raise OptionError(
                "Poisson counts set their own variance. Leave out intrinsic, variance_cv and "
                "variance_power, or choose reporters='gamma'."
            )
        intrinsic, variance_power = 1 / mean, 1
    intrinsic = 0.02 if intrinsic is None else intrinsic
    require_positive(True, intrinsic=intrinsic, extrinsic=extrinsic, variance_cv=variance_cv)
    if means == "normal" and extrinsic and (variance_power == 1 or reporters == "gamma"):
        raise OptionError(
            "This model needs positive cell means, and normal ones can be negative. "
            "Choose means='gamma', 'lognormal' or 'bimodal'."
        )

    rng = generator(seed)
    relative = MEANS[means](rng, extrinsic, shape)
    trend = relative**variance_power / (1 + extrinsic if variance_power == 2 else 1)
    cell_variances = intrinsic * mean**2 * trend * VARIANCES[variances](rng, variance_cv**2, shape)
    cell_means = mean * relative
    first, second = (_report(rng, reporters, cell_means, cell_variances) for _ in range(2))
    second = noise_ratio * second + (gain - noise_ratio) * cell_means
    return Simulation(first, second, cell_means, cell_variances, mean, intrinsic, extrinsic)


def _report(rng: Generator, family: str, means: Floats, variances: Floats) -> Floats:
    if family == "poisson":
        return rng.poisson(means).astype(float)
    if family == "gamma" and variances.all():
        return rng.gamma(means**2 / variances, variances / means)
    if family == "student":
        return means + np.sqrt(variances * 3 / 5) * rng.standard_t(5, means.shape)
    return rng.normal(means, np.sqrt(variances))
