import numpy as np
import pandas as pd
import pytest


def _simulated(cells=300, means=(1, 3, 10, 50) * 50, intrinsic=0.5, extrinsic=0.2, seed=0):
    """Gamma rates, alleles 2 : 3 and a tenfold range of depth, which comes back too."""
    rng, shape = np.random.default_rng(seed), (cells, len(means))
    depth, own = 10 ** rng.random(cells), intrinsic / (1 + extrinsic)
    shared = rng.gamma(1 / extrinsic, extrinsic, shape) * means * (depth / depth.mean())[:, None]
    names = [f"cell{k}" for k in range(cells)], [f"gene{k}" for k in range(len(means))]
    counts = (rng.poisson(shared * k * rng.gamma(1 / own, own, shape)) for k in (0.8, 1.2))
    return *(pd.DataFrame(each, *names) for each in counts), pd.Series(depth, names[0])


@pytest.fixture
def simulated():
    return _simulated
