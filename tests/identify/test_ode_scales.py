"""A literal that only changes a unit must not change what an ODE identifies."""

import pytest

from popnoise import ModelError, identifiable_combinations

EMAX = "Em*(A/V)^h/(EC^h + (A/V)^h)"  # with A(0) = 0 it has no Taylor series at t = 0
HILL = "v*D^n/(K^n + D^n)"


@pytest.mark.parametrize("dose", ["1e-18", "1e12", "6e23"])
def test_dose_size_does_not_change_the_combinations(dose):
    """A is proportional to F, and is observed only as A/(V*EC)."""
    equations = {"G": "-ka*G", "A": "ka*G - ke*A"}
    result = identifiable_combinations(equations, EMAX, initial={"G": f"F*{dose}", "A": 0})
    assert set(result.combinations) == {"Em", "h", "ka", "ke", "V*EC/F"}
    assert result.count == 5


def test_state_that_grows_large_keeps_its_scaling_symmetry():
    """Multiplying x, v and K by any factor and dividing s by it leaves s*x unchanged."""
    equations = {"x": "1e12*v/(1 + (x/K/1e12)^n) - g*x"}
    result = identifiable_combinations(equations, "s*x", initial={"x": 0})
    assert set(result.combinations) == {"n", "g", "s*v", "s*K"}


@pytest.mark.parametrize(("ka_unit", "ke_unit"), [(24, 24), (3600, 1), (1e9, 1), (1e-6, 1e-6)])
def test_time_unit_does_not_change_the_combinations(ka_unit, ke_unit):
    equations = {"G": f"-{ka_unit}*ka*G", "A": f"{ka_unit}*ka*G - {ke_unit}*ke*A"}
    result = identifiable_combinations(equations, EMAX, initial={"G": "100*F", "A": 0})
    assert set(result.combinations) == {"Em", "h", "ka", "ke", "V*EC/F"}
    assert result.count == 5


@pytest.mark.parametrize(
    ("rate", "observed", "known", "expected"),
    [
        ("k - (g + log(2)/T)*x", "x", [], {"k", "g + log(2)/T"}),
        ("k - g*x - 0.693/T*x", "x", [], {"k", "g + 0.693/T"}),
        ("k - x*g + 1e-12*mu*x", "x", [], {"k", "g - 1e-12*mu"}),
        (f"b + {HILL} - g*x", "x", ["D"], {"g", f"b + {HILL}"}),
        (f"b - g*x + {HILL}", "s*x", ["D"], {"g", f"s*(b + {HILL})"}),
        ("k*exp(-a*(t - t0)) - g*x", "x", [], {"a", "g", "k*exp(a*t0)"}),
        ("-Vm*x/(Km*(1 + I/Ki) + x)", "x", ["I"], {"Vm", "Km + Km*(I/Ki)"}),
    ],
)
def test_coefficients_of_like_terms_are_named(rate, observed, known, expected):
    result = identifiable_combinations({"x": rate}, observed, known=known)
    assert (set(result.combinations), result.count) == (expected, len(expected))


@pytest.mark.parametrize("base", [2, 10])
def test_logarithm_is_the_exact_inverse_of_its_power(base):
    """Both observations are functions of base^p*x, so only that product with x0 is determined."""
    observed = [f"log{base}(x) + p", f"{base}^p*x"]
    result = identifiable_combinations({"x": "-g*x"}, observed, initial={"x": "x0"})
    assert (set(result.combinations), result.count) == ({"g", f"x0*{base}^p"}, 2)


@pytest.mark.parametrize(
    ("switch", "expected"), [("-10*(t - 24)", {"k", "g"}), ("-100*(t - t0)", {"k", "g", "t0"})]
)
def test_steep_late_induction_identifies_its_parameters(switch, expected):
    result = identifiable_combinations({"x": f"k/(1 + exp({switch})) - g*x"}, "x")
    assert set(result.combinations) == expected


def test_exponential_beyond_the_precision_is_refused_with_a_remedy():
    rate = "k*exp(-((t - {peak})/w)^2) - g*x"
    with pytest.raises(ModelError, match="list those in known"):
        identifiable_combinations({"x": rate.format(peak=120)}, "x")
    result = identifiable_combinations({"x": rate.format(peak="T")}, "x", known=["T"])
    assert set(result.combinations) == {"k", "w", "g"}


def test_rank_that_differs_between_points_is_refused():
    """Early on m is about 1e-104, and only the term in m^(2*n) tells K from E."""
    rate = "k/(1 + exp(-10*(t - {onset}))) - g*m"
    observed, initial = "E*m^n/(K^n + m^n)", {"m": 0}
    with pytest.raises(ModelError, match="list those in known"):
        identifiable_combinations({"m": rate.format(onset=24)}, observed, initial=initial)
    equations = {"m": rate.format(onset="T")}
    result = identifiable_combinations(equations, observed, initial=initial, known=["T"])
    assert set(result.combinations) == {"E", "n", "g", "k/K"}
