"""Simulated FCS files with known truth, and real ones with known means."""

import flowio
import numpy as np
import pandas as pd
import pytest

from popnoise import DataError, OptionError, read_columns, read_groups
from popnoise.errors import BiasError

CHANNELS = ["FSC-A", "BL1-A", "YL2-A", "RL1-A"]
SPILL = np.array([[1, 0.2, 0.0], [0.05, 1, 0.1], [0.3, 0.0, 1]])
KEYWORD = {"spillover": ",".join(map(str, [3, *CHANNELS[1:], *SPILL.ravel()]))}
PAIR = ["GFP", "mCherry"]


@pytest.fixture
def truth():
    return np.random.default_rng(1).uniform(100, 1000, (500, 4))


def write(path, truth, keywords=KEYWORD, spill=SPILL):
    events = np.minimum(np.c_[truth[:, 0], truth[:, 1:] @ spill], 262143)
    with path.open("wb") as file:
        flowio.create_fcs(file, events.ravel().tolist(), CHANNELS, ["", *PAIR, "marker"], keywords)
    return path


def test_the_files_matrix_is_applied_once(tmp_path, truth):
    path = write(tmp_path / "a.fcs", truth)
    data = read_groups(path, reporters=["gfp", "YL2-A"])
    np.testing.assert_allclose(
        np.c_[data.groups[0].first, data.groups[0].second], truth[:, 1:3], 1e-5
    )
    assert "applied once" in data.notes[0]
    raw = read_groups(path, reporters=PAIR, compensate=False).groups[0]
    np.testing.assert_allclose(raw.first, truth[:, 1:] @ SPILL[:, 0], 1e-5)


def test_a_users_matrix_replaces_the_files(tmp_path, truth):
    path = write(tmp_path / "a.fcs", truth, spill=SPILL.T)
    matrix = pd.DataFrame(100 * SPILL.T, CHANNELS[1:], CHANNELS[1:]).iloc[::-1]
    matrix.to_csv(tmp_path / "matrix.csv")
    for given in (matrix, tmp_path / "matrix.csv"):
        group = read_groups(path, reporters=PAIR, spillover=given).groups[0]
        np.testing.assert_allclose(group.second, truth[:, 2], 1e-5)


def test_flowjo_compensated_columns_are_left_alone():
    cells = pd.DataFrame({"Comp-A :: GFP": [1.0, 2], "Comp-B :: mCherry": [3.0, 4]})
    data = read_groups(cells, spillover=pd.DataFrame({"A": [1, 0.2], "B": [0.1, 1]}))
    assert list(data.groups[0].first) == [1, 2]


def test_floats_lose_their_gain_but_are_not_linearised_again(tmp_path, truth):
    path = write(tmp_path / "a.fcs", truth, {"p2g": "4"}, np.eye(3))
    content = path.read_bytes()
    assert b"P3E/0,0" in content
    path.write_bytes(content.replace(b"P3E/0,0", b"P3E/4,1"))
    np.testing.assert_allclose(read_columns(path, PAIR), truth[:, 1:3] / [4, 1], 1e-6)


def test_saturation_is_judged_before_compensation_and_after_gates(tmp_path, truth):
    truth[:10, :2] = [5000, 1e6]
    path = write(tmp_path / "a.fcs", truth)
    with pytest.raises(OptionError, match=r"10 of 500 events \(2.0%\).*saturated='keep'"):
        read_groups(path, reporters=PAIR)
    dropped = read_groups(path, reporters=PAIR, saturated="drop").groups[0]
    assert (dropped.left_out, dropped.rows[0]) == ({"saturated": 10}, 11)
    kept = read_groups(path, reporters=PAIR, saturated="keep").groups[0]
    assert (len(kept.first), len(kept.warnings)) == (500, 1)
    assert len(read_groups(path, reporters=PAIR, keep="FSC-A=:2000").groups[0].first) == 490


def test_the_blank_gets_the_samples_matrix_and_scatter_gates_only(tmp_path, truth):
    write(tmp_path / "a.fcs", truth)
    blank = write(tmp_path / "blank.fcs", truth, {})
    gates = ["FSC-A=500:", "marker=400:", "GFP=200:"]
    data = read_groups(
        tmp_path,
        reporters=PAIR,
        background=blank,
        keep=gates,
        size="FSC-A",
        accept="gate-on-reporter",
    )
    assert data.sources == ("a.fcs",)
    np.testing.assert_allclose(
        np.transpose(data.blank), truth[truth[:, 0] >= 500][:, [1, 2, 0]], 1e-5
    )
    assert len(data.groups[0].first) == (truth >= [500, 200, 0, 400]).all(axis=1).sum()
    assert "GFP=200: is on a reporter" in data.warnings[0]
    write(tmp_path / "b.fcs", truth, {})
    with pytest.raises(DataError, match="different spillover"):
        read_groups(tmp_path, reporters=PAIR, background=blank)


@pytest.mark.parametrize("length", [20, 300, -100])
def test_truncated_files(tmp_path, truth, length):
    path = write(tmp_path / "a.fcs", truth)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(DataError, match=r"a\.fcs.*truncated"):
        read_columns(path, PAIR)


def test_real_files_match_other_readers(real_data):
    expected = pd.read_csv(real_data / "fcs/expected.csv")
    assert len(expected)
    for row in expected.itertuples():
        events = read_columns(real_data / "fcs" / row.file, [row.channel_1, row.channel_2])
        assert len(events) == row.events
        np.testing.assert_allclose(events.mean(), [row.mean_1, row.mean_2], 1e-6, err_msg=row.file)


def test_compensation_is_never_skipped_in_silence(tmp_path, truth):
    path, bare = write(tmp_path / "a.fcs", truth), write(tmp_path / "b.fcs", truth, {})
    with pytest.raises(DataError, match="none of the channels"):
        read_groups(path, reporters=PAIR, spillover=pd.DataFrame({"X": [1, 0.2], "Y": [0.1, 1]}))
    with pytest.raises(BiasError, match=r"others were not \(b\.fcs\)"):
        read_groups([path, bare], reporters=PAIR)
    assert not read_groups([path, bare], reporters=PAIR, compensate=False).warnings


def test_a_saturated_blank_draws_a_warning(tmp_path, truth):
    path, blank = write(tmp_path / "a.fcs", truth), write(tmp_path / "b.fcs", 300 * truth)
    data = read_groups(path, reporters=PAIR, background=blank, saturated="keep")
    assert data.warnings[0].startswith("Blank: ")
