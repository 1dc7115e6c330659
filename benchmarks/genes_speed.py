"""Allele counts beside two alternatives: python benchmarks/genes_speed.py BLASTOCYST.rda"""

import resource
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import rdata
from noise_decomp import noise_decomp
from scipy import sparse

import popnoise

CELLS, GENES, STEP = 50_000, 20_000, 500


def best(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def large(rng: np.random.Generator) -> Any:
    """4% of it is non-zero. Both alleles get the same means, so that few genes are skipped."""
    chance = np.random.default_rng(0).gamma(0.5, 0.08, GENES).astype(np.float32)
    parts = [
        sparse.csr_array(rng.random((STEP, GENES), np.float32) < chance)
        for _ in range(CELLS // STEP)
    ]
    matrix = sparse.vstack(parts, "csr").astype(np.float32)
    matrix.data[:] = rng.geometric(0.7, matrix.nnz)
    return matrix


def each_gene(first: Any, second: Any) -> None:
    for pair in zip(first, second, strict=True):
        with suppress(ValueError):  # a silent allele
            noise_decomp(*pair)


def main(path: str) -> None:
    (data,) = rdata.read_rda(path).values()
    a, b = (data[name].to_numpy() for name in ("alleleA", "alleleB"))
    ours = best(lambda: popnoise.estimate_genes(a.T, b.T, counts="reads").to_frame(), 5)
    theirs = best(lambda: each_gene(a, b), 5)
    print(f"Blastocyst: {ours:.2f} s, noise-decomp {theirs:.2f} s, ratio {theirs / ours:.1f}")

    x, y = map(large, np.random.default_rng(1).spawn(2))
    ours = best(lambda: popnoise.estimate_genes(x, y, counts="umi", progress=False).to_frame(), 2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    sums = best(lambda: [m.sum(axis=0) for m in (x, y, x.power(2), y.power(2), x.multiply(y))], 2)
    print(f"{x.nnz / CELLS / GENES:.1%} non-zero: {ours:.2f} s, five sums {sums:.2f} s, ", end="")
    print(f"ratio {ours / sums:.1f}, peak {peak:.1f} GB")


if __name__ == "__main__":
    main(sys.argv[1])
