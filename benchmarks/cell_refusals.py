"""How often `identify` refuses or drops clean rows: python benchmarks/cell_refusals.py"""

import itertools
from collections import Counter
from typing import Any

import numpy as np

from popnoise import PopnoiseError
from popnoise.identify.estimated.per_cell_table import cell_table
from popnoise.identify.outputs import linear_model

TABLE_COUNT = 150
SIZES = (20, 60, 500)
DISTRIBUTIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "log-normal": lambda rng, shape: rng.lognormal(0, 1, shape),
    "Student's t(3)": lambda rng, shape: rng.standard_t(3, shape),
    "Poisson(0.5)": lambda rng, shape: rng.poisson(0.5, shape).astype(float),
    "Poisson(30)": lambda rng, shape: rng.poisson(30, shape).astype(float),
}


def simulate_table(distribution: str, kind: str, count: int, seed: int) -> tuple[Any, Any]:
    """Return the cells and their error covariances."""
    rng = np.random.default_rng([seed, count])
    truth = DISTRIBUTIONS[distribution](rng, (count, 1 + seed % 3))
    if kind == "exact":
        return truth, None
    variances = truth.var() * rng.lognormal(-1, 2, truth.shape)
    cells = truth + np.sqrt(variances) * rng.normal(size=truth.shape)
    if kind == "shrunken":
        gains = truth.var() / (truth.var() + variances)
        cells, variances = gains * (cells - truth.mean()), gains * variances
    return cells, variances[:, None] * np.eye(truth.shape[1])


def main() -> None:
    print("| cells | tables | refused | with a warning or rows left out |\n|---|--:|--:|--:|")
    for kind in ("exact", "separate", "shrunken"):
        counts: Counter[str] = Counter()
        for distribution, count, seed in itertools.product(
            DISTRIBUTIONS, SIZES, range(TABLE_COUNT)
        ):
            cells, errors = simulate_table(distribution, kind, count, seed)
            model = linear_model(np.eye(cells.shape[1]))
            counts["tables"] += 1
            try:
                table = cell_table(
                    cells,
                    model,
                    errors,
                    None,
                    shrunken=kind == "shrunken",
                    centered=False,
                    accept=(),
                )
            except PopnoiseError:
                counts["refused"] += 1
            else:
                counts["warned"] += bool(table.warnings or table.left_out)
        print(f"| {kind} | {counts['tables']:,} | {counts['refused']} | {counts['warned']} |")


if __name__ == "__main__":
    main()
