"""`copies` reads FCS files as `estimate` does."""

import numpy as np
import pandas as pd
import pytest

import popnoise
from popnoise.errors import BiasError
from popnoise.experiment.strains import copies_from_files
from popnoise.options import Reading

SPILLOVER = np.array([[1, 0.05], [0.3, 1]])


@pytest.fixture
def strains():
    """The one-copy and the two-copy strain, with a second dye that spills into GFP."""
    rng, tables = np.random.default_rng(1), []
    for copy_count in (1, 2):
        cells = popnoise.simulate(
            30_000, mean=1000, intrinsic=0.02, extrinsic=0.04, means="gamma", seed=rng
        )
        gfp = cells.first + (copy_count - 1) * cells.second
        dyes = np.column_stack([gfp, rng.gamma(3, 700, len(gfp))])
        tables.append(pd.DataFrame(dyes @ SPILLOVER, columns=["GFP", "RFP"]))
    return tables


def estimate_from_files(files, scaled=True, **options):
    return copies_from_files(files, ["GFP"], scaled=scaled, level=0.95, reading=Reading(**options))


def test_each_files_matrix_is_applied(strains, write_fcs):
    files = [write_fcs(f"{k}.fcs", table, SPILLOVER) for k, table in enumerate(strains)]
    noise = estimate_from_files(files)
    assert [noise.intrinsic.value, noise.extrinsic.value] == pytest.approx([0.02, 0.04], abs=0.003)
    assert "compensated" in [note.code for note in noise.notes]
    uncompensated = estimate_from_files(files, compensate=False)
    expected = popnoise.estimate_copies(*(table.GFP for table in strains))
    assert uncompensated.intrinsic.value == pytest.approx(expected.intrinsic.value, rel=1e-4)
    assert uncompensated.intrinsic.lower > 0.03


def test_a_matrix_in_only_one_file_is_refused_until_one_is_given(strains, write_fcs):
    files = [write_fcs("one.fcs", strains[0], SPILLOVER), write_fcs("two.fcs", strains[1])]
    with pytest.raises(BiasError, match="compensated-unevenly"):
        estimate_from_files(files)
    noise = estimate_from_files(files, spillover=pd.DataFrame(SPILLOVER, columns=["GFP", "RFP"]))
    assert noise.extrinsic.value == pytest.approx(0.04, abs=0.003)


def test_unscaled_variances_need_equal_voltages(strains, write_fcs):
    files = [write_fcs(f"{k}.fcs", t, voltages=[400 + 50 * k] * 2) for k, t in enumerate(strains)]
    assert "voltages-vary" in [warning.code for warning in estimate_from_files(files).warnings]
    with pytest.raises(BiasError, match="voltages"):
        estimate_from_files(files, scaled=False)
