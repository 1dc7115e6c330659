"""Each gene's noise, free of depth and sampling; docs/theory/allele-counts.md derives it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from popnoise.data.values import Integers
from popnoise.errors import SmallSampleError
from popnoise.genes.allele_counts import AlleleCounts
from popnoise.genes.memory_budget import require_memory
from popnoise.moments.influence import TINY, Errors
from popnoise.moments.intervals import Variances
from popnoise.results import Floats, Mask
from popnoise.spelling import option

FOLDS = 50  # of cells, each of which the jackknife leaves out in turn
STEPS = 4  # weights rest on a gene's mean, rounded to so many steps a doubling
FEWEST_GENES = 50  # in effect, for size factors
BYTES_PER_GENE_FOLD = 180  # the 11 sums, and the jackknife's temporary arrays
MIN_SIZE_SHARE = 1e-3  # keeps the size factor positive in a cell that has no other gene
TAIL = 1.3  # how far upper limits allow for an unseen tail; from simulation
WEIGHTS = np.array([[0, 1 / 2, -1], [1 / 4, -1 / 4, 0]])
"""Intrinsic and extrinsic noise from the variances of the sum and the difference, and sampling."""


def depths(counts: AlleleCounts, totals: Floats) -> tuple[Floats, Floats, float]:
    """Return the size factors, each gene's coefficient in them, and the effective gene count."""
    means = totals.sum(axis=0) / len(counts.rows)
    if (votes := float(np.sum(means / (1 + means)))) < FEWEST_GENES:
        raise SmallSampleError(
            f"Size factors from the matrix need {FEWEST_GENES} well expressed genes, and it has "
            f"{votes:.0f} in effect. Give each cell's depth with {option('--size-factors')}."
        )
    coefficients = 1 / (1 + means)
    found = np.zeros(len(counts.rows))
    for block in counts.blocks():
        found[block.cells] += sum(own @ coefficients[block.genes] for own in block.alleles)
    return found, coefficients, votes


def _weight(expected: Floats) -> Floats:
    return (expected / (1 + expected)) ** 2


def fold_sums(
    counts: AlleleCounts, sizes: Floats, coefficients: Floats, means: Floats, usable: Mask
) -> Floats:
    """The weighted sums that `_terms` needs: 11 × folds × usable genes.

    A gene's count times its entry in `coefficients` is its own part in `sizes`, which is left out.
    """
    genes, folds = int(usable.sum()), min(FOLDS, len(sizes))
    fold: Integers = np.argsort(np.argsort(sizes, kind="stable")) % folds  # whatever their order
    steps, step = np.unique(np.rint(STEPS * np.log2(means[usable])), return_inverse=True)
    levels = 2 ** (steps / STEPS)
    task = f"Estimating the noise of {genes:,} genes"
    require_memory(BYTES_PER_GENE_FOLD * folds * genes, task)
    sums = np.zeros((11, folds, genes))
    # Genes on one step have the same weights, so sums over all cells cost nothing per gene.
    by_level = np.array(
        [
            [np.bincount(fold, w), np.bincount(fold, w * w)]
            for w in (_weight(sizes * x) for x in levels)
        ]
    )
    sums[:2] = by_level[step].transpose(1, 2, 0)
    gene_levels, coefficients = levels[step], coefficients[usable]
    for fold_index, cells, entries in _iterate_folds(counts, usable, fold):
        gene, x, y = entries.indices.astype(np.intp), entries.data.real, entries.data.imag
        level, full_size = gene_levels[gene], np.repeat(sizes[cells], np.diff(entries.indptr))
        size = np.maximum(full_size - coefficients[gene] * (x + y), MIN_SIZE_SHARE * full_size)
        scale = (level / (1 + level * size)) ** 2  # the weight over the squared size
        weight, full_weight = scale * size**2, _weight(level * full_size)
        terms = [weight - full_weight, weight**2 - full_weight**2]
        for count in (x, y):
            sampling = scale * count
            terms += [sampling * size, sampling * count, sampling, sampling * weight]
        terms.append(scale * x * y)
        for row, term in zip(sums[:, fold_index], terms, strict=True):
            row += np.bincount(gene, term, genes)
    return sums


def _iterate_folds(
    counts: AlleleCounts, usable: Mask, fold: Integers
) -> Iterator[tuple[int, Integers, Any]]:
    """Yield (fold, cells, their counts) for each block and fold, so that sums stay in cache.

    The counts are a CSR array of cells × usable genes, with the second allele as imaginary part.
    """
    cell_indices, gene_indices = np.arange(len(counts.rows)), np.cumsum(usable) - usable
    for block in counts.blocks():
        first, second = block.alleles
        both = first + 1j * second  # one sparsity pattern for both alleles
        if not usable.all():
            both = both[:, np.flatnonzero(usable[block.genes])]
        indices = both.indices + int(gene_indices[block.genes][0])
        both = sparse.csr_array((both.data, indices, both.indptr), (both.shape[0], usable.sum()))
        cells = cell_indices[block.cells]
        for fold_index in np.unique(fold[cells]):
            rows = np.flatnonzero(fold[cells] == fold_index)
            yield fold_index, cells[rows], both[rows]


def _terms(sums: Floats) -> Floats:
    """The variances of the normalised alleles' sum and difference, and sampling's part in each."""
    weight, squared = sums[:2]
    unbiased = 1 / (1 - squared / weight**2)
    spread, sampling = 0.0, 0.0
    for total, squares, own, own_weighted in (sums[2:6], sums[6:10]):
        per_square = weight / total**2
        spread = spread + squares * per_square - 1
        sampling = sampling + (own - own_weighted / weight) * per_square
    shared = 2 * (sums[10] * weight / (sums[2] * sums[6]) - 1)
    return np.array([spread + shared, spread - shared, sampling / 2]) * unbiased


def compute_depth_inflation(terms: Floats, means: Floats, usable: Mask) -> Floats:
    """Return the factor by which size factors from the matrix scale each gene's second moments.

    To first order it is 1 + Var ε. Here ε is the size factor's relative error: the weighted mean
    of the relative deviations of all other genes.

    Args:
        terms: The result of `_terms` for the usable genes.
        means: The mean count of one allele, for all genes.
        usable: Which genes have `terms`.
    """
    total_means = 2 * means
    weights = total_means / (1 + total_means)
    weights /= weights.sum()
    variances = np.maximum(terms[0], 0) / 4
    # Genes without estimates get Poisson variance, and the median of the others' remainder.
    remainder = max(np.median(variances - terms[2] / 2), 0)
    others = ~usable & (means > 0)
    error_variance = weights[usable] ** 2 @ variances
    error_variance += weights[others] ** 2 @ (remainder + 1 / total_means[others])
    own_weights = weights[usable]
    return 1 + (error_variance - own_weights**2 * variances) / (1 - own_weights) ** 2


@dataclass(frozen=True)
class GeneMoments:
    """Arrays have the two components along their first axis, and genes along the last."""

    variances: Variances
    noise: Floats
    left_out: Floats
    """The noise without each fold in turn."""
    effective_cells: Floats
    offsets: Floats
    """The part of `noise` that is not in `variances`: the correction for the size factors."""

    @classmethod
    def of(cls, sums: Floats, depth_genes: tuple[Floats, Mask] | None = None) -> Self:
        """`depth_genes` is (means, usable) of all genes, if they gave the size factors."""
        whole, folds = sums.sum(axis=1), sums.shape[1]
        values = _terms(whole)
        others = np.stack([_terms(whole - sums[:, fold]) for fold in range(folds)], axis=1)
        offsets = np.zeros((2, values.shape[1]))
        if depth_genes is not None:
            # Second moments are inflated: intrinsic noise, and 1 + extrinsic noise.
            inflation = compute_depth_inflation(values, *depth_genes)
            values /= inflation
            others /= inflation
            offsets[1] = 1 / inflation - 1
        values = np.maximum(values, 1e-12)
        relative = ((others - others.mean(axis=1, keepdims=True)) / values[:, None]).T
        covariance = (1 - 1 / folds) * relative.mT @ relative
        own = np.diagonal(covariance, axis1=1, axis2=2)
        errors = Errors(covariance, own**2 / (folds - 1))
        # Sampling has no long tail, so only the rest of each variance is allowed one.
        beyond_sampling = np.maximum(1 - 2 * values[2] / values, 0).T
        variances = Variances(values.T, WEIGHTS, errors, TAIL * own * beyond_sampling)
        left_out = np.tensordot(WEIGHTS, others, 1) + offsets[:, None]
        noise = WEIGHTS @ values + offsets
        return cls(variances, noise, left_out, whole[0] ** 2 / whole[1], offsets)

    @property
    def folds(self) -> int:
        return self.left_out.shape[1]

    @property
    def poisson(self) -> Floats:
        return self.variances.values[:, 2]

    @property
    def positive_parts(self) -> Floats:
        """Each component before anything is subtracted from it."""
        return np.maximum(WEIGHTS, 0) @ self.variances.values.T

    @property
    def correlation(self) -> Floats:
        """Of the two alleles, against the mean of their variances."""
        total, difference, _ = self.variances.values.T
        return (total - difference) / np.maximum(total + difference, TINY)


def jackknife_error(left_out: Floats) -> Any:
    """The standard error, from the estimates without each fold, which lie along the second axis."""
    return np.sqrt(left_out.shape[1] - 1) * left_out.std(axis=1)
