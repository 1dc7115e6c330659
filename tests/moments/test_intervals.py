"""Coverage against simulated truth."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from popnoise import cells_needed, estimate, estimate_copies, simulate, subsample

pytestmark = pytest.mark.statistical
POPULATIONS = runpy.run_path(Path(__file__).parents[2] / "benchmarks/populations.py")["POPULATIONS"]
SKEWED = POPULATIONS["log-normal means"]
HARDER = {
    "Student reporters": {"reporters": "student"},
    "gamma variances": {"variances": "gamma", "variance_cv": 1.5},
    "multiplicative": SKEWED | {"variance_power": 2, "variance_cv": 0.5},
    "exponential means": SKEWED | {"means": "gamma", "extrinsic": 1, "reporters": "gamma"},
    "no extrinsic noise": {"extrinsic": 0},
}


def coverage(result, intrinsic, extrinsic):
    total = intrinsic + extrinsic
    truths = intrinsic, extrinsic, total, extrinsic / total, extrinsic / intrinsic
    pairs = zip(result.quantities().values(), truths, strict=True)
    return np.array([np.mean((i.lower <= truth) & (truth <= i.upper)) for i, truth in pairs])


@pytest.mark.parametrize("n", [50, 300])
@pytest.mark.parametrize("populations", [POPULATIONS, HARDER])
def test_coverage(populations, n):
    rates = []
    for seed, model in enumerate(populations.values()):
        cells = simulate((2000, n), seed=seed, **model)
        rates.append(
            coverage(estimate(cells.first, cells.second), cells.intrinsic, cells.extrinsic)
        )
    assert np.min(rates) >= 0.88
    assert 0.93 <= np.mean(rates) <= 0.97


@pytest.mark.parametrize(
    ("options", "shift", "truth"),
    [
        ({"normalize": "quantile"}, 0, (0.05, 0.25)),
        ({"normalize": "none"}, 0, (0.05, 0.25)),
        ({"normalize": "none", "scaled": False}, 0, (5, 25)),
        ({"normalize": "none", "scaled": False, "estimator": "elss"}, 3, (5 + 3**2 / 2, 25)),
        ({"level": 0.8}, 0, (0.05, 0.25)),
    ],
)
def test_coverage_under_other_options(options, shift, truth):
    cells = simulate((2000, 500), mean=10, seed=1, **SKEWED)
    found = estimate(cells.first + shift, cells.second, **options)
    assert coverage(found, *truth) == pytest.approx(found.level, abs=0.03)


@pytest.mark.parametrize("normalize", ["mean", "none"])
def test_standard_errors_match_the_spread_of_estimates(normalize):
    cells = simulate((2000, 1000), seed=1, gain=2, **SKEWED)
    found = estimate(cells.first, cells.second, normalize=normalize)
    for name, each in found.quantities().items():
        typical = np.sqrt(np.mean(found.standard_error(name) ** 2))
        assert typical == pytest.approx(each.value.std(), rel=0.06)


@pytest.mark.parametrize("scaled", [True, False])
def test_the_copy_design_recovers_the_truth(scaled):
    one, two = (simulate((2000, n), mean=5, means="gamma", seed=n) for n in (400, 300))
    found = estimate_copies(one.first, two.first + two.second, scaled=scaled)
    truth = np.array([one.intrinsic, one.extrinsic]) * (1 if scaled else 25)
    means = [found.intrinsic.value.mean(), found.extrinsic.value.mean()]
    assert means == pytest.approx(truth, rel=0.04)
    *rates, ratio = coverage(found, *truth)
    assert rates == pytest.approx([0.95] * 4, abs=0.025)
    assert ratio > 0.93  # its interval is unbounded whenever intrinsic noise may be zero


def test_the_copy_design_is_equations_17_and_18():
    one, two = simulate(500, seed=1).first, 3 * simulate(400, seed=2).first
    found = estimate_copies(one, two, scaled=False, accept="copies-unequal")
    v1, v2 = one.var(ddof=1), two.var(ddof=1)
    assert found.intrinsic.value == pytest.approx(2 * v1 - v2 / 2)
    assert found.extrinsic.value == pytest.approx(v2 / 2 - v1)
    assert "intrinsic estimate is negative" in found.warnings[0]
    assert "not twice" in found.warnings[1]
    assert found.to_dict()["strain_cells"] == [500, 400]


@pytest.mark.parametrize("component", ["intrinsic", "extrinsic"])
def test_the_cells_needed_give_the_precision_asked_for(component):
    pilot = simulate(50_000, seed=1, **SKEWED)
    needed = getattr(cells_needed(pilot.first, pilot.second), component)
    new = simulate((1000, needed), seed=2, **SKEWED)
    errors = getattr(estimate(new.first, new.second), component).value / getattr(new, component) - 1
    assert np.mean(abs(errors) < 0.1) == pytest.approx(0.95, abs=0.03)
    subsets = subsample(pilot.first, pilot.second, [needed], replace=True).to_frame().iloc[0]
    assert 1.96 * subsets[f"{component}_sd"] / subsets[component] == pytest.approx(0.1, rel=0.1)


def test_no_number_of_cells_is_promised_for_a_component_near_zero():
    pilot = simulate(300, extrinsic=0, seed=1)
    plan = cells_needed(pilot.first, pilot.second)
    assert plan.to_dict()["extrinsic"] is None
    assert "not clearly above zero" in repr(plan)
