"""Outputs as formulas, and assumptions as people state them."""

import math

import numpy as np
import pytest

from popnoise import Assumption, DataError, FeasibleSet, MeasuredSet, ModelError

ABCD = ["a", "b", "c", "d"]


def model(*outputs, **keys):
    return FeasibleSet(
        outputs=outputs, output_covariance=np.eye(len(outputs)), parameters=ABCD, **keys
    )


@pytest.mark.parametrize(
    ("outputs", "rows", "logged"),
    [
        (["a*b", "c"], [[1, 1, 0, 0], [0, 0, 1, 0]], {*ABCD, "a*b"}),
        (["2*a^2/sqrt(b*c)"], [[2, -0.5, -0.5, 0]], {*ABCD, "2*a^2/sqrt(b*c)"}),
        (["a + 2*(b - c)/4 + 1", "d"], [[1, 0.5, -0.5, 0], [0, 0, 0, 1]], set()),
        (["p = a*b", "s = c + d"], [[1, 1, 0, 0], [0, 0, 1, 1]], {"a", "b", "p"}),
        (["y = log(a) - log(b)"], [[1, -1, 0, 0]], set(ABCD)),
        (["y = exp(a + b)"], [[1, 1, 0, 0]], {"y"}),
        (["a", "b"], [[1, 0, 0, 0], [0, 1, 0, 0]], set()),
    ],
)
def test_exact_formulas(outputs, rows, logged):
    feasible = model(*outputs)
    assert feasible.structure.L.tolist() == rows
    assert set(feasible.to_dict()["log_scale"]) == logged
    assert ("log scale" in repr(feasible)) == bool(logged)
    assert "approximate" not in repr(feasible)


def test_a_linearised_model_matches_simulated_cells():
    """With 2% variation, the first-order covariance is right to about 1%."""
    typical = {"a": 0.3, "b": 2.0, "c": 1.1}
    logs = np.random.default_rng(0).normal(size=(200_000, 3)) * [0.02, 0.01, 0.03]
    a, b, c = (np.exp(logs) * list(typical.values())).T
    outputs = ["a*b", "a + b + c", "a/(b + c)"]
    feasible = FeasibleSet(outputs, np.eye(3), parameters=list(typical), typical=typical)
    L, simulated = feasible.structure.L, np.cov(np.log([a * b, a + b + c, a / (b + c)]))
    assert L @ np.cov(logs.T) @ L.T == pytest.approx(simulated, rel=0.01)
    assert feasible.to_dict()["approximate"] == outputs[1:]
    assert "approximate" in repr(feasible.assume(variance="a", max=100).replace(assumptions=[]))
    linear = feasible.replace(scale="linear")
    assert linear.structure.L[:2] == pytest.approx(np.array([[2, 0.3, 0], [1, 1, 1]]))


@pytest.mark.parametrize(
    ("outputs", "keys", "message"),
    [
        (["a/(b + c)"], {}, "neither a sum.*typical = { a = …, b = …, c = … }"),
        (["a*b", "a + c"], {}, r"a \+ c is not linear on the log scale"),
        (["a*b", "a - c"], {"typical": {"a": 1, "c": 2}}, "must be positive"),
        (["a*e"], {}, "no parameter 'e'"),
        (["a*b"], {"typical": {"a": "1"}}, "must be a number"),
        (["a = a*b"], {}, "names both"),
    ],
)
def test_other_formulas_are_refused(outputs, keys, message):
    with pytest.raises(ModelError, match=message):
        model(*outputs, **keys)


def test_cells_come_on_their_natural_scale():
    cells = np.random.default_rng(0).lognormal(1, 0.5, (50, 2))
    found = MeasuredSet.from_cells(["2*a*b", "c + d"], cells, parameters=ABCD).estimate
    logs = np.log(cells[:, 0])
    assert found.structure.output_covariance == pytest.approx(np.cov(logs, cells[:, 1]))
    assert found.structure.mean("a*b") == pytest.approx(logs.mean() - math.log(2))
    assert found.structure.mean("2*a*b") == pytest.approx(logs.mean())
    with pytest.raises(DataError, match="log scale, but 1 of its 50 values are not positive"):
        MeasuredSet.from_cells(["a*b"], np.r_[0, cells[1:, 0]][:, None], parameters=ABCD)


def test_quantities_may_be_formulas(oral, paper):
    assert oral.bounds("CL/V").upper == pytest.approx(0.114403 + 0.082359 - 2 * 0.070349)
    assert paper.bounds("y1 - theta2 - theta1").upper == 0
    for feasible, text in ((oral, "CL + V"), (paper, "theta1*theta2"), (paper, "exp(theta1)")):
        with pytest.raises(ModelError, match="not linear on this model's scale"):
            feasible.bounds(text)


@pytest.mark.parametrize(
    "keys",
    [
        {"sd": "theta2", "max": 0.5},
        {"variance": "y1 - theta1", "max": 0.25},
        {"variance": {"theta2": 2}, "max": 1},
        {"cv": "theta2", "max": 0.125},
    ],
)
def test_ways_to_state_one_limit(paper, keys):
    known = paper.replace(typical={"theta2": -4}).assume(**keys)
    assert (known.bounds("theta1").lower, known.bounds("theta1").upper) == pytest.approx(
        (0.25, 2.25)
    )
    assert known.bounds("theta1").greatest.binding == (Assumption(**keys),)
    assert known.sample(200, seed=1)[:, 1, 1].max() <= 0.25


def test_a_cv_on_the_log_scale_is_that_of_a_log_normal(oral, paper):
    known = oral.assume(cv="F", max=0.3)
    spread = math.sqrt(known.bounds("F").upper)
    cells = np.random.default_rng(0).lognormal(0, spread, 1_000_000)
    assert cells.std() / cells.mean() == pytest.approx(0.3, rel=0.005)
    assert known.bounds_of(cv="F").upper == pytest.approx(0.3)
    with pytest.raises(ModelError, match="needs the mean of theta2"):
        paper.assume(cv="theta2", max=0.3)


def test_an_output_may_be_uncorrelated_with_a_parameter(paper):
    """Then var(theta1) = var(y1) + var(theta2)."""
    known = paper.assume(independent=["y1", "theta2"])
    assert known.bounds("theta1").lower == pytest.approx(1)


def test_independent_means_every_pair(oral):
    known = oral.assume(independent=["F", "CL", "V"], min=None)
    assert len(known.assumptions) == 3
    assert known.bounds("F").text() == "0.07035"
    assert "F, CL, V are uncorrelated" in repr(known)
    for names in (["F"], ["F", "F"], "F"):
        with pytest.raises(ModelError, match="two or more different"):
            oral.assume(independent=names)
