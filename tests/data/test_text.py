"""Delimited text as people save it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popnoise import DataError, read_columns, read_groups, read_table
from popnoise.data.files import open_table

CLEAN = "strain,CFP,YFP\nA,1200.5,30\nA,8.25,41.5\n5 µM,-3,5000\n5 µM,4.75,6\n"
VALUES = [[1200.5, 30], [8.25, 41.5], [-3, 5000], [4.75, 6]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)

FORMS = {
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal comma": EUROPEAN,
    "many text columns": "".join(f"u;v;w;x;y;{line}\n" for line in EUROPEAN.splitlines()),
    "no-break space": CLEAN.replace("5 µM", "5\u00a0µM", 1),
    "thousands point": EUROPEAN.replace("1200", "1.200").replace("5000", "5.000"),
    "thousands comma": CLEAN.replace("1200.5", '"1,200.5"').replace("5000", '"5,000"'),
    "stray case and spaces": CLEAN.replace(",", " , ").replace("CFP", "cfp"),
    "title": "Plate 1, day 2\n\n" + CLEAN,
    "padded settings": "Run,,\nExposure,200,\nOperator,me,\n,,\n" + CLEAN,
    "units": f"{HEADER}\n,a.u.,a.u.\n{BODY}",
    "empty rows": CLEAN.replace("41.5\n", "41.5\n\n  \n,,\n") + "\n\n",
    "trailing separator": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "row names": "strain\tCFP\tYFP\n"
    + "".join(f"r,{x}\n" for x in BODY.split("\n")[:4]).replace(",", "\t"),
    "summary": CLEAN + "Mean,302.6,1269.4\nSD,598.6,2487.1\n",
    "FlowJo": "strain,Comp-BL1-H :: CFP,Comp-YL2-H :: YFP\n" + BODY,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(saved, form):
    path = saved(FORMS[form])
    assert read_columns(path, ["CFP", "YFP"]).to_numpy().tolist() == VALUES
    assert list(read_table(path)["strain"]) == ["A", "A", "5 µM", "5 µM"]


def test_rows_are_numbered_as_in_the_file_and_missing_values_stay(saved):
    frame = read_columns(saved("Title\n\nid,a,b\nx,1,2\n\n \ny,,\nz,NA,3\nw,4,5\n"), ["a", "b"])
    assert list(frame.index) == [4, 7, 8, 9]
    np.testing.assert_array_equal(frame["a"], [1, np.nan, np.nan, 4])


def test_imagej_summary_rows_are_counted_even_under_a_column_called_mean(saved):
    text = " ,Label,Area,Mean\n1,,5,6\n2,,7,8\n3,,9,1\n4,Mean,7,5\n5,SD,2,3.6\n"
    data = read_groups(saved(text))
    assert (data.read, data.left_out, list(data.groups[0].first)) == (
        5,
        {"summary row": 2},
        [5, 7, 9],
    )


def test_a_recurring_label_is_no_summary(saved):
    assert len(read_table(saved("medium,a,b\nYPD,1,2\nSD,3,4\nSD,5,6\n"))) == 3


@pytest.mark.parametrize(("mark", "other"), [",.", ".,"])
def test_a_mark_that_could_be_either_is_asked_about(saved, mark, other):
    path = saved(f"a;b\n987;2\n1{mark}234;3\n")
    with pytest.raises(DataError, match=r"'1.234' in row 3.*decimal="):
        read_columns(path, ["a"])
    assert read_columns(path, ["a"], decimal=mark)["a"][3] == 1.234
    assert read_columns(path, ["a"], decimal=other)["a"][3] == 1234


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("CFP", "CFP_mean"), "no column 'CFP'. Did you mean"),
        (CLEAN.replace("8.25", "about 8"), "'about 8' in row 3"),
        (CLEAN.replace("8.25", "8,25"), "Row 3 .* 4 fields where the header has 3"),
        (CLEAN[:-5], "Row 5 .* truncated"),
        (CLEAN.replace("strain", "CFP"), "fits 2 columns"),
        ('CFP,YFP,note\n1,2,\n3,4,"odd\n5,6,\n7,8,\n', "Row 3 .* quotation mark"),
        ("CFP,YFP\n1,2\nn.d.,n.d.\n3,4\n5,6\n7,8\n", "n.d.. in row 3"),
        ("CFP,YFP\n1,5,2,5\n3,4,1,2\n5,6,2,2\n", "4 fields where the header has 2"),
        (HEADER, "no rows"),
        ("", "empty"),
        ("\n \n", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text table"),
    ],
)
def test_bad_files_name_the_file_and_the_cause(saved, content, message):
    with pytest.raises(DataError, match=message) as caught:
        read_groups(saved(content), reporters=["CFP", "YFP"])
    assert "cells.csv" in str(caught.value)


def test_reporters_are_not_guessed(saved):
    with pytest.raises(DataError, match="'a', 'b', 'c'"):
        read_groups(saved("a,b,c\n1,2,3\n4,5,6\n"))
    with pytest.raises(DataError, match="header row"):
        read_groups(saved("1,2\n3,4\n5,6\n"))


def test_cellprofiler_names_join_object_and_measurement(saved):
    path = saved("Image,Cells,Nuclei\nImageNumber,Area,Area\n1,20,3\n1,40,5\n")
    frame = read_columns(path, ["Nuclei_Area", "ImageNumber"])
    assert frame.to_numpy().tolist() == [[3, 1], [5, 1]]


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), max_size=20),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " ."]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_numbers_survive_any_dialect(tmp_path_factory, rows, dialect, newline, encoding):
    rows = [(0.5, 1.25), *rows]
    separator, mark = dialect
    lines = [["µ", "b"], *([repr(x).replace(".", mark) for x in row] for row in rows)]
    path = tmp_path_factory.mktemp("dialect") / "cells.txt"
    path.write_bytes(newline.join(map(separator.join, lines)).encode(encoding))
    table = replace(open_table(path), may_summarise=False)  # a row may well be the others' sum
    np.testing.assert_array_equal(np.transpose([*table.read(["µ", "b"]).numbers.values()]), rows)


def test_real_exports(real_data):
    imagej = read_groups(
        real_data / "tables/imagej_results.txt",
        reporters=["mean_ch2", "mean_ch3"],
        keep="Error=0-No Error",
    )
    assert (imagej.read, len(imagej.groups[0].first), imagej.groups[0].first[0]) == (
        378,
        277,
        35.562,
    )
    objects = read_columns(real_data / "tables/cellprofiler_objects.csv", ["Cells_AreaShape_Area"])
    assert (len(objects), objects.iloc[0, 0]) == (20, 739)
