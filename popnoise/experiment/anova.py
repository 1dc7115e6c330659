"""One-way analysis of variance within strata, for several scores at once."""

from dataclasses import dataclass

import numpy as np

from popnoise.data.design_columns import combine_codes
from popnoise.data.values import Integers
from popnoise.results import Floats

FALSE_REFUSAL_RATE = 0.002
"""The significance level of one check in a whole run, shared among its columns and groups."""


@dataclass(frozen=True)
class LevelEffects:
    """Sums of squares with a row for each score and a column for each stratum."""

    between: Floats
    within: Floats
    between_freedom: Floats
    within_freedom: Floats

    def select_scores(self, rows: slice) -> "LevelEffects":
        freedoms = self.between_freedom, self.within_freedom
        return LevelEffects(self.between[rows], self.within[rows], *freedoms)

    def compute_stratum_p_values(self) -> Floats:
        """Return the F test's p-value in each stratum, with Bonferroni's factor for the scores."""
        from scipy.special import fdtrc

        is_testable = (self.between_freedom > 0) & (self.within_freedom > 0)
        with np.errstate(all="ignore"):
            ratios = self.between / self.between_freedom / (self.within / self.within_freedom)
            p_values = fdtrc(self.between_freedom, self.within_freedom, ratios)
        p_values = np.where(is_testable & ~np.isnan(p_values), p_values, 1)
        return len(p_values) * p_values.min(axis=0)

    def compute_p_value(self) -> float:
        """Return the p-value against no effect in any stratum: in one of them, or in all."""
        single = self.compute_stratum_p_values()
        pooled = self._pool_strata().compute_stratum_p_values()
        return 2 * float(min(len(single) * single.min(), pooled[0]))

    def compute_z_score(self) -> float:
        """Return the largest standardised Kruskal-Wallis statistic.

        Merging or splitting the true levels both lower it, so it ranks candidate partitions.
        """
        pooled = self._pool_strata()
        freedom = pooled.between_freedom[0]
        if not freedom:
            return 0.0
        statistic = self.compute_explained_shares().max() * (freedom + pooled.within_freedom[0])
        return float((statistic - freedom) / np.sqrt(2 * freedom))

    def compute_explained_shares(self) -> Floats:
        """Return each score's R²."""
        between, within = self.between.sum(axis=1), self.within.sum(axis=1)
        return between / np.maximum(between + within, np.finfo(float).tiny)

    def _pool_strata(self) -> "LevelEffects":
        is_split = self.between_freedom > 0
        fields = self.between, self.within, self.between_freedom, self.within_freedom
        return LevelEffects(*(x[..., is_split].sum(axis=-1, keepdims=True) for x in fields))


def analyse_variance(
    scores: Floats, strata: Integers, levels: Integers, clusters: Integers | None = None
) -> LevelEffects:
    """Split each row of `scores` between and within `levels`, separately in each of the `strata`.

    With `clusters`, the observations are the means of each cluster within each level.
    """
    levels = combine_codes(strata, levels)
    if clusters is not None:
        units = combine_codes(levels, clusters)
        scores = np.array([np.bincount(units, row) for row in scores]) / np.bincount(units)
        strata, levels = _get_parents(units, strata), _get_parents(units, levels)
    level_strata = _get_parents(levels, strata)
    level_sizes, stratum_sizes = np.bincount(levels), np.bincount(strata)
    between, total = [], []
    for row in scores:
        centred = row - (np.bincount(strata, row) / np.maximum(stratum_sizes, 1))[strata]
        between.append(np.bincount(level_strata, np.bincount(levels, centred) ** 2 / level_sizes))
        total.append(np.bincount(strata, centred**2))
    level_counts = np.bincount(level_strata).astype(float)
    within = np.maximum(np.subtract(total, between), 0)
    between_freedom = np.maximum(level_counts - 1, 0)
    return LevelEffects(np.array(between), within, between_freedom, stratum_sizes - level_counts)


def _get_parents(children: Integers, parents: Integers) -> Integers:
    """Return the parent code of each child code, given both for each row."""
    mapping = np.zeros(children.max() + 1, np.int64)
    mapping[children] = parents
    return mapping
