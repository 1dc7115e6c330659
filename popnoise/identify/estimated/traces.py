"""Σy from posterior or bootstrap draws of it: an array, or an ArviZ trace as it comes."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from popnoise.bias import require_accepted
from popnoise.errors import DataError, ModelError, OptionError
from popnoise.identify.estimated.measurement import (
    MOST_DRAWS,
    Measurement,
    require_few_outputs,
)
from popnoise.identify.estimated.trace_variables import (
    SAMPLE_DIMENSIONS,
    extract_covariance,
    has_unit_diagonal,
    is_symmetric,
    validate_variable_name,
)
from popnoise.identify.estimated.triangles import entries
from popnoise.identify.inputs import as_array
from popnoise.identify.naming import Axis, arranged
from popnoise.remarks import Remark
from popnoise.results import Floats

THINNED = 999  # draws kept of a trace; each costs a solve for every bound
UNMIXED = 1.05  # chains with a greater R-hat have not converged


def is_trace(data: Any) -> bool:
    """Whether this holds draws of a sampler, and not cells."""
    sampled = set(getattr(data, "dims", ())) & set(SAMPLE_DIMENSIONS[:2])
    return bool(sampled) or (not hasattr(data, "iloc") and hasattr(data, "posterior"))


def summarise_draws(draws: Any, axis: Axis, accept: Collection[str]) -> Measurement:
    require_few_outputs(size := len(axis.names))
    what, name = "The draws of the output covariance", None
    if hasattr(draws := getattr(draws, "posterior", draws), "data_vars"):
        draws = extract_covariance(draws, size)
    elif hasattr(draws, "dims"):
        validate_variable_name(draws)
    if hasattr(draws, "dims"):
        first = [dim for dim in SAMPLE_DIMENSIONS if dim in draws.dims]
        draws, name = draws.transpose(*first, ...), draws.name
    values = arranged(draws, what, axis, axis)
    values = values.to_numpy() if hasattr(values, "dims") else values
    chains = len(values) if getattr(values, "ndim", 3) == 4 else 0
    values = as_array(np.reshape(values, (-1, *values.shape[2:])) if chains else values, what, 3)
    if values.shape[1:] != (size, size) or not is_symmetric(values):
        raise ModelError(
            f"{what} must be symmetric and {size} × {size}, and have shape {values.shape}. Give "
            "the covariance itself, not its Cholesky factor."
        )
    values = (values + values.mT) / 2
    warnings = []
    if size > 1 and has_unit_diagonal(values):
        warnings.append(require_accepted(Remark("draws-correlation"), accept))
    if not chains and len(values) > MOST_DRAWS:
        raise OptionError(f"Thin the {len(values):,} draws to {MOST_DRAWS:,} or fewer.")
    if chains > 1:
        _require_mixed(entries(values).reshape(chains, len(values) // chains, -1))
    mean, kept = values.mean(axis=0), min(len(values), THINNED if chains else MOST_DRAWS)
    moves = entries(values - mean)
    return Measurement(
        mean,
        values[np.linspace(0, len(values) - 1, kept).astype(int)],
        moves.T @ moves / max(len(values) - 1, 1),
        Remark("from-draws", draws=kept, name=f" of {name}" if name else ""),
        freedom=len(values) - 1,
        warnings=warnings,
    )


def _require_mixed(values: Floats) -> None:
    from arviz_stats.base import array_stats

    varying = values[..., np.ptp(values, axis=(0, 1)) > 0]
    if not varying.size:
        return
    worst = np.max(array_stats.rhat(varying, chain_axis=0, draw_axis=1))
    # Short chains differ by chance alone.
    if worst > UNMIXED + 1 / math.sqrt(values.shape[1]) / 2:
        raise DataError(
            f"The chains of the trace disagree: R-hat reaches {worst:.2f}, and should be under "
            f"{UNMIXED}. Sample for longer, or reparametrise the model."
        )
