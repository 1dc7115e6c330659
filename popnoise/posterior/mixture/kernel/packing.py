"""A model's arrays in the layout that the kernel reads."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from popnoise.posterior.mixture.clusters import ClusterEffects
from popnoise.posterior.mixture.edges import COLUMN_COUNT
from popnoise.posterior.mixture.kernel.layout import KernelData
from popnoise.posterior.mixture.likelihood import CellLikelihood
from popnoise.posterior.mixture.observations import Observations
from popnoise.posterior.mixture.parameters import Parameter
from popnoise.posterior.mixture.reporters import CLASS_COUNT
from popnoise.results import Floats


def pack_data(
    likelihood: CellLikelihood,
    clusters: ClusterEffects | None,
    priors: Sequence[Parameter],
    softplus_scales: Mapping[str, float] | None = None,
) -> KernelData:
    """`softplus_scales` names the parameters that have a softplus coordinate."""
    design = likelihood.design
    quadrature = likelihood.quadrature
    tables = quadrature.tables
    all_class_count = tables.columns.shape[1]
    dark_row_count = len(likelihood.observations.blank_counts)

    rows, levels = quadrature.row_indices.T
    row_block_targets = [
        levels * CLASS_COUNT,
        rows * all_class_count + tables.window_starts[levels],
    ]
    rows, classes = quadrature.column_indices.T
    column_block_targets = [rows * all_class_count + classes, rows * COLUMN_COUNT]
    counts = likelihood.observations.counts
    is_empty = counts == 0
    is_empty[:dark_row_count] = False
    category_order = np.argsort(is_empty, kind="stable")
    entries, fractions = _list_entries(likelihood.observations, category_order)
    occupied_count = np.count_nonzero(~is_empty)

    loadings = np.zeros(0)
    cluster_terms = np.zeros(0)
    if clusters is not None:
        loadings = clusters.loadings
        effects = np.arange(len(loadings))[:, None]
        columns = clusters.contrast_counts, clusters.sums_of_squares, clusters.sampling_variances
        cluster_terms = np.stack(np.broadcast_arrays(effects, *columns), axis=-1)

    prior_rows = []
    for prior in priors:
        softplus_scale = (softplus_scales or {}).get(prior.name, 0)
        row = prior.family == "HalfNormal", prior.location, prior.sd, softplus_scale
        prior_rows += [row] * prior.element_count
    return KernelData(
        constants=[
            tables.step,
            design.anchor_index,
            all_class_count,
            dark_row_count,
            occupied_count,
        ],
        design_matrix=design.matrix.T,
        design_offset=design.offset,
        level_widths=design.level_widths,
        tail_distances=design.tail_distances,
        mean_outlier_shape=design.mean_outlier_shape,
        variance_outlier_shape=design.variance_outlier_shape,
        support=likelihood.observations.support,
        category_counts=counts[category_order],
        dispersion_weights=design.dispersion_weights[category_order],
        shape_offsets=design.shape_offsets[category_order],
        entry_fractions=fractions,
        cluster_loadings=loadings,
        cluster_terms=cluster_terms,
        prior_rows=prior_rows,
        features=design.features,
        row_blocks=quadrature.row_blocks,
        column_blocks=quadrature.column_blocks,
        row_block_targets=np.transpose(row_block_targets),
        column_block_targets=np.transpose(column_block_targets),
        entries=entries,
    )


def _list_entries(
    observations: Observations, category_order: NDArray[np.intp]
) -> tuple[NDArray[np.intp], Floats]:
    """Return pairs of a reordered category and a bin, and the bin's fraction in the category."""
    groups, censored_bins = np.nonzero(observations.censored_fractions)
    censored_categories = observations.bin_categories[-1] + 1 + groups
    categories = np.concatenate([observations.bin_categories, censored_categories])
    bins = np.concatenate([np.arange(len(observations.support)), censored_bins])
    censored_fractions = observations.censored_fractions[groups, censored_bins]
    fractions = np.concatenate([observations.uncensored_fractions, censored_fractions])
    return np.column_stack([np.argsort(category_order)[categories], bins]), fractions
