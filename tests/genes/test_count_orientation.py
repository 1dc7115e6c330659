"""Counts whose labels do not show the orientation, and statistics beside the counts."""

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from popnoise import DataError, OptionError, estimate_genes
from popnoise.genes.count_matrix import compress_block

GENE_COUNT, CELL_COUNT = 130, 70


def simulate_frames(gene_spread=1.3, cell_spread=0.4):
    """Return two frames of genes × cells, given the SDs of log mean and of log depth."""
    rng = np.random.default_rng(11)
    means = np.outer(
        rng.lognormal(1.5, gene_spread, GENE_COUNT), rng.lognormal(0, cell_spread, CELL_COUNT)
    )
    genes = [f"Zfp{index}" for index in range(GENE_COUNT)]
    cells = [f"embryo_{index}" for index in range(CELL_COUNT)]
    counts = rng.poisson(means * rng.gamma(3, 1 / 3, (2, *means.shape)))
    return [pd.DataFrame(values, genes, cells) for values in counts]


def estimate_from_files(directory, frames, rows=None, **csv_options):
    paths = [directory / name for name in ("first.csv", "second.csv")]
    for frame, path in zip(frames, paths, strict=True):
        frame.to_csv(path, **csv_options)
    return estimate_genes(*paths, counts="umi", rows=rows)


def assert_matches_arrays(result):
    arrays = [frame.to_numpy().T for frame in simulate_frames()]
    expected = estimate_genes(*arrays, counts="umi").to_frame()
    np.testing.assert_allclose(result.to_frame().extrinsic, expected.extrinsic, atol=1e-10)
    assert result.warnings == ()


@pytest.mark.parametrize("method", ["tocsr", "tocsc", "toarray"])
def test_converted_matrix_market_input_is_refused(method, tmp_path):
    matrices = []
    for frame in simulate_frames():
        io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(frame))
        matrices.append(getattr(io.mmread(tmp_path / "matrix.mtx", spmatrix=False), method)())
    with pytest.raises(OptionError, match="Give rows='genes' if so"):
        estimate_genes(*matrices, counts="umi")
    assert_matches_arrays(estimate_genes(*matrices, counts="umi", rows="genes"))
    with pytest.raises(DataError, match="Matrix Market file"):
        estimate_genes(tmp_path / "matrix.mtx", tmp_path / "matrix.mtx", counts="umi")


def test_transposed_table_without_a_heading_is_refused(tmp_path):
    frames = [frame.T for frame in simulate_frames()]
    with pytest.raises(OptionError, match="Give rows='cells' if so"):
        estimate_from_files(tmp_path, frames)
    assert_matches_arrays(estimate_from_files(tmp_path, frames, rows="cells"))


def test_sample_heading_above_genes_is_refused(tmp_path):
    with pytest.raises(OptionError, match="Give rows='genes' if so"):
        estimate_from_files(tmp_path, simulate_frames(), index_label="sample")


@pytest.mark.parametrize("heading", ["sample", "Cell #", "cellNumber", "cell_no", "single_cell"])
def test_heading_sets_orientation(heading, tmp_path):
    frames = [frame.T for frame in simulate_frames()]
    assert_matches_arrays(estimate_from_files(tmp_path, frames, index_label=heading))


@pytest.mark.parametrize(("gene_spread", "cell_spread"), [(0, 1.1), (0.3, 0.6), (1.5, 1.5)])
def test_wide_range_of_depths_is_not_taken_for_a_transposition(gene_spread, cell_spread):
    arrays = [frame.to_numpy().T for frame in simulate_frames(gene_spread, cell_spread)]
    assert len(estimate_genes(*arrays, counts="umi").to_frame()) == GENE_COUNT


@pytest.mark.parametrize("header", [True, False])
def test_numeric_gene_identifiers_label_the_rows(header, tmp_path):
    frames = [frame.set_axis(11_000 + 7 * np.arange(GENE_COUNT)) for frame in simulate_frames()]
    result = estimate_from_files(tmp_path, frames, header=header, index_label="X")
    assert_matches_arrays(result)
    assert list(result.to_frame().index[:2]) == ["11000", "11007"]


@pytest.mark.parametrize("name", ["X__no_feature", "--ambiguous", "_empty", "Unassigned_Unmapped"])
def test_renamed_counters_are_removed(name, tmp_path):
    frames = simulate_frames()
    for frame in frames:
        frame.loc[name] = frame.sum() // 3
    assert_matches_arrays(estimate_from_files(tmp_path, frames))


@pytest.mark.parametrize("transpose", [False, True])
def test_statistics_beside_a_margin_are_removed(transpose, tmp_path):
    frames = simulate_frames()
    if transpose:
        frames = [frame.T.rename_axis("cell") for frame in frames]
    for frame in frames:
        counts = frame.copy()
        frame.insert(0, "detected", (counts > 0).sum(axis=1))
        frame["S"] = counts.sum(axis=1)
        frame["peak"] = counts.max(axis=1)
        frame["m"] = counts.mean(axis=1)
    assert_matches_arrays(estimate_from_files(tmp_path, frames))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(7, 5), (1, 9), (0, 3), (3, 0)])
def test_compress_block_matches_scipy(shape, order):
    block = np.asarray(np.random.default_rng(0).choice([0, 0, 2, np.nan], shape), order=order)
    actual, expected = compress_block(block), sparse.csr_array(block)
    for name in ("data", "indices", "indptr", "shape"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
