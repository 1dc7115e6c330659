"""The error of an estimated spillover matrix in the intervals beside the usual split."""

import numpy as np
import pandas as pd
import pytest

from popnoise import analyse

SPILLOVER = np.array([[1, 0.3, 0.1], [0.1, 1, 0.2], [0.05, 0.25, 1]])
CHANNELS = ["a", "b", "c"]


def measure_cells(rng, signal):
    return pd.DataFrame(signal @ SPILLOVER + rng.normal(60, 25, signal.shape), columns=CHANNELS)


def draw_experiment(rng, count, mean=2000, dark_fraction=0.0):
    """Each reporter's intrinsic noise is 0.04, and its extrinsic noise 0.16."""
    signal = mean * rng.gamma(6.25, 0.16, (count, 1)) * rng.gamma(29, 1 / 29, (count, 3))
    signal *= rng.random((count, 1)) >= dark_fraction
    controls = {
        name: measure_cells(rng, rng.lognormal(6.6, 0.2, (40, 1)) * dye)
        for name, dye in zip(CHANNELS, np.eye(3), strict=True)
    }
    blank = measure_cells(rng, np.zeros((count, 3)))
    return measure_cells(rng, signal), {"reporters": ["a", "b"], "background": blank}, controls


def get_reporter_arm(noise):
    intrinsic = noise.per_reporter[0].intrinsic
    return intrinsic.value, intrinsic.value - intrinsic.lower


def get_spread_arm(noise):
    ratio = noise.equivalence.spread_ratio
    return np.log(ratio.value), np.log(ratio.upper / ratio.value)


def get_intrinsic_arm(noise):
    return noise.intrinsic.value, 1.96 * noise.standard_error("intrinsic")


@pytest.mark.parametrize(
    ("get_arm", "scenario", "extra"),
    [
        (get_reporter_arm, {}, {"third": "c"}),
        (get_spread_arm, {}, {}),
        (get_intrinsic_arm, {"mean": 200, "dark_fraction": 0.3}, {"expressing": True}),
    ],
)
def test_intervals_widen_by_what_moving_the_matrix_does(get_arm, scenario, extra):
    cells, options, controls = draw_experiment(np.random.default_rng(0), 60_000, **scenario)
    analysis = analyse(cells, control=controls, **options, **extra)

    def analyse_with(spillover):
        matrix = pd.DataFrame(spillover.matrix, columns=CHANNELS)
        return get_arm(analyse(cells, spillover=matrix, **options, **extra).groups[0].noise)

    value, arm = analyse_with(analysis.spillover)
    shifts = [analyse_with(variant)[0] - value for variant in analysis.spillover.variants()]
    expected = np.hypot(arm, 1.96 * np.linalg.norm(shifts))
    assert expected > 1.25 * arm
    assert get_arm(analysis.groups[0].noise)[1] == pytest.approx(expected, rel=0.12)


@pytest.mark.statistical
def test_per_reporter_intervals_cover_with_dim_controls():
    covered = []
    for rng in np.random.default_rng(1).spawn(50):
        cells, options, controls = draw_experiment(rng, 10_000)
        noise = analyse(cells, control=controls, third="c", **options).groups[0].noise
        covered += [own.intrinsic.lower < 0.04 < own.intrinsic.upper for own in noise.per_reporter]
    assert np.mean(covered) >= 0.9
