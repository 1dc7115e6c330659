"""Prove that a set is bounded, and see it from where all of it is near."""

import contextlib
import itertools

import numpy as np

from popnoise.identify.convex.blocks import Blocks, combine
from popnoise.identify.convex.region import Region
from popnoise.results import Floats

NEWTON_STEPS, ENDLESS = 40, 1e9  # a set that needs more steps, or longer ones, seems unbounded
ENCLOSED = 0.9  # at a Newton decrement d < 1, the trace can grow only (1 + d)/(1 - d) times
STRIDES = np.geomspace(0.02, 0.8, 12)  # shares of the way to the boundary that a step may take


def enclosed(blocks: Blocks, point: Floats, directions: Floats) -> Region | None:
    """`Region.around` near the analytic centre, or None if that is not found.

    From there the first fence of `Region.climb` cuts nothing off, so it can hide no better point.
    """
    chart = np.vstack([point, directions])
    by_size = itertools.groupby(sorted(blocks, key=np.size), key=np.size)
    stacks = [combine(chart, np.stack(list(alike), axis=1)) for _, alike in by_size]
    centre = np.eye(len(chart))[0]
    with contextlib.suppress(np.linalg.LinAlgError):
        for _ in range(NEWTON_STEPS):
            step, rates = _newton(stacks, centre)
            if np.linalg.norm(rates) < ENCLOSED:
                region = Region.around(blocks, centre @ chart, directions)
                # Measured again in the region's own coordinates, where rounding cannot mislead.
                decrement = np.linalg.norm(region.rows[1:] @ region.rows[0])
                return region if decrement < (1 + ENCLOSED) / 2 else None
            if rates.min() >= 0 or np.linalg.norm(centre) > ENDLESS:
                break
            lengths = STRIDES / -rates.min()
            centre = centre + lengths[np.log1p(np.outer(lengths, rates)).sum(1).argmax()] * step
    return None


def _newton(stacks: list[Floats], centre: Floats) -> tuple[Floats, Floats]:
    """The step that raises the log determinant, and how fast it changes each eigenvalue."""
    roots = [np.linalg.inv(np.linalg.cholesky(combine(centre, stack))) for stack in stacks]
    whitened = [root @ stack @ root.mT for root, stack in zip(roots, stacks, strict=True)]
    rows = np.hstack([stack.reshape(len(stack), -1) for stack in whitened])
    step = np.append(0, np.linalg.solve(rows[1:] @ rows[1:].T, rows[1:] @ (centre @ rows)))
    rates = [np.linalg.eigvalsh(combine(step, stack)).ravel() for stack in whitened]
    return step, np.concatenate(rates)
