"""What in a table is a cell, a label or neither."""

import gzip
import io
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popnoise import DataError, OptionError, analyse, read_columns, read_groups, simulate
from popnoise.saturation import ceiling

PAIR = ["CFP", "YFP"]


def table(n=60, seed=1, **labels):
    drawn = simulate(n, mean=1000, seed=seed)
    return pd.DataFrame({**labels, "CFP": drawn.first.round(2), "YFP": drawn.second.round(2)})


CELLS = table(name=[f"cell {k}" for k in range(60)])
CSV = CELLS.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)


def zipped(**files):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as opened:
        for name, text in files.items():
            opened.writestr(f"{name}.csv", text)
    return archive.getvalue()


def foot(**statistics):
    rows = (f"{name},{of(CELLS.CFP):.2f},{of(CELLS.YFP):.2f}\n" for name, of in statistics.items())
    return "".join(rows)


FORMS = {
    "gzip.csv.gz": gzip.compress(CSV.encode()),
    "zip.zip": zipped(cells=CSV),
    "shift-jis.csv": CSV.replace("cell", "細胞").encode("shift_jis"),
    "late accent.csv": CSV.replace("cell 59", "x" * 100_000 + "é").encode("cp1252"),
    "long field.csv": CSV.replace("cell 0", "x" * 500_000),
    "some units.csv": f"{HEADER}\n,(counts),\n{BODY}",
    "aligned.txt": "TABLE NO.  1\n" + CELLS[PAIR].to_string(),
    "mean and CV.csv": CSV + foot(Mean=np.mean, CV=lambda x: 100 * x.std() / x.mean()),
    "German.csv": CSV + foot(Mittelwert=np.mean, Stabw=pd.Series.std, Summe=np.sum),
    "Japanese.csv": CSV + foot(平均=np.mean, 最大=np.max),
    "unlabelled.csv": CSV + foot(**{"": np.mean}),
    "on top.csv": f"{HEADER}\n{foot(Moyenne=np.mean)}{BODY}",
    "gene called MAX.csv": CSV.replace("cell 59", "MAX"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_cells(saved, name):
    np.testing.assert_array_equal(read_columns(saved(FORMS[name], name), PAIR), CELLS[PAIR])


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    np.testing.assert_array_equal(read_columns("-", PAIR), CELLS[PAIR])


def test_each_groups_own_mean_is_no_cell(saved):
    parts = [table(30, seed, strain=strain) for seed, strain in enumerate("abc")]
    means = [part[PAIR].mean().round(2).to_frame().T.assign(strain="Ø") for part in parts]
    whole = pd.concat([each for pair in zip(parts, means, strict=True) for each in pair])
    found = read_groups(saved(whole.to_csv(index=False)), by="strain")
    assert ([g.read for g in found.groups], found.left_out) == ([30] * 3, {"summary row": 3})


@given(st.integers(0, 10**6), st.integers(5, 300), st.sampled_from([3, 30, 3000]))
def test_real_cells_are_not_summaries(seed, n, mean):
    counts = np.random.default_rng(seed).poisson(mean, (n, 2))
    assert len(read_columns(pd.DataFrame(counts, columns=PAIR), PAIR)) == n


@pytest.mark.parametrize("control", ["None", "null", "-", "1:00"])
def test_labels_are_text(saved, control):
    path = saved(table(drug=np.repeat([control, "2:00"], 30)).to_csv(index=False))
    assert {g.labels["drug"] for g in read_groups(path, by="drug").groups} == {control, "2:00"}
    assert len(read_groups(path, keep=f"drug={control}").groups[0].first) == 30


def test_large_doses_are_numbers(saved):
    path = saved(table(dose=np.repeat(["2.5", "1,000.5"], 30)).to_csv(index=False))
    assert [g.labels["dose"] for g in read_groups(path, by="dose").groups] == [2.5, 1000.5]


def test_rows_without_a_label_are_pointed_out(saved):
    path = saved(table(drug=np.repeat(["", "x"], 30)).to_csv(index=False))
    assert "in no group: 30" in read_groups(path, by="drug").warnings[0]


def test_merged_labels_reach_every_row(tmp_path):
    table(strain=np.repeat(["a", "b"], 30)).to_excel(path := tmp_path / "a.xlsx", index=False)
    book = openpyxl.load_workbook(path)
    for cells in ("A2:A31", "A32:A61"):
        book.active.merge_cells(cells)
    book.save(path)
    assert [len(group.first) for group in read_groups(path, by="strain").groups] == [30, 30]


def test_a_sheets_first_row_of_text_is_data(saved):
    files = [saved(CSV, f"A{well}.csv") for well in range(1, 6)]
    sheet = saved("file,dose\nA1.csv,untreated\nA2,10\nA3,10\nA4,100\nA5,100\n", "sheet.txt")
    found = read_groups(files, sample_sheet=sheet)
    assert [g.labels["dose"] for g in found.groups] == ["untreated", "10", "10", "100", "100"]


def test_nothing_in_a_folder_vanishes(saved, tmp_path):
    saved(CSV, "a.csv"), saved(zipped(b=CSV, c=CSV), "more.zip"), saved(CSV, "d.dat")
    saved("", "empty.csv"), (tmp_path / "day2").mkdir()
    found = read_groups(tmp_path)
    assert [group.labels["file"] for group in found.groups] == ["a.csv", "b.csv", "c.csv"]
    assert [failure.labels["file"] for failure in found.failures] == ["empty.csv"]
    assert "2 (d.dat, day2/)" in found.warnings[0]


def test_a_row_that_starts_like_a_comment_is_not_skipped(saved):
    with pytest.raises(DataError, match=r"Row 62 .* 4 fields"):
        read_groups(saved(CSV + "#2,959.5,1732.2,note\n"))


@pytest.mark.parametrize(
    "column",
    [
        {"cell": range(60)},
        {"x": range(100, 700, 10)},
        {"NucleusID": CELLS.YFP.round()},
        {"x": np.arange(60) ** 2},
    ],
)
def test_a_number_or_id_is_no_reporter(column):
    with pytest.raises(DataError, match="not a reporter"):
        read_groups(pd.DataFrame({**column, "signal": CELLS.CFP}))


def test_display_scales_are_refused():
    channels = np.random.default_rng(0).integers(200, 800, (100, 3))
    with pytest.raises(DataError, match=r"display scale.*scale values"):
        read_groups(pd.DataFrame(channels, columns=["FSC-A", *PAIR]), reporters=PAIR)


def test_saturation_in_a_table_needs_a_choice():
    cells = table(3000).round().clip(upper=1400)
    piled = int((cells == 1400).any(axis=1).sum())
    with pytest.raises(OptionError, match=f"{piled} of 3,000 .* saturated"):
        read_groups(cells)
    assert read_groups(cells, saturated="drop").groups[0].left_out == {"saturated": piled}
    warnings = analyse(cells, saturated="keep").groups[0].noise.warnings
    assert [warning.code for warning in warnings].count("many-saturated") == 1


@given(st.integers(0, 10**6), st.sampled_from([0.2, 3, 40, 400]), st.integers(10, 3000))
def test_counts_and_ties_are_not_saturation(seed, mean, n):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(mean, n).astype(float)
    for values in (counts, counts / 7, np.repeat(rng.normal(9, 1, n), 4)):
        assert ceiling(values) == np.inf


@given(st.permutations(["area=1:", "area=:8", "AREA=2:20", "kind=a", "kind=b"]))
def test_gates_commute(gates):
    cells = table(area=np.arange(60) % 10, kind=[*"abc"] * 20)
    expected = cells.index[cells.area.between(2, 8) & (cells.kind != "c")] + 1
    assert list(read_groups(cells, reporters=PAIR, keep=gates).groups[0].rows) == list(expected)


def test_gates_keep_their_ends_in_float32():
    cells = table(4, area=np.float32([0.1, 0.7, 0.3, 0.9]))
    assert list(read_groups(cells, reporters=PAIR, keep="area=0.1:0.3").groups[0].rows) == [1, 3]
    assert list(read_groups(cells, reporters=PAIR, keep="area=0.7:0.9").groups[0].rows) == [2, 4]


@pytest.mark.parametrize("kind", [">f8", pd.SparseDtype(float), "float64[pyarrow]", np.longdouble])
def test_unusual_columns(kind):
    cells = pd.DataFrame({name: pd.Series(CELLS[name].to_numpy()).astype(kind) for name in PAIR})
    np.testing.assert_array_equal(read_columns(cells, PAIR), CELLS[PAIR])


@pytest.mark.parametrize("keep", [(), "QC=True"])
def test_pooled_doses_are_refused(keep):
    cells = table(600, dose=np.repeat([0, 10, 100], 200), batch=np.arange(600) % 4, QC=True)
    assert not analyse(cells, reporters=PAIR, keep=keep).groups[0].noise.warnings
    cells[PAIR] *= np.repeat([1, 2, 3], 200)[:, None]
    with pytest.raises(
        OptionError, match=r"3 values of dose \(0, 10, 100\).*most of the extrinsic"
    ):
        analyse(cells, reporters=PAIR, keep=keep)


def test_limits_are_enforced(saved):
    with pytest.raises(OptionError, match="10,001 groups"):
        read_groups(table(10_001, well=range(10_001)), by="well")
    with pytest.raises(DataError, match="100,001 columns"):
        read_groups(saved("x," * 100_000 + "y\n" + "1," * 100_000 + "1\n"))
    with pytest.raises(DataError, match="50,001 files"):
        read_groups([f"{k}.csv" for k in range(50_001)])


def test_count_tables_keep_every_cell():
    for seed in range(150):
        counts = np.random.default_rng(seed).poisson([0.3, 0.5, 2][seed % 3], (50, 2))
        assert len(read_columns(pd.DataFrame(counts, columns=PAIR), PAIR)) == 50


def test_summaries_that_are_out_of_date_or_written_with_their_error(saved):
    shorter = CSV.replace(BODY.splitlines()[7] + "\n", "")
    both = ",".join(f"{CELLS[c].mean():.1f} ± {CELLS[c].std():.1f}" for c in PAIR)
    for text, cells in [
        (shorter + foot(Total=np.sum), 59),
        (shorter + foot(Mean=np.mean, SD=pd.Series.std, Total=np.sum), 59),
        (f"{CSV}Mean,{both}\n", 60),
    ]:
        assert len(read_columns(saved(text), PAIR)) == cells
    unmarked = "".join(
        line.partition(",")[2] + "\n" for line in (shorter + foot(x=sum)).splitlines()
    )
    with pytest.raises(DataError, match=r"Row 61 .* looks like a total"):
        read_columns(saved(unmarked), PAIR)


@pytest.mark.parametrize("place", ["above", "below", "foot"])
@pytest.mark.parametrize("statistics", [["sum"], ["median", "std"]])
def test_summaries_of_each_group(saved, place, statistics):
    parts = [table(40, k, strain=strain).assign(cell=range(40)) for k, strain in enumerate("abc")]
    extra = [x[PAIR].agg(statistics).assign(strain=x.strain[0], cell=statistics) for x in parts]
    order = {"above": zip(extra, parts, strict=True), "below": zip(parts, extra, strict=True)}
    whole = pd.concat([x for pair in order.get(place, [parts, extra]) for x in pair])
    found = read_groups(
        saved(whole[parts[0].columns].to_csv(index=False)), reporters=PAIR, by="strain"
    )
    assert [group.read for group in found.groups] == [40] * 3


def test_a_running_number_does_not_name_the_files(saved):
    files = [saved(CSV, f"{k}.csv") for k in (1, 2, 3)]
    sheet = pd.DataFrame({"order": [1, 2, 3], "sample": ["3.csv", "1.csv", "2.csv"], "x": [*"abc"]})
    assert [g.labels["x"] for g in read_groups(files, sample_sheet=sheet).groups] == [*"bca"]
    with pytest.raises(DataError, match="could name the files"):
        read_groups(files, sample_sheet=sheet.assign(sample=[3, 1, 2]))


def test_a_sheet_with_an_unnamed_column(saved):
    files = [saved(CSV, f"A{k}.csv") for k in (1, 2)]
    sheet = saved("file,condition,\nA1,control,fine\nA2,drug,dim\n", "sheet.txt")
    found = read_groups(files, sample_sheet=sheet, by="condition")
    assert [g.labels["condition"] for g in found.groups] == ["control", "drug"]


def test_counts_are_reporters_whatever_their_names():
    names = ["CFP_spot_number", "MS2 copy number", "ss_id"]
    counts = pd.DataFrame(np.random.default_rng(0).poisson(90, (60, 3)), columns=names)
    assert read_groups(counts[names[:2]]).reporters == tuple(names[:2])
    assert read_groups(counts, reporters=names[:2]).read == 60


def test_an_unknown_statistic_below_the_mean_is_no_cell(saved):
    with pytest.raises(DataError, match=r"Row 63 .* looks like a total or a statistic"):
        read_columns(saved(CSV + foot(Mean=np.mean, P95=lambda x: x.quantile(0.95))), PAIR)


def test_a_lone_mean_among_counts():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(5, (200, 2)), columns=PAIR)
    assert len(read_columns(pd.concat([counts, counts.mean().to_frame().T]), PAIR)) == 200
