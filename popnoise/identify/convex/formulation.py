"""Write the outputs and the assumptions as constraints on the unknown part of Σθ.

With θ = A u + N z and Var u = I, Σθ fits the outputs when Var(u, z) = [[I, Bᵀ], [B, Z]] is
semidefinite. A point is the vector (1, B, Z, the assumptions' helper variables).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from popnoise.identify.constraints import Applied
from popnoise.identify.convex import faces
from popnoise.identify.convex.blocks import combine, split_space
from popnoise.identify.convex.tolerances import CANCELLED, TINY
from popnoise.identify.limits import Knowledge, Limit
from popnoise.identify.structure import Structure
from popnoise.results import Floats

SAME_LOADING = 1e-9  # constant parameters whose loadings differ by less silence one direction
STILL = 1e-13  # an entry that varies by less, beside its terms, is constant
NO_LOADING = 1e-10  # a loading this small beside the parameter's scale is rounding, and no scale


@dataclass(frozen=True)
class Formulation:
    """Equalities and blocks on a point, with `covariances` and `scales` as in a `Space`."""

    equalities: Floats
    blocks: list[Floats]
    covariances: Floats
    scales: Floats


def formulate(structure: Structure, assumptions: Sequence[Knowledge], fitted: bool) -> Formulation:
    """Unless Σθ is `fitted` to the output covariance, that only suggests its scales."""
    scales, seen, unseen = _loadings(structure, assumptions)
    if not fitted:
        seen, unseen = seen[:, :0], np.diag(scales)
    triangle = np.tril_indices(len(scales))
    typical = np.outer(scales, scales)[triangle]
    compiled = [a.form.in_units(typical) for a in assumptions]
    loadings = np.hstack([seen, unseen])
    spare = sum(form.helpers for form in compiled)
    joint = _joint_covariance(seen.shape[1], loadings.shape[1], spare)

    # A variance of zero is the commonest way to lose the interior, so it is settled exactly.
    constant = variance_limits(structure, assumptions)[1] == 0
    silenced = split_space((loadings / scales[:, None])[constant].T, SAME_LOADING)[0].T
    loadings[constant] = 0
    blocks = faces.compressed([joint], [silenced])
    equalities = [(joint @ silenced).reshape(len(joint), silenced.size)]

    covariances = loadings @ joint @ loadings.T
    entries = np.c_[np.eye(len(joint), 1), covariances[:, *triangle]]
    for form in compiled:
        helpers = np.eye(len(joint), form.helpers, spare - len(joint))
        spare -= form.helpers
        embedding, sizes = np.c_[entries, helpers], np.r_[0, typical, np.zeros(form.helpers)]
        equalities.append(_cleaned(embedding, form.equalities, sizes))
        blocks += [_cleaned(embedding, block, sizes) for block in form.blocks]
    blocks = [block for block in blocks if block.size]
    return Formulation(np.hstack(equalities), blocks, covariances, scales)


def _joint_covariance(seen: int, size: int, helpers: int) -> Floats:
    """Var(u, z) as a block."""
    rows, columns = np.tril_indices(size)
    rows, columns = rows[rows >= seen], columns[rows >= seen]
    joint, free = np.zeros((1 + len(rows) + helpers, size, size)), 1 + np.arange(len(rows))
    joint[0, :seen, :seen] = np.eye(seen)
    joint[free, rows, columns] = joint[free, columns, rows] = 1
    return joint


def _cleaned(embedding: Floats, block: Floats, sizes: Floats) -> Floats:
    """A block in the set's coordinates, with zeros where its terms cancel but for rounding.

    Left in, rounding error would be rescaled into a constraint of its own.
    """
    local, terms = combine(embedding, block), combine(sizes, np.abs(block))
    varies = np.abs(local[1:]).max(axis=0, initial=0) > STILL * terms
    local[1:, ~varies] = 0
    local[0, ~varies & (np.abs(local[0]) <= CANCELLED * terms)] = 0
    return local


def variance_limits(
    structure: Structure, assumptions: Sequence[Knowledge]
) -> tuple[Floats, Floats]:
    """The least and greatest variance that the assumptions state for each parameter."""
    low, high = np.zeros(len(structure.parameters)), np.full(len(structure.parameters), np.inf)
    for assumption in assumptions:
        if isinstance(assumption, Limit) and assumption.on_variance:
            i = assumption.entry[0]
            low[i], high[i] = max(low[i], assumption.low), min(high[i], assumption.high)
    return low, high


def _loadings(
    structure: Structure, assumptions: Sequence[Knowledge]
) -> tuple[Floats, Floats, Floats]:
    """Typical SDs, and A and N chosen so that typical values of B and Z are near 1."""
    spread = np.sqrt(np.diag(structure.output_covariance))[:, None]
    low, high = variance_limits(structure, assumptions)
    for constraint in (each for each in assumptions if isinstance(each, Applied)):
        least, greatest = constraint.rough_variances
        low, high = np.maximum(low, least), np.minimum(high, greatest)
    high[high <= 0] = np.inf
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = np.where(spread > 0, spread / np.abs(structure.L), np.inf).min(axis=0)
    scales = np.sqrt(np.minimum(np.maximum(scales**2, low), high))
    # A parameter that no varying output sees takes its scale from what is assumed about it.
    scales = np.where(np.isinf(scales) & (low > 0), np.sqrt(low), scales)
    for assumption in assumptions:
        if not isinstance(assumption, Limit) or len(set(pair := assumption.entry)) != 2:
            continue
        if size := min(abs(assumption.low), abs(assumption.high)):
            partner = scales[pair].min()
            guess = size / partner if partner < np.inf else math.sqrt(size)
            scales[pair] = np.where(np.isinf(scales[pair]), guess, scales[pair])
    scales[np.isinf(scales)] = max(scales[np.isfinite(scales)], default=1)
    for _ in range(2):
        basis, triangle = np.linalg.qr(structure.null / scales[:, None])
        unseen = np.linalg.solve(triangle.T, structure.null.T).T
        seen = structure.factor - unseen @ (basis.T @ (structure.factor / scales[:, None]))
        scales = np.maximum(scales, np.linalg.norm(seen, axis=1))
    # A small parameter may be seen only in large outputs.
    own = np.linalg.norm(np.hstack([seen, unseen]), axis=1)
    scales = np.where(own > NO_LOADING * scales, np.minimum(scales, 10 * own), scales)
    # Stretch z far enough to reach the least variances that are assumed.
    needed = np.sqrt(low) / np.maximum((unseen**2).sum(axis=1), TINY)
    needed[low <= (seen**2).sum(axis=1)] = 0
    unseen *= (needed[:, None] * np.abs(unseen)).max(axis=0, initial=1)
    return np.maximum(scales, np.linalg.norm(unseen, axis=1)), seen, unseen
