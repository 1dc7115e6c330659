"""An experiment's files, read into groups of cells."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import pyarrow as pa

from popnoise.data.compensation_checks import build_control_alternatives
from popnoise.data.controls import estimate_spillover
from popnoise.data.dataset import Dataset
from popnoise.data.derived import definitions, written_out
from popnoise.data.derived import sources as sources_of
from popnoise.data.detectors import require_same_voltages
from popnoise.data.files import open_table
from popnoise.data.gates import parse_gates
from popnoise.data.measuring import Request
from popnoise.data.reporters import only_pair
from popnoise.data.sheet import apply_sheet
from popnoise.data.sources import SampleFile, list_samples
from popnoise.data.spillover import read_spillover
from popnoise.data.table import SCATTER, fold
from popnoise.data.tally import Constants, Tally, shared_labels
from popnoise.errors import DataError, OptionError
from popnoise.keywords import takes_options
from popnoise.options import Reading
from popnoise.remarks import Remark
from popnoise.results import FilePath, Source
from popnoise.spelling import option


@takes_options
def read_groups(sources: Source | Iterable[FilePath], *, reading: Reading) -> Dataset:
    """Read files, folders or a DataFrame into groups of cells, compensated and gated.

    Args:
        sources: With several files, worksheets, R tables or wells, each is a group.

    Returns:
        A `Dataset`, in which every row is in a group or counted as left out.

    Raises:
        DataError: No file could be used.
        OptionError: A gate is malformed or fits no row.
        BiasError: A known cause, such as saturation or uneven compensation, would bias a group.

    Example:
        >>> data = popnoise.read_groups("examples/simulated.csv", by="strain")
        >>> data.reporters, len(data.groups)
        (('CFP', 'YFP'), 2)
    """
    splits, gates = reading.splits, parse_gates(reading.keep or ())
    named = [reading.reporter] if reading.reporter else list(map(str, reading.reporters or ()))
    request = Request(
        *(tuple(named), splits, gates, reading.sizes, reading.clusters, reading.saturated),
        third=reading.third,
        derived=written_out(definitions(reading.derive)),
        densest=reading.densest,
        scatter=tuple(reading.scatter or ()),
        accept=reading.accept,
        detector_max=reading.detector_max,
        censorable=True,
    )
    if not named and (request.derived or reading.controls):
        raise OptionError(
            f"Name the reporters, with {option('--reporters')} or {option('--reporter')}."
        )
    samples, warnings = list_samples(sources, reading.other_files)
    tally = Tally(reading.compensate, None, warnings=warnings, used=[*reading.other_files])
    if reading.spillover is not None:
        tally.spillover, saved = read_spillover(reading.spillover)
        tally.controls = [saved]
    tally.decimal, tally.least_columns = reading.decimal, 1 if reading.reporter else 2
    labels_of: Callable[[object], Constants] = lambda file: {}  # noqa: E731
    if reading.sample_sheet is not None:
        samples, warnings, labels_of = apply_sheet(samples, reading.sample_sheet, reading)
        tally.warnings += warnings
    blanks = any(sample.blank for sample in samples)
    if reading.controls and samples:
        _compensate_from_controls(tally, reading, request, samples, labels_of)

    for sample, table, constants in tally.tables(samples):
        taken = "replicate" in map(fold, [*splits, *request.cluster, *constants])
        own = table.matches("replicate")[:1] if reading.replicate is True and not taken else []
        blank = sample.blank or reading.background
        try:
            if blanks and blank is None:
                raise DataError(f"{sample.name} has no blank in the sample sheet, as others have.")
            if not request.reporters:
                others = [*splits, *own, *request.cluster, *request.sizes, *request.signals]
                pair = only_pair(table, others, [gate.column for gate in gates])
                request = replace(request, reporters=pair)
                tally.notes.append(Remark("reporters-assumed", columns=pair))
            tally.add(table, replace(request, by=[*splits, *map(fold, own)]), constants, blank)
            tally.used.append(sample.source)
        except DataError as error:
            tally.fail(constants, str(error))
    if not tally.read:
        if not tally.failures:
            raise DataError("Every file is a blank of the sample sheet. Give samples too.")
        rest = f" The other {len(tally.failures) - 1} could not be used either."
        raise DataError(tally.failures[0].message + (rest if tally.failures[1:] else ""))
    pa.default_memory_pool().release_unused()  # the parser's memory then serves the estimates
    tally.check_gates()
    tally.read_blanks(request, labels_of)
    return tally.dataset(request, [sample.name for sample in samples])


def _compensate_from_controls(
    tally: Tally,
    reading: Reading,
    request: Request,
    samples: Sequence[SampleFile],
    labels_of: Callable[[object], Constants],
) -> None:
    shared = shared_labels([sample.labels for sample in samples if not sample.problem] or [{}])
    controls = {
        name: (open_table(file, None, reading.decimal), shared | labels_of(file))
        for name, file in reading.controls.items()
    }
    first, *rest = tally.controls = [table for table, _ in controls.values()]
    in_sheet = {sample.blank for sample in samples if sample.blank}
    source = reading.background
    if source is None and len(in_sheet) == 1:
        (source,) = in_sheet
    blank = None if source is None else (tally.blank_table(source), shared | labels_of(source))
    in_use = [
        column
        for name in request.signals
        for each in sources_of(name, request.derived, ())
        for column in first.matches(each)[:1]
        if not SCATTER.match(column)
    ]
    for other in [*rest, *([blank[0]] if blank else [])]:
        require_same_voltages(first, other, [*map(first.find, controls), *in_use])
    tally.spillover, warnings = estimate_spillover(controls, in_use, blank, request)
    if in_sheet and not blank and any(w.code == "control-without-origin" for w in warnings):
        raise OptionError(
            "The controls have no dark cells, so they need a blank, and the sample sheet has "
            f"several. Name theirs with {option('--background')}."
        )
    tally.warnings += warnings
    tally.control_alternatives = list(build_control_alternatives(tally.spillover, warnings))
