import numpy as np
import pytest

from popnoise import simulate
from popnoise.plots.geometry import noise_geometry


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"means": "lognormal", "extrinsic": 0.25, "variance_power": 2, "reporters": "gamma"},
        {"means": "bimodal", "extrinsic": 0.1, "reporters": "student"},
        {"means": "bimodal", "extrinsic": 3, "variance_power": 1},
        {"means": "gamma", "extrinsic": 0.5, "reporters": "poisson"},
        {"variances": "gamma", "variance_cv": 1.5},
        {"variance_cv": 1, "variance_power": 2},
    ],
)
def test_simulated_cells_have_the_stated_truth(model):
    cells = simulate(400_000, mean=3, seed=1, **model)
    assert cells.first.mean() == pytest.approx(3, rel=0.01)
    extrinsic = [cells.cell_means.var(), np.cov(cells.first, cells.second)[0, 1]]
    intrinsic = [cells.cell_variances.mean(), np.var(cells.first - cells.second) / 2]
    assert extrinsic == pytest.approx([cells.extrinsic_variance] * 2, rel=0.02)
    assert intrinsic == pytest.approx([cells.intrinsic_variance] * 2, rel=0.02)


def test_a_seed_repeats_the_cells():
    assert (simulate(9, seed=1).second == simulate(9, seed=1).second).all()
    assert (simulate(9, seed=1).second != simulate(9, seed=2).second).all()


def test_figure_1_projects_at_right_angles_and_signs_its_triangles():
    cells = simulate(10, intrinsic=0.04, seed=1)
    left, right = noise_geometry(cells.first, cells.second, cell=3).axes
    point, foot = left.lines[1].get_xydata()
    assert (foot[0], (point - foot).sum()) == pytest.approx((foot[1], 0))
    c, y = cells.first / cells.first.mean(), cells.second / cells.second.mean()
    drawn = [
        sign * abs(np.linalg.det(path.vertices[1:3] - path.vertices[0])) / 2
        for sign, triangles in zip((1, -1), right.collections[1:], strict=True)
        for path in triangles.get_paths()
    ]
    assert sorted(drawn) == pytest.approx(sorted(np.delete((c - c[3]) * (y - y[3]) / 2, 3)))
