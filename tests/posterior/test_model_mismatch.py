"""A posterior that contradicts the closed form is refused."""

import pytest

import popnoise
from popnoise.posterior.mixture.model import MixtureModel


def get_warning_codes(result):
    return [warning.code for warning in result.warnings]


@pytest.fixture(scope="module")
def cells():
    return popnoise.simulate(2000, seed=1)


@pytest.fixture
def biased_model(monkeypatch):
    """Make the default model overstate intrinsic noise by 30%, or about eight standard errors."""
    compute_deterministics = MixtureModel.compute_deterministics

    def inflate_draws(*arguments):
        draws = compute_deterministics(*arguments)
        return draws | {"intrinsic": 1.3 * draws["intrinsic"]}

    monkeypatch.setattr(MixtureModel, "compute_deterministics", inflate_draws)


@pytest.mark.usefixtures("biased_model")
def test_biased_posterior_is_refused_unless_accepted(cells):
    with pytest.raises(popnoise.BiasError, match=r"intrinsic noise misses.*Use estimate") as caught:
        popnoise.fit(cells.first, cells.second, seed=1)
    assert caught.value.remark.code == "posterior-misses"
    post = popnoise.fit(cells.first, cells.second, seed=1, accept="posterior-misses")
    assert get_warning_codes(post) == ["posterior-misses"]


@pytest.mark.usefixtures("biased_model")
def test_fit_many_returns_the_refusal(cells):
    (result,) = popnoise.fit_many([popnoise.estimate(cells.first, cells.second)], seed=1)
    assert isinstance(result, popnoise.BiasError)
