"""The rows of each block that still limit anything as a variance tends to zero or infinity.

Leaving rows out only ever enlarges a set, so no proof rests on the choices made here.
"""

from dataclasses import dataclass

import numpy as np

from popnoise.identify.convex.blocks import Blocks, combine, pack, split_space
from popnoise.identify.convex.faces import BLUR, SHARP, THIN, recession
from popnoise.identify.convex.tolerances import RANK_FLOOR, ROUNDING, TINY
from popnoise.results import Floats

NEARLY_ZERO = 1e-4  # rows on which a block is smaller, of 1 in all, may be zero but for rounding
OVERLAP = 1e-3  # a unit vector this near a span lies in it
CLEARLY = 100.0  # growth this many times the error of a step is real
NEWTON_STEPS = 20  # one or two are usual, but each only halves an error that enters squared


@dataclass(frozen=True)
class Rows:
    """Orthonormal columns for each block."""

    kept: Blocks
    """What no sequence of long steps can outrun."""
    tight: Blocks
    """What the first long step leaves as it is, which includes `kept`."""


def every_row(blocks: Blocks) -> Rows:
    axes = [np.eye(block.shape[-1]) for block in blocks]
    return Rows(axes, axes)


def limiting_rows(blocks: Blocks, fixed: Floats) -> Rows:
    """The rows of linear blocks that survive long steps which change no objective in `fixed`."""
    steps = split_space((fixed / np.linalg.norm(fixed, axis=1)[:, None]).T, RANK_FLOOR)[1]
    moving = [combine(steps, block / np.linalg.norm(block)) for block in blocks]
    levels, noise, thin = [every_row(blocks).kept], ROUNDING, THIN
    while True:
        left = [rows.T @ block @ rows for rows, block in zip(levels[-1], moving, strict=True)]
        left = [block * (np.linalg.norm(block) > noise) for block in left]
        limited = split_space(pack(left), noise)[0]
        left = [combine(limited, block) for block in left]
        found = recession(left, thin) if len(limited) else None
        still = _still(left, found[0]) if found else every_row(left).kept
        if all(rows.shape[1] == len(rows) for rows in still):
            return Rows(levels[-1], levels[:2][-1])
        products = map(np.matmul, levels[-1], still, strict=True)
        levels.append(list(map(_exact, moving, products, strict=True)))
        noise = thin = BLUR


def _still(blocks: Blocks, step: Floats) -> list[Floats]:
    """The rows on which each block does not clearly grow along a step."""
    spectra = [np.linalg.eigh(combine(step, b) / (np.linalg.norm(b) + TINY)) for b in blocks]
    # No eigenvalue should be negative, so those that are show how far to trust the rest.
    error = max(-values.min(initial=0) for values, _ in spectra)
    return [vectors[:, values <= max(BLUR, CLEARLY * error)] for values, vectors in spectra]


def shared(spans: Blocks) -> Floats:
    """Orthonormal columns that lie in every one of `spans`."""
    rows, *others = sorted(spans, key=np.size)
    for other in others:
        if rows.size and other.shape[1] < len(other):
            rows = rows @ split_space(rows.T - rows.T @ other @ other.T, OVERLAP)[1].T
    return rows


def _exact(block: Floats, rows: Floats) -> Floats:
    """Newton steps towards rows on which a block is zero, if it nearly is.

    A solver finds rows to only half of the digits, and what is left would pass for a constraint.
    """
    turned, count = rows, rows.shape[1]
    if not 0 < count < len(rows) or np.linalg.norm(rows.T @ block @ rows) > NEARLY_ZERO:
        return rows
    others = split_space(rows, 0.5)[1].T
    for _ in range(NEWTON_STEPS):
        if np.linalg.norm(left := turned.T @ block @ turned) < SHARP:
            break
        slopes = np.einsum("cai,bj->cijab", others.T @ block @ turned, np.eye(count))
        slopes = (slopes + slopes.swapaxes(1, 2)).reshape(left.size, -1)
        step = np.linalg.lstsq(slopes, left.ravel(), rcond=RANK_FLOOR)[0]
        turned = turned - others @ step.reshape(-1, count)
    return turned if np.linalg.norm(turned.T @ block @ turned) < ROUNDING else rows
