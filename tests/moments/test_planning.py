"""Planning from one reporter, against new experiments of the planned size."""

import json

import numpy as np
import pandas as pd
import pytest

import popnoise

MEAN = 500
GAMMA_SHAPE = 4
TOTAL_NOISE = 1 / GAMMA_SHAPE


def draw_signal(rng, shape):
    return rng.gamma(GAMMA_SHAPE, MEAN / GAMMA_SHAPE, shape)


def draw_background(rng, shape):
    return rng.normal(600, 250, shape)


def draw_cells_with_background(rng, cell_count):
    return draw_signal(rng, cell_count) + draw_background(rng, cell_count)


@pytest.mark.parametrize(("precision", "level"), [(0.1, 0.95), (0.2, 0.95), (0.1, 0.8)])
def test_planned_cell_count_reaches_precision_with_one_reporter(precision, level):
    rng = np.random.default_rng(1)
    plan = popnoise.cells_needed(draw_signal(rng, 100_000), precision=precision, level=level)
    noise = popnoise.estimate(draw_signal(rng, (2000, plan.total)))
    errors = noise.total.value / TOTAL_NOISE - 1
    assert np.mean(abs(errors) < precision) == pytest.approx(level, abs=0.025)


@pytest.mark.statistical
def test_planned_blank_size_reaches_precision_with_one_reporter():
    reached = []
    for rng in np.random.default_rng(2).spawn(200):
        pilot = draw_cells_with_background(rng, 3000)
        plan = popnoise.cells_needed(pilot, background=draw_background(rng, 1500))
        cells = draw_cells_with_background(rng, plan.total)
        blank = draw_background(rng, plan.blank_cells["total"])
        noise = popnoise.estimate(cells, background=blank)
        reached.append(abs(noise.total.value / TOTAL_NOISE - 1) < 0.1)
    assert 0.9 <= np.mean(reached) < 0.99
    assert list(plan.to_frame().index) == ["total"]


def test_plan_for_one_reporter_reports_only_total():
    plan = popnoise.cells_needed(draw_signal(np.random.default_rng(3), 500))
    document = json.loads(json.dumps(plan.to_dict(), allow_nan=False))
    assert document["intrinsic"] is None
    assert document["extrinsic"] is None
    assert list(document["pilot_precision"]) == ["total"]
    assert plan.to_frame().cells_needed.to_dict() == {"total": plan.total}
    assert "intrinsic" not in repr(plan)


def test_analysis_plans_for_one_reporter_as_the_direct_call_does():
    values = draw_signal(np.random.default_rng(4), 500)
    analysis = popnoise.analyse(pd.DataFrame({"GFP": values}), reporter="GFP")
    (plan,) = analysis.cells_needed(0.05).results
    assert plan.total == popnoise.cells_needed(values, precision=0.05).total
