"""Allele counts against simulated truth: python benchmarks/genes.py [first seed] [real data]"""

import itertools
import sys

import numpy as np
import pandas as pd

import popnoise
from popnoise.results import Floats

PARTS = ("intrinsic", "extrinsic")


def rates(rng: np.random.Generator, law: str, variance: Floats, cells: int) -> Floats:
    """With a mean of 1."""
    shape = cells, len(variance)
    if law == "gamma":
        return rng.gamma(1 / variance, variance, shape)
    return rng.lognormal(-np.log1p(variance) / 2, np.log1p(variance) ** 0.5, shape)


def simulate(
    rng: np.random.Generator, cells: int, means: Floats, truth: Floats, law: str
) -> tuple[Floats, Floats, Floats]:
    """Alleles up to three times unequal, over a tenfold range of depth; and that depth."""
    depth = 10 ** rng.random(cells)
    shared = rates(rng, law, truth[1], cells) * means * (depth / depth.mean())[:, None]
    first = rng.uniform(0.5, 1.5, len(means))
    own = (
        share * rates(rng, law, truth[0] / (1 + truth[1]), cells) for share in (first, 2 - first)
    )
    return *(rng.poisson(shared * each) for each in own), depth


def accuracy(seed: int, genes: int = 12_000) -> None:
    print("| rates | cells | intrinsic | extrinsic | false calls |\n|---|--:|--:|--:|--:|")
    for law, cells in itertools.product(("gamma", "log-normal"), (100, 200, 1000, 5000)):
        rng, sets = np.random.default_rng([seed, cells]), 6 if cells < 5000 else 3
        tables = []
        for _ in range(sets):
            means, truth = np.resize([1, 3, 10, 50], size := genes // 6), np.array([0.5, 0.2])
            *pair, _ = simulate(rng, cells, means, np.outer(truth, np.ones(size)), law)
            found = popnoise.estimate_genes(*pair, counts="umi").to_frame()
            tables.append(found.assign(true_mean=means))
        table, row = pd.concat(tables), []
        for part, true in zip(PARTS, truth, strict=True):
            held = (table[f"{part}_lower"] <= true) & (true <= table[f"{part}_upper"])
            bias = table[part].groupby(table.true_mean).mean() / true - 1
            held = held.groupby(table.true_mean).mean()
            row.append(
                f"{bias.min():+.1%} to {bias.max():+.1%} / {held.min():.1%} to {held.max():.1%}"
            )
        print(
            f"| {law} | {cells:,} | {' | '.join(row)} | {(table.unusual != '').sum()} |", flush=True
        )


def pooling(seed: int, genes: int = 4000) -> None:
    print("\n| rates | spread | RMSE: intrinsic | extrinsic | noisiest 2%: intrinsic | extrinsic |")
    print("|---|--:|--:|--:|--:|--:|")
    for law, spread in itertools.product(("gamma", "log-normal"), (0.3, 0.5, 0.8)):
        rng = np.random.default_rng(seed)
        means = np.exp(rng.uniform(np.log(0.3), np.log(50), genes))
        truth = np.array([0.3 + 0.3 / np.sqrt(means), 0.2 + 0 * means])
        truth *= rng.lognormal(-(spread**2) / 2, spread, truth.shape)
        *pair, _ = simulate(rng, 200, means, truth, law)
        table, gains, costs = popnoise.estimate_genes(*pair, counts="umi").to_frame(), [], []
        for part, true in zip(PARTS, truth, strict=True):
            own, pooled = (np.mean((table[part + end] - true) ** 2) for end in ("", "_pooled"))
            top = true > np.quantile(true, 0.98)
            gains.append(f"{(pooled / own) ** 0.5 - 1:+.0%}")
            costs.append(f"{np.mean(table[f'{part}_pooled'][top] / true[top]) - 1:+.0%}")
        print(f"| {law} | {spread} | {' | '.join(gains + costs)} |", flush=True)


def calls(seed: int, genes: int = 1000, sets: int = 40) -> None:
    """A fiftieth of the genes have five times the noise. The others lie on a trend."""
    print("\n| cells | false discoveries | found | summary's mean held |\n|--:|--:|--:|--:|")
    for cells in (100, 500):
        rng, rows = np.random.default_rng([seed, cells]), []
        for _ in range(sets):
            means = np.exp(rng.uniform(np.log(0.3), np.log(50), genes))
            odd = rng.random((2, genes)) < 0.02
            truth = np.array([0.2 + 0.3 / np.sqrt(means), 0.2 + 0 * means]) * np.where(odd, 5, 1)
            *pair, depth = simulate(rng, cells, means, truth, "gamma")
            result = popnoise.estimate_genes(*pair, counts="umi", size_factors=depth)
            table, mean = result.to_frame(), result.summary().loc["extrinsic_mean"]
            called = table[[f"{part}_q" for part in PARTS]].to_numpy().T <= 0.05
            true = truth[1, (table["mean"] >= 1) & (table.status == "ok")].mean()
            false = (called & ~odd).sum() / max(called.sum(), 1)
            rows.append([false, called[odd].mean(), mean.lower <= true <= mean.upper])
        print(f"| {cells} | {' | '.join(f'{x:.1%}' for x in np.mean(rows, axis=0))} |", flush=True)


def halves(seed: int, path: str) -> None:
    """One half of the real cells predicts the other half's unpooled extrinsic noise."""
    import rdata

    (data,) = rdata.read_rda(path).values()
    pair, rng = (
        [data[name].to_numpy().T for name in ("alleleA", "alleleB")],
        np.random.default_rng(seed),
    )
    ratios = []
    for _ in range(20):
        a, b = (
            popnoise.estimate_genes(*(x[half] for x in pair), counts="reads").to_frame()
            for half in np.array_split(rng.permutation(len(pair[0])), 2)
        )
        both = (a.status == "ok") & (b.status == "ok")
        own, pooled = (
            np.mean((a[x] - b.extrinsic)[both] ** 2) for x in ("extrinsic", "extrinsic_pooled")
        )
        ratios.append((pooled / own) ** 0.5 - 1)
    print(f"\nHalves: RMSE {np.mean(ratios):+.0%}, from {min(ratios):+.0%} to {max(ratios):+.0%}")


if __name__ == "__main__":
    for study in (accuracy, pooling, calls):
        study(int(sys.argv[1]) if sys.argv[1:] else 0)
    if sys.argv[2:]:
        halves(int(sys.argv[1]), sys.argv[2])
