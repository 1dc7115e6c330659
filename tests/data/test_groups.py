"""Groups, gates, sample sheets and the row accounting."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popnoise import DataError, OptionError, read_groups

CELLS = pd.DataFrame(
    {
        "dose": [10, 10, 2.5, 2.5, None, 7],
        "QC": [True, False, True, True, True, False],
        "a": [1.0, 2, 3, None, 5, 6],
        "b": [6.0, 5, 4, 3, 2, 1],
    }
)


def rows_kept(keep):
    return list(read_groups(CELLS, reporters=["a", "b"], keep=keep).groups[0].rows)


@pytest.mark.parametrize(
    ("keep", "rows"),
    [
        ("qc=TRUE", [1, 3, 4, 5]),
        (["dose=7.0", "dose=10"], [1, 2, 6]),
        ("dose=7:", [1, 2, 6]),
        (["dose=:3", "dose=7"], [3, 4, 6]),
        ({"QC": True, "dose": (None, 7)}, [3, 4]),
        ({"dose": [2.5, 7]}, [3, 4, 6]),
        ({"dose": np.array([2.5, 7])}, [3, 4, 6]),
        (["dose=5:", "dose=:8"], [6]),
        (["dose=:3", "dose=8:"], [1, 2, 3, 4]),
    ],
)
def test_gates(keep, rows):
    assert rows_kept(keep) == rows


@pytest.mark.parametrize(
    ("keep", "message"),
    [("dose>=3", "COLUMN=VALUE"), ("dose=9:1", "Swap"), ("QC=Ture", "Did you mean 'True'")],
)
def test_bad_gates(keep, message):
    with pytest.raises(OptionError, match=message):
        rows_kept(keep)


def test_emptied_groups_stay_unless_the_gate_is_on_their_label():
    data = read_groups(CELLS, by="dose", keep=["QC=true", "dose=5:"])
    assert json.dumps([g.labels for g in data.groups]) == '[{"dose": 7}, {"dose": 10}]'
    assert [(g.read, len(g.first)) for g in data.groups] == [(1, 0), (2, 1)]
    assert data.left_out == {"no value for dose": 1, "outside the gate dose=5:": 2}


@pytest.mark.parametrize(
    "labels", [["1.1", "1.10"], ["A2", "A10"], ["2E10", "3E10"], ["-", "None"]]
)
def test_labels_stay_apart_and_in_order(labels):
    cells = pd.DataFrame({"well": labels[::-1], "a": [1, 2], "b": [3, 4]})
    assert [g.labels["well"] for g in read_groups(cells, by="well").groups] == labels


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["x", "y", None]), st.integers(0, 9), st.sampled_from([1, 2, None])
        )
    )
)
def test_every_row_is_accounted_for(rows):
    rows = [("x", 5, 1), *rows]
    cells = pd.DataFrame(rows, columns=["strain", "area", "field"]).assign(
        a=1.0, b=lambda c: c.index
    )
    data = read_groups(
        cells, reporters=["a", "b"], by="strain", keep="area=3:7", size="area", cluster="field"
    )
    assert data.read == len(rows) == sum(g.read for g in data.groups) + sum(data.left_out.values())
    for group in data.groups:
        own = [i for i, row in enumerate(rows) if row[0] == group.labels["strain"]]
        kept = [i for i in own if 3 <= rows[i][1] <= 7 and rows[i][2]]
        assert list(group.second) == list(group.rows - 1) == kept
        assert sum(group.left_out.values()) == len(own) - len(kept)
        assert len(set(group.cluster)) == len({rows[i][2] for i in kept})


@pytest.fixture
def days(tmp_path):
    for name in ("mon/wt.csv", "mon/ko.csv", "tue/wt.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        CELLS[["a", "b"]].to_csv(tmp_path / name, index=False)
    return [tmp_path / "mon", tmp_path / "tue"]


def test_files_stay_apart_and_a_bad_one_loses_no_other(days):
    (days[1] / "bad.csv").touch()
    data = read_groups(days)
    assert [g.labels["file"] for g in data.groups] == ["mon/ko.csv", "mon/wt.csv", "tue/wt.csv"]
    assert [(f.labels, "empty" in f.message) for f in data.failures] == [
        ({"file": "tue/bad.csv"}, True)
    ]


def test_a_sample_sheet_labels_files(days):
    sheet = days[0] / "sheet.csv"
    sheet.write_text(
        "File,Strain,day\nmon/wt,WT,1\nko.csv,KO,1\ntue\\wt.csv,WT,2\nlost,KO,2\n", "utf-8"
    )
    data = read_groups(days, sample_sheet=sheet, by="strain", replicate="day", keep="strain=wt")
    assert [g.labels for g in data.groups] == [
        {"file": "mon/wt.csv", "strain": "WT", "day": 1},
        {"file": "tue/wt.csv", "strain": "WT", "day": 2},
    ]
    assert (data.read, data.left_out) == (18, {"outside the gate strain=wt": 6})
    assert "'lost'" in data.warnings[0]
    sheet.write_text("file,strain\nwt.csv,WT\nko.csv,KO\n", "utf-8")
    with pytest.raises(DataError, match="with its folder"):
        read_groups(days, sample_sheet=sheet)


def test_the_blank_gets_quality_gates_but_not_the_choice_of_samples():
    data = read_groups(
        CELLS, reporters=["a", "b"], keep=["QC=True", "dose=10"], background=CELLS.assign(dose=0)
    )
    assert list(data.blank[1]) == [6, 4, 2]


def test_a_real_time_course_agrees_with_pandas(real_data):
    path = real_data / "tables/colman_lerner_2005.csv"
    data = read_groups(
        path,
        reporters=["f.tot.c", "f.tot.y"],
        by="AF.nM",
        replicate="pos",
        keep=["QC=TRUE", "t.frame=13"],
    )
    expected = (
        pd.read_csv(path).query("QC and `t.frame` == 13").groupby(["AF.nM", "pos"])["f.tot.y"]
    )
    assert [(tuple(g.labels.values()), g.second.sum()) for g in data.groups] == list(
        expected.sum().items()
    )


def test_slips_are_named(days):
    (sheet := days[0] / "sheet.csv").write_text("file,strain\nwt,WT\nko,KO\n", "utf-8")
    for sources, options, message in [
        ([days[0], "day"], {}, "no file or folder day"),
        (days[0], {"sample_sheet": sheet, "by": "strian"}, "Did you mean 'strain'"),
        (CELLS, {"reporters": ["a,b", "--by"]}, "as in reporters="),
        (dict(CELLS), {}, "not dict"),
    ]:
        with pytest.raises((DataError, OptionError), match=message):
            read_groups(sources, **options)


def test_columns_may_be_named_by_numbers():
    data = read_groups(pd.DataFrame([[1, 2], [3, 4]]), reporters=[1, 0])
    assert (data.reporters, list(data.groups[0].first)) == (("1", "0"), [2, 4])


def test_pooling_over_a_text_column_is_said():
    cells = CELLS[["a", "b"]].assign(strain=["wt", "ko"] * 3)
    assert "text column (strain)" in " ".join(read_groups(cells).notes)
    assert "pooled" not in " ".join(read_groups(cells, by="strain").notes)


def test_the_blanks_missing_rows_are_counted():
    data = read_groups(CELLS, reporters=["a", "b"], background=CELLS)
    assert "Blank: 6 rows read; 1 with a missing value; 5 kept." in data.notes
