"""A spillover matrix from single-colour controls; see docs/theory/raw-measurements.md."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from popnoise.data.blank import particle_gates
from popnoise.data.compensation_checks import fit_slopes_with_intercept
from popnoise.data.measuring import Request, read_cells
from popnoise.data.selection import split
from popnoise.data.table import Spillover, Table, fold
from popnoise.data.values import Label
from popnoise.errors import DataError
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask

DIMMEST = 0.2  # this share of a control shows its dark cells, if it has any
BRIGHT, FEWEST = 10, 20  # a bright cell is so many of their SDs above them, and so many are needed
SPAN = 5  # the cells used are within this factor of the brightest hundredth
ORIGIN_DOUBT = 0.25  # of their SD: how far the bright cells' own glow may be from dark ones'
MAD_TO_SD, HUBER = 1.4826, 1.345
UNSTEADY = (0.25, 0.003, 5)  # dim and bright cells differ by this share, this much, and so many SEs

type Recording = tuple[Table, Mapping[str, Label | None]]
"""A file's events, and its labels for derived columns."""


def estimate_spillover(
    controls: Mapping[str, Recording],
    others: Sequence[str],
    blank: Recording | None,
    request: Request,
) -> tuple[Spillover, list[Remark]]:
    """`others` are further channels in use: spillover into them is found, but none out of them."""
    first, _ = next(iter(controls.values()))
    dyes = [first.find(channel) for channel in controls]
    if len(set(dyes)) < len(dyes):
        raise DataError(f"Two controls are for the same channel of {first.source}: {dyes}.")
    channels = list(dict.fromkeys([*dyes, *map(first.find, others)]))
    matrix, errors = np.eye(len(channels)), np.zeros((len(channels),) * 2)
    warnings = (
        [Remark("control-missing", channels=lacking)] if (lacking := channels[len(dyes) :]) else []
    )
    dark = None if blank is None else _events(*blank, channels, request)[0]
    for row, (table, labels) in enumerate(controls.values()):
        events, unsaturated = _events(table, labels, channels, request)
        origin, noise = _origin(events, row, dark)
        if not noise.any():
            slopes = fit_slopes_with_intercept(events, unsaturated, row, channels)
            warnings.append(Remark("control-without-origin", channel=dyes[row], slopes=slopes))
        rise = events - origin[:, None]
        bright = unsaturated[row] & (rise[row] > BRIGHT * noise[row])
        for column in (k for k in range(len(channels)) if k != row):
            x, y = rise[[row, column]][:, bright & unsaturated[column]]
            if len(x) < FEWEST:
                raise DataError(
                    f"The control {table.source} has {len(x)} unsaturated cells that are clearly "
                    f"bright in {dyes[row]}, and needs {FEWEST}. Check its file and its channel."
                )
            # Cells that express also glow more by themselves. That counts least in the brightest.
            x, y = np.array([x, y])[:, x >= np.sort(x)[-max(FEWEST, len(x) // 100)] / SPAN]
            matrix[row, column], errors[row, column] = _ratio(x, y, noise[column])
            warnings += _unsteadiness(x, y, noise[column], dyes[row], channels[column])
    for row, column in np.argwhere(matrix * matrix.T - np.eye(len(matrix)) > 0.9):
        raise DataError(
            f"The controls for {channels[row]} and {channels[column]} cannot both be right: each "
            "is as bright in the other's channel. They may be swapped, or the same file."
        )
    found = Spillover(tuple(channels), matrix, "the single-colour controls' spillover matrix")
    volts = [first.voltages[c] for c in channels] if set(channels) <= set(first.voltages) else []
    return replace(found, errors=errors, voltages=volts), warnings


def _events(
    table: Table, labels: Mapping[str, Label | None], channels: Sequence[str], request: Request
) -> tuple[Floats, Mask]:
    """A row for each channel, within the samples' gates on particles; and which are unsaturated."""
    wanted = replace(
        request, reporters=tuple(channels), by=(), sizes=(), cluster=(), third=None, paired=False
    )
    own = {name: label for name, label in labels.items() if not table.matches(name)}
    wanted = replace(wanted, known=set(map(fold, own)), saturated="keep")
    wanted = replace(wanted, detector_max=None, censorable=False)  # these are other channels
    cells = read_cells(table, replace(wanted, gates=particle_gates(table, wanted)), None, own)
    events = np.array(split(cells, {})[0][0].signals)
    events = events[:, np.isfinite(events).all(axis=0)]
    if events.shape[1] < FEWEST:
        raise DataError(
            f"{table.source} has {events.shape[1]} events within the gates. Widen them."
        )
    return events, events < np.array(cells.detectors.ceilings)[:, None]


def _origin(events: Floats, dye: int, blank: Floats | None) -> tuple[Floats, Floats]:
    """Where cells without the dye lie, and their SD: zeros if none is known."""
    if blank is None:
        own = events[dye]
        low, dim, bright = np.quantile(own, [DIMMEST / 2, DIMMEST, 1 - FEWEST / len(own)])
        if bright < BRIGHT * max(abs(dim), dim - low):
            return np.zeros(len(events)), np.zeros(len(events))
        # The dimmest cells are the low side of the dark ones, so take in as many above their top.
        blank = events[:, own <= dim + 4 * (dim - low)]
    origin = np.median(blank, axis=1)
    noise = MAD_TO_SD * np.median(abs(blank - origin[:, None]), axis=1)
    return origin, noise


def _ratio(x: Floats, y: Floats, noise: float) -> tuple[float, float]:
    """Huber's estimate of y / x and its standard error. `noise` is the SD of dark cells' y."""
    ratios = y / x
    top = np.argsort(x)[-max(FEWEST, len(x) // 10) :]
    value = float(np.median(ratios[top]))
    scatter = (MAD_TO_SD * np.median(abs(ratios[top] - value))) ** 2 - np.median(
        noise / x[top]
    ) ** 2
    spread = np.sqrt((noise / x) ** 2 + max(scatter, 0)) + 1e-12
    scale = MAD_TO_SD * np.median(abs(ratios - value) / spread) + 1e-12
    for _ in range(20):
        scores = (ratios - value) / spread / scale
        weights = np.minimum(1, HUBER / np.maximum(abs(scores), HUBER)) / spread**2
        value = float(weights @ ratios / weights.sum())
    slope = np.sum((abs(scores) <= HUBER) / spread**2)
    sampling = scale * np.linalg.norm(scores.clip(-HUBER, HUBER) / spread) / slope
    return value, float(
        np.hypot(sampling, ORIGIN_DOUBT * noise * (weights @ (1 / x)) / weights.sum())
    )


def _unsteadiness(x: Floats, y: Floats, noise: float, dye: str, into: str) -> list[Remark]:
    if len(x) < 4 * FEWEST:
        return []
    halves = np.array_split(np.argsort(x), 2)
    (dim, by_dim), (bright, by_bright) = (_ratio(x[k], y[k], noise) for k in halves)
    limits = np.multiply(UNSTEADY, [abs(bright), 1, np.hypot(by_dim, by_bright)])
    if abs(dim - bright) <= limits.max():
        return []
    return [Remark("control-unsteady", channel=dye, into=into, dim=dim, bright=bright)]
