"""Excel, Parquet and R data."""

import numpy as np
import pandas as pd
import pytest
import rdata

from popnoise import DataError, read_columns, read_groups, read_table

CELLS = pd.DataFrame({"CFP": [1.234, np.nan, 3, 4.5], "YFP": [5.0, 6, 7, 8]})
WRITERS = {
    "cells.xlsx": lambda path: CELLS.to_excel(path, startrow=2, startcol=1),
    "cells.parquet": lambda path: CELLS.set_axis([9, 3, 4, 1]).to_parquet(path),
    "cells.rda": lambda path: rdata.write_rda(path, {"cells": CELLS}),
    "cells.rds": lambda path: rdata.write_rds(path, CELLS),
}


@pytest.mark.parametrize("name", WRITERS)
def test_round_trip(tmp_path, name):
    WRITERS[name](tmp_path / name)
    (group,) = read_groups(tmp_path / name).groups
    np.testing.assert_array_equal(np.c_[group.first, group.second], CELLS)
    assert (group.labels, group.rows[0]) == ({}, 4 if name.endswith("xlsx") else 1)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"a,b\n1,2\n"])
def test_truncated_and_mislabelled_files(tmp_path, name, damage):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataError, match=f"{name} (cannot be read as|is not in)"):
        read_table(path)


def test_no_worksheet_is_lost_in_silence(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        CELLS.to_excel(book, sheet_name="wild type", index=False)
        (2 * CELLS).to_excel(book, sheet_name="mutant", index=False)
        pd.DataFrame({"remark": ["simulated"]}).to_excel(book, sheet_name="about", index=False)
    data = read_groups(path)
    assert {g.labels["table"]: g.second[0] for g in data.groups} == {"wild type": 5, "mutant": 10}
    assert "(about) was not read" in data.warnings[0]
    with pytest.raises(DataError, match="'wild type', 'mutant'"):
        read_columns(path, ["CFP"])
    assert read_columns(path, ["YFP"], table="mutant")["YFP"][2] == 10


def test_the_r_file_matches_its_csv_twin(real_data):
    from_r = read_groups(real_data / "elowitz_data.rda").groups
    from_csv = read_groups(real_data / "elowitz_2002.csv", by="strain").groups
    assert [group.labels["table"] for group in from_r] == ["D22", "M22"]
    for one, other in zip(from_r, from_csv, strict=True):
        np.testing.assert_allclose(one.first, other.first)
