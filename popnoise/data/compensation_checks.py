"""Whether a doubt about the spillover matrix matters to the noise of a table's groups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from popnoise.data.dataset import Group
from popnoise.data.measuring import Measurements
from popnoise.data.table import Spillover, Table
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask
from popnoise.sensitivity import is_change_material

MAX_COMPARED_CELL_COUNT = 200_000
GAIN_EXPONENT = 7
"""The gain of a typical photomultiplier rises with this power of its voltage."""
MIN_INTERCEPT_Z_SCORE = 5


def is_matrix_change_material(
    cells: Measurements, groups: Sequence[Group], alternative: Spillover | None
) -> bool:
    """Return whether the matrix `alternative`, or no compensation, changes any group's noise."""
    for group in groups:
        indices = group.table_indices[:MAX_COMPARED_CELL_COUNT]
        current = np.array([signal[:MAX_COMPARED_CELL_COUNT] for signal in group.signals])
        changed = cells.compute_reporters(alternative, indices)
        is_complete = np.isfinite(current + changed).all(axis=0)
        if np.count_nonzero(is_complete) < 3:
            continue
        current, changed = current[:, is_complete], changed[:, is_complete]
        if is_change_material(_divide_by_means(changed), _divide_by_means(current)):
            return True
    return False


def _divide_by_means(signals: Floats) -> Floats:
    means = signals.mean(axis=1, keepdims=True)
    return signals / np.where(means > 0, means, 1)


def build_control_alternatives(
    spillover: Spillover, warnings: Sequence[Remark]
) -> Iterator[tuple[Remark, Spillover]]:
    """Yield each warning on the controls with the other matrix that those controls support."""
    for warning in warnings:
        if warning.code == "control-unsteady":
            entries = {warning.values["into"]: warning.values["dim"]}
        elif warning.code == "control-without-origin":
            entries = warning.values.get("slopes", {})
        else:
            continue
        matrix = spillover.matrix.copy()
        row = spillover.channels.index(warning.values["channel"])
        for channel, value in entries.items():
            matrix[row, spillover.channels.index(channel)] = value
        yield warning, replace(spillover, matrix=matrix)


def fit_slopes_with_intercept(
    events: Floats, is_unsaturated: Mask, dye: int, channels: Sequence[str]
) -> dict[str, float]:
    """Return the slope on the channel `dye` of each channel whose intercept is clearly not 0."""
    slopes = {}
    for index, channel in enumerate(channels):
        x, y = events[[dye, index]][:, is_unsaturated[dye] & is_unsaturated[index]]
        if index == dye or len(x) < 3 or not np.ptp(x):
            continue
        design = np.column_stack([np.ones(len(x)), x])
        weights = np.linalg.pinv(design)
        intercept, slope = weights @ y
        intercept_error = np.linalg.norm(weights[0] * (y - intercept - slope * x))
        if abs(intercept) > MIN_INTERCEPT_Z_SCORE * intercept_error:
            slopes[channel] = float(slope)
    return slopes


def rescale_to_voltages(
    spillover: Spillover, table: Table, reference_voltages: Mapping[str, float]
) -> Spillover:
    """Return the matrix at the voltages of `table`, if it is right at `reference_voltages`."""
    gains = np.ones(len(spillover.channels))
    for index, channel in enumerate(spillover.channels):
        for column in table.matches(channel)[:1]:
            if table.voltages.get(column) and reference_voltages.get(column):
                voltage_ratio = table.voltages[column] / reference_voltages[column]
                gains[index] = voltage_ratio**GAIN_EXPONENT
    return replace(spillover, matrix=spillover.matrix * gains / gains[:, None])
