"""Doubts about compensation are refused where they change the noise, and only there."""

import numpy as np
import pandas as pd
import pytest

import popnoise
from popnoise.errors import BiasError

REPORTERS = ["a", "b"]
SPILLOVER = np.array([[1, 0.3], [0.1, 1]])


def analyse(sources, **options):
    return popnoise.analyse(sources, reporters=REPORTERS, **options)


def get_warning_codes(analysis):
    return [warning.code for warning in analysis.warnings]


@pytest.fixture
def measure(cells):
    """Simulates cells with an intrinsic noise of 0.02, as seen through a spillover matrix."""

    def simulate(seed, matrix=SPILLOVER):
        return pd.DataFrame(cells(seed, 5000, mean=1000).to_numpy() @ matrix, columns=REPORTERS)

    return simulate


def test_uneven_compensation_is_refused_until_one_matrix_is_given(measure, write_fcs):
    files = [write_fcs("x.fcs", measure(1), SPILLOVER), write_fcs("y.fcs", measure(2))]
    with pytest.raises(BiasError, match=r"others were not \(y\.fcs\).*spillover="):
        analyse(files)
    analysis = analyse(files, spillover=pd.DataFrame(SPILLOVER, columns=REPORTERS))
    assert [g.noise.intrinsic.value for g in analysis.groups] == pytest.approx([0.02] * 2, rel=0.08)
    accepted = analyse(files, accept="compensated-unevenly")
    assert accepted.groups[1].noise.intrinsic.upper < 0.012
    assert "compensated-unevenly" in get_warning_codes(accepted)


def test_a_negligible_matrix_in_one_file_is_not_refused(measure, write_fcs):
    matrix = np.array([[1, 0.001], [0, 1]])
    files = [write_fcs("x.fcs", measure(1, matrix), matrix), write_fcs("y.fcs", measure(2, matrix))]
    assert "compensated-unevenly" in get_warning_codes(analyse(files))


def test_one_matrix_is_refused_where_voltages_change_it(measure, write_fcs):
    def analyse_at(voltages):
        first = write_fcs("x.fcs", measure(1), voltages=[400, 400])
        second = write_fcs("y.fcs", measure(2), voltages=voltages)
        return analyse([first, second], spillover=pd.DataFrame(SPILLOVER, columns=REPORTERS))

    with pytest.raises(BiasError, match="one spillover matrix cannot be right"):
        analyse_at([400, 480])
    assert "voltages-vary" in get_warning_codes(analyse_at([440, 440]))  # the gains' ratio stays


def test_plain_variances_are_not_compared_across_voltages(measure, write_fcs):
    files = [write_fcs(f"{v}.fcs", measure(v), voltages=[v, v]) for v in (400, 500)]
    popnoise.compare(files, reporters=REPORTERS)
    with pytest.raises(BiasError, match="voltages-vary"):
        popnoise.compare(files, reporters=REPORTERS, normalize="none", scaled=False)


def simulate_control(dye, autofluorescence=0, power=1):
    """Return a single-colour control without dark cells. `power` bends its spillover."""
    rng = np.random.default_rng(dye)
    own = rng.lognormal(7, 0.4, 3000)
    other = SPILLOVER[dye, 1 - dye] * 1000 * (own / 1000) ** power
    values = np.column_stack([own, other])[:, :: 1 - 2 * dye]
    return pd.DataFrame(values + rng.normal(autofluorescence, 5, values.shape), columns=REPORTERS)


def test_controls_without_an_origin_are_refused_if_autofluorescence_matters(measure):
    controls = {name: simulate_control(dye) for dye, name in enumerate(REPORTERS)}
    analysis = analyse(measure(1), control=controls)
    assert "control-without-origin" in get_warning_codes(analysis)
    assert analysis.groups[0].noise.intrinsic.value == pytest.approx(0.02, rel=0.08)
    controls = {name: simulate_control(dye, 60) for dye, name in enumerate(REPORTERS)}
    with pytest.raises(BiasError, match=r"no dark cells.*background="):
        analyse(measure(1) + 60, control=controls)
    blank = pd.DataFrame(np.random.default_rng(3).normal(60, 5, (2000, 2)), columns=REPORTERS)
    (group,) = analyse(measure(1) + 60, control=controls, background=blank).groups
    assert group.noise.intrinsic.value == pytest.approx(0.02, rel=0.08)


def test_a_control_whose_spillover_depends_on_brightness_is_refused(measure):
    controls = {"a": simulate_control(0, power=1.8), "b": simulate_control(1)}
    blank = pd.DataFrame(np.random.default_rng(3).normal(0, 5, (2000, 2)), columns=REPORTERS)
    with pytest.raises(BiasError, match="control-unsteady"):
        analyse(measure(1), control=controls, background=blank)
