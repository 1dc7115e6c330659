"""The column that names a comparison's replicates, where no option does."""

from collections.abc import Mapping, Sequence

import numpy as np

from popnoise.bias import require_accepted
from popnoise.data.design_columns import ColumnRole, classify_column_name, combine_codes
from popnoise.data.option_text import format_option
from popnoise.data.table import fold
from popnoise.data.values import Integers, Label
from popnoise.experiment.anova import FALSE_REFUSAL_RATE, analyse_variance
from popnoise.experiment.column_survey import ColumnSurvey
from popnoise.experiment.groups import GroupResult, label_values
from popnoise.experiment.slope_errors import codes_of
from popnoise.options import Reading
from popnoise.remarks import Remark

BATCH_SIGNIFICANCE_LEVEL = 0.1
"""Lenient, since taking batches that do not differ as replicates only costs power."""
MIN_UNTESTED_BATCH_COUNT = 3
MIN_REPLICATE_SIZE = 10
SOURCE_KEYS = ("file", "table")


def get_condition_keys(labels: Sequence[Mapping[str, Label]], reading: Reading) -> list[str]:
    """Return the labels that name conditions: `by`, the sheet's "condition", or else the files."""
    keys = {fold(key): key for group_labels in labels for key in group_labels}
    if reading.by:
        return list(dict.fromkeys(reading.by))
    if "condition" in keys:
        return [keys["condition"]]
    if reading.sample_sheet is None:
        return [key for key in SOURCE_KEYS if key in keys]
    return []


def encode_labels(labels: Sequence[Mapping[str, Label]], keys: Sequence[str]) -> Integers:
    """Return a code for each group's combination of the labels `keys`."""
    return codes_of([label_values(group_labels, keys) for group_labels in labels])


def find_replicate_column(survey: ColumnSurvey, reading: Reading) -> str | None:
    """Return the column of the tables that names replicates, if there is one.

    A name such as `day` or `bio_rep` suffices. One such as `batch` counts only where each
    condition is a single group, and with two values it needs evidence that they differ.
    """
    columns = [
        name
        for name in survey.label_columns
        if survey.compute_level_size(name) >= MIN_REPLICATE_SIZE
        and not survey.columns[name].find_missing().any()
    ]
    if not columns:
        return None
    labels = [group.labels for group in survey.groups]
    conditions = encode_labels(labels, get_condition_keys(labels, reading))
    codes = {name: survey.columns[name].codes for name in columns}
    named = _choose_by_name(codes, conditions[survey.group_indices], reading.accept)
    if named or np.bincount(conditions).max() > 1:
        return named
    batches = [name for name in columns if classify_column_name(name) is ColumnRole.BATCH]
    effects = {name: survey.analyse_column(name) for name in batches}
    threshold = BATCH_SIGNIFICANCE_LEVEL / max(len(batches), 1)
    # The test misses small effects that give false verdicts, so it only protects scarce power.
    usable = [
        name
        for name in batches
        if survey.count_levels(name).min() >= MIN_UNTESTED_BATCH_COUNT
        or effects[name].compute_p_value() < threshold
    ]
    return max(usable, key=lambda name: effects[name].compute_z_score(), default=None)


def find_replicate_label(
    groups: Sequence[GroupResult], by: Sequence[str], accept: Sequence[str]
) -> str | None:
    """Return the label of the sample sheet that names replicates, by the same rule."""
    labels = [group.labels for group in groups]
    keys = [key for key in labels[0] if key not in (*by, *SOURCE_KEYS)]
    codes = {key: encode_labels(labels, [key]) for key in keys if all(key in x for x in labels)}
    named = _choose_by_name(codes, encode_labels(labels, by), accept)
    batches = [key for key in codes if classify_column_name(key) is ColumnRole.BATCH]
    if named or not batches:
        return named
    p_values = {key: compute_label_p_value(groups, by, key) for key in batches}
    best = min(p_values, key=p_values.__getitem__)
    if p_values[best] < BATCH_SIGNIFICANCE_LEVEL / len(batches):
        return best
    return None


def compute_label_p_value(groups: Sequence[GroupResult], by: Sequence[str], key: str) -> float:
    """Test whether noise differs more between the values of `key` than between their groups."""
    labels = [group.labels for group in groups]
    names = ("intrinsic", "extrinsic") if groups[0].closed_form.intrinsic else ("total",)
    values = np.array([[getattr(g.closed_form, name).value for g in groups] for name in names])
    errors = np.array([[g.closed_form.standard_error(name) for g in groups] for name in names])
    # A logarithm that stays finite at zero, on a scale that does not depend on the condition.
    scales = np.maximum(np.median(errors, axis=1, keepdims=True), np.finfo(float).tiny)
    scores = np.arcsinh(values / scales)
    effects = analyse_variance(scores, encode_labels(labels, by), encode_labels(labels, [key]))
    return effects.compute_p_value()


def is_label_effect_clear(p_value: float, label_count: int) -> bool:
    return p_value < 2 * FALSE_REFUSAL_RATE / label_count


def _choose_by_name(
    columns: Mapping[str, Integers], conditions: Integers, accept: Sequence[str]
) -> str | None:
    """Return the outermost of the columns that are named like replicates and vary in a condition.

    Raises:
        BiasError: Two such columns cross each other, so that the choice would be a guess.
    """
    partitions = {}
    for name, codes in columns.items():
        partition = combine_codes(conditions, codes)
        is_named = classify_column_name(name) is ColumnRole.REPLICATE
        if is_named and partition.max() > conditions.max():
            partitions[name] = partition
    if not partitions:
        return None
    outermost = min(partitions, key=lambda name: partitions[name].max())
    for name, partition in partitions.items():
        if combine_codes(partition, partitions[outermost]).max() > partition.max():
            options = [format_option("--replicate", column) for column in (outermost, name)]
            remark = Remark("replicates-ambiguous", columns=[outermost, name], options=options)
            require_accepted(remark, accept)
    return outermost
