"""Each reporter's own noise, against a brute-force search and simulated truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popnoise import estimate

LOADINGS, OWN = np.array([0.5, 0.3, 0.4]), np.array([0.2, 0.3, 0.25])


def reporters(seed, n, loadings=LOADINGS):
    rng = np.random.default_rng(seed)
    values = 1 + loadings * rng.normal(size=(n, 1)) + OWN * rng.normal(size=(n, 3))
    return (values * [100, 3, 5000]).T


@given(seed=st.integers(0, 1000), loading=st.floats(-0.6, 0.6))
def test_ranges_are_those_of_a_search_over_loadings(seed, loading):
    first, second, _ = reporters(seed, 300, np.array([0.5, loading, 0]))
    moments = np.cov(first / first.mean(), second / second.mean())
    a = np.geomspace(1e-6, 1, 400_000)
    b = moments[0, 1] / a
    fits = (a**2 <= moments[0, 0]) & (b**2 <= moments[1, 1])
    for found, outer, total in zip(
        estimate(first, second).per_reporter, (a**2, b**2), np.diag(moments), strict=True
    ):
        least, most = outer[fits].min(), outer[fits].max()
        assert (found.extrinsic.lower, found.extrinsic.upper) == pytest.approx(
            (least, most), rel=1e-3
        )
        assert (found.intrinsic.lower, found.intrinsic.upper) == pytest.approx(
            (0, total - least), rel=1e-3
        )


def test_a_third_reporter_gives_the_truth_through_a_blank_and_size():
    rng = np.random.default_rng(1)
    size, glow = rng.normal(size=50_000), rng.normal(1, 0.3, (2, 3, 50_000)) * [[100], [3], [5000]]
    *pair, third = reporters(0, 50_000) + glow[0] + size * [[20], [1], [0]]
    found = estimate(
        *pair, third=third, size=size, background=glow[1, :2], background_third=glow[1, 2]
    )
    assert [each.extrinsic.value for each in found.per_reporter] == pytest.approx(
        LOADINGS**2, rel=0.05
    )
    assert [each.intrinsic.value for each in found.per_reporter] == pytest.approx(OWN**2, rel=0.1)
    assert not any(warning.code.startswith("one-factor") for warning in found.warnings)


@pytest.mark.statistical
def test_the_intervals_of_three_reporters_cover():
    runs = (reporters(seed, 300) for seed in range(400))
    found = [estimate(a, b, third=c).per_reporter[0] for a, b, c in runs]
    for name, truth in (("extrinsic", 0.25), ("intrinsic", 0.04)):
        held = [getattr(e, name).lower < truth < getattr(e, name).upper for e in found]
        assert 0.93 <= np.mean(held) <= 0.985


def test_the_yang_data(real_data):
    cells = pd.read_csv(real_data / "yang_2014.csv")
    two = estimate(cells.CFP, cells.mCherry)
    assert [each.intrinsic.upper for each in two.per_reporter] == pytest.approx(
        [0.111, 0.072], abs=5e-4
    )
    assert two.sections()[0].title.startswith("Each reporter's own noise")
    three = estimate(cells.CFP, cells.mCherry, third=cells.Venus)
    assert three.per_reporter[0].extrinsic.value == pytest.approx(0.450, abs=5e-4)
    assert three.warnings[0].values == {"names": ["first reporter"]}


def test_many_cells_are_never_too_few():
    rng = np.random.default_rng(3)
    found = estimate(*rng.lognormal(0, 1.3, 46_000) * rng.lognormal(0, 0.3, (2, 46_000)))
    assert not found.equivalence.conclusive
    assert "too few" not in " ".join(found.notes)
