"""Claims about ODEs with unknown exponents, against derivations and integrated sensitivities."""

import numpy as np
import pytest
from scipy import integrate

from popnoise import ModelError, identifiable_combinations, identify_model
from popnoise.formulas import parse

RESPONSE = "kin*(1-Imax*(A/V)^h/(IC50^h+(A/V)^h))-kout*R"
ORAL = {"G": "-ka*G", "A": "ka*G - CL/V*A"}
ORAL_DOSE = {"G": "F*D", "A": "0"}

# Each has its equations, observations, initial values, known constants and expected combinations.
MODELS = {
    "Hill response to a bolus": (
        {"A": "-CL/V*A", "R": RESPONSE},
        ["R"],
        {"A": "D", "R": "kin/kout"},
        ["D"],
        {"kin", "kout", "Imax", "CL*h/V", "IC50^h*V^h/D^h"},
    ),
    "Hill response from a concentration of zero": (
        ORAL | {"R": RESPONSE},
        ["R"],
        ORAL_DOSE | {"R": "kin/kout"},
        ["D"],
        {"kin", "kout", "ka", "Imax", "h", "V/CL", "CL*IC50/F"},
    ),
    "logarithm of a concentration that starts at zero": (
        ORAL,
        ["log(A/V)"],
        ORAL_DOSE,
        ["D"],
        {"ka", "V/F", "CL/F"},
    ),
    "power of two doses": (
        {"x": "k*D1^n - g*x", "z": "k*D2^n - g*z"},
        ["x", "z"],
        {},
        ["D1", "D2"],
        {"k", "n", "g"},
    ),
    "power of one dose": ({"x": "k*D^n - g*x"}, ["x"], {}, ["D"], {"g", "k*D^n"}),
    "power of numeric doses": (
        {"x": "k*10^n - g*x", "z": "k*3^n - g*z", "w": "k*0^n - g*w"},
        ["x", "z", "w"],
        {},
        [],
        {"k", "n", "g"},
    ),
    "Hill term of one dose": (
        {"x": "k*D^n/(K^n + D^n) - g*x"},
        ["x"],
        {},
        ["D"],
        {"g", "k*D^n/(K^n + D^n)"},
    ),
    "Hill term of three doses": (
        {f"x{i}": f"k*D{i}^n/(K^n + D{i}^n) - g*x{i}" for i in range(3)},
        [f"s*x{i}" for i in range(3)],
        {},
        ["D0", "D1", "D2"],
        {"n", "K", "g", "s*k"},
    ),
    "allometry at one weight": (
        {"A": "-CL*(W/70)^b/V*A"},
        ["A/V"],
        {"A": "D"},
        ["W", "D"],
        {"V", "CL*(W/70)^b"},
    ),
    "allometry at two weights": (
        {"A": "-CL*(W1/2)^b/V*A", "B": "-CL*(W2/2)^b/V*B"},
        ["A/V", "B/V"],
        {"A": "F", "B": "F"},
        ["W1", "W2"],
        {"b", "V/F", "CL/F"},
    ),
    "steady state": ({"x": "7*(k - g*x)"}, ["x"], {"x": "k/g"}, [], {"g/k"}),
    "steady state beside a singular start": (
        {"x": "k - g*x", "z": "a - b*z^n"},
        ["x", "z"],
        {"x": "k/g", "z": "0"},
        [],
        {"a", "b", "n", "g/k"},
    ),
}


def integrate_sensitivities(equations, observed, initial, values, unknowns):
    """Return the derivatives of the sampled observations by `unknowns`, from complex steps."""
    columns = []
    for unknown in unknowns:
        point = {name: complex(value, 1e-20 * (name == unknown)) for name, value in values.items()}
        start = [parse(initial.get(state, state)).compute(point) + 0j for state in equations]

        def evaluate(texts, states, point=point):
            current = point | dict(zip(equations, states, strict=True))
            return [parse(text).compute(current) for text in texts]

        solution = integrate.solve_ivp(
            lambda _, states: evaluate(equations.values(), states),
            (0, 3),
            start,
            "DOP853",
            np.linspace(0.1, 3, 30),
            rtol=1e-12,
            atol=1e-14,
            max_step=0.05,  # at a steady state only the imaginary parts change
        )
        columns.append(np.ravel(evaluate(observed, solution.y)).imag / 1e-20)
    return np.column_stack(columns)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_combinations_match_the_derivation_and_the_integrated_sensitivities(model):
    equations, observed, initial, known, expected = model
    result = identifiable_combinations(equations, observed, initial=initial, known=known)
    assert (set(result.combinations), result.count) == (expected, len(expected))
    assert not result.warnings

    free_states = [state for state in equations if state not in initial]
    unknowns = [*result.parameters, *free_states]
    names = [*known, *unknowns]
    values = dict(zip(names, np.random.default_rng(4).uniform(0.3, 2, len(names)), strict=True))
    sensitivities = integrate_sensitivities(equations, observed, initial, values, unknowns)
    _, singular_values, vectors = np.linalg.svd(sensitivities)
    null_space = vectors[np.count_nonzero(singular_values > 1e-10 * singular_values[0]) :]
    parameter_steps = null_space[:, : len(result.parameters)]
    assert result.count == len(result.parameters) - np.linalg.matrix_rank(parameter_steps, 1e-5)
    for step in null_space:
        moved = values | {n: values[n] + 1e-20j * s for n, s in zip(unknowns, step, strict=True)}
        for text in result.combinations:
            value = parse(text).compute(moved)
            assert abs(value.imag / 1e-20 / value.real) < 1e-5


def test_long_chain_identifies_every_rate():
    """The last rate first appears in the 20th derivative, beyond the reach of double precision."""
    equations = {"x0": "-k0*x0"} | {f"x{i}": f"k{i - 1}*x{i - 1} - k{i}*x{i}" for i in range(1, 20)}
    initial = dict.fromkeys(equations, "0") | {"x0": "F"}
    result = identifiable_combinations(equations, "s*x19", initial=initial)
    assert set(result.combinations) == {"F*s", *(f"k{i}" for i in range(20))}


@pytest.mark.parametrize("rate", ["1e-9", "1e9"])
def test_extreme_literal_does_not_change_the_result(rate):
    equations = {"m": f"{rate}*(km - gm*m)", "p": "kp*m - gp*p", "x": f"{rate}*(k - g*x)"}
    result = identifiable_combinations(equations, ["p", "x"], initial={"x": "k/g"})
    assert set(result.combinations) == {"gm", "gp", "km*kp", "g/k"}


def test_weibull_hazard_that_is_infinite_at_time_zero():
    """The observation is F/V exp(-(t/td)^b)."""
    equations = {"A": "-b/td*(t/td)^(b - 1)*A"}
    result = identifiable_combinations(equations, "A/V", initial={"A": "F"})
    assert set(result.combinations) == {"b", "td", "V/F"}


def test_tiny_exponential_term_is_not_taken_for_rounding_error():
    result = identifiable_combinations({"x": "k*exp(-d*168) - g*x"}, "x")
    assert result.combinations == ("g", "k*exp(-d*168)")


def write_hill_model(directory, output):
    path = directory / "hill.toml"
    path.write_text(f"""
        parameters = {list(parse(output).names)}
        outputs = ["{output}"]
        output_covariance = [[0.1]]
        [ode]
        equations = {{ A = "-CL/V*A", R = "{RESPONSE}" }}
        observed = ["R"]
        initial = {{ A = "D", R = "kin/kout" }}
        known = ["D"]
    """)
    return path


def test_model_file_outputs_get_the_same_verification(tmp_path):
    with pytest.raises(ModelError, match=r"does not identify CL\*IC50"):
        identify_model(write_hill_model(tmp_path, "CL*IC50"))
    assert "Checked against the ODE: h*CL/V" in repr(
        identify_model(write_hill_model(tmp_path, "h*CL/V"))
    )
