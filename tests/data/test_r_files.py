"""R files, serialized here by the rules of R Internals, section "Serialization Formats"."""

import struct

import numpy as np
import pytest
import rdata
from scipy import sparse

from popnoise import DataError, read_columns, read_groups, read_table
from popnoise.data.files import open_table, open_tables

CFP, YFP = [210.5, 188.0, 340.25, 295.0, 77.5], [198.25, 201.5, 322.0, 310.5, 91.0]
INTEGER_NA = -(2**31)


def pack(*integers):
    return struct.pack(f">{len(integers)}i", *integers)


NULL, GLOBAL_ENVIRONMENT = pack(254), pack(253)


def encode_text(text):
    if text is None:
        return pack(9, -1)
    return pack(9 | 8 << 12, len(text.encode())) + text.encode()


def encode_pairlist(items):
    pairs = (pack(2 | 1 << 10, 1) + encode_text(name) + item for name, item in items.items())
    return b"".join(pairs) + NULL


def encode_object(type_code, body, attributes=None):
    if not attributes:
        return pack(type_code) + body
    flags = type_code | 1 << 9 | ("class" in attributes) << 8
    return pack(flags) + body + encode_pairlist(attributes)


def encode_reals(values, attributes=None):
    return encode_object(14, pack(len(values)) + np.array(values, ">f8").tobytes(), attributes)


def encode_integers(values, attributes=None):
    return encode_object(13, pack(len(values), *values), attributes)


def encode_strings(*values):
    return encode_object(16, pack(len(values)) + b"".join(map(encode_text, values)))


def encode_list(items, attributes=None):
    return encode_object(19, pack(len(items)) + b"".join(items), attributes)


def encode_frame(*columns):
    attributes = {
        "names": encode_strings(*(name for name, _ in columns)),
        "class": encode_strings("data.frame"),
        "row.names": encode_integers([INTEGER_NA, -5]),
    }
    return encode_list([values for _, values in columns], attributes)


def encode_rds(value):
    return b"X\n" + pack(2, 0x040600, 0x020300) + value


def encode_workspace(objects):
    return b"RDX2\n" + encode_rds(encode_pairlist(objects))


REPORTERS = ("CFP", encode_reals(CFP)), ("YFP", encode_reals(YFP))
OTHER_OBJECTS = {
    "function": pack(3 | 1 << 10) + GLOBAL_ENVIRONMENT + NULL + encode_reals([1]),
    "base function": pack(3 | 1 << 10, 250) + NULL + encode_reals([1]),
    "promise": pack(5 | 1 << 10) + GLOBAL_ENVIRONMENT + pack(252) + encode_reals([1]),
    "package": pack(248, 0, 1) + encode_text("package:stats"),
    "raw vector": encode_object(24, pack(3) + b"abc", {"note": encode_strings("x")}),
    "weak reference": pack(23),
    "S4 object": encode_object(25, b"", {"x": encode_reals([1]), "class": encode_strings("P")}),
    "foreign ALTREP": pack(238, 2, 1) + encode_text("vroom_chr") + NULL * 3,
    "model fit": encode_list([encode_frame(*REPORTERS)], {"class": encode_strings("lm")}),
    "2,000 objects": encode_pairlist({f"v{index}": NULL for index in range(2000)}),
}


@pytest.mark.parametrize("kind", OTHER_OBJECTS)
def test_other_objects_of_a_workspace_are_ignored(saved, kind):
    objects = {"other": OTHER_OBJECTS[kind], "cells": encode_frame(*REPORTERS)}
    (group,) = read_groups(saved(encode_workspace(objects), "a.RData")).groups
    assert (group.first.tolist(), group.second.tolist()) == (CFP, YFP)


def test_columns_are_converted_independently(saved):
    factor = {"levels": encode_strings("NA", "µ"), "class": encode_strings("factor")}
    integer64 = np.array([1, 2, 3, 4, 2**40]).view(float)
    frame = encode_frame(
        *REPORTERS,
        ("scaled", encode_reals(YFP, {"dim": encode_integers([5, 1])})),
        ("pair", encode_reals(CFP + YFP, {"dim": encode_integers([5, 2])})),
        ("spots", encode_list([encode_reals([1, 2])] * 5)),
        ("strain", encode_integers([1, 1, INTEGER_NA, 2, 2], factor)),
        ("big", encode_reals(integer64, {"class": encode_strings("integer64")})),
    )
    path = saved(encode_rds(frame), "a.rds")
    table = read_table(path)
    assert table["scaled"].tolist() == table["pair.2"].tolist() == YFP
    assert table["strain"].fillna("").tolist() == ["NA", "NA", "", "µ", "µ"]
    assert table["big"].tolist() == [1, 2, 3, 4, 2**40]
    with pytest.raises(DataError, match=r"'spots' .* holds lists or objects"):
        read_columns(path, ["spots"])


def test_repeated_column_name_is_ambiguous(saved):
    path = saved(encode_rds(encode_frame(*REPORTERS, ("CFP", encode_reals(YFP)))), "a.rds")
    with pytest.raises(DataError, match="'CFP' fits 2 columns"):
        read_columns(path, ["CFP"])
    assert read_columns(path, ["CFP (column 1)"]).iloc[:, 0].tolist() == CFP


@pytest.mark.parametrize("storage", "CRT")
def test_sparse_matrix_keeps_its_values_and_dimnames(saved, storage):
    dense = np.array([[0.0, 0, 3], [1, 2, 0]])
    if storage == "T":
        matrix = sparse.coo_array(dense)
        indices = {"i": matrix.row, "j": matrix.col}
    elif storage == "R":
        matrix = sparse.csr_array(dense)
        indices = {"j": matrix.indices, "p": matrix.indptr}
    else:
        matrix = sparse.csc_array(dense)
        indices = {"i": matrix.indices, "p": matrix.indptr}
    slots = {name: encode_integers(values) for name, values in indices.items()} | {
        "Dim": encode_integers([2, 3]),
        "Dimnames": encode_list([encode_strings("g1", "g2"), encode_strings("a", "b", "c")]),
        "x": encode_reals(matrix.data),
        "class": encode_strings(f"dg{storage}Matrix"),
    }
    assay = {"counts": encode_object(25, b"", slots), "class": encode_strings("Assay")}
    path = saved(encode_rds(encode_object(25, b"", assay)), "a.rds")
    table = open_table(path, "counts")
    assert (table.row_names, table.columns) == (["g1", "g2"], ["a", "b", "c"])
    np.testing.assert_array_equal(table.sparse_matrix.toarray(), dense)
    np.testing.assert_array_equal(read_table(path), dense)


@pytest.mark.parametrize("encoding", ["xdr", "ascii", "binary"])
def test_files_written_by_r_match_the_rdata_converter(encoding):
    path = rdata.TESTDATA_PATH / f"generated/test_dataframe_dtypes__{encoding}__version_3.rds"
    expected, table = rdata.read_rds(path), read_table(path)
    for name in ("int", "float", "string"):
        assert table[name].tolist() == expected[name].tolist()


def test_truncated_workspace_is_refused(saved):
    content = encode_workspace({"cells": encode_frame(*REPORTERS)})
    for length in range(20, len(content), 7):
        with pytest.raises(DataError, match="cannot be read as R data"):
            open_tables(saved(content[:length], "a.RData"))


def test_s4_subclass_of_a_data_frame_is_a_table(saved):
    attributes = {
        "names": encode_strings("CFP", "YFP"),
        ".S3Class": encode_strings("data.frame"),
        "class": encode_strings("CellTable"),
    }
    frame = encode_list([values for _, values in REPORTERS], attributes)
    assert read_table(saved(encode_rds(frame), "a.rds"))["CFP"].tolist() == CFP


def test_column_limit_applies_only_to_the_table_that_is_read(saved, monkeypatch):
    monkeypatch.setattr("popnoise.data.table.MOST_COLUMNS", 2)
    wide = encode_frame(*REPORTERS, ("area", encode_reals(CFP)))
    path = saved(encode_workspace({"wide": wide, "cells": encode_frame(*REPORTERS)}), "a.RData")
    assert read_table(path, table="cells")["CFP"].tolist() == CFP
    with pytest.raises(DataError, match="has 3 columns"):
        read_table(path, table="wide")
