"""The paper's model, with each cell's mean and variance integrated out.

M ~ N(mean, mean_sd²), Σ² is log-normal and independent of M, and C, Y ~ N(M, Σ²). Given Σ², a
cell's average is N(mean, mean_sd² + Σ²/2) and its difference is independently N(0, 2Σ²). The
integral over Σ² is a quadrature.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import stats
from scipy.special import log_ndtr, log_softmax, logsumexp, softmax

from popnoise.cells.prepared import Cells
from popnoise.errors import OptionError
from popnoise.moments.estimators import components
from popnoise.posterior.fitted_model import ParameterDraws, count_draws, rotate_cells, select_draws
from popnoise.posterior.mixture.grid import find_cell_bins
from popnoise.results import Floats

if TYPE_CHECKING:
    import pymc as pm

    from popnoise.posterior.models.priors import Priors

MAX_CELL_COUNT = 10_000
PARAMETERS = ("mean", "mean_sd", "average_variance", "variance_spread")
# The trapezoidal rule in the normal score of log Σ². An outlying cell's integrand is narrow and far
# from zero, where Gauss-Hermite nodes would be sparse.
NODE_SCORES, NODE_STEP = np.linspace(-7, 7, 41, retstep=True)
NODE_LOG_WEIGHTS = log_softmax(-(NODE_SCORES**2) / 2)
VARIANCE_PRIOR_LOG_SD = 1.5
SPREAD_PRIOR_SHAPE = 2
SPREAD_PRIOR_RATE = 3
MAX_CELL_DRAW_COUNT = 1000  # behind each cell's credible limits
CELL_BLOCK_LENGTH = 25
CURVE_POINT_COUNT = 60
CURVE_QUANTILES = (0.01, 0.99)


@dataclass(frozen=True, eq=False)
class NormalModel:
    """The normal model of one set of cells. It implements `FittedModel`."""

    cells: Cells
    sample_mean: float
    """Of the cells' averages. This and the next two fields scale the default priors."""
    reporter_sd: float
    half_difference_variance: float

    @classmethod
    def from_cells(cls, cells: Cells) -> Self:
        _require_supported(cells)
        moments = cells.sample.moments
        return cls(
            cells,
            sample_mean=float(np.mean(cells.sample.means)),
            reporter_sd=math.sqrt((moments.first + moments.second) / 2),
            half_difference_variance=float(moments.difference / 2),
        )

    @classmethod
    def from_dataset(cls, cells: Cells, dataset: xr.Dataset) -> Self:
        return cls(cells, **{str(name): float(dataset[name]) for name in dataset.data_vars})

    def to_dataset(self) -> xr.Dataset:
        return xr.Dataset({name: value for name, value in vars(self).items() if name != "cells"})

    def build(self, priors: "Priors | None") -> "pm.Model":
        import pymc as pm

        from popnoise.posterior.models.priors import register

        log_variance = np.log(self.half_difference_variance)
        defaults = {
            "mean": pm.Normal.dist(self.sample_mean, self.reporter_sd),
            "mean_sd": pm.HalfNormal.dist(2 * self.reporter_sd),
            "average_variance": pm.LogNormal.dist(log_variance, VARIANCE_PRIOR_LOG_SD),
            "variance_spread": pm.Gamma.dist(SPREAD_PRIOR_SHAPE, SPREAD_PRIOR_RATE),
        }
        with pm.Model(model=None) as model:
            values = register(defaults, priors)
            mean, mean_sd, variance, spread = values.values()
            pm.CustomDist(
                "cells",
                pm.math.stack([mean, 0.0]),  # of the average and the difference
                mean_sd,
                variance,
                spread,
                logp=_build_log_density,
                random=_draw_cells,
                signature="(2),(),(),()->(2)",
                observed=np.column_stack(rotate_cells(self.cells)),
            )
            for name, value in self.compute_deterministics(values).items():
                pm.Deterministic(name, value)
        return model

    def compute_deterministics(self, draws: Mapping[str, Any]) -> dict[str, Any]:
        """`draws` may hold NumPy arrays or PyTensor variables."""
        scale: Any = 1.0
        if self.cells.scaled or self.cells.by_mean:
            scale = self.cells.scale * (draws["mean"] / self.sample_mean) ** 2
        intrinsic = draws["average_variance"] / scale
        epsilon = intrinsic**2 * np.expm1(draws["variance_spread"] ** 2)
        return components(intrinsic, draws["mean_sd"] ** 2 / scale) | {"epsilon": epsilon}

    def compute_log_prior(self, draws: ParameterDraws) -> dict[str, Floats]:
        median_variance = self.half_difference_variance
        defaults = {
            "mean": stats.norm(self.sample_mean, self.reporter_sd),
            "mean_sd": stats.halfnorm(scale=2 * self.reporter_sd),
            "average_variance": stats.lognorm(VARIANCE_PRIOR_LOG_SD, scale=median_variance),
            "variance_spread": stats.gamma(SPREAD_PRIOR_SHAPE, scale=1 / SPREAD_PRIOR_RATE),
        }
        return {name: prior.logpdf(draws[name]) for name, prior in defaults.items()}

    def simulate_cells(
        self, draws: ParameterDraws, cell_count: int, rng: Generator
    ) -> tuple[Floats, Floats]:
        mean, mean_sd, variance, spread = _get_columns(draws)
        return simulate_normal_cells(mean, mean_sd, variance, spread, (len(mean), cell_count), rng)

    def get_cell_categories(self) -> NDArray[np.intp]:
        return np.arange(len(self.cells.first))

    def compute_log_likelihood(
        self, draws: ParameterDraws, cell_indices: NDArray[np.intp]
    ) -> Floats:
        edges = np.array(find_cell_bins(self.cells, cell_indices))
        # Many cells share the limits of their average, up to rounding error.
        rounded = np.round(edges[:2] / self.reporter_sd, 10) * self.reporter_sd
        average_edges, average_indices = np.unique(rounded, axis=1, return_inverse=True)
        rows = []
        for mean, mean_sd, variance, spread in zip(*_get_columns(draws), strict=True):
            variances = compute_variances(variance, spread, NODE_SCORES)
            average_sd = np.sqrt(mean_sd**2 + variances / 2)
            average = _compute_log_mass(average_edges - mean, average_sd)
            difference = _compute_log_mass(edges[2:], np.sqrt(2 * variances))
            joint = NODE_LOG_WEIGHTS + average[average_indices] + difference
            rows.append(logsumexp(joint, axis=1))
        return np.array(rows)

    def summarize_cells(self, draws: ParameterDraws, level: float) -> Floats:
        step = math.ceil(count_draws(draws) / MAX_CELL_DRAW_COUNT)
        thinned = select_draws(draws, slice(None, None, step))
        average, difference = rotate_cells(self.cells)
        rng = np.random.default_rng(0)  # a posterior always gives the same table
        tables = []
        for start in range(0, len(average), CELL_BLOCK_LENGTH):
            block = slice(start, start + CELL_BLOCK_LENGTH)
            tables.append(_summarise_block(thinned, average[block], difference[block], level, rng))
        return np.vstack(tables)

    def compute_variance_curve(self, draws: ParameterDraws) -> tuple[Floats, Floats]:
        """The curve is constant, since Σ² is independent of M."""
        average, _ = rotate_cells(self.cells)
        lowest, highest = np.quantile(average, CURVE_QUANTILES)
        means = np.linspace(lowest, highest, CURVE_POINT_COUNT)
        return means, np.outer(draws["average_variance"], np.ones(CURVE_POINT_COUNT))


def _require_supported(cells: Cells) -> None:
    limitations = {
        "needs two reporters": cells.single,
        "has no dark cells, so it cannot select the expressing ones": (
            cells.dark is not None or cells.signal is not None
        ),
        "cannot remove a background": cells.blank is not None,
        "treats cells as independent, so it cannot honour clusters": cells.cluster is not None,
        "cannot treat saturated values as censored": cells.censored is not None,
        f"takes at most {MAX_CELL_COUNT:,} cells, not {cells.first.shape[-1]:,}": (
            cells.first.shape[-1] > MAX_CELL_COUNT
        ),
    }
    for limitation, applies in limitations.items():
        if applies:
            raise OptionError(f"The normal model {limitation}. Use the default model.")


def _get_columns(draws: ParameterDraws) -> list[Floats]:
    """Return the draws of `PARAMETERS`, each with shape (draws, 1)."""
    return [draws[name][:, np.newaxis] for name in PARAMETERS]


def compute_variances(variance: Any, spread: Any, scores: Floats) -> Any:
    """Return Σ² at normal `scores`. This and the next function take NumPy or PyTensor arrays."""
    return variance * np.exp(spread * scores - spread**2 / 2)


def _compute_node_log_density(deviation: Any, difference: Any, mean_sd: Any, variances: Any) -> Any:
    """Return a cell's log density jointly with each node. `deviation` is average − `mean`."""
    average_variance = mean_sd**2 + variances / 2
    constant = NODE_LOG_WEIGHTS - 0.5 * np.log(8 * np.pi**2 * average_variance * variances)
    return constant - deviation**2 * (0.5 / average_variance) - difference**2 * (0.25 / variances)


def _build_log_density(value: Any, location: Any, mean_sd: Any, variance: Any, spread: Any) -> Any:
    import pymc as pm

    deviations = value - location
    variances = compute_variances(variance[..., None], spread[..., None], NODE_SCORES)
    log_density = _compute_node_log_density(
        deviations[..., :1], deviations[..., 1:], mean_sd[..., None], variances
    )
    return pm.math.logsumexp(log_density, axis=-1, keepdims=False)


def _draw_cells(
    location: Floats,
    mean_sd: Floats,
    variance: Floats,
    spread: Floats,
    rng: Generator,
    size: tuple[int, ...],
) -> Floats:
    cells = simulate_normal_cells(location[..., 0], mean_sd, variance, spread, size, rng)
    return np.stack(cells, axis=-1)


def simulate_normal_cells(
    mean: Floats,
    mean_sd: Floats,
    variance: Floats,
    spread: Floats,
    shape: tuple[int, ...],
    rng: Generator,
) -> tuple[Floats, Floats]:
    """Return averages and differences of that `shape`, to which the parameters broadcast."""
    variances = compute_variances(variance, spread, rng.standard_normal(shape))
    average = rng.normal(mean, np.sqrt(mean_sd**2 + variances / 2))
    return average, rng.normal(0, np.sqrt(2 * variances))


def _compute_log_mass(edges: Floats, sds: Floats) -> Floats:
    """Return the log probability of each interval (rows) under each centred normal (columns)."""
    # Reflected into the lower tail, where the distribution function keeps its precision.
    lower, upper = np.where(edges[0] > 0, -edges[::-1], edges)
    log_lower = log_ndtr(lower[:, np.newaxis] / sds)
    log_upper = log_ndtr(upper[:, np.newaxis] / sds)
    return log_upper + np.log(-np.expm1(log_lower - log_upper))


def _summarise_block(
    draws: ParameterDraws, average: Floats, difference: Floats, level: float, rng: Generator
) -> Floats:
    """Draw each cell's Σ² and then its M, once for each draw of the parameters."""
    mean, mean_sd, variance, spread = _get_columns(draws)
    deviation = average - mean
    node_variances = compute_variances(variance, spread, NODE_SCORES)[:, np.newaxis]
    log_density = _compute_node_log_density(
        deviation[..., np.newaxis],
        difference[:, np.newaxis],
        mean_sd[..., np.newaxis],
        node_variances,
    )
    probabilities = softmax(log_density, axis=-1)  # with shape (draws, cells, nodes)
    node_gains = mean_sd[..., np.newaxis] ** 2 / (
        mean_sd[..., np.newaxis] ** 2 + node_variances / 2
    )
    expected_means = mean + deviation * np.vecdot(probabilities, node_gains)
    expected_variances = np.vecdot(probabilities, node_variances)

    uniforms = rng.random((*deviation.shape, 1))
    node_indices = np.count_nonzero(probabilities.cumsum(axis=-1)[..., :-1] < uniforms, axis=-1)
    # A node stands for all the scores within half a step of it.
    scores = NODE_SCORES[node_indices] + NODE_STEP * rng.uniform(-0.5, 0.5, deviation.shape)
    variances = compute_variances(variance, spread, scores)
    gains = mean_sd**2 / (mean_sd**2 + variances / 2)
    means = rng.normal(mean + gains * deviation, np.sqrt(gains * variances / 2))

    limits = [(1 - level) / 2, (1 + level) / 2]
    columns = [expected_means.mean(axis=0), *np.quantile(means, limits, axis=0)]
    columns += [expected_variances.mean(axis=0), *np.quantile(variances, limits, axis=0)]
    return np.column_stack(columns)
