"""Populations and experimental designs for the posterior's benchmarks.

The priors were chosen on `TUNING_CELLS` and on simulated populations other than `HELD_OUT`.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from populations import CLUSTERED, Truth, factors, log_normal, ordinary, real, real_samples

DETECTOR_MAX = 262_143


def draw_counts(count, rng):
    """Negative binomial counts with a dispersion of 0.1, from alleles of unequal strength."""
    means = factors(rng, 0.6, count)
    first, second = rng.poisson(np.array([[9], [6]]) * means * rng.gamma(10, 0.1, (2, count)))
    mean_square = np.exp(0.36)
    return Truth(first, second, (1 / 9 + 1 / 6) / 2 + 0.1 * mean_square, mean_square - 1)


def draw_unequal(count, rng):
    """The second reporter responds to the extrinsic factor 0.6 times as strongly as the first."""
    factor = rng.gamma(8, 1 / 8, count) - 1
    first, second = 1 + np.outer([1, 0.6], factor) + rng.normal(0, [[0.1], [0.2]], (2, count))
    return Truth(first, second, (0.4**2 / 8 + 0.1**2 + 0.2**2) / 2, 0.6 / 8)


REAL = real_samples()
LIGHT_TAILS = {
    "normal, ρ = 0.8": partial(ordinary, intrinsic=0.005, extrinsic=0.02),
    "gamma means, t reporters": partial(
        ordinary, means="gamma", extrinsic=0.12, reporters="student", variance_power=1
    ),
    "two modes, gamma reporters": partial(
        ordinary,
        means="bimodal",
        extrinsic=0.4,
        intrinsic=0.08,
        reporters="gamma",
        variance_power=2,
    ),
    "unequal reporters": draw_unequal,
    "Poisson counts of mean 0.7": partial(
        ordinary, reporters="poisson", means="lognormal", mean=0.7, extrinsic=0.5
    ),
    "overdispersed counts": draw_counts,
}
LONG_TAILS = {
    "log-SD 1.1": partial(log_normal, log_sd=1.1, noise=0.2),
    "log-SD 1.4": partial(log_normal, log_sd=1.4, noise=0.25, floor=0.01),
}
REAL_CELLS = {
    "Yang, CFP and Venus": real("yang_2014.csv", "CFP", "Venus"),
    "transfected, blue and yellow": real("cytometry/controls/rby.fcs", "Pacific Blue-A", "FITC-A"),
    "CyAn": real("fcs/cyan.fcs", "FL 1 Log", "FL 2 Area"),
    "Accuri C6": real("fcs/accuri_c6.fcs", "FL1-A", "FL2-A", saturated="drop"),
}
TUNING_CELLS = {"ejs1 movie": real("movies/ejs1.csv.gz", "cfp", "yfp")}
TUNING_CELLS |= {name: draw for name, draw in REAL.items() if "saturated" not in name}
HELD_OUT = LIGHT_TAILS | LONG_TAILS | REAL_CELLS


@dataclass
class Experiment(Truth):
    options: dict = field(default_factory=dict)


def add_options(truth, first, second, **options):
    return Experiment(first, second, truth.intrinsic, truth.extrinsic, options=options)


def draw_background(count, rng, sd):
    shared = rng.normal(0.5, sd / 2, count)
    return shared + rng.normal(0, sd * 0.75**0.5, (2, count))


def draw_with_blank(count, rng):
    truth = log_normal(count, rng, 0.4, 0.2)
    measured = np.array([truth.first, truth.second]) + draw_background(count, rng, 0.2)
    return add_options(truth, *measured, background=tuple(draw_background(200, rng, 0.2)))


def draw_with_size(count, rng):
    truth = log_normal(count, rng, 0.25, 0.1)
    size = rng.gamma(16, 1 / 16, count)
    measured = np.array([truth.first, truth.second]) + 0.8 * (size - 1)
    return add_options(truth, *measured, size=size)


def draw_with_dark_cells(count, rng):
    """Two fifths of the cells express nothing, and the others five SDs of the blank on average."""
    truth = ordinary(count, rng, means="gamma", extrinsic=0.2, intrinsic=0.03, variance_power=2)
    signal = np.array([truth.first, truth.second]) * (rng.random(count) > 0.4)
    blank = tuple(draw_background(count, rng, 0.2))
    measured = signal + draw_background(count, rng, 0.2)
    return add_options(truth, *measured, background=blank, expressing=True)


def draw_saturated(count, rng):
    """About 8% of the values saturate."""
    truth = log_normal(count, rng, 0.6, 0.15)
    measured = np.minimum([truth.first, truth.second], 2)
    return add_options(truth, *measured, saturated=None)


def draw_with_detector_max(count, rng, name):
    truth = REAL[name](count, rng)
    largest = max(REAL[name].keywords["pool"].max(), DETECTOR_MAX)
    return add_options(truth, truth.first, truth.second, detector_max=largest)


DESIGNS = {
    "a blank of 200 cells": draw_with_blank,
    "a size covariate": draw_with_size,
    "40% dark cells": draw_with_dark_cells,
    "8% saturated": draw_saturated,
} | CLUSTERED
DETECTOR = {
    f"{name}, maximum known": partial(draw_with_detector_max, name=name)
    for name in ("transfected cells", "mkate control")
}


def get_arguments(truth):
    """Return the arguments of `estimate`. The truth of real cells is their recorded moments."""
    arguments = {"first": truth.first, "second": truth.second, "saturated": "keep"}
    arguments["cluster"] = getattr(truth, "cluster", None)
    return arguments | getattr(truth, "options", {})
