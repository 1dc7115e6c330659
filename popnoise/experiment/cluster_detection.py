"""Columns that name tracks, lineages or fields, and become the clusters if none were given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.data.dataset import Blank, Dataset, Group
from popnoise.data.design_columns import ColumnRole, classify_column_name, combine_codes
from popnoise.data.option_text import format_option
from popnoise.data.values import Integers
from popnoise.experiment.anova import FALSE_REFUSAL_RATE, analyse_variance
from popnoise.experiment.column_survey import ColumnSurvey, encode_column
from popnoise.experiment.pooled_shares import (
    MAX_BATCH_SHARE,
    compute_pooled_shares,
    describe_shares,
)
from popnoise.independence import MIN_CLUSTERS
from popnoise.moments.intervals import variances_of
from popnoise.moments.noise import COMPONENTS
from popnoise.remarks import Remark

MIN_WIDENING = 1.12
"""A standard error that is too small by this factor lowers 95% coverage to 92%."""
MAX_KEY_LENGTH, MAX_LEADING_COLUMN_COUNT = 3, 6
MAX_ROWS_PER_TRACKED_CELL = 3

type TrialPreparation = Callable[[Group], Cells | None]
"""Prepares a group's cells without regard to row order. None if they cannot be used."""


@dataclass(frozen=True, eq=False)
class ClusterKey:
    """Columns that together may name a cluster, with the evidence in the surveyed cells."""

    names: tuple[str, ...]
    codes: Integers
    z_score: float
    p_value: float


@dataclass(frozen=True)
class ClusterChoice:
    """The columns that name the clusters, with their effects by the index of the group."""

    names: tuple[str, ...] = ()
    widenings: Mapping[int, float] = field(default_factory=dict)
    batch_shares: Mapping[int, dict[str, float]] = field(default_factory=dict)
    """Of each component, between wells, days or other units that might be conditions."""


def apply_detected_clusters(
    dataset: Dataset,
    survey: ColumnSurvey,
    prepare_trial: TrialPreparation,
    accept: Sequence[str],
    compares_groups: bool,
) -> tuple[Dataset, tuple[str, ...]]:
    """Return `dataset` with the clusters that its columns show, and the names of those columns.

    If `accept` has "column-dependent", the groups only get that warning. With `compares_groups`,
    cells that recur from group to group count too, as in the frames of a movie.
    """
    choice = _choose_key_within_groups(dataset, survey, prepare_trial)
    names, widenings = choice.names, choice.widenings
    is_accepted = "column-dependent" in accept
    if not names and compares_groups and not is_accepted:
        names = _choose_key_across_groups(survey)
    if not names:
        return dataset, ()
    column = " and ".join(names)
    advice = format_option("--cluster", *names)
    blanks = {blank: _cluster_blank(blank, names) for blank in dataset.blanks}
    groups = []
    for index, codes in enumerate(_encode_key(dataset.groups, names)):
        group, cluster_count = dataset.groups[index], len(np.unique(codes))
        values = {"column": column, "count": cluster_count, "advice": advice}
        widening = widenings.get(index, 1.0)
        if is_accepted and widening >= MIN_WIDENING:
            warning = Remark("column-dependent", widening=widening, **values)
            group = replace(group, warnings=(*group.warnings, warning))
        elif not is_accepted and cluster_count >= MIN_CLUSTERS:
            note = Remark("column-tracked", column=column, advice=advice)
            if widenings:
                note = Remark("column-clustered", widening=widening, **values)
            blank = group.blank and blanks[group.blank]
            group = replace(group, cluster=codes, blank=blank, notes=(*group.notes, note))
            if choice.batch_shares.get(index):
                parts, by = (
                    describe_shares(choice.batch_shares[index]),
                    format_option("--by", *names),
                )
                warning = Remark("batches-included", column=column, parts=parts, by=by)
                group = replace(group, warnings=(*group.warnings, warning))
        groups.append(group)
    if is_accepted:
        names = ()
    return replace(dataset, groups=tuple(groups)), names


def _choose_key_within_groups(
    dataset: Dataset, survey: ColumnSurvey, prepare_trial: TrialPreparation
) -> ClusterChoice:
    """Return the best key that widens the intervals materially, or names batches that differ.

    A further key replaces it only if the first one's clusters are dependent within the further
    one's, as tracks are within a lineage, and if that changes the intervals again.
    """
    choice = ClusterChoice()
    keys = _find_keys(survey, survey.group_indices)
    if not keys:
        return choice
    prepared = {index: prepare_trial(group) for index, group in enumerate(dataset.groups)}
    trials = {index: cells for index, cells in prepared.items() if cells}
    inner_codes = None
    for key in keys:
        if inner_codes is not None:
            effects = analyse_variance(survey.scores, survey.group_indices, key.codes, inner_codes)
            if effects.compute_p_value() > FALSE_REFUSAL_RATE:
                continue
        codes = _encode_key(dataset.groups, key.names)
        shares = {}
        if all(_may_name_batches(survey, name) for name in key.names):
            shares = {k: compute_pooled_shares(cells, codes[k]) for k, cells in trials.items()}
        largest_share = max((x for each in shares.values() for x in each.values()), default=0)
        if largest_share >= MAX_BATCH_SHARE:
            continue
        widenings = {k: _compute_widening(cells, codes[k]) for k, cells in trials.items()}
        is_wider = any(x >= MIN_WIDENING * choice.widenings.get(k, 1) for k, x in widenings.items())
        if is_wider or largest_share > 0:
            choice, inner_codes = ClusterChoice(key.names, widenings, shares), key.codes
    return choice


def _choose_key_across_groups(survey: ColumnSurvey) -> tuple[str, ...]:
    """Return the best key that names single cells, which recur from group to group."""
    for key in _find_keys(survey, np.zeros_like(survey.group_indices)):
        cluster_count = combine_codes(survey.group_indices, key.codes).max() + 1
        if len(key.codes) <= MAX_ROWS_PER_TRACKED_CELL * cluster_count:
            return key.names
    return ()


def _compute_widening(cells: Cells, codes: Integers) -> float:
    """Return the largest ratio of a component's cluster-robust standard error to its plain one."""
    clusters = combine_codes(codes[cells.used])
    if clusters.max() + 1 < MIN_CLUSTERS:
        return 1.0
    clustered = replace(cells, sample=replace(cells.sample, cluster=clusters.astype(np.intp)))
    robust, plain = (variances_of(each).standard_errors() for each in (clustered, cells))
    ratios = [float(robust[name] / plain[name]) for name in COMPONENTS if plain[name] > 0]
    return max(ratios, default=1.0)


def _find_keys(survey: ColumnSurvey, strata: Integers) -> list[ClusterKey]:
    """Return the keys with clear evidence of dependence within `strata`, the strongest first."""
    columns = survey.label_columns
    leading = [name for name in columns if _may_name_clusters(survey, name)]
    if not leading:
        return []
    codes = {name: survey.columns[name].get_cluster_codes() for name in columns}
    evaluated: dict[frozenset[str], ClusterKey] = {}

    def evaluate_key(*names: str) -> ClusterKey:
        if frozenset(names) not in evaluated:
            combined = combine_codes(*(codes[name] for name in names))
            effects = analyse_variance(survey.scores, strata, combined)
            evidence = effects.compute_z_score(), effects.compute_p_value()
            ordered = tuple(sorted(names, key=list(survey.columns).index))
            evaluated[frozenset(names)] = ClusterKey(ordered, combined, *evidence)
        return evaluated[frozenset(names)]

    keys = []
    for name in leading[:MAX_LEADING_COLUMN_COUNT]:
        key = evaluate_key(name)
        keys.append(key)
        partners = columns
        if _may_name_batches(survey, name):  # with a dose or a strain, it would hide that column
            partners = [other for other in columns if classify_column_name(other).is_sampling_unit]
        for _ in range(MAX_KEY_LENGTH - 1):
            # A cell's number may repeat in each field. The pair must beat both of its columns.
            extended = []
            for other in partners:
                if other in key.names:
                    continue
                candidate = evaluate_key(*key.names, other)
                if candidate.z_score > 1.1 * max(key.z_score, evaluate_key(other).z_score, 3):
                    extended.append(candidate)
            if not extended:
                break
            key = max(extended, key=lambda candidate: candidate.z_score)
            keys.append(key)
    threshold = FALSE_REFUSAL_RATE / len(evaluated)
    clear = [key for key in dict.fromkeys(keys) if key.p_value < threshold]
    return sorted(clear, key=lambda key: (-round(key.z_score, 6), len(key.names)))


def _may_name_clusters(survey: ColumnSurvey, name: str) -> bool:
    """Return whether a column is named like a cluster, or has too few cells a value for groups."""
    role = classify_column_name(name)
    if role is ColumnRole.CLUSTER:
        return True
    if _may_name_batches(survey, name):
        return bool(survey.count_levels(name).max() >= MIN_CLUSTERS)
    return role is not ColumnRole.CONDITION and survey.is_fine_grained(name)


def _may_name_batches(survey: ColumnSurvey, name: str) -> bool:
    """Return whether a column is named like wells or days, which might also be conditions."""
    role = classify_column_name(name)
    return role in (ColumnRole.BATCH, ColumnRole.REPLICATE) and not survey.is_fine_grained(name)


def _encode_key(groups: Sequence[Group | Blank], names: Sequence[str]) -> list[Integers]:
    """Return the cluster codes of each group's cells. Groups share the codes."""
    codes = combine_codes(*(encode_column(groups, name).get_cluster_codes() for name in names))
    return np.split(codes, np.cumsum([len(group.table_indices) for group in groups])[:-1])


def _cluster_blank(blank: Blank, names: Sequence[str]) -> Blank:
    if blank.design_columns is None or not set(names) <= set(blank.design_columns.values):
        return blank
    (codes,) = _encode_key([blank], names)
    if codes.max() + 1 < MIN_CLUSTERS:
        return blank
    return replace(blank, cluster=codes)
