"""Identifiable combinations against the literature, and against simulated trajectories."""

import sys
from unittest.mock import create_autospec

import numpy as np
import pytest
from scipy import integrate
from typer.testing import CliRunner

from popnoise import FeasibleSet, ModelError, identifiable_combinations, identify_model
from popnoise.cli.app import app
from popnoise.formulas import parse
from popnoise.identify.dynamics import invariants, symmetries

GENE = {"m": "km - gm*m", "p": "kp*m - gp*p"}
TWO_POOLS = {"x1": "-(a01 + a21)*x1 + a12*x2", "x2": "a21*x1 - a12*x2"}
ORAL = {"A": "-KA*A", "C": "KA*A - CL/V*C"}


@pytest.mark.parametrize(
    ("equations", "observed", "keys", "expected"),
    [
        (GENE, "p", {}, {"gm", "gp", "km*kp"}),
        (GENE, ["p", "m"], {}, {"gm", "gp", "km", "kp"}),
        ({"x": "k01*x - Vm*x/(km + x)"}, "c*x", {}, {"k01", "c*km", "c*Vm"}),
        (TWO_POOLS, "x2", {}, {"a01*a12", "a01 + a21 + a12"}),
        (ORAL, "C/V", {"initial": {"A": "F*D", "C": 0}, "known": ["D"]}, {"KA", "V/F", "CL/F"}),
        ({"x": "-(a*b + c)*x*exp(-d*t)"}, "x", {}, {"d", "a*b + c"}),
        ({"x": "-k*x"}, "log10(x/V)", {"initial": {"x": 10}}, {"k", "V"}),
        ({"x": "-k*(W/70)^0.75*x"}, "x", {"known": ["W"]}, {"k"}),
        ({"x": "k0 + k1*I - g*x"}, "x", {"known": ["I"]}, {"g", "k0 + k1*I"}),
        ({"x": "-k*x", "y": "0.7*k*x", "z": "(1 - 0.7)*k*x"}, "a*(x + y + z)", {}, set()),
        ({"x": "-lambda*x", "z": "-q*z"}, "x", {}, {"lambda"}),
        ({"x": "k*u^n/(K^n + u^n) - g*x"}, "s*x", {"inputs": ["u"]}, {"n", "K", "g", "s*k"}),
    ],
)
def test_combinations(equations, observed, keys, expected):
    found = identifiable_combinations(equations, observed, **keys)
    assert (set(found.combinations), found.count) == (expected, len(expected))
    assert set(found.identifiable) == {text for text in expected if text.isidentifier()}


def test_the_count_is_the_rank_of_simulated_sensitivities():
    """No scaling leaves these pools' output unchanged, yet no rate is identifiable."""
    equations = {"x1": "-(a01 + a21)*x1 + a12*x2", "x2": "a21*x1 - (a02 + a12)*x2"}
    found = identifiable_combinations(equations, "x1", initial={"x1": 1, "x2": 0})

    def trajectory(values):
        def rates(state, _):
            known = dict(zip([*found.parameters, *equations], [*values, *state], strict=True))
            return [parse(text).compute(known) for text in equations.values()]

        return integrate.odeint(rates, [1, 0], np.linspace(0, 4, 30), rtol=1e-12, atol=1e-13)[:, 0]

    point = np.array([0.7, 1.3, 0.5, 0.9])
    slopes = [
        (trajectory(point + step) - trajectory(point - step)) / 2e-4 for step in 1e-4 * np.eye(4)
    ]
    assert found.count == np.linalg.matrix_rank(slopes, 1e-6) == len(found.combinations) == 3
    assert found.identifiable == ()


@pytest.fixture
def gene(models, tmp_path):
    def edited(old, new):
        text = (models / "gene_expression_ode.toml").read_text(encoding="utf-8")
        assert old in text
        (path := tmp_path / "model.toml").write_text(text.replace(old, new), encoding="utf-8")
        return path

    return edited


@pytest.mark.parametrize("read", [identify_model, FeasibleSet.from_toml])
def test_outputs_that_the_ode_hides_are_refused(gene, read):
    with pytest.raises(ModelError, match=r"does not identify km/kp.*It identifies gm, gp, km\*kp"):
        read(gene('["km*kp", "gm"', '["km/kp", "gm"'))


def test_the_command_checks_outputs_and_names_unused_combinations(gene):
    path = gene('["km*kp", "gm", "gp"]', '["km*kp/gm", "gp"]')
    printed = " ".join(CliRunner().invoke(app, ["combinations", str(path)]).stdout.split())
    assert "Checked against the ODE: km*kp/gm, gp" in printed
    assert "also identifies gm," in printed


@pytest.mark.parametrize(
    ("equations", "observed", "keys", "message"),
    [
        ({"x": "a*x*9^9^9^9"}, "x", {}, "too large"),
        ({"x": "((a*x)^50)^50"}, "x", {}, "degree above"),
        ({"x": "a/x"}, "x", {"initial": {"x": 0}}, "undefined or overflows"),
        ({"x": "__import__(a)"}, "x", {}, "no function"),
        (GENE, "P", {}, "each use a state"),
        (GENE, "p", {"initial": {"q": 0}}, "no state 'q'"),
        (GENE, "p", {"known": ["kq"]}, "no constant or input 'kq'"),
        ({f"x{k}": f"-a*x{k}" for k in range(21)}, "x0", {}, "up to 20 states"),
    ],
)
def test_bad_odes(equations, observed, keys, message):
    with pytest.raises(ModelError, match=message):
        identifiable_combinations(equations, observed, **keys)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "symident", None)
    with pytest.raises(ModelError, match=r"\[ode\]"):
        identifiable_combinations(GENE, "p")


# The decay rate of x*z is no coefficient of the ODE, and has so many candidate terms that
# symident is asked for closed forms.
TRIPLE_PRODUCT = {"x": "-a*b*c*x", "z": "-d*z"}


def test_symident_closed_forms_agree_with_the_sensitivities(monkeypatch):
    spy = create_autospec(symmetries.Symmetries.compute_directions)
    spy.side_effect = symmetries.Symmetries.compute_directions
    monkeypatch.setattr(symmetries.Symmetries, "compute_directions", spy)
    assert identifiable_combinations(TRIPLE_PRODUCT, "x*z").combinations == ("d + a*b*c",)
    assert spy.call_count > 5 * invariants.POINTS  # more than their check alone takes


def test_symident_timeout_does_not_change_the_result(monkeypatch):
    monkeypatch.setattr(symmetries, "SECONDS", 0.01)
    assert identifiable_combinations(TRIPLE_PRODUCT, "x*z").combinations == ("d + a*b*c",)


@pytest.mark.parametrize("generators", [[], [{"v0v": "1"}, {"v1v": "1"}, {"v2v": "1"}]])
def test_wrong_symident_result_is_ignored(monkeypatch, generators):
    reply = {"coordinates": ["v0v", "v1v", "v2v", "v3v"], "generators": generators}
    monkeypatch.setattr(symmetries, "_run", lambda _: reply)
    assert identifiable_combinations(TRIPLE_PRODUCT, "x*z").combinations == ("d + a*b*c",)
