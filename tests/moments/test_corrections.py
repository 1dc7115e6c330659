"""Background, size and clusters, against simulated truth."""

import re

import numpy as np
import pytest

from popnoise import BiasError, estimate, prepare, simulate

SETS = 1500
TRUTH = {"intrinsic": 0.02, "extrinsic": 0.04}


def assert_recovers(result, bias=0.03, **truths):
    for name, truth in (TRUTH | truths).items():
        found = getattr(result, name)
        assert found.value.mean() == pytest.approx(truth, rel=bias)
        assert 0.92 <= np.mean((found.lower <= truth) & (truth <= found.upper)) <= 0.975


def unlabelled(rng, shape, mean_size=1.0):
    """Autofluorescence that grows with size and is partly shared by the channels."""
    size, shared = rng.gamma(10, 0.1, shape) + mean_size - 1, rng.normal(0, 0.15, shape)
    first = 0.5 * size + shared + rng.normal(0, 0.1, shape)
    return first, 0.3 * size + shared + rng.normal(0, 0.15, shape), size


@pytest.mark.statistical
@pytest.mark.parametrize("normalize", ["mean", "none"])
@pytest.mark.parametrize(("n", "blank_cells"), [(300, 300), (1000, 60)])
def test_background(n, blank_cells, normalize):
    rng, cells = np.random.default_rng(1), simulate((SETS, n), seed=2, **TRUTH)
    first, second, _ = unlabelled(rng, (SETS, n))
    blank = unlabelled(rng, (SETS, blank_cells))[:2]
    found = estimate(
        cells.first + first, cells.second + second, background=blank, normalize=normalize
    )
    assert_recovers(found)
    assert np.mean(found.means, axis=1) == pytest.approx(1, abs=0.005)


@pytest.mark.statistical
@pytest.mark.parametrize("with_blank", [False, True])
def test_size(with_blank):
    rng, cells = np.random.default_rng(3), simulate((SETS, 500), seed=4, **TRUTH)
    first, second, size = unlabelled(rng, (SETS, 500), mean_size=1.5)  # larger than the blank's
    growth = 0.6 * (size - 1.5)
    found = estimate(
        cells.first + growth + with_blank * first,
        cells.second + growth + with_blank * second,
        size=size,
        background=unlabelled(rng, (SETS, 400)) if with_blank else None,
    )
    explained = 0.6**2 * 0.1
    assert_recovers(found, size_share=explained / (explained + 0.04))


@pytest.mark.statistical
@pytest.mark.parametrize("sizes", [[10] * 40, [3, 5, 8, 30] * 15])
def test_clusters(sizes):
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    lineage = simulate((SETS, len(sizes)), intrinsic=0.01, extrinsic=0.03, seed=5)
    own = simulate((SETS, len(cluster)), intrinsic=0.01, extrinsic=0.01, seed=6)
    pair = own.first + lineage.first[:, cluster] - 1, own.second + lineage.second[:, cluster] - 1
    assert_recovers(estimate(*pair, cluster=cluster), bias=0.04)
    naive = estimate(*pair).extrinsic
    assert np.mean((naive.lower <= 0.04) & (naive.upper >= 0.04)) < 0.75


def test_repeating_every_cell_adds_no_information():
    cells = simulate(200, seed=1)
    once = estimate(cells.first, cells.second)
    labels = [f"cell {i}" for i in range(200)] * 10
    often = estimate(np.tile(cells.first, 10), np.tile(cells.second, 10), cluster=labels)
    assert often.degrees_of_freedom == 199
    assert often.standard_error("total") == pytest.approx(once.standard_error("total"), rel=0.01)


def test_prepared_cells_keep_their_means_and_lose_their_trend():
    cells, size = simulate(300, mean=50, seed=1), np.random.default_rng(2).normal(size=300)
    first, second = cells.first + 9 * size, cells.second + 4 * size
    prepared = prepare(first, second, size=size)
    assert prepared.means == pytest.approx((first.mean(), second.mean()))
    residuals = first - np.polyval(np.polyfit(size, first, 1), size)
    assert prepared.first == pytest.approx(1 + residuals / first.mean())


def test_the_blank_is_centred_and_on_the_scale_of_the_cells():
    cells, blank = simulate(300, mean=50, gain=3, seed=1), simulate(99, mean=5, seed=2)
    prepared = prepare(cells.first, cells.second, background=(blank.first, blank.second))
    mean = cells.second.mean() - blank.second.mean()
    assert prepared.means[1] == pytest.approx(mean)
    assert prepared.blank.second == pytest.approx((blank.second - blank.second.mean()) / mean)


def test_a_constant_blank_is_an_offset():
    cells = simulate(300, seed=1)
    found = estimate(cells.first + 3, cells.second + 2, background=([3] * 30, [2] * 30))
    np.testing.assert_allclose(found.to_frame(), estimate(cells.first, cells.second).to_frame())


def test_a_blank_noisier_than_the_cells_is_refused_or_reported_unclipped():
    cells, blank = simulate(500, seed=1), np.random.default_rng(2).normal(0, 0.3, (2, 500))
    with pytest.raises(BiasError, match="intrinsic estimate is negative"):
        estimate(cells.first, cells.second, background=blank)
    found = estimate(cells.first, cells.second, background=blank, accept="negative")
    assert found.intrinsic.lower < found.intrinsic.value < found.intrinsic.upper < 0
    assert "same settings" in found.warnings[0]


@pytest.mark.statistical
def test_a_blank_without_sizes_is_taken_to_be_unrelated_to_size():
    rng, cells = np.random.default_rng(5), simulate((SETS, 500), seed=6, **TRUTH)
    first, second, size = unlabelled(rng, (SETS, 500))
    other_size = rng.gamma(10, 0.1, (SETS, 500))
    pair = np.array([cells.first + first, cells.second + second])
    blank = unlabelled(rng, (SETS, 400))[:2]
    accepted = {"accept": "blank-without-sizes"}
    found = estimate(*pair + 0.6 * (other_size - 1), size=other_size, background=blank, **accepted)
    assert_recovers(found, size_share=0.036 / 0.076)

    # When it does grow with size, the warning's figure covers what is lost.
    related = estimate(
        *pair[:, 0], size=size[0], background=[each[0] for each in blank], **accepted
    )
    most = float(re.search(r"up to about ([\d.]+\d)", " ".join(related.warnings))[1])
    assert related.extrinsic.value < 0.04 < related.extrinsic.value + most


def test_several_covariates_are_least_squares_and_split_their_share():
    rng = np.random.default_rng(1)
    area, depth, rest = rng.normal(0, [[0.3], [0.1], [0.2]], (3, 20_000))
    pair = 5 + area + depth + rest + rng.normal(0, 0.1, (2, 20_000))
    found = estimate(*pair, size={"area": area, "depth": depth}, normalize="none", scaled=False)
    design = np.c_[np.ones(20_000), area, depth]
    residuals = pair.T - design @ np.linalg.lstsq(design, pair.T)[0]
    assert found.extrinsic.value == pytest.approx(residuals.prod(axis=1).sum() / (20_000 - 3))
    shares = found.to_dict()["size_shares"]
    assert shares == pytest.approx({"area": 0.09 / 0.14, "depth": 0.01 / 0.14}, abs=0.01)
    assert sum(shares.values()) == pytest.approx(found.size_share.value)
    for other in (np.c_[area + depth, depth], [area, depth]):
        again = estimate(*pair, size=other, normalize="none", scaled=False)
        assert vars(again.size_share) == pytest.approx(vars(found.size_share))
