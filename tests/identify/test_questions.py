"""Correlations, tipping points, sweeps of any bound and the next output, against derivations."""

import math

import numpy as np
import pytest

from popnoise import FeasibleSet, InfeasibleError, MeasuredSet, ModelError, progress

POSITIVE = {"covariance": ["CL", "V"], "min": 0}


def apart(feasible, *names):
    return feasible.assume(*({"independent": ["F", name]} for name in names))


def test_the_reference_values(oral, assert_feasible):
    assert apart(oral, "CL", "V", "KA").bounds("F").upper == pytest.approx(0.04258, abs=1e-5)
    known = apart(oral, "CL", "V")
    found = known.correlation_bounds("CL", "V")
    assert (found.lower, found.upper) == pytest.approx((-1, 0.72474), abs=1e-5)
    for end in (found.least, found.greatest):
        assert_feasible(known, witness := end.witness)
        assert witness[0, 1] / math.sqrt(witness[0, 0] * witness[1, 1]) == pytest.approx(
            end.value, abs=1e-5
        )
    assert oral.tipping_point(POSITIVE, variance="F").value == pytest.approx(0.029607, abs=1e-6)


def test_a_correlation_of_one_sign(paper):
    """theta1 lies within 30° of y1, as a vector."""
    known = paper.assume(variance="theta2", max=0.25)
    for other, sign in (("y1", 1), ({"y1": -1}, -1)):
        found = known.correlation_bounds("theta1", other)
        assert sorted([sign * found.lower, sign * found.upper]) == pytest.approx(
            [0.75**0.5, 1], abs=1e-5
        )
    angle, found = math.acos(-0.2 / 0.5**0.5), known.correlation_bounds("theta3", "theta1")
    assert (found.lower, found.upper) == pytest.approx(
        np.cos(angle + np.radians([30, -30])), abs=1e-5
    )
    assert found.least.binding == known.assumptions


def test_correlations_in_endless_and_flat_sets(paper):
    found = paper.correlation_bounds("theta1", "theta2")
    assert (found.lower, found.upper) == (-1, 1)
    assert paper.correlation_bounds("y1", "y2").text() == "-0.2828"
    assert (
        paper.assume(independent=["theta1", "theta2"]).correlation_bounds("theta1", "theta2").text()
        == "0"
    )
    limited = paper.assume(correlation=["theta1", "theta2"], min=-0.2, max=0.4)
    assert limited.correlation_bounds("theta1", "theta2").text() == "-0.2000 to 0.4000"
    with pytest.raises(InfeasibleError, match="can only be zero"):
        paper.assume(variance="theta2", max=0).correlation_bounds("theta1", "theta2")


@pytest.mark.parametrize(
    ("conclusion", "keys", "value"),
    [
        ({"variance": "theta1", "max": 2.25}, {"variance": "theta2"}, 0.25),
        ({"sd": "theta1", "min": 0.7}, {"sd": "theta2"}, 0.3),
        ({"correlation": ["theta1", "y1"], "min": 0.8}, {"sd": "theta2"}, 0.6),
        ({"fuv": "theta1", "given": ["theta3"], "min": 0.475053}, {"variance": "theta2"}, 0.25),
        ({"covariance": ["theta1", "theta3"], "max": 0}, {"covariance": ["theta2", "theta3"]}, 0.2),
        ({"variance": "theta1", "min": 1}, {"variance": "theta2", "side": "min"}, 4),
        # The two variances can reach 1 / (1 - ρ²).
        ({"variance": "theta1", "max": 1 / 0.64}, {"correlation": ["theta1", "theta2"]}, 0.6),
    ],
)
def test_tipping_points(paper, conclusion, keys, value):
    found = paper.tipping_point(conclusion, **keys)
    assert (found.value, found.holds) == (pytest.approx(value, rel=1e-3), "until")


def test_conclusions_that_never_tip(paper):
    small = paper.assume(variance="theta2", max=0.01)
    assert small.tipping_point(
        {"variance": "theta1", "max": 2.25}, sd="theta2"
    ).value == pytest.approx(0.5)
    assert small.tipping_point({"variance": "y1", "min": 0.5}, sd="theta2").holds == "always"
    for conclusion in (
        {"variance": "theta1", "min": 2},
        {"correlation": ["theta1", "y2"], "min": 0},
    ):
        assert small.tipping_point(conclusion, sd="theta2").holds == "never"
    with pytest.raises(ModelError, match="min or for max"):
        small.tipping_point({"variance": "theta1"}, sd="theta2")


def test_a_tipping_point_has_an_interval():
    """It is (1.5 - sd(y))²."""
    draws = np.linspace(0.8, 1.2, 39).reshape(-1, 1, 1)
    limit = {"variance": "theta2", "max": 0.01}
    measured = MeasuredSet.from_draws([[1, 1]], draws, assumptions=limit)
    found = measured.tipping_point({"sd": "theta1", "max": 1.5}, variance="theta2")
    assert [found.lower, found.value, found.upper] == pytest.approx(
        (1.5 - np.sqrt([1.2, 1, 0.8])) ** 2
    )


def test_a_sweep_of_any_bound(paper):
    sds = np.array([0.1, 0.5, 2])
    sweep = paper.sweep(of={"variance": "theta1"}, sd="theta2", max=sds)
    assert sweep.to_frame().upper.tolist() == pytest.approx((1 + sds) ** 2)
    assert sweep.plot().axes[0].get_ylim()[1] > 9
    endless = paper.sweep(of={"variance": "theta1"}, covariance=["theta1", "y2"], equals=[0, 1])
    assert endless.plot().axes[0].get_ylabel() == "var(theta1)"


def test_candidates_are_ranked_by_what_they_leave(oral):
    feasible = oral.replace(parameters=[*oral.parameters, "Q"]).assume(independent=["F", "CL"])
    ranking = feasible.rank_outputs(["CL/V", "Q", "V*KA"], variance="F", seed=1)
    best, *rest = ranking.candidates
    assert (best.output, best.identifiable, best.greatest_width) == ("V*KA", ("CL", "V", "F"), 0)
    assert [each.identifiable for each in rest] == [("Q",), ()]
    assert [each.typical_width for each in rest] == pytest.approx([0.114403] * 2, rel=0.01)


def test_long_work_shows_progress_unless_silenced(paper, monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.0001)
    known = paper.assume(variance="theta2", max=0.25)
    known.fuv_bounds("theta1", ["y1", "y2"], progress=False)
    known.sweep("theta1", variance="theta2", max=[0.1, 0.2], progress=False)
    assert capsys.readouterr().err == ""
    known.sweep("theta1", variance="theta2", max=np.linspace(0.1, 0.2, 20))
    assert "FUV of theta1 given theta3: " in capsys.readouterr().err


def test_independence_is_what_a_limit_on_the_correlation_loosens():
    """var(F) = 0.03 leaves CL and V a correlation of 0.04 / √(0.08 × 0.05)."""
    names = ["CL", "V", "F"]
    free = FeasibleSet(["CL/F", "V/F"], [[0.11], [0.07, 0.08]], parameters=names)
    known, pair = free.assume(independent=names), ["CL", "V"]
    found = known.tipping_point({"variance": "F", "min": 0.03}, correlation=pair)
    assert found.value == pytest.approx(0.04 / 0.004**0.5, rel=1e-4)
    sweep = known.sweep(of={"variance": "F"}, correlation=pair, min=[0], max=[found.value])
    assert sweep.bounds[0].lower == pytest.approx(0.03, rel=1e-3)
    assert (
        free.assume(variance="1/F", max=1e-4).tipping_point(POSITIVE, variance="F").holds == "until"
    )
