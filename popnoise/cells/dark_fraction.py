"""Estimate the fraction of non-expressing (dark) cells from a two-component mixture.

A dark cell's score is distributed as the blank's. An expressing cell's is the blank's plus a
Box-Cox normal signal, a family that spans the normal, gamma and log-normal shapes. The histogram
is fitted by generalised least squares; see docs/theory/raw-measurements.md.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from popnoise.results import Floats

BLANK_QUANTILES = (0.03, 0.12, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)
SIGNAL_QUANTILES = (0.002, 0.01, 0.03, 0.07, 0.15, 0.25, 0.4, 0.55, 0.7, 0.85, 0.95)
"""The brightest cells share one bin, because the upper tail says nothing about dark cells."""
MAX_SIGNAL_QUANTILES = (0.95, 0.4, 0.15)
"""Where that bin starts in successive fits. A signal with several modes fits only in its lowest."""
MIN_BIN_COUNT = 5
GRID_SPACING = 0.05  # of the blank's support, on the asinh scale of its standardised scores
POWER_PRIOR_MEAN, POWER_PRIOR_SD = 0.4, 0.5  # 0 is log-normal, about 1/3 gamma, and 1 normal
PARAMETER_BOUNDS = ([-0.5, -3, -4, -1], [0.999, 30, 1.5, 2])
"""Of the dark fraction, ln(median), ln(scale) and the Box-Cox power."""
REWEIGHTING_COUNT = 2
DERIVATIVE_STEP = 1e-6
UNRESOLVED_ERROR = 0.5
"""The relative error of the fitted fraction of signals within one SD of the blank from zero."""
MAX_UNRESOLVED_FRACTION = 0.15  # with more such signals, dark and dim cells form a continuum
REFIT_P_VALUE, MISFIT_P_VALUE = 0.02, 1e-5
RESIDUAL_RIDGE = 0.05  # added to the variance of standardised residuals, which the fit can absorb

type IndexArray = NDArray[np.intp]


@dataclass(frozen=True)
class BinnedInfluence:
    """Each cell's centred influence on some statistics, which depends only on the cell's bin."""

    by_bin: Floats
    """A row for each statistic, and a column for each bin."""
    bins: IndexArray

    def get_columns(self, block: slice) -> Floats:
        return self.by_bin.take(self.bins[block], axis=1)


@dataclass(frozen=True)
class ControlVariates:
    """The fit's residuals within the blank's range, standardised to at most unit variance.

    They show how the dark cells differ from the blank by chance. Regressing an estimate on them
    removes most of that difference from it.
    """

    values: Floats
    cell_influence: BinnedInfluence
    blank_influence: BinnedInfluence


@dataclass(frozen=True)
class DarkFraction:
    """The estimate as a linear statistic, so that its error can be propagated."""

    cell_weights: Floats
    """Their mean is the estimate. They average 1 in dark cells and 0 in expressing cells."""
    blank_influence: Floats
    """The influence of each cell of the blank on the estimate."""
    model_error: float
    """The standard error that the assumed shape of the signal's distribution adds."""
    p_value: float
    """Of the chi-squared test of the mixture."""
    controls: ControlVariates

    @property
    def fits(self) -> bool:
        return self.p_value > MISFIT_P_VALUE


@dataclass(frozen=True)
class _Mixture:
    """Bin probabilities as a function of the parameters, given the blank's distribution."""

    edges: Floats
    support: Floats
    """The blank's scores, merged on a fine grid."""
    masses: Floats
    blank_count: int

    def compute_signal_kernel(self, parameters: Floats) -> Floats:
        """Return an expressing cell's bin probabilities, in a column for each `support` value."""
        from scipy.special import exprel, ndtr

        _, log_median, log_scale, power = parameters
        relative = (self.edges[:, None] - self.support) / np.exp(log_median)
        logs = np.log(np.maximum(abs(relative), 1e-12))
        transformed = logs * exprel(power * logs)
        # Bickel and Doksum's extension to negative values, which a normal signal can have.
        negative = -transformed - 2 / max(power, 1e-9)
        if power <= 0:
            negative = np.full_like(logs, -np.inf)
        cumulative = ndtr(np.where(relative > 0, transformed, negative) / np.exp(log_scale))
        return np.diff(cumulative, axis=0, prepend=0, append=1)

    def compute_kernel(self, parameters: Floats) -> Floats:
        """Return the same for a cell of the mixture."""
        kernel = (1 - parameters[0]) * self.compute_signal_kernel(parameters)
        bins = np.searchsorted(self.edges, self.support)
        kernel[bins, np.arange(len(bins))] += parameters[0]
        return kernel

    def predict_frequencies(self, parameters: Floats) -> Floats:
        return self.compute_kernel(parameters) @ self.masses

    def compute_whitening(self, kernel: Floats, cell_variances: Floats) -> Floats:
        """Return the matrix that standardises residuals for the error of both samples."""
        deviations = kernel - (kernel @ self.masses)[:, None]
        of_blank = (deviations * self.masses) @ deviations.T / self.blank_count
        return np.linalg.inv(np.linalg.cholesky(np.diag(cell_variances) + of_blank))

    def compute_cell_variances(self, parameters: Floats, cell_count: int) -> Floats:
        """Return each frequency's Poisson variance. Half a count allows for an empty bin."""
        expected = np.maximum(self.predict_frequencies(parameters), 0)
        unseen = 1 / cell_count**2 + (parameters[0] / self.blank_count) ** 2
        return expected / cell_count + unseen / 2


def estimate_dark_fraction(
    scores: Floats,
    blank_scores: Floats,
    clusters: IndexArray | None = None,
    blank_clusters: IndexArray | None = None,
) -> DarkFraction | None:
    """Return the fit, or None if the scores do not determine the parameters."""
    center, spread = blank_scores.mean(), blank_scores.std()
    if spread <= 0:
        return None
    scores = (scores - center) / spread
    blank_scores = (blank_scores - center) / spread
    latest: DarkFraction | None = None
    for max_quantile in MAX_SIGNAL_QUANTILES:
        dark = _fit_mixture(scores, blank_scores, clusters, blank_clusters, max_quantile)
        if dark is None:
            break
        if latest is not None:
            if latest.fits and not dark.fits:  # with fewer bins, the optimiser can diverge
                break
            # The shape is in doubt, and the change between fits measures the effect of that.
            change = dark.cell_weights.mean() - latest.cell_weights.mean()
            dark = replace(dark, model_error=float(np.hypot(dark.model_error, change)))
        latest = dark
        if dark.p_value > REFIT_P_VALUE:
            break
    return latest


def _fit_mixture(
    scores: Floats,
    blank_scores: Floats,
    clusters: IndexArray | None,
    blank_clusters: IndexArray | None,
    max_quantile: float,
) -> DarkFraction | None:
    """Fit standardised scores, with one bin for the signal above `max_quantile`."""
    from scipy.special import chdtrc

    initial = _initialize_parameters(scores, blank_scores)
    edges = _choose_edges(scores, blank_scores, initial[0], max_quantile)
    if len(edges) < len(initial):
        return None
    bins = np.searchsorted(edges, scores)
    observed = np.bincount(bins, minlength=len(edges) + 1) / len(scores)
    mixture, support_index = _build_mixture(edges, blank_scores)

    parameters = initial
    for _ in range(REWEIGHTING_COUNT):
        cell_variances = mixture.compute_cell_variances(parameters, len(scores))
        parameters = _fit_parameters(mixture, observed, cell_variances, parameters)

    unresolved_fraction = _compute_unresolved_fraction(parameters)
    if unresolved_fraction > MAX_UNRESOLVED_FRACTION:
        return None
    unresolved_error = UNRESOLVED_ERROR * (1 - parameters[0]) * unresolved_fraction

    kernel = mixture.compute_kernel(parameters)
    whitening = mixture.compute_whitening(kernel, cell_variances)
    expected = mixture.predict_frequencies(parameters)
    steps = parameters + DERIVATIVE_STEP * np.eye(len(parameters))
    jacobian = np.array([mixture.predict_frequencies(step) - expected for step in steps]).T
    design = np.vstack([whitening @ jacobian / DERIVATIVE_STEP, [0, 0, 0, 1 / POWER_PRIOR_SD]])
    if np.linalg.matrix_rank(design) < len(parameters):
        return None
    pseudoinverse = np.linalg.pinv(design)
    sensitivity = pseudoinverse[0]
    bin_weights = sensitivity[:-1] @ whitening
    bin_weights += parameters[0] - bin_weights @ observed

    design_effect = max(
        _estimate_design_effect(np.eye(len(observed)), bins, clusters, whitening),
        _estimate_design_effect(kernel, support_index, blank_clusters, whitening),
    )
    chi_squared = np.sum((whitening @ (observed - expected)) ** 2) / design_effect
    # Cholesky whitening is sequential, so the first residuals involve only the lowest bins.
    low_count = np.searchsorted(edges, np.quantile(blank_scores, BLANK_QUANTILES[-1])) + 1
    projection = (np.eye(len(design)) - design @ pseudoinverse)[:low_count, :-1]
    variance = projection @ projection.T + RESIDUAL_RIDGE * np.eye(low_count)
    transform = np.linalg.solve(np.linalg.cholesky(variance), projection @ whitening)
    controls = ControlVariates(
        values=transform @ (observed - expected),
        cell_influence=BinnedInfluence(transform - (transform @ observed)[:, None], bins),
        blank_influence=BinnedInfluence(transform @ (expected[:, None] - kernel), support_index),
    )
    return DarkFraction(
        cell_weights=bin_weights[bins],
        blank_influence=(bin_weights @ (expected[:, None] - kernel))[support_index],
        model_error=float(np.hypot(sensitivity[-1], unresolved_error)),
        p_value=float(chdtrc(len(edges) - 3, chi_squared)),
        controls=controls,
    )


def _initialize_parameters(scores: Floats, blank_scores: Floats) -> Floats:
    """Take the cells below the blank's median as dark, and match the others' two moments."""
    median = np.median(blank_scores)
    dark = min(np.mean(scores <= median) / np.mean(blank_scores <= median), 0.98)
    mean = max(scores.mean() / (1 - dark), 0.5)
    squared_cv = max((np.mean(scores**2) - 1) / (1 - dark) / mean**2 - 1, 0.02)
    log_variance = np.log1p(squared_cv)
    parameters = [dark, np.log(mean) - log_variance / 2, np.log(log_variance) / 2, 0.2]
    return np.clip(parameters, *PARAMETER_BOUNDS)


def _choose_edges(scores: Floats, blank_scores: Floats, dark: float, max_quantile: float) -> Floats:
    """Return quantiles of both components, without those that would leave a bin nearly empty."""
    ordered = np.sort(scores)
    blank_edges = np.quantile(blank_scores, BLANK_QUANTILES)
    # The expressing cells' distribution function, by subtracting the dark cells'.
    in_blank = np.searchsorted(np.sort(blank_scores), ordered, "right") / len(blank_scores)
    in_sample = np.arange(1, len(ordered) + 1) / len(ordered)
    cumulative = (in_sample - dark * in_blank) / (1 - dark)
    cumulative = np.minimum.accumulate(cumulative[::-1])[::-1]
    quantiles = [quantile for quantile in SIGNAL_QUANTILES if quantile <= max_quantile]
    signal_edges = ordered[np.searchsorted(cumulative, quantiles)]
    candidates = np.unique([*blank_edges, *signal_edges[signal_edges > blank_edges[-1]]])
    cell_ranks = np.searchsorted(ordered, candidates, "right")
    edges, previous_rank = [], 0
    for edge, rank in zip(candidates, cell_ranks, strict=True):
        has_cells = min(rank - previous_rank, len(ordered) - rank) >= MIN_BIN_COUNT
        if has_cells or edge in blank_edges:
            edges.append(edge + 1e-9)  # keeps tied scores on one side despite rounding
            previous_rank = rank
    return np.array(edges)


def _build_mixture(edges: Floats, blank_scores: Floats) -> tuple[_Mixture, IndexArray]:
    """Return the mixture, and the index of each blank cell in its `support`."""
    grid_index = np.floor(np.arcsinh(blank_scores) / GRID_SPACING)
    # Both terms rise with the score, so no merged value straddles an edge.
    keys = grid_index + np.searchsorted(edges, blank_scores)
    _, support_index, counts = np.unique(keys, return_inverse=True, return_counts=True)
    support = np.bincount(support_index, blank_scores) / counts
    return _Mixture(edges, support, counts / len(blank_scores), len(blank_scores)), support_index


def _fit_parameters(
    mixture: _Mixture, observed: Floats, cell_variances: Floats, initial: Floats
) -> Floats:
    from scipy.optimize import least_squares

    def compute_residuals(parameters: Floats) -> Floats:
        # With fixed weights, the blank's sampling error would attenuate the dark fraction.
        kernel = mixture.compute_kernel(parameters)
        whitening = mixture.compute_whitening(kernel, cell_variances)
        residuals = whitening @ (kernel @ mixture.masses - observed)
        return np.append(residuals, (parameters[3] - POWER_PRIOR_MEAN) / POWER_PRIOR_SD)

    return least_squares(compute_residuals, initial, bounds=PARAMETER_BOUNDS, ftol=1e-4).x


def _compute_unresolved_fraction(parameters: Floats) -> float:
    """Signals near zero look like dark cells, so only the assumed shape gives their number."""
    noiseless = _Mixture(np.array([-1.0, 1.0]), np.zeros(1), np.ones(1), 1)
    return float(noiseless.compute_signal_kernel(parameters)[1, 0])


def _estimate_design_effect(
    kernel: Floats, columns: IndexArray, clusters: IndexArray | None, whitening: Floats
) -> float:
    """Return the factor by which `clusters` inflate the variance of the residuals, at least 1."""
    if clusters is None:
        return 1.0
    frequencies = np.bincount(columns, minlength=kernel.shape[1]) / len(columns)
    deviations = whitening @ (kernel - (kernel @ frequencies)[:, None])
    clustered = np.array([np.bincount(clusters, row[columns]) for row in deviations])
    independent = len(columns) * np.sum(deviations**2 @ frequencies)
    # The test statistic varies most along the leading eigenvector, so that one sets the scale.
    leading = np.linalg.norm(clustered, 2) ** 2
    return max(float((np.sum(clustered**2) + leading) / independent), 1.0)
