"""Columns that split a group into conditions, whose differences would count as noise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from popnoise.bias import require_accepted
from popnoise.cells.prepared import Cells
from popnoise.data.dataset import Dataset, Group, name_refusals
from popnoise.data.design_columns import ColumnRole, EncodedColumn, classify_column_name
from popnoise.data.option_text import format_option
from popnoise.data.values import Integers, natural_order, typed_label
from popnoise.experiment.anova import FALSE_REFUSAL_RATE
from popnoise.experiment.cluster_detection import TrialPreparation
from popnoise.experiment.column_survey import SPREAD_SCORES, ColumnSurvey, encode_column
from popnoise.experiment.derived_classes import is_derived_from_signals
from popnoise.experiment.pooled_shares import (
    MAX_BATCH_SHARE,
    compute_pooled_shares,
    describe_shares,
)
from popnoise.independence import MIN_CLUSTERS
from popnoise.remarks import Remark

LOCATION_SCORES = slice(0, None, 2)
MAX_WARNING_COUNT = 2
"""For each group, on the columns with the fewest values: those are likeliest to be conditions."""


def check_pooled_conditions(
    dataset: Dataset,
    survey: ColumnSurvey,
    prepare_trial: TrialPreparation,
    accept: Sequence[str],
    lacks_replicates: bool,
    has_replicates: bool,
) -> Dataset:
    """Return `dataset` with the accepted warnings on columns that split its groups.

    In a comparison that `has_replicates`, their scatter includes that of their wells and fields.

    Raises:
        BiasError: The means of a column's values differ clearly, by enough to bias a group's
            noise. Or a comparison `lacks_replicates`, and the values differ clearly in noise.
    """
    columns = [name for name in survey.label_columns if _may_name_conditions(survey, name)]
    columns = [name for name in columns if not _is_derived_class(survey, name)]
    if not columns:
        return dataset
    columns.sort(key=lambda name: survey.count_levels(name).sum())
    surveyed = [dataset.groups[index] for index in survey.source_indices]
    clusters = None
    if any(group.cluster is not None for group in surveyed):
        clusters = survey.sample_cells([_get_units(group) for group in surveyed])
    effects = {name: survey.analyse_column(name, clusters) for name in columns}
    threshold = FALSE_REFUSAL_RATE / len(columns)

    suspects: dict[int, list[str]] = {}
    for name in columns:
        locations = effects[name].select_scores(LOCATION_SCORES)
        if locations.compute_p_value() < threshold:
            p_values = locations.compute_stratum_p_values()
            # The column matters in this run, so ordinary evidence suffices for each group.
            for index in np.flatnonzero(p_values <= max(0.01, p_values.min())).tolist():
                suspects.setdefault(index, []).append(name)
    groups = list(dataset.groups)
    reported: set[str] = set()
    for index, names in suspects.items():
        group = surveyed[index]
        cells = prepare_trial(group)
        if cells is None:
            continue
        remarks = _describe_pooling(group, cells, names, lacks_replicates, has_replicates)
        with name_refusals(group.labels):
            warnings = [require_accepted(remark, accept) for remark in remarks]
        groups[survey.source_indices[index]] = replace(group, warnings=(*group.warnings, *warnings))
        reported.update(remark.values["column"] for remark in remarks)

    run_warnings = list(dataset.warnings)
    for name in columns:
        if not lacks_replicates or name in reported or survey.is_fine_grained(name):
            continue
        if effects[name].select_scores(SPREAD_SCORES).compute_p_value() < threshold:
            by, replicate = format_option("--by", name), format_option("--replicate", name)
            remark = Remark("replicates-pooled", column=name, by=by, replicate=replicate)
            run_warnings.append(require_accepted(remark, accept))
    return replace(dataset, groups=tuple(groups), warnings=tuple(run_warnings))


def _may_name_conditions(survey: ColumnSurvey, name: str) -> bool:
    role = classify_column_name(name)
    if role is ColumnRole.CLUSTER:  # fields sample one population, but two give no interval
        return bool(survey.count_levels(name).max() < MIN_CLUSTERS)
    return role is ColumnRole.CONDITION or not survey.is_fine_grained(name)


def _is_derived_class(survey: ColumnSurvey, name: str) -> bool:
    """Return whether a column was computed from the reporters, and so is a result of noise."""
    if classify_column_name(name) is not ColumnRole.UNKNOWN:
        return False
    index = int(survey.count_levels(name).argmax())
    codes = survey.columns[name].codes[survey.group_indices == index]
    return is_derived_from_signals(codes, survey.get_signals(index))


def _get_units(group: Group) -> Integers:
    """Return a code for each cell's independent unit: its cluster, or else itself."""
    if group.cluster is None:
        return np.arange(len(group.first))
    return group.cluster


def _describe_pooling(
    group: Group, cells: Cells, names: Sequence[str], lacks_replicates: bool, has_replicates: bool
) -> list[Remark]:
    """Return a remark for each of the columns `names` whose means bias the group's noise."""
    remarks: dict[tuple[float, ...], Remark] = {}
    for name in names:
        column = encode_column([group], name)
        shares = compute_pooled_shares(cells, column.codes, group.cluster)
        if not shares:
            continue
        is_sampling_unit = classify_column_name(name).is_sampling_unit
        if has_replicates and is_sampling_unit and max(shares.values()) < MAX_BATCH_SHARE:
            continue
        codes = np.unique(column.codes[cells.used]).tolist()
        texts = [column.texts[code].as_py() or "(empty)" for code in codes]
        texts.sort(key=lambda text: natural_order([typed_label(text)]))
        remark = Remark(
            "conditions-pooled",
            column=name,
            count=len(texts),
            labels=texts,
            parts=describe_shares(shares),
            advice=_describe_options(name, column, len(texts), lacks_replicates),
        )
        # Columns such as the frame and its time split the cells alike, and need one remark.
        remarks.setdefault((len(texts), *np.round(list(shares.values()), 6)), remark)
    return list(remarks.values())[:MAX_WARNING_COUNT]


def _describe_options(
    name: str, column: EncodedColumn, level_count: int, lacks_replicates: bool
) -> Remark:
    """Return the options that can settle a pooled column of this name and `level_count`."""
    role = classify_column_name(name)
    labelled_codes = column.codes[~column.find_missing()]
    commonest = column.texts[int(np.bincount(labelled_codes, minlength=1).argmax())].as_py()
    keep = format_option("--keep", f"{name}={commonest}")
    if role is ColumnRole.QUALITY:
        return Remark("pooled-quality-options", keep=keep)
    replicates: Remark | str = ""
    clusters: Remark | str = ""
    if role is not ColumnRole.CONDITION and lacks_replicates:
        replicates = Remark("or-replicates", replicate=format_option("--replicate", name))
    if role is not ColumnRole.CONDITION and level_count >= MIN_CLUSTERS:
        clusters = Remark("or-clusters", cluster=format_option("--cluster", name))
    by = format_option("--by", name)
    return Remark("pooled-options", by=by, keep=keep, replicates=replicates, clusters=clusters)
