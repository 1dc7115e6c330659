"""A two-copy mean that is not double is refused where it is known to bias the result."""

import pytest

from popnoise import BiasError, estimate_copies, simulate


def simulate_strains(seed):
    one, two = (simulate(5000, intrinsic=0.04, extrinsic=0.02, seed=[seed, k]) for k in (1, 2))
    return one.first, two.first + two.second


def test_a_gain_cancels_in_scaled_noise_and_is_refused_in_variances():
    one, two = simulate_strains(1)
    noise = estimate_copies(one, 1.3 * two)
    assert noise.intrinsic.value == pytest.approx(estimate_copies(one, two).intrinsic.value)
    assert [warning.code for warning in noise.warnings] == ["copies-not-double"]
    with pytest.raises(BiasError, match=r"not twice but 2\.0\d.*scaled=False"):
        estimate_copies(one, 1.03 * two, scaled=False)


def test_swapped_strains_are_refused():
    one, two = simulate_strains(1)
    with pytest.raises(BiasError, match="one-copy strain comes first"):
        estimate_copies(two, one)
    assert estimate_copies(two, one, accept="copies-unequal").intrinsic.upper < 0


@pytest.mark.statistical
def test_equal_copies_are_seldom_refused():
    noises = [
        estimate_copies(*simulate_strains(seed), scaled=False, accept="copies-unequal")
        for seed in range(300)
    ]
    assert sum(x.code == "copies-unequal" for noise in noises for x in noise.warnings) <= 3
