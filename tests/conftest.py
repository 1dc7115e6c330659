import os
import random
import secrets
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    """Where a test or an example lets popnoise choose a seed, the choice is repeatable too."""
    chance, generator = random.Random(0), np.random.default_rng
    monkeypatch.setattr(secrets, "randbits", chance.getrandbits)
    monkeypatch.setattr(secrets, "randbelow", chance.randrange)
    monkeypatch.setattr(
        np.random,
        "default_rng",
        lambda seed=None: generator(chance.getrandbits(32) if seed is None else seed),
    )


@pytest.fixture(scope="session")
def real_data():
    """The folder of real measurements, which the project does not ship."""
    if (folder := os.environ.get("POPNOISE_DATA")) is None:
        pytest.skip("set POPNOISE_DATA to run the tests on real data")
    if not folder or not Path(folder).is_dir():
        pytest.fail(f"POPNOISE_DATA is {folder!r}, which is no folder")
    return Path(folder)
