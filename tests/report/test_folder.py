"""Saving loses nothing, and leaves nothing behind."""

import errno
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib as mpl
import pandas as pd
import pytest

import popnoise
from popnoise import OutputError
from popnoise.staging import staging

DRAWN = popnoise.simulate(60, seed=1)
CELLS = pd.DataFrame({"a": DRAWN.first, "b": DRAWN.second})


def test_only_listed_files_are_replaced(tmp_path):
    (tmp_path / "scatter.png").write_text("mine")
    with pytest.raises(OutputError, match=r"scatter\.png, which no earlier run wrote"):
        popnoise.analyse(CELLS).save(tmp_path, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_input_is_never_replaced_even_if_listed(tmp_path):
    popnoise.analyse(CELLS).save(tmp_path)
    CELLS.to_csv(path := tmp_path / "summary.csv", index=False)
    with pytest.raises(OutputError, match="is an input"):
        popnoise.analyse(path).save(tmp_path, overwrite=True)
    assert path.read_text() == CELLS.to_csv(index=False)


def test_a_killed_runs_staging_folder_is_cleared_and_a_living_ones_is_not(tmp_path):
    with staging(tmp_path) as living:
        (dead := tmp_path / ".writing-ab_12xyz").mkdir()
        (dead / "report.html").touch()
        popnoise.analyse(CELLS).save(tmp_path)
        assert (living.exists(), dead.exists()) == (True, False)
    assert not list(tmp_path.glob(".writing*"))


def test_a_full_disk_keeps_the_earlier_results(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    popnoise.analyse(CELLS).save(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(OutputError, match="No space left"):
        popnoise.analyse(CELLS[:30]).save(tmp_path, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_saving_leaves_matplotlibs_settings_alone(tmp_path):
    analysis, before = popnoise.analyse(CELLS), dict(mpl.rcParams)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: analysis.save(tmp_path / str(k)), range(4)))
    assert dict(mpl.rcParams) == before


def test_control_characters_never_reach_the_terminal(tmp_path, recwarn):
    cells = CELLS.rename(columns={"a": "a\x1b[2J"}).assign(strain=["x\x1b]0;hi\x07", "\x9by"] * 30)
    analysis = popnoise.analyse(cells, by="strain")
    analysis.save(tmp_path)
    with pytest.raises(popnoise.DataError) as refusal:
        popnoise.analyse(cells[:3], by="strain")
    shown = [repr(analysis), str(refusal.value), *(str(each.message) for each in recwarn)]
    assert not set("".join(shown)) & set("\x1b\x07\x9b")
    assert "x\\x1b]0;hi\\x07" in shown[0]
