"""The checks of `genes` against simulated truth: python benchmarks/genes_checks.py [seed]"""

import itertools
import sys

import numpy as np
from genes import simulate

import popnoise
from popnoise.errors import BiasError, OptionError
from popnoise.genes.gene_inputs import gene_input

DESIGNS = {
    # law, cells, groups, genes, median count, intrinsic noise, runs
    "20 cells": ("gamma", 20, 1, 100, 3, 0.5, 400),
    "shallow": ("gamma", 100, 1, 300, 0.2, 0.5, 200),
    "long tails": ("log-normal", 100, 1, 100, 10, 3.0, 200),
    "bursty": ("gamma", 100, 1, 100, 30, 10.0, 200),
    "3 genes": ("gamma", 50, 1, 3, 10, 0.05, 400),
    "96 groups": ("log-normal", 2400, 96, 30, 3, 0.5, 20),
}


def measure_refusals(seed: int) -> None:
    """Print how often clean counts are refused or lose a cell. Depths have a 20% error."""
    print("| design | runs | refused | with a cell removed |\n|---|--:|--:|--:|")
    for index, (name, design) in enumerate(DESIGNS.items()):
        law, cell_count, group_count, gene_count, median, intrinsic, run_count = design
        rng = np.random.default_rng([seed, index])
        truth = np.outer([intrinsic, 0.2], np.ones(gene_count))
        groups = np.arange(cell_count) % group_count
        refused_count = removed_count = 0
        for _ in range(run_count):
            means = median * rng.lognormal(0, 1.5, gene_count)
            *alleles, depth = simulate(rng, cell_count, means, truth, law)
            sizes = depth * rng.lognormal(0, 0.2, cell_count)
            try:
                result = popnoise.estimate_genes(
                    *alleles, counts="umi", size_factors=sizes, by=groups, progress=False
                )
            except BiasError:
                refused_count += 1
                continue
            removed_count += "one allele only" in result.left_out
        print(f"| {name} | {run_count} | {refused_count} | {removed_count} |", flush=True)


def measure_orientation(seed: int, run_count: int = 100) -> None:
    """Print how often arrays are refused as transposed. Spreads are SDs of the logarithm."""
    print("\n| spread of means | of depths | refused if right | if transposed |\n|--:|--:|--:|--:|")
    rng = np.random.default_rng(seed)
    for gene_spread, cell_spread in ((2, 0.5), (1.2, 0.5), (1, 1), (0.5, 0.5), (0, 1)):
        refused_counts = [0, 0]
        for _ in range(run_count):
            means = np.outer(rng.lognormal(0, cell_spread, 60), rng.lognormal(2, gene_spread, 100))
            alleles = rng.poisson(means * rng.gamma(2, 0.5, (2, *means.shape)))
            for index, pair in enumerate((alleles, alleles.mT)):
                try:
                    gene_input(*pair, None, None, None, has_cell_values=False)
                except OptionError:
                    refused_counts[index] += 1
        shares = " | ".join(f"{count / run_count:.0%}" for count in refused_counts)
        print(f"| {gene_spread} | {cell_spread} | {shares} |", flush=True)


def measure_depth_bias(seed: int, run_count: int = 10) -> None:
    """Print the mean difference from the estimates with true depths, in 1,000 cells."""
    print("\n| rates | truth | genes | intrinsic | extrinsic |\n|---|---|--:|--:|--:|")
    noise_levels = {"gamma": (0.5, 0.2), "log-normal": (2.0, 0.8)}
    for law, gene_count in itertools.product(noise_levels, (64, 120, 400)):
        rng = np.random.default_rng([seed, gene_count])
        truth = np.outer(noise_levels[law], np.ones(gene_count))
        differences = []
        for _ in range(run_count):
            means = np.resize([1, 3, 10, 50], gene_count)
            *alleles, depth = simulate(rng, 1000, means, truth, law)
            inferred, known = (
                popnoise.estimate_genes(*alleles, counts="umi", size_factors=sizes).to_frame()
                for sizes in (None, depth)
            )
            columns = ["intrinsic", "extrinsic"]
            differences.append((inferred[columns] - known[columns]).mean())
        intrinsic, extrinsic = np.mean(differences, axis=0)
        design = f"{law} | {noise_levels[law]} | {gene_count}"
        print(f"| {design} | {intrinsic:+.4f} | {extrinsic:+.4f} |", flush=True)


if __name__ == "__main__":
    seed = int(next(iter(sys.argv[1:]), 0))
    measure_refusals(seed)
    measure_orientation(seed)
    measure_depth_bias(seed)
