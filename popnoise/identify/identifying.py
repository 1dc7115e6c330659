"""All of `popnoise identify`, as one call."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from popnoise.data.gates import parse_gates
from popnoise.errors import (
    BiasError,
    DataError,
    InfeasibleError,
    OptionError,
    require_choice,
    require_level,
)
from popnoise.identify.by_group import GroupedIdentification
from popnoise.identify.data_columns import Population, read_populations
from popnoise.identify.enumeration import require_cap
from popnoise.identify.estimated.traces import is_trace
from popnoise.identify.identification import Identification, IdentifyOptions
from popnoise.identify.linearisation_check import check_linearisation
from popnoise.identify.measured import RESAMPLES, MeasuredSet
from popnoise.identify.modelfile import ModelFile, read_model
from popnoise.identify.questions import Questions, Scenario
from popnoise.keywords import checks_keywords
from popnoise.options import Keep, Reading
from popnoise.progress import progress_bars, silenced
from popnoise.randomness import chosen_seed
from popnoise.results import FilePath
from popnoise.spelling import option_name

DRAWS, LARGEST_DRAWN = 50_000, 12  # default draws at three parameters, and the most that get any
MOST_GROUPS = 200


@checks_keywords
def identify_model(
    model: FilePath,
    data: Any = None,
    *,
    by: str | Sequence[str] = (),
    keep: Keep = (),
    cluster: str | Sequence[str] | None = None,
    max_variance: float | None = None,
    draws: int | None = None,
    resamples: int = RESAMPLES,
    level: float = 0.95,
    seed: int | None = None,
    saturated: str | None = None,
    accept: str | Sequence[str] = (),
    decimal: str | None = None,
    progress: bool = True,
) -> Identification | GroupedIdentification:
    """Analyse a model file, as `popnoise identify` does.

    Args:
        model: The TOML model file.
        data: A file or table of cells, with a column for each output, to estimate Σy from. Or an
            ArviZ trace with draws of Σy.
        by: Columns that split the cells into groups, each with an analysis of its own.
        keep: Gates such as "QC=True" and "area=200:900", as in `read_groups`.
        cluster: The column that names each cell's lineage or field, or several that do together.
        max_variance: A cap on unknown variances, for the draws and figures but no bound. By
            default, an unbounded set gets `FeasibleSet.suggested_cap`.
        draws: Uniform draws: by default 50,000 at three parameters, fewer above, 0 past twelve.
        resamples: Draws of an estimated Σy, for the intervals.
        level: The probability of the intervals.
        seed: For the draws and resamples. If None, one is chosen and kept in `options`.
        saturated: "keep" or "drop" the saturated cells in a file of `data`.
        accept: Codes of refusals to override. Each cause is then reported as a warning.
        decimal: The decimal mark in a file of `data`, "." or ",". By default it is detected.
        progress: Whether long work shows its progress on standard error.

    Returns:
        The bounds and the answers to the file's questions, with intervals and a test of the
        assumptions if Σy is estimated. With `by`, a result whose `groups` are such results.

    Raises:
        ModelError: The model is malformed, or no covariance fits it (`InfeasibleError`).
        DataError: `data` cannot be used.
        OptionError: An option is misspelt or out of range, or a known cause would bias the result
            (`BiasError`).
        SolverError: A bound could not be proven.

    Example:
        >>> result = popnoise.identify_model("models/text_s5_informative.toml", draws=0, seed=1)
        >>> result.fuvs[0].text()
        '0.4751 to 1.000'
    """
    require_level(level)
    require_cap(max_variance)
    file = read_model(model)
    require_choice("normalize", normalize := file.table.get("normalize", "none"), ("none", "mean"))
    reading = Reading(
        by=by, keep=keep, cluster=cluster, saturated=saturated, accept=accept, decimal=decimal
    )
    gates = list(map(str, parse_gates(keep or ())))
    stored = isinstance(data, str | os.PathLike)
    selects = bool(reading.splits or gates or reading.clusters)
    if selects and not (stored or hasattr(data, "iloc")):
        flags = ", ".join(map(option_name, ("--by", "--keep", "--cluster")))
        raise OptionError(f"{flags} name columns, so they need a table as {option_name('--data')}.")
    options = IdentifyOptions(
        model=_strip_absolute_directory(model),
        data=_strip_absolute_directory(data) if stored else None,
        normalize=normalize,
        max_variance=max_variance,
        draws=draws,
        resamples=resamples,
        level=level,
        seed=chosen_seed(seed),
        sweep=file.table.get("sweep"),
        by=reading.splits,
        keep=gates,
        cluster=reading.clusters,
        accept=list(reading.accept),
    )
    inputs = [file.path.absolute(), *([Path(data).expanduser().absolute()] if stored else [])]
    shared = {"ode": file.combinations() if "ode" in file.table else None, "inputs": inputs}

    def identified(population: Population) -> Identification:
        return _identified(file, population, options, shared)

    with silenced(not progress):
        if not (stored or selects or (hasattr(data, "iloc") and "data" in file.table)):
            if data is not None and "data" in file.table and not is_trace(data):
                raise OptionError("[data] names columns, so the cells must be a table with names.")
            return identified(Population({} if data is None else {"cells": data}))
        data_keys = file.table.get("data", {})
        populations, dataset = read_populations(data, file.model(), data_keys, reading)
        if not reading.splits:
            left_out = dataset.left_out | populations[0].left_out
            return identified(replace(populations[0], read=dataset.read, left_out=left_out))
        groups, failures = _each(populations, identified)
    return GroupedIdentification(groups, failures, options, dataset.read, dataset.left_out, inputs)


def _strip_absolute_directory(path: FilePath) -> str:
    """Return `path` for a stored result, which must not disclose the user's directories."""
    if Path(path).is_absolute():
        return Path(path).name
    return os.fspath(path)


def _each(
    populations: Sequence[Population], identified: Callable[[Population], Identification]
) -> tuple[list[Identification], list[tuple[Population, str]]]:
    """One group's data do not stop the others."""
    if len(populations) > MOST_GROUPS:
        raise OptionError(f"There are {len(populations):,} groups, and the limit is {MOST_GROUPS}.")
    groups, failures = [], []
    with progress_bars() as bars:
        for population in bars.track(populations, description="Groups"):
            try:
                groups.append(identified(population))
            except (BiasError, DataError, InfeasibleError) as error:
                failures.append((replace(population, arguments={}), error))
    if not groups:
        lost, cause = failures[0]
        cause.args = (f"No group gave an answer. {lost.name}: {cause}",)
        raise cause
    return groups, [(lost, str(cause)) for lost, cause in failures]


def _identified(
    file: ModelFile, population: Population, options: IdentifyOptions, shared: dict[str, Any]
) -> Identification:
    measured, given = None, population.arguments
    drawing: dict[str, Any] = {
        "resamples": options.resamples,
        "seed": options.seed,
        "level": options.level,
    }
    if given and is_trace(given["cells"]):
        measured = MeasuredSet.from_draws(
            draws=given["cells"], level=options.level, accept=options.accept, **file.arguments()
        )
    elif given:
        own = given | drawing | file.arguments()
        if given.get("centered") or given.get("shrunken"):
            own["output_means"] = file.table.get("output_means")
        measured = MeasuredSet.from_cells(normalize=options.normalize, accept=options.accept, **own)
    elif file.reported().has_errors:
        measured = file.measured(**drawing)
    feasible = measured.estimate if measured else file.feasible()
    if measured:
        warnings = check_linearisation(feasible, measured.measurement, options.accept)
        population = replace(
            population,
            warnings=[*population.warnings, *warnings],
            left_out={**population.left_out, **measured.measurement.left_out},
        )

    size, draws, cap = len(feasible.parameters), options.draws, options.max_variance
    if draws is None:
        draws = DRAWS * 3**3 // max(size, 3) ** 3 if size <= LARGEST_DRAWN else 0
    cap = feasible.suggested_cap() if cap is None else cap
    answers = Questions(file.table, Scenario(feasible, measured)).answers(draws, options.seed, cap)
    return Identification(
        feasible,
        settings=replace(options, draws=draws, max_variance=cap),
        measured=measured,
        population=replace(population, arguments={}),
        **answers | shared,
    )
