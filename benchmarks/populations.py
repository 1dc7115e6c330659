"""Populations with known truth. Each draws a `Truth` from a shape and a random generator."""

import math
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import popnoise


@dataclass
class Truth:
    first: np.ndarray
    second: np.ndarray
    intrinsic: float
    extrinsic: float
    cell_means: np.ndarray | None = None
    cell_variances: np.ndarray | None = None
    cluster: np.ndarray | None = None


POPULATIONS: dict[str, dict] = {
    "normal": {"intrinsic": 0.02, "extrinsic": 0.02},
    "log-normal means": {
        "means": "lognormal",
        "extrinsic": 0.25,
        "intrinsic": 0.05,
        "variance_power": 1,
    },
    "bimodal on/off": {
        "means": "bimodal",
        "extrinsic": 0.8,
        "intrinsic": 0.05,
        "variance_power": 1,
    },
    # Log-normal cell variances with a log-SD of 1.
    "heavy-tailed variances": {
        "intrinsic": 0.02,
        "extrinsic": 0.04,
        "variance_cv": math.sqrt(math.e - 1),
    },
    "Poisson counts": {"reporters": "poisson", "means": "gamma", "mean": 2.0, "extrinsic": 0.25},
    "ρ = 0.1": {"intrinsic": 0.036, "extrinsic": 0.004},
    "ρ = 0.995": {"intrinsic": 0.0002, "extrinsic": 0.0398},
}
"""Ordinary populations, as keyword arguments of `popnoise.simulate`."""


def ordinary(shape, rng, **model):
    return popnoise.simulate(shape, seed=rng, **model)


def factors(rng, log_sd, shape):
    """Log-normal, with a mean of 1."""
    return rng.lognormal(-(log_sd**2) / 2, log_sd, shape)


def log_normal(shape, rng, log_sd, noise=0.3, silent=0.0, floor=0.0):
    """Each reporter is the cell's mean times its own factor, plus any noise of SD `floor`."""
    means = factors(rng, log_sd, shape) * (rng.random(shape) >= silent) / (1 - silent)
    first, second = (means * factors(rng, noise, shape) + rng.normal(0, floor, shape) for _ in "cy")
    square, relative = math.exp(log_sd**2) / (1 - silent), math.expm1(noise**2)
    variances = relative * means**2 + floor**2
    return Truth(first, second, relative * square + floor**2, square - 1, means, variances)


def lineages(shape, rng, clusters, spread=0.7, shared=0.5, log_sd=0.3, noise=0.15):
    """Clusters whose sizes have a log-SD of `spread`. Part of each factor is `shared` in one."""
    shares = rng.lognormal(0, spread, clusters)
    sizes = 1 + rng.multinomial(np.atleast_1d(shape)[-1] - clusters, shares / shares.sum())
    cluster = np.repeat(np.arange(clusters), sizes)

    def inherited(sd):
        common = factors(rng, sd * shared**0.5, (*np.atleast_1d(shape)[:-1], clusters))
        return common[..., cluster] * factors(rng, sd * (1 - shared) ** 0.5, shape)

    means, relative = inherited(log_sd), math.expm1(noise**2)
    reporters = means * inherited(noise), means * inherited(noise)
    noises = relative * math.exp(log_sd**2), math.expm1(log_sd**2)
    return Truth(*reporters, *noises, means, relative * means**2, cluster)


def resampled(shape, rng, pool):
    """Real cells, drawn with replacement. Their own moments are the truth."""
    u, v = pool / pool.mean(axis=1, keepdims=True) - 1
    first, second = pool[:, rng.integers(pool.shape[1], size=shape)]
    return Truth(first, second, np.mean((u - v) ** 2) / 2, np.mean(u * v))


def real(file, *reporters, saturated="keep", **options):
    path = Path(os.environ["POPNOISE_DATA"]) / file
    (cells,) = popnoise.read_groups(
        path, reporters=reporters, saturated=saturated, **options
    ).groups
    return partial(resampled, pool=np.array([cells.first, cells.second]))


ORDINARY = {name: partial(ordinary, **model) for name, model in POPULATIONS.items()}
HEAVY = {
    "log-SD 0.8": partial(log_normal, log_sd=0.8, noise=0.25),
    "log-SD 1.2": partial(log_normal, log_sd=1.2),
    "log-SD 1.5": partial(log_normal, log_sd=1.5),
    "zero-inflated": partial(log_normal, log_sd=0.6, noise=0.25, silent=0.6, floor=0.03),
}


def clustered(clusters, **design):
    return partial(lineages, clusters=clusters, **design)


CLUSTERED = {
    f"{clusters} clusters, {name}": clustered(clusters, **design)
    for clusters in (3, 5, 20, 60)
    for name, design in {
        "equal": {"spread": 0, "shared": 0.6},
        "unequal": {"spread": 0.9, "shared": 0.3, "log_sd": 0.5, "noise": 0.2},
        "unequal, tight": {"spread": 0.9, "shared": 0.85, "log_sd": 0.25},
    }.items()
}


def real_samples():
    mkate = "cytometry/controls/mkate.fcs", "PE-Tx-Red-YG-A", "PE-YG-A"
    return {
        "transfected cells": real("cytometry/controls/rby.fcs", "FITC-A", "PE-Tx-Red-YG-A"),
        "mkate control": real(*mkate, saturated="drop"),
        "mkate control, saturated events kept": real(*mkate),
        "Yang": real("yang_2014.csv", "CFP", "mCherry"),
        "Colman-Lerner": real("tables/colman_lerner_2005.csv", "f.tot.c", "f.tot.y"),
        "eyfp control": real("cytometry/controls/eyfp.fcs", "FITC-A", "PE-Tx-Red-YG-A"),
    }
