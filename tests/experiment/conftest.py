import flowio
import numpy as np
import pandas as pd
import pytest

import popnoise


@pytest.fixture
def cells():
    """Makes a table of simulated cells with reporters a and b, under some labels."""

    def make(seed, n=400, intrinsic=0.02, extrinsic=0.05, mean=100, **labels):
        drawn = popnoise.simulate(
            n, mean=mean, intrinsic=intrinsic, extrinsic=extrinsic, means="gamma", seed=seed
        )
        return pd.DataFrame({"a": drawn.first, "b": drawn.second, **labels})

    return make


@pytest.fixture
def write_fcs(tmp_path):
    """Writes a DataFrame as an FCS file, with any spillover matrix and detector voltages."""

    def write(name, table, spillover=None, voltages=()):
        keywords = {f"p{index}v": str(voltage) for index, voltage in enumerate(voltages, 1)}
        if spillover is not None:
            fields = [len(spillover), *table.columns[: len(spillover)], *np.ravel(spillover)]
            keywords["spillover"] = ",".join(map(str, fields))
        with (tmp_path / name).open("wb") as file:
            flowio.create_fcs(file, table.to_numpy().ravel().tolist(), list(table), None, keywords)
        return tmp_path / name

    return write
