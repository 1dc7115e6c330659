"""Facial reduction: remove what makes a semidefinite solver misreport.

A set with no interior, or an objective that can travel to infinity, defeats a solver. Both
come down to finding a semidefinite matrix in a linear space, which is a well-posed problem.
See Permenter and Parrilo, Math Program 171:1 (2018).
"""

import numpy as np
from scipy import linalg

from popnoise.identify.convex.blocks import (
    Blocks,
    Program,
    combine,
    failed_solve,
    pack,
    sizes_of,
    split_space,
    unpack,
)
from popnoise.identify.convex.tolerances import RANK_FLOOR, ROUNDING
from popnoise.results import Floats

BLUR = 2e-7  # `ROUNDING` after a face has been found numerically, which costs half of the digits
THIN = 2e-9  # a set whose smallest eigenvalue cannot exceed this has no interior
SPAN_FLOOR = BLUR * 1e-3  # smaller singular values add no direction to the span of the blocks
UNDECIDED = 1e-4  # a solve that leaves the smallest eigenvalue this uncertain has failed
RANK_GUESSES = (1e-3, 1e-5, 1e-7)  # relative eigenvalues to take for zero, tried in turn
SHARP = 1e-15  # relative eigenvalues this small are as near zero as floating point goes
PAIR_RCOND, SHARP_RCOND = 1e-4, 1e-9  # keep the two Newton methods out of singular directions


def interior(
    blocks: Blocks, equalities: Floats
) -> tuple[list[Floats], Floats, Floats, float] | None:
    """Restate {v: v[0] = 1, v @ equalities = 0, blocks ⪰ 0} with an interior; None if empty.

    Returns the blocks, a point strictly inside them, orthonormal directions that span the
    set, and the relative size below which a coefficient is noise.
    """
    one = np.eye(len(equalities), 1)
    blocks, noise = [one[:, :, None], *map(_balanced, blocks)], ROUNDING
    lengths = np.linalg.norm(equalities, axis=0)
    _, basis = split_space(equalities[:, lengths > 0] / lengths[lengths > 0], RANK_FLOOR)
    while np.linalg.norm(basis[:, 0]) > (thin := max(noise, THIN)):
        local = [combine(basis, block) for block in blocks]
        if not (kernels := _zero_diagonals(local, noise)):
            margin, point, dual = _most_definite(local, thin)
            if margin < -thin:
                return None
            if margin > thin:
                directions = split_space(basis[:, :1], 0)[1] @ basis
                directions[:, 0] = 0
                point = point @ basis
                return blocks[1:], point / point[0], directions, noise
            normals = split_space(pack(local).T, noise)[1]
            kernels = _sharpened(unpack(normals, sizes_of(local)), normals @ dual)[1]
            noise = BLUR
        basis = _annihilating(local, kernels, noise) @ basis
        blocks = compressed(blocks, kernels)
        if not blocks[0].size:
            return None
        blocks = [block for block in blocks if block.size]
    return None


def recession(blocks: Blocks, thin: float = THIN) -> tuple[Floats, list[Floats]] | None:
    """A direction that keeps linear blocks semidefinite, and the range it has in each of them."""
    basis, narrowed = np.eye(len(blocks[0])), _normalised(blocks, 0)
    while kernels := _zero_diagonals(narrowed, BLUR):
        inner = _annihilating(narrowed, kernels, BLUR)
        narrowed = [combine(inner, block) for block in compressed(narrowed, kernels)]
        basis, narrowed = inner @ basis, _normalised(narrowed, BLUR)
    if not (narrowed := [block for block in narrowed if block.size]):
        return None
    margin, direction, _ = _most_definite(narrowed, thin)
    if margin < -thin:
        return None
    if margin < thin:
        direction = _sharpened(narrowed, direction)[0]
    direction = direction @ basis / np.linalg.norm(direction)
    return direction, [_range(combine(direction, block), BLUR) for block in _normalised(blocks, 0)]


def relaxed(blocks: Blocks, objective: Floats) -> tuple[list[Floats], Floats] | None:
    """Drop what can be outrun at no cost to the objective; None if that is unbounded above.

    The supremum over what remains is the same, and is attained. Returns the remaining blocks
    and the directions that they limit. The origin must be strictly inside the blocks.
    """
    gain = (objective / np.linalg.norm(objective))[:, None, None]
    blocks, directions = list(blocks), np.eye(len(objective))
    linear = _normalised([block[1:] for block in blocks], 0)
    thin = THIN
    while found := recession([*linear, gain], thin):
        *ranges, gaining = found[1]
        if gaining.size:
            return None
        if not any(vectors.size for vectors in ranges):
            break
        blocks, linear = compressed(blocks, ranges), _normalised(compressed(linear, ranges), BLUR)
        limited, free = split_space(pack(linear), BLUR)
        if np.linalg.norm(combine(free, gain)) > 10 * BLUR:
            return None
        directions, gain = limited @ directions, combine(limited, gain)
        linear, thin = [combine(limited, block) for block in linear], BLUR
    return [block for block in blocks if block.size], directions


def _balanced(block: Floats) -> Floats:
    scale = np.sqrt(np.linalg.norm(np.diagonal(block, axis1=1, axis2=2), axis=0))
    scale[scale == 0] = 1
    return block / np.outer(scale, scale)


def _normalised(blocks: Blocks, noise: float) -> list[Floats]:
    lengths = map(np.linalg.norm, blocks)
    return [b / size if size > noise else 0 * b for b, size in zip(blocks, lengths, strict=True)]


def _zero_diagonals(blocks: Blocks, noise: float) -> list[Floats]:
    """The rows that must vanish because their diagonal entry does; [] if there is none."""
    zero = [np.linalg.norm(np.diagonal(b, axis1=1, axis2=2), axis=0) <= noise for b in blocks]
    return [np.eye(len(z))[:, z] for z in zero] if any(z.any() for z in zero) else []


def _annihilating(blocks: Blocks, kernels: Blocks, noise: float) -> Floats:
    """A basis of the points at which each block sends its kernel to zero."""
    products = [
        (block @ kernel).reshape(len(block), kernel.size)
        for block, kernel in zip(blocks, kernels, strict=True)
    ]
    return split_space(np.hstack(products), noise)[1]


def compressed(blocks: Blocks, removed: Blocks) -> list[Floats]:
    """Each block on the vectors orthogonal to `removed`, leaving untouched rows as they are."""
    result = []
    for block, vectors in zip(blocks, removed, strict=True):
        if vectors.size:
            pivots, rest = np.split(linalg.qr(vectors.T, pivoting=True)[2], [vectors.shape[1]])
            rest = np.sort(rest)
            kept = np.eye(len(vectors))[:, rest]
            kept[pivots] = -np.linalg.solve(vectors[pivots].T, vectors[rest].T)
            block = kept.T @ block @ kept
        result.append(block)
    return result


def _range(matrix: Floats, threshold: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors[:, values > threshold]


def _most_definite(blocks: Blocks, thin: float) -> tuple[float, Floats, Floats]:
    """The largest least eigenvalue at trace 1, a point that has it, and the packed dual."""
    sizes, rows = sizes_of(blocks), pack(blocks)
    identity = pack([np.eye(size) for size in sizes])
    basis, normals = split_space(rows.T, SPAN_FLOOR)
    traces = basis @ identity
    if np.linalg.norm(traces) < 0.5:  # A semidefinite matrix of norm 1 has trace 1 or more.
        return -np.inf, np.zeros(len(rows)), identity
    offset = traces @ basis / (traces @ traces)
    free = np.vstack([split_space(traces[:, None], 0)[1] @ basis, -identity])
    solution, _, dual = Program(offset, free, sizes, care=2).maximise(np.eye(len(free))[-1])
    member = offset + solution[:-1] @ free[:-1]
    # The margin is only as far from zero as the member, or the dual, proves it to be.
    floor = min(np.linalg.eigvalsh(matrix)[0] for matrix in unpack(member, sizes))
    ceiling = offset @ dual + np.linalg.norm(free @ dual + np.eye(len(free))[-1])
    if ceiling - floor > UNDECIDED:
        raise failed_solve("it could not tell whether the set has an interior")
    if abs(margin := float(np.clip(0, floor, ceiling))) < thin:
        member, dual = _complementary([basis, normals], [member, dual], sizes)
    return margin, np.linalg.lstsq(rows.T, member, rcond=SPAN_FLOOR)[0], dual


def _complementary(spaces: Blocks, pair: Blocks, sizes: list[int]) -> Blocks:
    """Newton steps on M W = 0, for packed M and W that each stay within its own space."""

    def product(left: Floats, right: Floats) -> Floats:
        factors = zip(unpack(np.atleast_2d(left), sizes), unpack(right, sizes), strict=True)
        return np.hstack([(a @ b).reshape(-1, a.shape[-1] ** 2) for a, b in factors])

    member, dual = (space @ vector @ space for space, vector in zip(spaces, pair, strict=True))
    for _ in range(3):
        slopes = np.vstack([product(spaces[0], dual), product(member, spaces[1])])
        step = np.linalg.lstsq(slopes.T, product(member, dual)[0], rcond=PAIR_RCOND)[0]
        member = member - step[: len(spaces[0])] @ spaces[0]
        dual = dual - step[len(spaces[0]) :] @ spaces[1]
    return member, dual


def _sharpened(blocks: Blocks, point: Floats) -> tuple[Floats, list[Floats]]:
    """Newton steps that turn a point's tiny eigenvalues into zeros; and its range in each block."""
    size = np.linalg.norm(pack([combine(point, block) for block in blocks]))
    for threshold in size * np.array(RANK_GUESSES):
        ranks = [_range(combine(point, block), threshold).shape[1] for block in blocks]
        sharp = point
        for _ in range(30):
            bases = [
                np.hsplit(np.linalg.eigh(-combine(sharp, block))[1], [rank])
                for block, rank in zip(blocks, ranks, strict=True)
            ]
            small = pack([k.T @ block @ k for block, (_, k) in zip(blocks, bases, strict=True)])
            if np.linalg.norm(sharp @ small) < SHARP * size:
                break
            sharp = sharp - np.linalg.lstsq(small.T, sharp @ small, rcond=SHARP_RCOND)[0]
        if np.linalg.norm(sharp - point) < 0.1 * np.linalg.norm(point):
            return sharp, [vectors for vectors, _ in bases]
    return point, [_range(combine(point, block), RANK_GUESSES[0] * size) for block in blocks]
