"""A misspelt keyword is an OptionError, wherever it is given."""

import pytest

import popnoise

RESULTS = {"Analysis", "Comparison", "Dataset", "Interval", "Noise"}
CALLS = [name for name in popnoise.__all__ if not name.endswith("Error") and name not in RESULTS]


@pytest.mark.parametrize("name", CALLS)
def test_every_public_call(name):
    with pytest.raises(popnoise.OptionError, match="no option 'levle'"):
        getattr(popnoise, name)(levle=0.9)


def test_methods_and_offers():
    feasible = popnoise.FeasibleSet([[1, 1]], [[1]])
    for call, keyword, meant in [
        (popnoise.compare, "backround", "background"),
        (popnoise.fit, "normalise", "normalize"),
        (feasible.sample, "sead", "seed"),
        (feasible.assume, "varaince", "variance"),
        (feasible.replace, "output", "outputs"),
        (popnoise.MeasuredSet.from_cells, "assumption", "assumptions"),
    ]:
        with pytest.raises(popnoise.OptionError, match=f"Did you mean '{meant}'"):
            call(**{keyword: 1})
