"""The errors that groups share through their blanks: exact, and in linear memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import popnoise
from popnoise.experiment.shared_errors import SharedErrors
from popnoise.moments.intervals import blank_shifts


def write_plates(directory, plate_count, blank_cell_count):
    """Write four doses and a blank for each plate, and return the sample sheet."""
    directory.mkdir()
    rng, rows = np.random.default_rng(0), []

    def write(name, signals):
        values = signals + rng.normal(50, 15, signals.shape)
        pd.DataFrame(values, columns=["a", "b"]).to_parquet(directory / name)

    for plate in range(plate_count):
        write(f"blank{plate}.parquet", np.zeros((blank_cell_count, 2)))
        for dose in range(4):
            cells = popnoise.simulate(200, mean=400 * (dose + 1), means="gamma", seed=rng)
            write(f"{plate}-{dose}.parquet", np.column_stack([cells.first, cells.second]))
            rows.append((f"{plate}-{dose}.parquet", dose, plate, f"blank{plate}.parquet"))
    return pd.DataFrame(rows, columns=["file", "dose", "replicate", "blank"])


def test_coordinates_keep_every_inner_product(tmp_path):
    sheet = write_plates(tmp_path / "plates", 3, 400)
    groups = popnoise.analyse(tmp_path / "plates", sample_sheet=sheet).groups
    components = ("intrinsic", "extrinsic", "total")
    shared_errors = SharedErrors(groups, components)
    plates = np.array([group.labels["replicate"] for group in groups])
    for component in components:
        shifts = np.array([blank_shifts(g.closed_form.data, False)[component] for g in groups])
        expected = shifts @ shifts.T * np.equal.outer(plates, plates)
        matrix = shared_errors.build_matrix([[group] for group in groups], component).toarray()
        assert matrix.shape[1] < 30
        assert matrix @ matrix.T == pytest.approx(expected, rel=1e-7, abs=1e-12 * expected.max())


def test_memory_is_linear_in_the_number_of_plates(tmp_path):
    peaks = []
    for plate_count in (2, 6, 18):  # the first run imports the libraries
        directory = tmp_path / str(plate_count)
        sheet = write_plates(directory, plate_count, 5000)
        tracemalloc.start()
        popnoise.compare(directory, sample_sheet=sheet, trend="dose")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 4 * peaks[1]  # quadratic growth gives 9
