"""Uniformity, against Text S5's rejection method."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import stats

from popnoise import FeasibleSet, UnboundedError
from popnoise.identify.convex import draws as sampling


def rejection(s12=None, count=150_000):
    """Candidates from the affine space of solutions, kept if they are semidefinite."""
    rng = np.random.default_rng(0)
    s11, s22, s13 = rng.uniform([0, 0, -1.6], [5, 5, 1.6], (count, 3)).T
    s22 = s22 if s12 is None else 1 - s11 - 2 * s12
    s12, s23 = (1 - s11 - s22) / 2, -0.2 - s13
    entries = [s11, s12, s13, s12, s22, s23, s13, s23, np.full(count, 0.5)]
    candidates = np.stack(entries, axis=1).reshape(-1, 3, 3)
    return candidates[np.linalg.eigvalsh(candidates)[:, 0] >= 0]


def assert_alike(draws, reference, effective):
    """Kolmogorov–Smirnov at about the 0.1% level, on entries and on nearness to the edge."""
    limit = 1.95 * np.sqrt(1 / effective + 1 / len(reference))
    for view in (lambda S: S[:, 0, 0], lambda S: S[:, 0, 2], np.linalg.det):
        assert stats.ks_2samp(view(draws), view(reference), method="asymp").statistic < limit


def correlation(S):
    return S[:, 0, 2] / np.sqrt(S[:, 0, 0] * S[:, 2, 2])


@pytest.mark.statistical
@pytest.mark.parametrize("walk", [False, True])
@pytest.mark.parametrize(
    ("assumptions", "keep"),
    [
        ([], lambda S: S[:, 0, 0] > 0),
        (
            [{"correlation": ["theta1", "theta3"], "min": -0.2, "max": 0.6}],
            lambda S: abs(correlation(S) - 0.2) < 0.4,
        ),
        ([lambda S: S << 4 * np.eye(3)], lambda S: np.linalg.eigvalsh(S)[:, -1] < 4),
    ],
)
def test_draws_match_rejection(paper, monkeypatch, walk, assumptions, keep):
    if walk:
        monkeypatch.setattr(sampling, "LEAST_ACCEPTANCE", 2)
    draws, reference = paper.assume(*assumptions).draw(20_000, seed=1, max_variance=5), rejection()
    assert (draws.chains is not None) == walk
    assert_alike(draws.covariances, reference[keep(reference)], draws.effective_size())


def test_draws_under_an_equality(paper, assert_feasible):
    feasible = paper.assume(covariance=["theta1", "theta2"], equals=-0.5)
    draws = feasible.draw(20_000, seed=1)
    assert_feasible(feasible, draws.covariances, 1e-10)
    assert draws.max_variance is None
    assert 2000 < draws.effective_size() <= 20_000
    assert_alike(draws.covariances, rejection(s12=-0.5), draws.effective_size())


def test_draws_under_a_norm(paper):
    draws = paper.assume(lambda S: cp.norm(S, "fro") <= 2).sample(1500, seed=1)
    reference = rejection()
    assert_alike(draws, reference[np.linalg.norm(reference, axis=(1, 2)) <= 2], 1500)


@pytest.mark.statistical
def test_the_walk_agrees_with_independent_draws_at_eight_parameters(monkeypatch, assert_feasible):
    feasible = FeasibleSet(np.kron(np.eye(4), [1, 1]), 0.8 * np.eye(4) + 0.2)
    independent = feasible.sample(5000, seed=1, max_variance=5)
    monkeypatch.setattr(sampling, "LEAST_ACCEPTANCE", 2)
    walked = feasible.draw(2000, seed=1, max_variance=5)
    assert_feasible(feasible, np.vstack([independent, walked.covariances]), 1e-9)
    effective = min(
        walked.effective_size(), walked.effective_size(np.linalg.det(walked.covariances))
    )
    assert_alike(walked.covariances, independent, effective)


def test_effective_size_of_an_autoregression():
    rng, values = np.random.default_rng(0), np.zeros((300, 2000))
    for step in range(1, 300):
        values[step] = 0.5 * values[step - 1] + rng.standard_normal(2000)
    draws = sampling.Draws(values.reshape(-1, 1, 1), None, chains=2000)
    assert draws.effective_size() == pytest.approx(values.size / 3, rel=0.1)


@pytest.mark.parametrize(("cap", "average"), [(1, 0.792), (2, 0.758), (5, 0.746), (20, 0.745)])
def test_average_fuv(paper, cap, average):
    distribution = paper.fuv_distribution("theta1", n=100_000, seed=1, max_variance=cap)
    assert distribution.mean == pytest.approx(average, abs=0.004)
    assert f"capping variances at {cap}" in " ".join(repr(distribution).split())


def test_a_seed_repeats_the_draws(paper):
    first, again, other = (paper.sample(50, seed=seed, max_variance=5) for seed in (1, 1, 2))
    assert first.shape == (50, 3, 3)
    assert (first == again).all()
    assert (first != other).any()


def test_an_unbounded_set_needs_a_cap(paper):
    with pytest.raises(UnboundedError, match=r"theta1, theta2.*max_variance=5"):
        paper.sample(10)


def test_outline_is_inequality_4_closed_by_the_cap(paper):
    outline = paper.outline(("theta1", "theta1"), ("theta2", "theta2"), max_variance=5)
    s11, s22 = outline.pieces[~outline.cap_made].reshape(-1, 2).T
    assert (s11 - s22) ** 2 - 2 * (s11 + s22) + 1 == pytest.approx(0, abs=1e-4)
    assert outline.pieces[outline.cap_made].mean(axis=1).max(axis=1) == pytest.approx(5, abs=0.02)
