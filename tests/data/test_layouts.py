"""Layouts of tables that once gave wrong numbers or needless refusals."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from popnoise import DataError, read_columns, read_groups, simulate
from popnoise.data.files import open_table
from popnoise.data.reporters import only_pair
from popnoise.data.unit_rows import count_unit_rows

PAIR = ["CFP", "YFP"]
DRAWN = simulate(80, mean=1000, seed=3)
CELLS = pd.DataFrame(
    {
        "strain": np.repeat(["wt", "mutant"], 40),
        "area": np.random.default_rng(3).integers(150, 600, 80),
        "CFP": DRAWN.first.round(3),
        "YFP": DRAWN.second.round(3),
    },
    index=range(1, 81),
)
HEADER, *LINES = CELLS.to_csv(index=False).splitlines(keepends=True)


@pytest.fixture(params=["csv", "xlsx"])
def save_table(request, saved, tmp_path):
    """Save comma-separated text as it is, or as a worksheet."""

    def save_worksheet(text):
        workbook = openpyxl.Workbook()
        for row in csv.reader(io.StringIO(text)):
            workbook.active.append([parse_cell(cell) for cell in row])
        workbook.save(tmp_path / "cells.xlsx")
        return tmp_path / "cells.xlsx"

    return {"csv": saved, "xlsx": save_worksheet}[request.param]


def parse_cell(text):
    try:
        return float(text)
    except ValueError:
        return text or None


def assert_cells(path, expected=CELLS):
    frame = read_columns(path, PAIR)
    np.testing.assert_array_equal(frame, expected[PAIR])
    return frame


@pytest.mark.parametrize("leading", [HEADER, f"Run 1\n{HEADER},um2,a.u.,a.u.\n"])
def test_repeated_header_is_skipped(save_table, leading):
    text = "".join([leading, *LINES[:50], leading, *LINES[50:]])
    frame = assert_cells(save_table(text))
    assert frame.index[-1] == text.count("\n")


def test_joined_files_keep_their_byte_order_marks(saved):
    parts = ["".join([HEADER, *lines]) for lines in (LINES[:9], LINES[9:])]
    assert_cells(saved(b"".join(x.replace("\n", "\r\n").encode("utf-8-sig") for x in parts)))


def test_tables_with_different_titles_are_not_pooled(save_table):
    text = "".join(["control,,,\n", HEADER, *LINES[:50], "\ntreated,,,\n", HEADER, *LINES[50:]])
    with pytest.raises(DataError, match=r"Row 55 .* 'treated', so it starts another table"):
        read_columns(save_table(text), PAIR)


def format_nonmem_table(title, frame):
    return f"{title}\n{frame.to_string(index=False, float_format='{:.6E}'.format)}\n"


def test_last_nonmem_step_is_the_result(saved):
    first = format_nonmem_table("TABLE NO.  1: SAEM: Problem=1", 2 * CELLS[["area", *PAIR]])
    last = format_nonmem_table("TABLE NO.  2: Importance Sampling: Problem=1", CELLS[PAIR])
    path = saved(first + last, "run.phi")
    assert assert_cells(path).index[0] == 85
    assert any("2: Importance Sampling" in note for note in read_groups(path).notes)


def test_repeated_nonmem_title_continues_the_table(saved):
    pages = (format_nonmem_table("TABLE NO.  1", x[PAIR]) for x in (CELLS[:60], CELLS[60:]))
    assert_cells(saved("".join(pages), "patab1"))


@pytest.mark.parametrize("setting_count", [11, 42, 900])
@pytest.mark.parametrize("setting", ["Setting {0},{0}", "Gain {0},on,,", 'Note {0}: a 5" dish'])
def test_long_preamble_is_skipped(save_table, setting_count, setting):
    preamble = "".join(setting.format(index) + "\n" for index in range(setting_count))
    repeat_count = 1 + setting_count // 100
    path = save_table(preamble + "\n" + HEADER + "".join(LINES) * repeat_count)
    frame = assert_cells(path, pd.concat([CELLS] * repeat_count))
    assert frame.index[0] == setting_count + 3
    notes = read_groups(path, reporters=PAIR).notes
    assert [x.values["count"] for x in notes if x.code == "title-rows"] == [setting_count]


def test_preamble_longer_than_the_table_is_skipped(save_table):
    preamble = "".join(f"Setting {index},{7 * index}\n" for index in range(600))
    assert_cells(save_table(preamble + HEADER + "".join(LINES[:20])), CELLS[:20])


def test_earlier_table_is_no_preamble(saved):
    text = CELLS[:30][PAIR].to_csv(index=False) + "\n" + HEADER + "".join(LINES)
    with pytest.raises(DataError, match=r"two tables .* rows 1 and 33"):
        read_columns(saved(text), PAIR)


@pytest.mark.parametrize("quoting", [csv.QUOTE_NONNUMERIC, csv.QUOTE_MINIMAL])
@pytest.mark.parametrize("prefix", ["", "cell"])
def test_r_header_without_a_name_for_the_row_names(saved, quoting, prefix):
    named = CELLS.drop(columns="strain").rename(index=lambda number: f"{prefix}{number}")
    assert_cells(saved(named.to_csv(index_label=False, quoting=quoting)))


@pytest.mark.parametrize("line", ["c{0},{1},5,{0}", "c{0},1,{1}.5,{0}.25"])
def test_comma_within_a_number_is_no_row_name(saved, line):
    lines = [line.format(index, 100 + 7 * index) for index in range(40)]
    with pytest.raises(DataError, match="4 fields where the header has 3"):
        read_columns(saved("\n".join(["cell,CFP,YFP", *lines])), PAIR)


@pytest.mark.parametrize(
    "frame",
    [CELLS[["area", *PAIR]], CELLS[["area", *PAIR, "strain"]], CELLS[PAIR].rename("c{}".format)],
)
def test_header_shifted_left_is_refused(save_table, frame):
    text = ",".join([*frame, "\n"]) + frame.to_csv(header=False)
    with pytest.raises(DataError, match="shifted one column to the left"):
        read_groups(save_table(text), reporters=PAIR)


def test_unnamed_last_column_is_no_shift(save_table):
    assert_cells(save_table("cell,CFP,YFP,\n" + CELLS[[*PAIR, "area"]].to_csv(header=False)))
    assert_cells(
        save_table(
            "area,CFP,YFP,\n" + CELLS.iloc[:, [1, 2, 3, 0]].to_csv(None, header=False, index=False)
        )
    )


@pytest.mark.parametrize("order", ["cycle", "blocks", "long blocks", "shuffled"])
@pytest.mark.parametrize(
    ("name", "channels", "others"),
    [
        ("Ch", [1, 2], []),
        ("Slice", [1, 2], []),
        ("laser", [488, 561], []),
        ("Channel", [1, 2], ["area"]),
        ("Channel", ["CFP", "YFP"], ["area"]),
    ],
)
def test_row_for_each_channel_is_refused(order, name, channels, others):
    blocks = [
        CELLS[others].assign(Mean=CELLS[reporter], **{name: channel})
        for reporter, channel in zip(PAIR, channels, strict=True)
    ]
    table = pd.concat(blocks)
    if order == "cycle":
        table = table.sort_index(kind="stable")
    elif order == "long blocks":
        table = pd.concat([block for block in blocks for _ in range(5)])
    elif order == "shuffled":
        table = table.sample(frac=1, random_state=0)
    with pytest.raises(DataError, match=f"'{name}'.* Each cell needs one row"):
        read_groups(table)


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        (["strain", *PAIR], "nm,488,561"),
        (["strain", *PAIR], ",1000,1000"),
        (["strain", *PAIR], "gain,1.5,1.5"),
        (["area", *PAIR], "µm²,1,1"),
        (PAIR, "1,1"),
        (PAIR, "16,16\n100000,100000"),
    ],
)
def test_numeric_unit_row_is_part_of_the_header(save_table, columns, row):
    header, body = CELLS[columns].to_csv(index=False).split("\n", 1)
    path = save_table(f"{header}\n{row}\n{body}")
    assert_cells(path)
    assert "Row 2 was read as part of the header." in read_groups(path, reporters=PAIR).notes


def test_first_cell_without_a_label_is_a_cell(save_table):
    assert_cells(save_table(HEADER + LINES[0].removeprefix("wt") + "".join(LINES[1:])))


def test_first_cells_are_rarely_taken_for_units():
    rng = np.random.default_rng(0)
    removed_count = 0
    for run in range(3000):
        size, digits = rng.choice([20, 60, 300]), run % 3
        values = rng.lognormal(rng.choice([1, 6]) + rng.normal(0, 0.5, size), 0.3, (2, size))
        labels = [rng.choice(["a", "b", "c"], size).tolist()]
        removed_count += count_unit_rows(list(values.round(digits)), labels) > 0
    assert removed_count <= 6


def read_group_sizes(source, column="region"):
    groups = read_groups(source, reporters=PAIR, by=column).groups
    return {group.labels[column]: len(group.first) for group in groups}


def test_na_among_text_labels_is_a_group(save_table, tmp_path):
    frame = CELLS.assign(region=["NA"] * 30 + ["EU"] * 40 + [None] * 10)
    frame.to_parquet(tmp_path / "cells.pq")
    for source in (frame, save_table(frame.to_csv(index=False)), tmp_path / "cells.pq"):
        assert read_group_sizes(source) == {"NA": 30, "EU": 40}
    assert len(read_groups(frame, reporters=PAIR, keep="region=NA").groups[0].first) == 30


def test_na_is_missing_where_the_file_shows_it(saved):
    frame = CELLS.assign(region=["NA"] * 30 + ["EU"] * 50, dose=["NA"] * 30 + [10] * 50)
    quoted = frame.drop(columns="dose").to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    assert read_group_sizes(saved(quoted)) == {"NA": 30, "EU": 50}
    assert read_group_sizes(saved(quoted.replace('"NA"', "NA"))) == {"EU": 50}
    assert read_group_sizes(saved(frame.to_csv(index=False)), "dose") == {10: 50}


@pytest.mark.parametrize(
    ("spellings", "label"), [(["10", "\uff11\uff10"], 10), (["wt", "\uff57\uff54"], "wt")]
)
def test_full_width_characters_spell_the_same_label(spellings, label):
    assert read_group_sizes(CELLS.assign(region=spellings * 40)) == {label: 80}


def test_whole_label_in_scientific_notation_is_an_integer():
    sizes = read_group_sizes(CELLS.assign(region=["1.0000E+01", "2.5000E+00"] * 40))
    assert list(map(str, sizes)) == ["2.5", "10"]


def test_reporters_of_clean_tables_are_rarely_taken_for_channels():
    rng = np.random.default_rng(0)
    refusal_count = 0
    for run in range(600):
        size, mean = rng.choice([12, 30, 100, 1000]), rng.choice([0.2, 1, 3, 30, 1000])
        counts = rng.poisson(mean * rng.lognormal(0, run % 3 / 2, (size, 1)), (size, 2))
        try:
            only_pair(open_table(pd.DataFrame(counts, columns=PAIR)), [], [])
        except DataError as error:
            refusal_count += "channel" in str(error)
    assert refusal_count <= 3


SETTINGS = {
    "several numbers": lambda index: f"Laser {index},on,{488 + index},1.5,2,mW\n",
    "as wide as the table": lambda index: f"Laser {index},on,{488 + index},1.5\n",
    "comments": lambda index: f"# region {index}: 1, {index}, 30, 40\n",
    "mixed": lambda index: ["[Regions]\n", "\n", f"ROI,{index},1,50,60,70\n"][index % 3],
}


@pytest.mark.parametrize("line_count", [8, 150])
@pytest.mark.parametrize("kind", SETTINGS)
def test_settings_with_several_numbers_are_skipped(save_table, kind, line_count):
    settings = "".join(map(SETTINGS[kind], range(line_count)))
    path = save_table(settings + HEADER + "".join(LINES))
    np.testing.assert_allclose(read_columns(path, PAIR), CELLS[PAIR])


def format_shifted_table(frame):
    header, _, body = frame.to_csv().partition("\n")
    return f"{header[1:]},\n{body}"


@pytest.mark.parametrize(
    "frame",
    [
        CELLS.head(6),
        CELLS.set_axis(np.random.default_rng(0).choice(9000, 80, replace=False)),
        CELLS.assign(YFP=CELLS["YFP"].mask(CELLS.index == 7)),
        CELLS.rename(columns={"strain": "sample"}),
        CELLS.assign(strain=CELLS.index % 3).rename(columns={"strain": "frame"}),
    ],
    ids=["few rows", "random subset", "missing value", "sample", "frame"],
)
def test_shifted_header_is_refused_whatever_the_row_names(save_table, frame):
    with pytest.raises(DataError, match="shifted one column"):
        read_columns(save_table(format_shifted_table(frame)), PAIR)


@pytest.mark.parametrize("first_name", ["id", "Cell"])
def test_unnamed_last_column_after_an_id_column_is_not_a_shift(save_table, first_name):
    frame = CELLS.assign(**{"": CELLS["CFP"] / 2}).rename_axis(first_name)
    np.testing.assert_allclose(read_columns(save_table(frame.to_csv()), PAIR), CELLS[PAIR])


def test_page_numbers_above_repeated_headers_are_skipped(save_table):
    pages = [[f"Page {k + 1} of 2\n", HEADER, *LINES[40 * k : 40 * k + 40]] for k in (0, 1)]
    path = save_table("".join(line for page in pages for line in page))
    np.testing.assert_allclose(read_columns(path, PAIR), CELLS[PAIR])


def test_numeric_units_are_skipped_below_every_copy_of_the_header(save_table):
    header = HEADER + "name,1,1,1\n"
    path = save_table("".join([header, *LINES[:40], header, *LINES[40:]]))
    np.testing.assert_allclose(read_columns(path, PAIR), CELLS[PAIR])


def test_numbered_nonmem_output_tables_are_not_taken_for_estimation_steps(saved):
    lines = ["TABLE NO.  1\n", HEADER, *LINES[:40], "TABLE NO.  2\n", HEADER, *LINES[40:]]
    with pytest.raises(DataError, match="starts another table"):
        read_columns(saved("".join(lines)), PAIR)


def test_quoted_row_numbers_are_recognised_before_an_empty_last_column(saved):
    lines = [f'"{row.Index}","{row.strain}",{row.CFP},{row.YFP},\n' for row in CELLS.itertuples()]
    path = saved('"strain","CFP","YFP","comment"\n' + "".join(lines))
    np.testing.assert_allclose(read_columns(path, PAIR), CELLS[PAIR])
