"""Random effects of clusters, which carry the sampled clusters' noise over to all clusters.

Each cluster has four effects: on its mean average, on its mean difference, and on the logarithms
of its extrinsic and intrinsic noise. Their contrasts between clusters are observed.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.cells.sample import Sample
from popnoise.posterior.mixture.array_backend import Array, Backend
from popnoise.posterior.mixture.parameters import Parameter
from popnoise.results import Floats

SIZE_GROUP_RATIO = 1.5
"""Clusters whose sizes lie within this ratio share one sum of squares."""
EXCESS_KURTOSIS = 0.5
"""Of effects that scale with their cluster's mean. It makes their variance less certain."""
EFFECT_SDS = (
    Parameter("cluster_mean_sd", "HalfNormal", 0, 1),
    Parameter("cluster_difference_sd", "HalfNormal", 0, 1),
    Parameter("cluster_extrinsic_sd", "HalfNormal", 0, 0.5),
    Parameter("cluster_intrinsic_sd", "HalfNormal", 0, 0.5),
)
"""The first two are in SDs of the cells' averages and differences."""


@dataclass(frozen=True, eq=False)
class ClusterEffects:
    """Arrays have a row for each effect, and a column for each group of clusters."""

    parameters: tuple[Parameter, ...]
    loadings: Floats
    """How the effects' variances add up in each row."""
    contrast_counts: Floats
    sums_of_squares: Floats
    sampling_variances: Floats
    weights: Floats
    """Each group's fraction of the cells."""
    weighted_squares: Floats
    """Each group's contribution to the variance between the sampled clusters."""
    independent_share: float
    """The part of the effects on the difference that does not come from opposite effects."""
    error_scale: float
    """The SD of a mean over the cells, per unit SD of the clusters."""
    variances: Floats
    """The sample's variances of the average and the difference, in the units of the noise."""
    references: Floats
    """The sample's extrinsic and intrinsic noise, bounded away from zero."""

    @property
    def is_single(self) -> bool:
        return len(self.loadings) == 2

    def compute_contrast_variances(self, xp: Backend, values: Mapping[str, Array]) -> Array:
        """Return the variances that the effects add to the contrasts, along the last axis."""
        sds = [values[parameter.name] for parameter in self.parameters[: len(self.loadings)]]
        return xp.stack(sds, axis=-1) ** 2 @ self.loadings.T

    def compute_extrinsic_noise(
        self, xp: Backend, values: Mapping[str, Array], sampled_noise: Array
    ) -> Array:
        """Return the noise of all clusters, given that of the sampled ones."""
        sampled_variances = self._compute_sampled_variances(xp, values)
        sampled_between = sampled_variances[..., 0] * self.variances[0]
        if not self.is_single:
            opposite_variance = (1 - self.independent_share) * values["cluster_difference_sd"] ** 2
            excess_variance = opposite_variance - sampled_variances[..., 1]
            sampled_between += excess_variance * self.variances[1] / 4
        within = sampled_noise * xp.clip(1 - sampled_between / self.references[0], 0, np.inf)
        between = values["cluster_mean_sd"] ** 2 * self.variances[0]
        score = values["cluster_error"][..., 0]
        within, between = self._add_error(
            xp, within, between, values["cluster_extrinsic_sd"], score
        )
        return within + between

    def split_intrinsic_noise(
        self, xp: Backend, values: Mapping[str, Array], sampled_noise: Array
    ) -> tuple[Array, Array]:
        """Return the noise within and between all clusters, given that of the sampled ones."""
        sampled_variances = self._compute_sampled_variances(xp, values)
        sampled_between = sampled_variances[..., 1] * self.variances[1] / 2
        within = sampled_noise * xp.clip(1 - sampled_between / self.references[1], 0, np.inf)
        between = values["cluster_difference_sd"] ** 2 * self.variances[1] / 2
        score = values["cluster_error"][..., 1]
        return self._add_error(xp, within, between, values["cluster_intrinsic_sd"], score)

    def _add_error(
        self, xp: Backend, within: Array, between: Array, log_sd: Array, score: Array
    ) -> tuple[Array, Array]:
        """Add the sampling error of log noise, whose SD between clusters is `log_sd`."""
        error = self.error_scale * score
        between_sd = xp.sqrt(log_sd**2 + EXCESS_KURTOSIS)
        return within * xp.exp(log_sd * error), between * xp.exp(between_sd * error)

    def _compute_sampled_variances(self, xp: Backend, values: Mapping[str, Array]) -> Array:
        """Return the expected variance of each effect among the sampled clusters."""
        variances = self.compute_contrast_variances(xp, values)[..., None]
        reliability = variances / (variances + self.sampling_variances)
        uncertainty = self.sampling_variances * self.weights * (1 - self.error_scale**2)
        return (reliability**2 * self.weighted_squares + reliability * uncertainty).sum(axis=-1)


def summarize_clusters(cells: Cells) -> ClusterEffects | None:
    if cells.cluster is None:
        return None
    sample = cells.sample
    first, second = sample.centred()
    deviations = np.array([(first + second) / 2, first - second])
    variances = np.maximum(deviations.var(axis=1), 1e-300)
    is_present = sample.cluster_sizes > 0
    sizes = sample.cluster_sizes[is_present]
    weights = sizes / sample.n

    means, within = _analyse_variance(sample, deviations / np.sqrt(variances)[:, None])
    between = np.maximum(1 - within, 0) * variances
    extrinsic_floor = between[1] / 4 + variances[1] / np.sqrt(sample.n)
    references = np.maximum(
        [cells.moments.shared, cells.moments.difference / 2],
        [extrinsic_floor, variances[1] / 2 / np.sqrt(sample.n)],
    )
    references = np.maximum(references, 1e-300)
    influences = _compute_influences(cells, references) / references[:, None]
    noise_means, noise_within = _analyse_variance(sample, influences)
    # The squares of normal effects on the means vary too, which the first two rows account for.
    explained = np.array([2 * between[0] ** 2 + between[1] ** 2 / 8, between[1] ** 2 / 2])
    explained = explained / references / references

    # Independent effects on the two reporters move the average too, and opposite ones do not.
    allowance = np.exp(4 / np.sqrt(len(sizes) - 1))
    smallest = variances[0] / sample.n * np.sqrt(len(sizes))
    independent_share = min(4 * allowance * (between[0] + smallest) / (between[1] + 1e-300), 1)

    rows = [0, 1, 2, 3]
    if cells.single:
        rows = [0, 2]
    means = np.vstack([means, noise_means])[rows]
    cluster_variances = np.outer([*within, *noise_within], 1 / sizes)
    cluster_variances[2:] += explained[:, None]
    cluster_variances = np.maximum(cluster_variances[rows], 1e-12)
    loadings = np.eye(4)
    loadings[0, 1] = independent_share * variances[1] / 4 / variances[0]

    groups = np.unique(np.floor(np.log(sizes) / np.log(SIZE_GROUP_RATIO)), return_inverse=True)[1]
    order = np.argsort(-sizes, kind="stable")
    if np.count_nonzero(groups == groups.max()) == 1:  # the largest cluster has no contrast
        groups[order[0]] = groups[order[1]]
    membership = np.eye(groups.max() + 1)[groups]
    contrasts, contrast_variances = _compute_contrasts(means[:, order], cluster_variances[:, order])
    contrast_membership = membership[order[1:]]
    contrast_counts = contrast_membership.sum(axis=0)

    parameters = [EFFECT_SDS[row] for row in rows]
    parameters.append(Parameter("cluster_error", "Normal", 0, 1, len(rows) // 2))
    if not cells.single:
        parameters.append(Parameter("cluster_difference_trend", "Normal", 1.5, 0.8))
    return ClusterEffects(
        parameters=tuple(parameters),
        loadings=loadings[np.ix_(rows, rows)],
        contrast_counts=contrast_counts,
        sums_of_squares=np.maximum(contrasts**2 @ contrast_membership, 1e-12),
        sampling_variances=contrast_variances @ contrast_membership / contrast_counts,
        weights=weights @ membership,
        weighted_squares=(weights * means**2) @ membership,
        independent_share=float(independent_share),
        error_scale=float(np.linalg.norm(weights)),
        variances=variances / cells.scale,
        references=references / cells.scale,
    )


def _analyse_variance(sample: Sample, values: Floats) -> tuple[Floats, Floats]:
    """Return each row's centred cluster means, and its variance within clusters."""
    values = values - values.mean(axis=1, keepdims=True)
    is_present = sample.cluster_sizes > 0
    sizes = sample.cluster_sizes[is_present]
    means = sample.by_cluster(values)[:, is_present] / sizes
    within_sums = np.vecdot(values, values) - means**2 @ sizes
    # One cell's worth of the total variance keeps this defined when all clusters are single cells.
    return means, (within_sums + values.var(axis=1)) / (sample.n - len(sizes) + 1)


def _compute_influences(cells: Cells, references: Floats) -> Floats:
    """Return each cell's influence on the covariance, and on half the difference's variance."""
    first, second = cells.sample.centred()
    influences = np.array([first * second, (first - second) ** 2 / 2])
    if cells.scaled or cells.by_mean:
        first_mean, second_mean = cells.normalized_means
        influences -= np.outer(references, first / first_mean + second / second_mean)
    if cells.by_mean:
        influences[1] -= (first - second) * (cells.moments.first - cells.moments.second) / 2
    return influences


def _compute_contrasts(means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return Helmert's orthonormal contrasts of the columns, and their sampling variances."""
    counts = np.arange(1, means.shape[1])
    preceding_means = np.cumsum(means, axis=1)[:, :-1] / counts
    preceding_variances = np.cumsum(variances, axis=1)[:, :-1] / counts**2
    factors = counts / (counts + 1)
    contrasts = np.sqrt(factors) * (means[:, 1:] - preceding_means)
    return contrasts, factors * (variances[:, 1:] + preceding_variances)
