"""The detector's maximum and the censored values of cells from files, against simulated truth."""

import flowio
import numpy as np
import pandas as pd
import pytest

from popnoise import BiasError, OptionError, analyse

PAIR = ["BL1-A", "YL2-A"]
SPILLOVER = np.array([[1, 0.2], [0.05, 1]])
FCS_MAXIMUM = 262143


class SamplingSkippedError(Exception):
    """Carries the analysis that a fit would start from."""


def analyse_for_fit(source, **options):
    def skip_sampling(analysis):
        raise SamplingSkippedError(analysis)

    with pytest.raises(SamplingSkippedError) as caught:
        analyse(source, method="fit", before_fit=skip_sampling, **options)
    return caught.value.args[0]


def get_cells(analysis):
    return analysis.groups[0].closed_form.data


def draw_events(mean):
    rng = np.random.default_rng(1)
    return mean * rng.lognormal(0, 0.4, (2000, 1)) * rng.gamma(50, 0.02, (2000, 2))


def write_fcs(path, events, **keywords):
    with path.open("wb") as file:
        flowio.create_fcs(file, events.ravel().tolist(), PAIR, metadata_dict=keywords)
    return path


def test_an_fcs_file_gives_each_channel_its_linear_maximum(tmp_path):
    path = write_fcs(tmp_path / "a.fcs", draw_events(1000), p2g="4")
    options = {"reporters": PAIR, "normalize": "none"}
    assert get_cells(analyse(path, **options)).detector_max == (FCS_MAXIMUM, FCS_MAXIMUM / 4)
    overridden = analyse(path, detector_max=50_000, **options)
    assert get_cells(overridden).detector_max == (50_000, 50_000)
    assert overridden.to_dict()["options"]["detector_max"] == 50_000


def test_a_range_that_the_data_exceed_is_unknown(tmp_path):
    path = write_fcs(tmp_path / "a.fcs", draw_events(1000) * [1, 300])
    assert path.read_bytes().count(b"R/262144/") == 2
    cells = get_cells(analyse(path, reporters=PAIR, normalize="none"))
    assert cells.detector_max == (FCS_MAXIMUM, np.inf)


def test_censoring_is_judged_before_compensation(tmp_path):
    truth = draw_events(100_000)
    unclipped = truth @ SPILLOVER
    recorded = np.minimum(unclipped, FCS_MAXIMUM)
    matrix = ",".join(map(str, [2, *PAIR, *SPILLOVER.ravel()]))
    path = write_fcs(tmp_path / "a.fcs", recorded, spillover=matrix)
    with pytest.raises(BiasError, match=r"use fit, .* censored"):
        analyse(path, reporters=PAIR)
    analysis = analyse_for_fit(path, reporters=PAIR, normalize="none")
    cells = get_cells(analysis)
    np.testing.assert_array_equal(cells.censored, unclipped.T >= FCS_MAXIMUM)
    assert analysis.options["saturated"] is None
    # The largest compensated value is that of a full channel, beside the dimmest other channel.
    dimmest = recorded.min(axis=0)
    extremes = np.array([[FCS_MAXIMUM, dimmest[1]], [dimmest[0], FCS_MAXIMUM]])
    assert cells.detector_max == pytest.approx(np.diag(extremes @ np.linalg.inv(SPILLOVER)))


def test_each_group_has_the_mask_of_its_own_usable_rows():
    truth = draw_events(1500)
    frame = pd.DataFrame(np.minimum(truth, 4095), columns=PAIR)
    frame["strain"] = np.random.default_rng(2).choice(["a", "b"], 2000)
    frame.loc[:9, PAIR[0]] = np.nan
    analysis = analyse_for_fit(frame, by="strain", detector_max=4095)
    for group in analysis.groups:
        rows = (frame["strain"] == group.labels["strain"]) & frame[PAIR[0]].notna()
        cells = group.closed_form.data
        np.testing.assert_array_equal(cells.censored, truth[rows].T >= 4095)
        assert cells.detector_max == pytest.approx(4095 / frame.loc[rows, PAIR].mean().to_numpy())
    for choice in ("keep", "drop"):
        assert get_cells(analyse_for_fit(frame, by="strain", saturated=choice)).censored is None
    with pytest.raises(BiasError, match="are saturated"):
        analyse(frame, by="strain", method="fit", model="normal")


def test_detector_max_applies_to_the_column_under_a_derived_reporter():
    truth = draw_events(1500)
    frame = pd.DataFrame(np.minimum(truth, 4095), columns=["c", "y"])
    frame["offset"] = np.random.default_rng(2).uniform(10, 20, 2000)
    options = {"reporters": ["net", "y"], "detector_max": 4095, "normalize": "none"}
    cells = get_cells(analyse_for_fit(frame, derive="net = 2 * (c - offset)", **options))
    assert cells.detector_max == pytest.approx((2 * (4095 - frame["offset"].min()), 4095))
    np.testing.assert_array_equal(cells.censored, truth.T >= 4095)
    # A decreasing formula turns a saturated value into an upper bound.
    with pytest.raises(BiasError, match=r"top value of c \("):
        analyse_for_fit(frame, derive="net = 5000 - c", **options)


def test_a_saturated_blank_is_refused_by_a_fit():
    cells = pd.DataFrame(draw_events(50_000), columns=PAIR)
    blank = pd.DataFrame(np.minimum(draw_events(100), 200), columns=PAIR)
    with pytest.raises(BiasError, match="are saturated") as caught:
        analyse_for_fit(cells, background=blank)
    assert "censored" not in str(caught.value)


def test_detector_max_below_a_files_values_is_an_error(tmp_path):
    path = write_fcs(tmp_path / "a.fcs", draw_events(1000))
    with pytest.raises(OptionError, match=r"is 1023, but BL1-A of a\.fcs has values up to"):
        analyse(path, reporters=PAIR, detector_max=1023)


def test_one_reporter_reaches_the_fit():
    truth = draw_events(1500)[:, 0]
    analysis = analyse_for_fit(pd.DataFrame({"GFP": np.minimum(truth, 4095)}), reporter="GFP")
    np.testing.assert_array_equal(get_cells(analysis).censored, [truth >= 4095] * 2)
