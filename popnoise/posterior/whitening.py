"""Coordinates in which a posterior is close to a standard normal, where NUTS mixes fastest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from popnoise.results import Floats

type Evaluate = Callable[[Floats], tuple[float, Floats]]
"""From a point to the log density and its gradient."""

MAX_NEWTON_STEP_COUNT = 60
MAX_STEP_LENGTH = 1.5  # in any one unconstrained parameter
CONVERGED_GAIN = 0.01  # in log density
DIFFERENCE_STEP = 1e-5
MIN_CURVATURE = 0.2  # no prior is flatter


@dataclass(frozen=True, eq=False)
class Whitening:
    """The unconstrained vector is `centre` + point @ `axes`."""

    centre: Floats
    axes: Floats

    @classmethod
    def from_draws(cls, vectors: Floats) -> Self:
        variances, directions = np.linalg.eigh(np.cov(vectors.T))
        return cls(vectors.mean(axis=0), (directions * np.sqrt(variances)) @ directions.T)

    @classmethod
    def from_mode(cls, evaluate: Evaluate, start: Floats) -> Self:
        """Find the mode by Newton's method, and use the curvature there."""
        vector = start
        for _ in range(MAX_NEWTON_STEP_COUNT):
            value, gradient = evaluate(vector)
            curvatures, directions = _compute_curvature(evaluate, vector, gradient)
            step = directions @ (gradient @ directions / curvatures)
            if gradient @ step < CONVERGED_GAIN:
                break
            vector = _search_damping(evaluate, vector, value, gradient, curvatures, directions)
        return cls(vector, (directions / np.sqrt(curvatures)) @ directions.T)

    def unwhiten(self, points: Floats) -> Floats:
        return self.centre + points @ self.axes

    def draw_initial_point(self, seed: int) -> Floats:
        return np.random.default_rng(seed).uniform(-1, 1, len(self.centre))


def _compute_curvature(
    evaluate: Evaluate, vector: Floats, gradient: Floats
) -> tuple[Floats, Floats]:
    """Return the magnitudes of the Hessian's eigenvalues, and its eigenvectors."""
    shifted = vector + DIFFERENCE_STEP * np.eye(len(vector))
    hessian = (np.array([evaluate(point)[1] for point in shifted]) - gradient) / DIFFERENCE_STEP
    eigenvalues, directions = np.linalg.eigh(np.nan_to_num(hessian + hessian.T) / 2)
    return np.maximum(abs(eigenvalues), MIN_CURVATURE), directions


def _search_damping(
    evaluate: Evaluate,
    vector: Floats,
    value: float,
    gradient: Floats,
    curvatures: Floats,
    directions: Floats,
) -> Floats:
    """Return the best of Levenberg and Marquardt's steps over a range of damping."""
    best_vector, best_value = vector, value
    for damping in (0, *np.geomspace(1, 1e8, 13)):
        step = directions @ (gradient @ directions / (curvatures + damping))
        step *= min(1, MAX_STEP_LENGTH / abs(step).max())
        candidate_value = evaluate(vector + step)[0]
        if candidate_value > best_value:
            best_vector, best_value = vector + step, candidate_value
    return best_vector
