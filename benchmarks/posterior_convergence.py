"""How often `fit` converges under its defaults, over varied populations, designs and sizes.

POPNOISE_DATA=/path/to/data python benchmarks/posterior_convergence.py [DATA_SET_COUNT]
"""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from populations import HEAVY, ORDINARY
from posterior_cases import DESIGNS, DETECTOR, HELD_OUT, REAL, TUNING_CELLS, get_arguments

import popnoise

CASES = ORDINARY | HEAVY | REAL | TUNING_CELLS | HELD_OUT | DESIGNS | DETECTOR


def fit_data_set(index):
    """Return the outcome for one data set. Every tenth has one reporter."""
    rng = np.random.default_rng([2028, index])
    name = list(CASES)[index % len(CASES)]
    smallest = 30
    if name in DESIGNS:
        smallest = 200
    cell_count = int(np.exp(rng.uniform(np.log(smallest), np.log(30_000))))
    arguments = get_arguments(CASES[name](cell_count, rng))
    if rng.random() < 0.1 and "background" not in arguments:
        del arguments["second"]
    try:
        post = popnoise.fit(**arguments, seed=index, progress=False)
    except popnoise.ConvergenceError as error:
        outcome = "failed to converge"
        detail = str(error)
    except popnoise.BiasError as error:
        outcome = f"refused, {error.remark.code}"
        detail = ""
    except popnoise.DataError:
        return "not usable by the closed form"
    else:
        return f"converged at attempt {post.diagnostics.attempts}"
    print(f"{index}: {name}, {cell_count:,} cells: {outcome}. {detail}", flush=True)
    return outcome


if __name__ == "__main__":
    data_set_count = 500
    if sys.argv[1:]:
        data_set_count = int(sys.argv[1])
    with ThreadPoolExecutor(2) as pool:
        outcomes = Counter(pool.map(fit_data_set, range(data_set_count)))
    for outcome, count in sorted(outcomes.items()):
        print(f"{outcome}: {count}")
