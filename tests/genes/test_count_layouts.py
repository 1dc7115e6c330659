"""Count files as other programs write them give the result of the plain matrices."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from popnoise import DataError, OptionError, estimate_genes
from popnoise.genes import count_matrix, count_tables

HTSEQ_COUNTERS = ["no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"]


@pytest.fixture
def alleles(simulated):
    """Two frames of genes × cells whose labels do not show the orientation."""
    frames = simulated(45, (1, 3, 10, 50) * 22, seed=3)[:2]
    cells = [f"p{index % 2 + 1}_{'ABC'[index % 3]}{index}" for index in range(45)]
    genes = [f"Abc{index}" for index in range(88)]
    return [pd.DataFrame(frame.to_numpy().T, genes, cells) for frame in frames]


def assert_matches_arrays(result, alleles, gene_order=slice(None)):
    expected = estimate_genes(*(frame.to_numpy().T for frame in alleles), counts="umi")
    actual = result.to_frame().loc[gene_order]
    assert len(result.group().sizes) == len(expected.group().sizes)
    np.testing.assert_allclose(
        actual.select_dtypes("number"),
        expected.to_frame().select_dtypes("number"),
        rtol=1e-7,
        atol=1e-10,
    )


def write_tables(directory, frames, **options):
    paths = [directory / name for name in ("first.csv", "second.csv")]
    for frame, path in zip(frames, paths, strict=True):
        frame.to_csv(path, **options)
    return paths


def add_counters(frame, prefix=""):
    counters = [
        frame.iloc[index::5].sum().rename(prefix + name)
        for index, name in enumerate(HTSEQ_COUNTERS)
    ]
    return pd.concat([frame, pd.DataFrame(counters)])


def add_margins(frame, name):
    frame = frame.assign(**{name: frame.sum(axis=1)})
    return pd.concat([frame, frame.sum().to_frame(name).T])


def melt_nonzero(frame, columns):
    stacked = frame.stack()
    return stacked[stacked > 0].reset_index().set_axis(columns, axis=1)


@pytest.mark.parametrize(
    "transform",
    [
        add_counters,
        lambda frame: add_margins(frame, "Grand Total"),
        lambda frame: add_margins(frame, "Gesamtergebnis"),
        lambda frame: add_margins(add_counters(frame), "All"),
        lambda frame: add_counters(add_margins(frame, "All")),
        lambda frame: add_margins(frame, "All").assign(gc=np.linspace(0.3, 0.6, 89), size=900),
        lambda frame: frame.assign(All=frame.sum(axis=1), Mean=frame.mean(axis=1)),
        lambda frame: frame.set_axis(range(45), axis=1),
        lambda frame: frame.set_axis(["1-Mar", "2-Mar"] * 2 + list(frame.index[4:])),
        lambda frame: frame.set_axis([f"Abc{index // 3}" for index in range(88)]),
    ],
)
@pytest.mark.parametrize("heading", ["X", "gene"])
def test_wide_table_layouts(alleles, transform, heading, tmp_path):
    paths = write_tables(tmp_path, map(transform, alleles), index_label=heading)
    assert_matches_arrays(estimate_genes(*paths, counts="umi"), alleles)


@pytest.mark.parametrize("first_gene", ["sparse", "zero", "distinct"])
def test_headerless_table_keeps_its_first_row(alleles, first_gene, tmp_path):
    for offset, frame in enumerate(alleles):
        if first_gene == "zero":
            frame.iloc[0] = 0
        if first_gene == "distinct":
            frame.iloc[0] = 1000 + 2 * np.arange(45) + offset
    frames = [add_counters(frame, "__") for frame in alleles]
    result = estimate_genes(*write_tables(tmp_path, frames, header=False, sep="\t"), counts="umi")
    assert_matches_arrays(result, alleles)
    assert result.to_frame().index[0] == "Abc0"


def test_headerless_tables_of_different_widths_are_refused(alleles, tmp_path):
    paths = write_tables(tmp_path, [alleles[0], alleles[1].iloc[:, 1:]], header=False)
    with pytest.raises(DataError, match="no names to match"):
        estimate_genes(*paths, counts="umi")


@pytest.mark.parametrize(
    "templates",
    [
        ("out/{}.genome1.bam", "out/{}.genome2.bam"),
        ("B6/{}_B6", "CAST_EiJ/{}_CAST_EiJ"),
        ("{}M", "{}P"),
        ("{}", "{}_alt"),
        ("{0[0]}{0[1]}_mat_{0}", "{0[0]}{0[1]}_pat_{0}"),
    ],
)
def test_allele_tags_in_cell_names(alleles, templates, tmp_path):
    frames = [
        frame.rename(columns=template.format).assign(gc=np.arange(88))
        for frame, template in zip(alleles, templates, strict=True)
    ]
    paths = write_tables(tmp_path, [frames[0], frames[1].iloc[:, ::-1]])
    assert_matches_arrays(estimate_genes(*paths, counts="umi"), alleles)


def test_metadata_may_omit_the_allele_tag(alleles):
    depth = (alleles[0] + alleles[1]).sum()
    tagged = [frame.add_suffix(tag).T for frame, tag in zip(alleles, ("_mat", "_pat"), strict=True)]
    result = estimate_genes(*tagged, counts="umi", size_factors=depth[::-1])
    assert result.group().sizes == pytest.approx(depth / depth.mean())


def test_different_cells_are_not_paired(alleles):
    first = alleles[0].set_axis([f"run{100 + index}" for index in range(45)], axis=1)
    second = alleles[1].set_axis([f"run{145 + index}" for index in range(45)], axis=1)
    with pytest.raises(DataError, match="No name of the cells"):
        estimate_genes(first.T, second.T, counts="umi")


@pytest.mark.parametrize(
    ("columns", "order", "options"),
    [
        (["gene", "cell", "count"], [0, 1, 2], {"index": False}),
        (["feature_id", "barcode", "n"], [2, 1, 0], {"index": False}),
        (["Var1", "Var2", "value"], [0, 1, 2], {}),
        (["a", "b", "c"], [0, 1, 2], {"index": False, "header": False}),
    ],
)
def test_long_tables_treat_absent_rows_as_zero(alleles, columns, order, options, tmp_path):
    alleles[1].iloc[5] = 0
    frames = [melt_nonzero(frame, columns).iloc[:, order] for frame in alleles]
    result = estimate_genes(*write_tables(tmp_path, frames, **options), counts="umi")
    assert_matches_arrays(result, alleles, alleles[0].index)
    assert result.warnings == ()


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda frame: pd.concat([frame, frame[:1]]), "several rows"),
        (lambda frame: frame.assign(reads=frame["count"] * 3), "one column of counts"),
    ],
)
def test_ambiguous_long_tables_are_refused(alleles, transform, message, tmp_path):
    frames = [transform(melt_nonzero(frame, ["gene", "cell", "count"])) for frame in alleles]
    with pytest.raises(DataError, match=message):
        estimate_genes(*write_tables(tmp_path, frames, index=False), counts="umi")


@pytest.mark.parametrize("heading", ["cell", "Barcode", "cell_id", "CellID"])
def test_cell_heading_sets_orientation_and_annotations_are_removed(alleles, heading, tmp_path):
    annotations = {
        "library": (alleles[0] + alleles[1]).sum(),
        "cluster": np.arange(45) % 3,
        "doublet": np.arange(45) < 6,
        "mito": np.where(np.arange(45) % 9, 0.05, np.nan),
    }
    frames = [frame.T.assign(**annotations).astype({"doublet": int}) for frame in alleles]
    paths = write_tables(tmp_path, frames, index_label=heading)
    assert_matches_arrays(estimate_genes(*paths, counts="umi"), alleles)


def test_labels_set_orientation(alleles, tmp_path):
    rng = np.random.default_rng(0)
    barcodes = ["".join(rng.choice(list("ACGT"), 16)) + "-1" for _ in range(45)]
    paths = write_tables(tmp_path, [frame.T.set_axis(barcodes) for frame in alleles])
    assert_matches_arrays(estimate_genes(*paths, counts="umi"), alleles)
    identifiers = [f"ENSMUSG{index:011}" for index in range(88)]
    frames = [frame.set_axis(identifiers) for frame in alleles]
    assert_matches_arrays(estimate_genes(*frames, counts="umi"), alleles)
    paths = write_tables(tmp_path, frames, index_label="cell")
    with pytest.raises(OptionError, match="both genes and cells"):
        estimate_genes(*paths, counts="umi")
    assert_matches_arrays(estimate_genes(*paths, counts="umi", rows="genes"), alleles)


def test_matrix_market_input_requires_rows(alleles, tmp_path):
    matrices = []
    for frame in alleles:
        io.mmwrite(tmp_path / "matrix.mtx", sparse.csc_array(frame))
        matrices.append(io.mmread(tmp_path / "matrix.mtx", spmatrix=False))
    with pytest.raises(OptionError, match="rows='genes'"):
        estimate_genes(*matrices, counts="umi")
    with pytest.raises(DataError, match="rows="):
        estimate_genes(*matrices, counts="umi", size_factors=np.ones(45))
    assert_matches_arrays(estimate_genes(*matrices, counts="umi", rows="genes"), alleles)


def test_long_table_with_a_sample_column(alleles, tmp_path):
    frames = [melt_nonzero(frame, ["gene", "cell", "count"]) for frame in alleles]
    for frame in frames:
        frame.insert(0, "sample", frame.cell.str[:2])
    result = estimate_genes(*write_tables(tmp_path, frames, index=False), counts="umi")
    assert_matches_arrays(result, alleles)


def test_multiindex_cell_labels_are_matched(alleles):
    cells = pd.MultiIndex.from_product([["a", "b", "c"], range(15)])
    first, second = (frame.T.set_axis(cells) for frame in alleles)
    assert_matches_arrays(estimate_genes(first, second[::-1], counts="umi"), alleles)


def test_conversion_in_batches_and_blocks(alleles, tmp_path, monkeypatch):
    paths = write_tables(tmp_path, alleles)
    with monkeypatch.context() as patch:
        patch.setattr(count_tables, "get_available_bytes", lambda: 0)
        patch.setattr(count_tables, "MIN_BATCH_ENTRY_COUNT", 600)
        patch.setattr(count_matrix, "CONVERSION_BLOCK_SIZE", 200)
        result = estimate_genes(*paths, counts="umi")
    assert_matches_arrays(result, alleles)


def test_h5ad_in_the_layout_of_anndata_0_6(alleles, tmp_path):
    path = tmp_path / "old.h5ad"
    with h5py.File(path, "w") as file:
        for key, frame in zip(("X", "layers/pat"), alleles, strict=True):
            matrix, group = sparse.csr_array(frame.T), file.create_group(key)
            group.attrs.update(h5sparse_format="csr", h5sparse_shape=matrix.shape)
            group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
        cells = [(cell, 0) for cell in frame.columns]
        file["obs"] = np.array(cells, [("index", "S8"), ("kind", "i1")])
        file["var"] = np.array([(gene,) for gene in frame.index], [("index", "S8")])
        file["uns/kind_categories"] = np.array([b"neuron"])
    result = estimate_genes(path, layers=("X", "pat"), counts="umi", by="kind")
    assert_matches_arrays(result, alleles, "neuron")


def test_float16_layers_backed_files_and_raw(alleles, tmp_path):
    first, second = (frame.to_numpy().T for frame in alleles)
    layers = {"mat": first.astype(np.float16), "pat": second.astype(np.float16)}
    data = anndata.AnnData(sparse.csr_array(first), layers=layers)
    data.raw = data
    path = tmp_path / "cells.h5ad"
    data.write_h5ad(path)
    for source in (data, path):
        assert_matches_arrays(estimate_genes(source, layers=("mat", "pat"), counts="umi"), alleles)
        with pytest.raises(OptionError, match="raw holds one matrix"):
            estimate_genes(source, layers=("raw", "pat"), counts="umi")
    with pytest.raises(OptionError, match="raw holds one matrix"):
        estimate_genes(data.raw, layers=("mat", "pat"), counts="umi")
    assert_matches_arrays(estimate_genes(data.raw.X, layers["pat"], counts="umi"), alleles)

    backed = anndata.read_h5ad(path, backed="r")
    assert_matches_arrays(estimate_genes(backed, layers=("X", "pat"), counts="umi"), alleles)
    backed.file.close()
    with h5py.File(path, "r+") as file:
        file["X/data"] = file.pop("X/data")[:].astype(np.float16)
    with pytest.raises(DataError, match="sparse matrix of float16"):
        estimate_genes(path, layers=("X", "pat"), counts="umi")


def encode_dgcmatrix(frame):
    """Return an .rds file, by the section "Serialization Formats" of R Internals."""

    def pack(*integers):
        return np.array(integers, ">i4").tobytes()

    def encode_text(text):
        return pack(9 | 8 << 12, len(text)) + text.encode()

    def encode_strings(texts):
        return pack(16, len(texts)) + b"".join(map(encode_text, texts))

    matrix = sparse.csc_array(frame)
    slots = {
        "i": pack(13, matrix.nnz, *matrix.indices),
        "p": pack(13, len(matrix.indptr), *matrix.indptr),
        "Dim": pack(13, 2, *matrix.shape),
        "Dimnames": pack(19, 2) + b"".join(map(encode_strings, frame.axes)),
        "x": pack(14, matrix.nnz) + matrix.data.astype(">f8").tobytes(),
        "class": encode_strings(["dgCMatrix"]),
    }
    pairs = [pack(2 | 1 << 10, 1) + encode_text(name) + value for name, value in slots.items()]
    return b"X\n" + pack(2, 0x040600, 0x020300, 25 | 3 << 8) + b"".join(pairs) + pack(254)


def test_sparse_r_matrices_are_matched_by_dimnames(alleles, tmp_path):
    paths = tmp_path / "first.rds", tmp_path / "second.rds"
    paths[0].write_bytes(encode_dgcmatrix(alleles[0]))
    paths[1].write_bytes(encode_dgcmatrix(alleles[1].iloc[::-1, ::-1]))
    assert_matches_arrays(estimate_genes(*paths, counts="umi"), alleles)
