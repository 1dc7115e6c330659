"""OpenDocument's merged cells, limits on unpacked size, and the ownership of Arrow's buffers."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest

from popnoise import DataError, read_groups, read_table
from popnoise.data import containers
from popnoise.data.formats.frames import open_parquet
from popnoise.data.formats.text import open_text

NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "table", "text", "manifest")
)


def build_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def build_ods(rows):
    table = f'<table:table table:name="cells">{"".join(rows)}</table:table>'
    body = f"<office:body><office:spreadsheet>{table}</office:spreadsheet></office:body>"
    content = f"<office:document-content {NAMESPACES}>{body}</office:document-content>"
    return build_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": f"<manifest:manifest {NAMESPACES}/>",
            "content.xml": content,
        }
    )


def format_row(*cells, repeat_count=1):
    start = f'<table:table-row table:number-rows-repeated="{repeat_count}">'
    return f"{start}{''.join(cells)}</table:table-row>"


def format_text(text, row_span=1):
    start = f'<table:table-cell office:value-type="string" table:number-rows-spanned="{row_span}">'
    return f"{start}<text:p>{text}</text:p></table:table-cell>"


def format_number(value):
    return f'<table:table-cell office:value-type="float" office:value="{value}"/>'


def format_gap(column_count):
    return f'<table:table-cell table:number-columns-repeated="{column_count}"/>'


def test_merged_labels_of_ods_reach_every_row(saved):
    rows = [
        format_row(format_gap(5), repeat_count=3),
        format_row(format_gap(2), *map(format_text, ["strain", "CFP", "YFP"])),
    ]
    covered = "<table:covered-table-cell/>"
    labels = [format_text("a", 3), covered, covered, format_gap(1), format_text("b", 2), covered]
    for label, value in zip(labels, [11.5, 29.25, 13.5, 47.75, 5.5, 36.25], strict=True):
        rows.append(
            format_row(format_gap(2), label, format_number(value), format_number(99 / value))
        )
    rows.append(format_row(format_gap(1024), repeat_count=1_000_000))
    dataset = read_groups(saved(build_ods(rows), "cells.ods"), by="strain")
    found = {group.labels["strain"]: group.first.tolist() for group in dataset.groups}
    assert found == {"a": [11.5, 29.25, 13.5], "b": [5.5, 36.25]}


def test_stray_cell_far_from_the_table_is_refused(saved, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1000000"] = "x"
    workbook.save(tmp_path / "far.xlsx")
    rows = [
        format_row(format_text("x")),
        format_row(format_gap(1), repeat_count=999_998),
        format_row(format_gap(16_383), format_text("x")),
    ]
    for path in (tmp_path / "far.xlsx", saved(build_ods(rows), "far.ods")):
        with pytest.raises(DataError, match="span 16,384,000,000 cells"):
            read_table(path)


PACKERS = {
    "a.csv.gz": gzip.compress,
    "a.csv.bz2": lambda content: bz2.compress(content, 1),
    "a.csv.xz": lzma.compress,
    "a.rds": gzip.compress,
    "a.zip": lambda content: build_zip({"a.csv": content}),
    "a.xlsx": lambda content: build_zip({"[Content_Types].xml": "", "xl/a.xml": content}),
    "a.ods": lambda content: build_zip({"mimetype": "", "content.xml": content}),
}


@pytest.mark.parametrize("name", PACKERS)
def test_unpacked_size_is_limited(saved, monkeypatch, name):
    monkeypatch.setattr(containers, "MAX_UNPACKED_BYTES", 2**16)
    with pytest.raises(DataError, match=f"{name} unpacks to over"):
        read_table(saved(PACKERS[name](b"1,2\n" * 2**15), name))


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_five_gigabyte_gzip_is_refused_under_a_three_gigabyte_cap(saved):
    path = saved(gzip.compress(b"1,2\n" * 2**22) * 320, "large.csv.gz")
    command = ["sh", "-c", 'ulimit -v 3000000; exec "$0" -m popnoise estimate "$1"']
    result = subprocess.run(
        [*command, sys.executable, path], capture_output=True, text=True, check=False
    )
    assert result.returncode == 2
    assert "unpacks to over" in result.stderr


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_arrow_readers_hold_no_python_buffer(tmp_path, kind, is_mapped):
    """An Arrow worker that releases a Python buffer during shutdown hangs the process."""
    path = tmp_path / f"cells.{kind}"
    getattr(pd.DataFrame({"a": [1.5, 2.5], "b": [3.5, 4.5]}), f"to_{kind}")(path)
    data = containers.contents(path, "cells")[0] if is_mapped else path.read_bytes()
    reference_count = sys.getrefcount(data)
    table = open_text(data, "cells", None, None) if kind == "csv" else open_parquet(data, "cells")
    assert sys.getrefcount(data) == reference_count
    assert table.read(["a"]).numbers["a"].tolist() == [1.5, 2.5]
