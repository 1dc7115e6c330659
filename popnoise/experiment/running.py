"""From an experiment's files to the noise of each group."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from popnoise.bias import require_accepted
from popnoise.cells.preparation import prepared
from popnoise.cells.prepared import Cells
from popnoise.data.containers import STANDARD_INPUT
from popnoise.data.dataset import Dataset, Group, group_name, name_refusals
from popnoise.data.option_text import format_option
from popnoise.data.reading import read_groups
from popnoise.data.table import fold
from popnoise.data.values import natural_order
from popnoise.errors import DataError, PopnoiseError
from popnoise.experiment.analysis import Analysis
from popnoise.experiment.cluster_detection import apply_detected_clusters
from popnoise.experiment.column_survey import ColumnSurvey
from popnoise.experiment.groups import FailedGroup, GroupResult, failed, telling_keys
from popnoise.experiment.pooled_conditions import check_pooled_conditions
from popnoise.experiment.replicate_detection import (
    encode_labels,
    find_replicate_column,
    get_condition_keys,
)
from popnoise.experiment.settings import Settings
from popnoise.keywords import takes_options
from popnoise.moments.censoring import enable_censoring
from popnoise.moments.checks.bleeding import PLAUSIBLE_SPILLOVER, bleed_through
from popnoise.moments.closed_form import estimate_cells
from popnoise.options import Context, Reading
from popnoise.randomness import chosen_seed
from popnoise.remarks import Remark
from popnoise.results import FilePath, Source

type Sources = Source | Iterable[FilePath]


@takes_options
def analyse(
    sources: Sources, *, settings: Settings, before_fit: Callable[[Analysis], object] | None = None
) -> Analysis:
    """Noise in every group of an experiment. A group that cannot be used is listed, not fatal.

    Args:
        sources: Files, folders or a DataFrame. With several files, each is a group.
        before_fit: Is shown the closed-form analysis, and may raise to save the wait for a fit.

    Returns:
        An `Analysis`, with each group's noise and an account of every row.

    Raises:
        DataError: No group could be used.
        OptionError: The options contradict each other.
        BiasError: A known cause, such as pooled conditions or saturation, would bias a group.

    Example:
        >>> analysis = popnoise.analyse("examples/simulated.csv", by="strain")
        >>> analysis.rows()["used"] == sum(group.noise.n for group in analysis.groups)
        True
    """
    analysis = _estimate_groups(*_read_design(sources, settings))
    if not settings.fits:
        return analysis
    if before_fit:
        before_fit(analysis)
    sampling = replace(settings.sampling, seed=chosen_seed(settings.sampling.seed))
    return _fit_groups(replace(analysis, settings=replace(settings, sampling=sampling)))


def _read_design(sources: Sources, settings: Settings) -> tuple[Dataset, Settings]:
    """Read the groups, and allow for the columns that no option names.

    The settings that come back have any detected replicates and clusters.
    """
    if isinstance(sources, Iterator):
        sources = list(sources)
    reading = settings.reading
    dataset = _read_groups(sources, reading, settings)
    survey = ColumnSurvey(dataset.groups)
    seeks_replicates = reading.replicate is True and not _has_replicate_label(dataset)
    if seeks_replicates:
        column = find_replicate_column(survey, reading)
        if column is not None and not any(map(_is_stream, dataset.paths)):
            reading = replace(reading, replicate=column)
            dataset = _read_groups(sources, reading, settings)
            note = Remark("replicates-detected", column=column)
            dataset = replace(dataset, notes=(*dataset.notes, note))
            survey = ColumnSurvey(dataset.groups)
        elif column is not None:
            advice = format_option("--replicate", column)
            remark = Remark("replicates-in-stream", column=column, replicate=advice)
            warning = require_accepted(remark, reading.accept)
            dataset = replace(dataset, warnings=(*dataset.warnings, warning))
    labels = [group.labels for group in dataset.groups]
    conditions = encode_labels(labels, get_condition_keys(labels, reading))
    lacks_replicates = seeks_replicates and len(set(conditions)) == len(conditions)
    trial_reading = replace(reading, accept=(*reading.accept, "rows-dependent"))
    prepare_trial = partial(_prepare_trial, dataset, replace(settings, reading=trial_reading))
    if not reading.clusters:
        dataset, columns = apply_detected_clusters(
            dataset, survey, prepare_trial, reading.accept, bool(reading.replicate)
        )
        reading = replace(reading, cluster=columns or None)
    has_replicates = bool(reading.replicate) and len(set(conditions)) < len(conditions)
    dataset = check_pooled_conditions(
        dataset, survey, prepare_trial, reading.accept, lacks_replicates, has_replicates
    )
    if "rows-dependent" not in reading.accept and survey.is_sorted_by_cell_state():
        reading = replace(reading, accept=trial_reading.accept)
    return dataset, replace(settings, reading=reading)


def _read_groups(sources: Sources, reading: Reading, settings: Settings) -> Dataset:
    if settings.fits:
        reading = enable_censoring(reading, settings.scaling, settings.modelling)
    return read_groups(sources, reading=reading)


def _has_replicate_label(dataset: Dataset) -> bool:
    return any(fold(key) == "replicate" for group in dataset.groups for key in group.labels)


def _is_stream(path: Path) -> bool:
    """Return whether `path` can be read only once."""
    return path.name == STANDARD_INPUT.name or path.is_fifo() or path.is_char_device()


def _prepare_trial(dataset: Dataset, settings: Settings, group: Group) -> Cells | None:
    try:
        with name_refusals(group.labels):
            return _prepare_group(group, dataset, settings)
    except DataError:  # it is listed among the failures later
        return None


def _prepare_group(group: Group, dataset: Dataset, settings: Settings) -> Cells:
    # The reader has judged saturation, before any compensation and with the user's choice.
    first, second = group.first, group.second if group.signals[1:] else None
    context = _context(group, dataset, settings)
    cells = prepared(first, second, settings.scaling, context, group.limits)
    return replace(cells.drifting(group.drifts), counted=cells.counted and group.counted)


def _require_any(usable: Sequence[object], failures: Sequence[FailedGroup]) -> None:
    if not usable:
        rest = f" None of the {len(failures)} groups could be used." if failures[1:] else ""
        raise DataError(f"{failures[0]}{rest}")


def _estimate_groups(dataset: Dataset, settings: Settings) -> Analysis:
    keys = telling_keys([group.labels for group in dataset.groups], settings.reading.splits)
    results = []
    failures = [
        FailedGroup(labels=lost.labels, name=group_name(lost.labels, ()), message=lost.message)
        for lost in dataset.failures
    ]
    for group in sorted(dataset.groups, key=lambda g: natural_order(map(g.labels.get, keys))):
        name = group_name(group.labels, keys)
        try:
            with name_refusals(group.labels):
                results.append(_estimated(group, name, dataset, settings))
        except DataError as error:
            failures.append(failed(group, name, str(error)))
    _require_any(results, failures)
    return Analysis(
        reporters=dataset.reporters,
        groups=tuple(results),
        failures=tuple(failures),
        keys=keys,
        ungrouped=dataset.left_out,
        notes=dataset.notes,
        warnings=dataset.warnings,
        settings=replace(settings, reading=replace(settings.reading, keep=list(dataset.gates))),
        files=dataset.sources,
        inputs=dataset.paths,
        spillover=dataset.spillover,
        blank_gates={blank.name: blank.gate for blank in dataset.blanks},
    )


def _fit_groups(analysis: Analysis) -> Analysis:
    from popnoise.posterior.fitting import fit_many

    estimates, settings = [group.closed_form for group in analysis.groups], analysis.settings
    fits = fit_many(
        estimates,
        accept=settings.reading.accept,
        modelling=settings.modelling,
        sampling=settings.sampling,
    )
    results, failures = [], list(analysis.failures)
    for group, found in zip(analysis.groups, fits, strict=True):
        if isinstance(found, PopnoiseError):
            failures.append(failed(group, group.name, str(found)))
        else:
            results.append(replace(group, noise=found))
    _require_any(results, failures)
    return replace(analysis, groups=tuple(results), failures=tuple(failures))


def _estimated(group: Group, name: str, dataset: Dataset, settings: Settings) -> GroupResult:
    """A group's estimate, which also tells what happened to its cells while they were read."""
    cells = _prepare_group(group, dataset, settings)
    found = estimate_cells(cells, rule=settings.rule, level=settings.level)
    left_out = dict(Counter(group.left_out) + Counter(found.left_out))
    notes, warnings = (*group.notes, *found.notes), (*group.warnings, *found.warnings)
    if group.uncompensated and (bleeding := bleed_through(cells)):
        plausible = bleeding.values["share"] < PLAUSIBLE_SPILLOVER
        notes, warnings = (
            (notes, (*warnings, bleeding)) if plausible else ((*notes, bleeding), warnings)
        )
    found = replace(found, left_out=left_out, notes=notes, warnings=warnings)
    return GroupResult(
        labels=group.labels,
        name=name,
        read=group.read,
        left_out=left_out,
        noise=found,
        closed_form=found,
        gate=group.gate,
        clusters=None if group.cluster is None else group.cluster[cells.used],
        blank_index=dataset.blank_indices.get(group.blank),
    )


def _context(group: Group, dataset: Dataset, settings: Settings) -> Context:
    blank, reading = group.blank, settings.reading
    accept = tuple(reading.accept)
    if any(warning.code in ("column-dependent", "conditions-pooled") for warning in group.warnings):
        accept += ("rows-dependent",)  # the accepted column is the cause of any order in the rows
    return Context(
        background=blank and (*blank.signals, *([blank.sizes] if blank.sizes else [])),  # type: ignore[arg-type]
        size=group.sizes or None,
        cluster=group.cluster,
        background_cluster=blank.cluster if blank else None,
        rows=group.rows,
        names=[*dataset.reporters, *filter(None, [reading.third])],
        third=group.third,
        background_third=blank.third if blank else None,
        expressing=reading.expressing,
        accept=accept,
    )
