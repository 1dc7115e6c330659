"""Uniform draws from any convex region, by many billiard walks at once.

A ball that runs straight for a random time and bounces off the walls keeps the uniform
distribution (Gryazina and Polyak, Eur J Oper Res 238:497, 2014). It crosses the set in one step,
where hit-and-run needs about as many steps as the square of the dimension.
"""

import math
from collections.abc import Callable

import numpy as np

from popnoise.identify.convex.blocks import Blocks, combine, sizes_of
from popnoise.identify.convex.tolerances import ROUNDING, TINY
from popnoise.progress import progress_bars
from popnoise.results import Floats, Mask

type Test = Callable[[Floats], Mask]

WARM_UP_ROUNDS, ROUND_LENGTH = 5, 5
CHAIN_LENGTH, FEWEST_CHAINS, MOST_CHAINS = 50, 64, 2048  # how the draws are shared among walks
LEAST_MOVED = 0.2  # if a smaller share of steps is admitted, the steps are shortened
SHORT_OF_WALL = 1e-7  # a ball turns this share of its run before a wall, so that it stays inside


def walk(
    blocks: Blocks, admits: Test, dimension: int, count: int, rng: np.random.Generator
) -> Floats:
    """At least `count` points (1, x), with axes (step, chain, coordinate).

    Walks start at x = 0 and bounce off `blocks`. A step that `admits` refuses is undone.
    """
    chains = int(np.clip(count // CHAIN_LENGTH, FEWEST_CHAINS, MOST_CHAINS))
    walls = [np.stack([b for b in blocks if b.shape[-1] == d], 1) for d in set(sizes_of(blocks))]
    points = np.tile(np.eye(1, dimension + 1), (chains, 1))
    shape, duration = np.eye(dimension, dimension + 1, 1), 3.0

    def steps(number: int) -> Floats:
        visited = np.empty((number, *points.shape))
        for step in range(number):
            proposed = _bounce(walls, points, shape, duration, rng)
            allowed = admits(proposed)
            points[allowed] = proposed[allowed]
            visited[step] = points
            progress.advance(task)
        return visited

    kept = max(math.ceil(count / chains), 4)
    with progress_bars() as progress:
        task = progress.add_task("Drawing", total=WARM_UP_ROUNDS * ROUND_LENGTH + kept)
        for _ in range(WARM_UP_ROUNDS):
            visited = steps(ROUND_LENGTH)
            if np.diff(visited, axis=0).any(axis=2).mean() < LEAST_MOVED:
                duration /= 3
            else:
                coordinates = visited.reshape(-1, dimension + 1) @ np.linalg.pinv(shape)
                shape = _rounding(coordinates) @ shape
        return steps(kept)


def _rounding(points: Floats) -> Floats:
    """A root of the points' covariance, shrunk towards a sphere as far as they are few."""
    count, dimension = points.shape
    covariance = np.atleast_2d(np.cov(points.T))
    sphere = np.eye(dimension) * np.trace(covariance) / dimension
    doubt = dimension / (dimension + count / 10)
    return np.linalg.cholesky((1 - doubt) * covariance + doubt * sphere).T


def _bounce(
    walls: Blocks, start: Floats, shape: Floats, duration: float, rng: np.random.Generator
) -> Floats:
    """Where each ball ends. Velocities are standard normal in the coordinates `shape`."""
    end, rolling = start.copy(), np.arange(len(start))
    points, velocities = start.copy(), rng.standard_normal((len(start), len(shape)))
    left = rng.uniform(0, duration, len(start))
    # A ball that is still bouncing after this stays where it began, which is reversible too.
    for _ in range(100 + 20 * len(shape)):
        moves = velocities @ shape
        rates, normals = np.zeros(len(points)), np.zeros_like(points)
        for wall in walls:
            rate, normal = _next_hit(wall, points, moves)
            sooner = rate > rates
            rates[sooner], normals[sooner] = rate[sooner], normal[sooner]
        time = np.minimum(left, (1 - SHORT_OF_WALL) / np.maximum(rates, TINY))
        points += time[:, None] * moves
        left -= time
        going = left > 0
        end[rolling[~going]] = points[~going]
        if not going.any():
            break
        rolling, points, left = rolling[going], points[going], left[going]
        velocities, normals = velocities[going], normals[going] @ shape.T
        along = np.vecdot(velocities, normals) / np.vecdot(normals, normals)
        velocities -= 2 * along[:, None] * normals
    return end


def _next_hit(wall: Floats, points: Floats, moves: Floats) -> tuple[Floats, Floats]:
    """One over the time to the first of several equal-sized blocks, and its normal there."""
    balls, size = np.arange(len(points)), wall.shape[-1]
    here, change = combine(points, wall), -combine(moves, wall)
    if size == 1:
        rates = (change / np.maximum(here, ROUNDING))[..., 0, 0]
        first = rates.argmax(axis=1)
        return rates[balls, first], wall[:, first, 0, 0].T
    # Just after a bounce a block is all but singular, which a Cholesky factor would not survive.
    values, axes = np.linalg.eigh(here)
    root = axes.mT / np.sqrt(np.maximum(values, ROUNDING))[..., None]
    rates, vectors = np.linalg.eigh(root @ change @ root.mT)
    first = rates[..., -1].argmax(axis=1)
    kernel = np.vecmat(vectors[balls, first, :, -1], root[balls, first])
    contact = np.zeros_like(here)
    contact[balls, first] = kernel[:, :, None] * kernel[:, None, :]
    return rates[balls, first, -1], contact.reshape(len(balls), -1) @ wall.reshape(len(wall), -1).T
