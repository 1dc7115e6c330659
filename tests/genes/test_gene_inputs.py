"""Every way to hold the same counts gives the same table."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from scipy import sparse
from typer.testing import CliRunner

from popnoise import PopnoiseError, estimate_genes
from popnoise.cli.app import app
from popnoise.genes import allele_counts


@pytest.fixture
def pair(simulated):
    return simulated(60, (1, 3, 10, 50) * 20)


def assert_same(result, expected):
    numbers = (each.to_frame().select_dtypes("number") for each in (result, expected))
    np.testing.assert_allclose(*numbers, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_anndata_in_memory_and_in_blocks_on_disk(pair, form, tmp_path, monkeypatch):
    first, second, depth = pair
    kinds = pd.Series(["a", "b"] * 30, depth.index)
    expected = estimate_genes(first, second, counts="umi", size_factors=depth, by=kinds)
    layers = {"c57": form(first.to_numpy(np.float32)), "cast": form(second.to_numpy(np.int16))}
    obs = pd.DataFrame({"depth": depth, "kind": kinds})
    data = anndata.AnnData(obs=obs, var=pd.DataFrame(index=first.columns), layers=layers)
    data.write_h5ad(file := tmp_path / "cells.h5ad")
    monkeypatch.setattr(allele_counts, "BLOCK", 700)
    for source in (data, file):
        keys = {"layers": ("c57", "cast"), "size_factors": "depth", "by": "Kind"}
        assert_same(result := estimate_genes(source, counts="umi", **keys), expected)
        points = result.plot_gene("gene70", group="b").axes[0].collections[0].get_offsets()
        sizes = (depth[1::2] / depth[1::2].mean()).to_numpy()
        assert points[:, 1].tolist() == pytest.approx((second["gene70"][1::2] / sizes).tolist())
    result.annotate(data)
    assert data.var["noise_b_extrinsic"].equals(result.to_frame().extrinsic["b"])
    data.write_h5ad(file)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", lambda t, f: t.to_csv(f)),
        ("a.tsv.gz", lambda t, f: t.to_csv(f, sep="\t", index_label=False)),
        ("a.csv", lambda t, f: t.astype(float).replace(0, np.nan).to_csv(f, sep=";", decimal=",")),
        ("a.txt", lambda t, f: t.assign(Length=900, Strand="+").to_csv(f, sep="\t")),
        ("a.csv", lambda t, f: t.set_axis(t.index.str[4:]).to_csv(f, index_label="Gene ID")),
        ("a.parquet", lambda t, f: t.to_parquet(f)),
        (
            "a.parquet",
            lambda t, f: (
                t.set_axis(t.index.str[4:].astype(int)).rename_axis("gene_id").to_parquet(f)
            ),
        ),
        ("a.csv", lambda t, f: t.reset_index(names="gene").to_csv(f)),
        ("a.tsv", lambda t, f: t.reset_index(names="x").to_csv(f, sep="\t", index_label=False)),
        (
            "a.csv",
            lambda t, f: (
                t.reset_index(names="Gene").set_axis(["1p"] * 80).to_csv(f, index_label="arm")
            ),
        ),
        ("a.csv", lambda t, f: t.assign(kb=t.index.str[4:], Total=t.sum(axis=1)).to_csv(f)),
        ("a.csv", lambda t, f: pd.concat([t, t.sum().to_frame("__no_feature").T]).to_csv(f)),
        ("a.csv", lambda t, f: (t if f.name[0] == "b" else t.rename(columns=str.upper)).to_csv(f)),
    ],
)
def test_tables_are_matched_by_name(pair, name, write, tmp_path):
    first, second, _ = pair
    write(first.T, a := tmp_path / name)
    write(second.T.iloc[::-1, ::-1], b := tmp_path / f"b{name}")
    assert_same(estimate_genes(a, b, counts="umi"), estimate_genes(first, second, counts="umi"))


def test_what_does_not_match_is_counted(pair):
    first, second, _ = pair
    result = estimate_genes(first.iloc[1:, 1:], second.iloc[:-2, :-1], counts="umi")
    table = result.to_frame()
    assert table.index[table.status == "in one table only"].tolist() == ["gene79", "gene0"]
    assert result.left_out == {"in one table only": 3}
    inner = estimate_genes(first.iloc[1:-2, 1:-1], second.iloc[1:-2, 1:-1], counts="umi")
    assert table.extrinsic[:-2].equals(inner.to_frame().extrinsic)


def test_repeated_sparse_entries_add_up_and_the_input_is_untouched(pair):
    first, second, _ = pair
    halves = sparse.hstack([sparse.csr_array(x) for x in (first // 2, first - first // 2)], "csr")
    repeated = sparse.csr_array((halves.data, halves.indices % 80, halves.indptr), (60, 80))
    before = repeated.indices.copy()
    expected = estimate_genes(first, second, counts="umi")
    assert_same(estimate_genes(repeated, sparse.coo_array(second), counts="umi"), expected)
    assert (repeated.indices == before).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, b: {"counts": None}, "Say what was counted"),
        (lambda a, b: {"first": np.log1p(a)}, "normalised, logged"),
        (lambda a, b: {"first": a - 3}, "scaled or centred"),
        (lambda a, b: {"first": a.assign(gene0="x")}, "numbers alone"),
        (lambda a, b: {"first": b}, "the same counts"),
        (lambda a, b: {"first": a.T, "rows": "cells"}, "same way round"),
        (lambda a, b: {"first": a.to_numpy()[1:]}, "shapes"),
        (lambda a, b: {"first": a.rename(columns={"gene0": "gene1"})}, "listed twice"),
        (lambda a, b: {"first": a[:9], "second": b[:9]}, "Too few cells"),
        (lambda a, b: {"size_factors": np.ones(80)}, "60 cells"),
        (lambda a, b: {"size_factors": -np.ones(60)}, "positive number"),
        (lambda a, b: {"by": "type"}, "cells="),
    ],
)
def test_bad_input_is_refused_with_the_reason(pair, change, message):
    keys = {"first": pair[0], "second": pair[1], "counts": "umi"} | change(*pair[:2])
    with pytest.raises(PopnoiseError, match=message):
        estimate_genes(**keys)


def test_the_command_writes_a_report_in_which_names_stay_text(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second, depth = pair
    for name, table in (("a.csv", first), ("b.csv", second)):
        table.rename(columns={"gene3": "=$x$<b>"}).to_csv(name)
    pd.DataFrame({"type": "<i>", "Depth": depth, "cell": depth.index})[::-1].to_csv(
        "cells.csv", index=False
    )
    command = "genes a.csv b.csv --rows cells --counts umi --cells cells.csv --size-factors depth"
    ran = CliRunner().invoke(app, f"{command} --by type --gene =$x$<b> --json --out out".split())
    found = [gene["extrinsic"] for gene in json.loads(ran.stdout)["genes"]]
    expected = estimate_genes(first, second, counts="umi", size_factors=depth).to_frame()
    assert found == pytest.approx(expected.extrinsic.tolist())
    assert pd.read_csv("out/genes.csv").gene[3] == "'=$x$<b>"
    page = BeautifulSoup((tmp_path / "out/genes-report.html").read_text("utf-8"), "html.parser")
    assert (len(page("img")), page("i")) == (2, [])


def test_the_blastocyst_file(real_data):
    result = estimate_genes(real_data / "alleles/mouse.blastocyst.rda", counts="reads")
    table = result.to_frame()
    assert (len(table), len(result.group().sizes)) == (22_958, 122)
    assert table.index[0] == "Hvcn1"
    assert table.unusual["Lrp2"] == "extrinsic"  # it marks some of the blastocyst's lineages
