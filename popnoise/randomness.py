"""Seeds, and the generators made from them."""

import secrets

import numpy as np

from popnoise.errors import require_count

LARGEST_SEED = 2**128


def chosen_seed(seed: int | None) -> int:
    """The seed given, or a new one to record with the result."""
    if seed is None:
        return secrets.randbits(31)
    require_count("--seed", seed, 0, LARGEST_SEED)
    return int(seed)


def generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    is_number = seed is None or isinstance(seed, int | float | str | np.number)
    return np.random.default_rng(chosen_seed(seed) if is_number else seed)  # type: ignore[arg-type]
