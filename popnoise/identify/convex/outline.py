"""The exact edge of a bounded feasible set, projected onto two or three entries of Σθ."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from popnoise.identify.convex.space import Space
from popnoise.identify.convex.tolerances import ACCURACY, ROUNDING
from popnoise.results import Floats, Mask

RESOLUTION = 1e-3  # the most by which a drawn edge falls short, as a share of the set's extent
CORNER_GAP = 1e-6  # the relative accuracy of a corner
LEVEL_SLOPE = 1e-6  # with a smaller slope, the set does not extend in a direction
AT_CAP = 1e-4  # a variance within this share of its cap is held by it


@dataclass(frozen=True)
class Outline:
    """Line segments or triangles whose corners are feasible and lie on the projection's edge."""

    pieces: Floats
    """Shape (pieces, corners, entries). Segments join end to end."""
    cap_made: Mask
    """For each piece, whether the variance cap put it there, and not the model."""


class _Projection:
    def __init__(self, space: Space, entries: list[tuple[int, int]], caps: Floats) -> None:
        self.space, self.caps = space, caps
        axes = np.eye(len(caps))
        self.objectives = np.array([space.linear(np.outer(axes[i], axes[j])) for i, j in entries])
        self.extent = np.ones(len(entries))
        unit = np.eye(len(entries))
        self.corners = np.array([self.farthest(way)[0] for way in np.vstack([unit, -unit])])
        extent = np.ptp(self.corners, axis=0)
        self.extent = np.where(extent > 0, extent, 1)

    def farthest(self, direction: Floats) -> tuple[Floats, bool]:
        """The point farthest in a direction of the unit box, and whether a cap holds it back."""
        objective, region = direction / self.extent @ self.objectives, self.space.region
        slope = np.linalg.norm(region.chart[1:] @ objective)
        point = region.climb(objective, max(CORNER_GAP * slope, ACCURACY)).point
        variances = np.diag(self.space.covariance(point))
        capped = slope > LEVEL_SLOPE and (variances > self.caps * (1 - AT_CAP)).any()
        return self.objectives @ point, bool(capped)

    def polygon(self, plane: Floats, resolution: float) -> Outline:
        """Push each chord of a plane out along its normal, until it no longer moves."""
        ways = np.array([[1, 0.3], [-0.3, 1], [-1, -0.3], [0.3, -1]]) @ plane
        corners = [self.farthest(way)[0] for way in ways]
        chords = list(zip(corners, corners[1:] + corners[:1], strict=True))[::-1]
        pieces, cap_made = [], []
        while chords:
            start, end = chords.pop()
            across, up = plane @ ((end - start) / self.extent)
            if (length := np.hypot(across, up)) < resolution / 10:
                continue
            normal = np.array([up, -across]) / length @ plane
            point, capped = self.farthest(normal)
            if normal @ ((point - start) / self.extent) > resolution:
                chords += [(point, end), (start, point)]
            else:
                pieces.append([start, end])
                cap_made.append(capped)
        return Outline(np.array(pieces or [corners[:2]]), np.array(cap_made or [False]))


def outline(
    space: Space, entries: list[tuple[int, int]], caps: Floats, resolution: float = RESOLUTION
) -> Outline:
    """Segments where the projection is flat, and triangles where it is a solid."""
    projection = _Projection(space, entries, caps)
    moves = space.region.chart[1:] @ projection.objectives.T / projection.extent
    _, spreads, axes = np.linalg.svd(moves.T @ moves)
    if len(entries) == 2:
        return projection.polygon(np.eye(2), resolution)
    if spreads[2] <= ROUNDING * spreads[0]:
        return projection.polygon(axes[:2], resolution)
    ways, tried = np.random.default_rng(0).standard_normal((30, 3)), {}
    points = [*projection.corners, *(projection.farthest(way)[0] for way in ways)]
    while True:
        hull, known = ConvexHull(np.array(points) / projection.extent), len(points)
        facets = [frozenset(simplex) for simplex in hull.simplices]
        for facet, (*normal, offset) in zip(facets, hull.equations, strict=True):
            if facet not in tried:
                point, tried[facet] = projection.farthest(np.array(normal))
                if normal @ (point / projection.extent) + offset > 4 * resolution:
                    points.append(point)
        if len(points) == known:
            return Outline(np.array(points)[hull.simplices], np.array([tried[f] for f in facets]))
