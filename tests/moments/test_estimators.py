import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import t

from popnoise import estimate, estimator_theory, prepare, simulate
from popnoise.moments.estimators import ESTIMATORS
from popnoise.moments.student import critical_value
from popnoise.options import NORMALIZATIONS

UNSCALED = {"normalize": "none", "scaled": False}
seeds = st.integers(0, 10_000)
factors = st.floats(-30, 30).map(lambda power: 10**power)


def pair(n=200, seed=1, **model):
    cells = simulate(n, mean=100, means="lognormal", seed=seed, **model)
    return cells.first, cells.second


def test_elss_is_equations_1_to_3():
    c, y = pair(gain=1.3)
    found, scale = estimate(c, y, normalize="none", estimator="elss"), c.mean() * y.mean()
    assert found.intrinsic.value == pytest.approx(np.mean((c - y) ** 2) / 2 / scale)
    assert found.extrinsic.value == pytest.approx(np.mean(c * y) / scale - 1)
    assert found.total.value == pytest.approx(np.mean(c**2 + y**2) / 2 / scale - 1)


def test_extrinsic_noise_is_the_mean_signed_triangle():
    c, y = pair(30)
    areas = [(c[i] - c[j]) * (y[i] - y[j]) / 2 for i, j in itertools.combinations(range(30), 2)]
    assert estimate(c, y, **UNSCALED).extrinsic.value == pytest.approx(np.mean(areas))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_large_offset_changes_nothing(estimator):
    c, y = pair(20_000)
    near, far = (estimate(c + k, y + k, estimator=estimator, **UNSCALED) for k in (0, 1e10))
    np.testing.assert_allclose(far.to_frame(), near.to_frame(), rtol=1e-6)


def test_tiny_intrinsic_noise_is_accurate():
    c, y = pair(intrinsic=1e-13)
    expected = np.var(c - y, ddof=1) / 2
    assert estimate(c, y, **UNSCALED).intrinsic.value == pytest.approx(expected, rel=1e-8, abs=0)


@given(seeds, factors, factors, st.sampled_from(["mean", "quantile"]))
def test_units_row_order_and_reporter_order_change_nothing(seed, a, b, normalize):
    c, y = pair(60, seed)
    plain, changed = (
        estimate(*x, normalize=normalize) for x in ((c, y), (b * y[::-1], a * c[::-1]))
    )
    np.testing.assert_allclose(changed.to_frame(), plain.to_frame(), rtol=1e-8)


@given(seeds, st.integers(4, 40), st.sampled_from(ESTIMATORS), st.floats(0, 0.03))
def test_intervals_hold_their_values_and_widen_with_the_level(seed, n, estimator, extrinsic):
    c, y = pair(n, seed, extrinsic=extrinsic)
    narrow, wide = (estimate(c, y, estimator=estimator, level=p).to_frame() for p in (0.8, 0.99))
    assert (narrow.lower <= narrow.value).all()
    assert (narrow.value <= narrow.upper).all()
    assert (wide.lower <= narrow.lower).all()
    assert (narrow.upper <= wide.upper).all()


def test_tied_values_share_the_mean_of_their_quantiles():
    cells = prepare([1, 1, 2, 4], [1, 4, 3, 8], normalize="quantile")
    # Over their means and sorted, the reporters average to 3/8, 5/8, 1 and 2.
    assert cells.first == pytest.approx([0.5, 0.5, 1, 2])
    assert cells.second == pytest.approx([0.375, 1, 0.625, 2])


@pytest.mark.parametrize(
    "options",
    [{"normalize": normalize} for normalize in NORMALIZATIONS]
    + [{"estimator": "min-mse"}, {"cluster": np.arange(80) // 4}, {"size": np.arange(80.0) % 7}],
)
def test_leading_axes_match_separate_calls(options):
    c, y = pair((2, 3, 80))
    c[0, 1, :6] = y[1, 2, 9] = np.nan
    together = estimate(c, y, **options)
    assert together.left_out == {"missing reporter": 7}
    for index in np.ndindex(2, 3):
        alone = estimate(c[index], y[index], **options)
        assert together.n[index] == alone.n
        np.testing.assert_allclose(together.to_frame().loc[:, *index], alone.to_frame(), rtol=1e-9)
    assert "6 data sets" in repr(together)
    assert np.shape(together.to_dict()["total"]["upper"]) == (2, 3)


def test_the_side_by_side_table_matches_separate_calls():
    c, y = pair(12, gain=1.1)
    table = estimate(c, y, normalize="none").estimators().to_frame()
    assert set(table.index.get_level_values("estimator")) == set(ESTIMATORS)
    for (estimator, equal_means), row in table.iterrows():
        alone = estimate(c, y, normalize="none", estimator=estimator, equal_means=equal_means)
        assert (row.intrinsic, row.total_upper) == (alone.intrinsic.value, alone.total.upper)


def test_the_result_prints_eta_and_is_strict_json():
    found = estimate(*pair(noise_ratio=2))
    assert f"{found.intrinsic.value**0.5:.3f}" in repr(found)
    stored = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert stored["cells"] == 200
    assert stored["intrinsic"] == vars(found.intrinsic)
    assert stored["quantile_normalized"]["total"] == vars(found.quantile_normalized.total)


def test_estimating_loads_no_heavy_library():
    script = (
        "import sys, popnoise; cells = popnoise.simulate(50);"
        "popnoise.estimate(cells.first, cells.second);"
        "sys.exit(bool({'pandas', 'scipy.stats', 'matplotlib', 'pymc'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.statistical
@pytest.mark.parametrize("variance_cv", [0, 0.7])
def test_theory_matches_simulation(variance_cv):
    n, i, e = 6, 0.3, 0.9
    model = {"intrinsic": i, "extrinsic": e, "variances": "gamma", "variance_cv": variance_cv}
    cells = simulate((150_000, n), seed=2, **model)
    theory = estimator_theory(n, i, e, variance_of_variances=(variance_cv * i) ** 2).to_frame()
    for (estimator, equal_means), rows in theory.groupby(["estimator", "equal_means"]):
        known = e / (i + e) if estimator.startswith("min-mse") else None
        options = {"estimator": estimator, "equal_means": equal_means, "correlation": known}
        found = estimate(cells.first, cells.second, **UNSCALED, **options)
        for (component, *_), row in rows.iterrows():
            values, truth = getattr(found, component).value, model[component]
            assert values.mean() == pytest.approx(row["mean"], rel=0.01)
            assert values.var() == pytest.approx(row.variance, rel=0.025)
            assert np.mean((values - truth) ** 2) == pytest.approx(row.mse, rel=0.025)
            if not variance_cv:  # the paper is right about the equal-mean intrinsic sum only
                agrees = values.var() == pytest.approx(row.published_variance, rel=0.025)
                assert agrees == (component == "intrinsic" and equal_means)


@given(st.integers(3, 500), st.floats(0.01, 100))
def test_the_exact_divisors_minimise_the_mse(n, extrinsic):
    theory = estimator_theory(n, 1, extrinsic).to_frame()
    for (component, _), row in theory.xs("min-mse", level="estimator").iterrows():
        truth = 1 if component == "intrinsic" else extrinsic
        for k in (0.999, 1.001):
            assert k**2 * row.variance + (k * row["mean"] - truth) ** 2 > row.mse


@given(st.floats(0.5, 0.9995), st.floats(1, 1e9))
def test_critical_values_match_scipy(level, freedom):
    for each in (freedom, 200):
        assert critical_value(level, each) == pytest.approx(t.isf((1 - level) / 2, each), rel=1e-6)
