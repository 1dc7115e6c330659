"""The posterior against the truth and the closed form, and simulation-based calibration.

POPNOISE_DATA=/path/to/data python benchmarks/posterior_calibration.py [DATA_SET_COUNT] [PART...]

The parts are populations, designs and ranks. To save time each fit is one short chain.
"""

import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
import nutpie
import pandas as pd
import pyarrow as pa
from posterior_cases import (
    DESIGNS,
    DETECTOR,
    HELD_OUT,
    LIGHT_TAILS,
    LONG_TAILS,
    REAL_CELLS,
    TUNING_CELLS,
    get_arguments,
)
from scipy.stats import chisquare

import popnoise
from popnoise.cells.screening import SCREENING_CODES
from popnoise.posterior.agreement import compare_with_closed_form
from popnoise.posterior.densities import DefaultDensity
from popnoise.posterior.mixture.array_backend import NUMPY
from popnoise.posterior.mixture.likelihood import CellLikelihood
from popnoise.posterior.mixture.model import MixtureModel
from popnoise.posterior.mixture.overdispersion import spread_factors
from popnoise.posterior.whitening import Whitening
from popnoise.results import Interval

CASES = HELD_OUT | TUNING_CELLS | DESIGNS | DETECTOR
COMPONENTS = ("intrinsic", "extrinsic")
CELL_COUNTS = (100, 300, 3000, 30_000)
DRAW_COUNT, WARMUP_COUNT = 400, 50
RANK_CASES = ("log-SD 1.1", "overdispersed counts", "40% dark cells", "20 clusters, unequal")
RANK_THINNING, RANK_BIN_COUNT = 4, 10


def sample_chain(model, seed):
    density = DefaultDensity(model)
    whitening = Whitening.from_mode(density.evaluate, density.initial_vector)
    settings = {"chains": 1, "draws": DRAW_COUNT, "tune": WARMUP_COUNT, "progress_bar": False}
    sampler_model = density.create_sampler_model(whitening)
    trace = nutpie.sample(sampler_model, seed=seed + 1, return_raw_trace=True, **settings)
    points = pa.record_batch(trace.get_arrow_trace()[0][0])["point"][WARMUP_COUNT:]
    vectors = whitening.unwhiten(points.flatten().to_numpy().reshape(DRAW_COUNT, -1))
    return density.constrain(vectors)


def evaluate_data_set(name, cell_count, index):
    """Return a record for each component, with errors and widths relative to the truth."""
    rng = np.random.default_rng([2031, zlib.crc32(name.encode()), cell_count, index])
    truth = CASES[name](cell_count, rng)
    try:
        closed_form = popnoise.estimate(**get_arguments(truth), accept=SCREENING_CODES)
    except popnoise.PopnoiseError:
        return []
    model = MixtureModel.from_cells(closed_form.data)
    draws = sample_chain(model, index)
    noise = model.compute_deterministics(draws)
    intervals = {
        name: Interval(*np.quantile(noise[name], [0.5, 0.025, 0.975])) for name in COMPONENTS
    }
    codes = [remark.code for remark in compare_with_closed_form(intervals, closed_form)]
    records = []
    for component in COMPONENTS:
        true = getattr(truth, component)
        lower, median, upper = np.quantile(noise[component], [0.025, 0.5, 0.975]) / true
        closed = getattr(closed_form, component)
        record = {"name": name, "cells": cell_count, "component": component}
        record |= {"covered": lower <= 1 <= upper, "width": upper - lower}
        record["width ratio"] = (upper - lower) * true / (closed.upper - closed.lower)
        record |= {"error": (median - 1) ** 2, "closed error": (closed.value / true - 1) ** 2}
        record["flagged"] = "posterior-misses" in codes
        record["closed form covered"] = closed.lower <= true <= closed.upper
        records.append(record)
    if truth.cell_means is not None and cell_count in (300, 1000):
        records[0] |= evaluate_cells(model, draws, truth, np.mean(closed_form.means))
    return records


def evaluate_cells(model, draws, truth, unit):
    table = model.summarize_cells(draws, 0.95)
    means = truth.cell_means / unit
    variances = truth.cell_variances / unit**2
    averages = (model.cells.first + model.cells.second) / 2
    record = {
        "means": np.mean((table[:, 1] <= means) & (means <= table[:, 2])),
        "variances": np.mean((table[:, 4] <= variances) & (variances <= table[:, 5])),
        "cell error": np.mean((table[:, 0] - means) ** 2),
        "average error": np.mean((averages - means) ** 2),
    }
    with suppress(popnoise.DataError):
        grid, curves = model.compute_variance_curve(draws)
        lower, upper = np.quantile(curves, [0.025, 0.975], axis=0)
        # Every simulated variance is a quadratic in the cell's mean.
        true = np.polynomial.Polynomial.fit(means, variances, 2)(grid)
        record["curve"] = np.mean((lower <= true) & (true <= upper))
    return record


def collect_records(pool, kinds, data_set_count):
    jobs = [(*kind, index) for kind in kinds for index in range(data_set_count)]
    results = pool.map(evaluate_data_set, *zip(*jobs, strict=True), chunksize=4)
    return pd.DataFrame([record for records in results for record in records])


def summarize_records(records):
    groups = records.groupby(["name", "cells", "component"], sort=False)
    summary = groups[["width", "width ratio"]].median()
    summary["coverage"] = 100 * groups["covered"].mean()
    summary["closed form's coverage"] = 100 * groups["closed form covered"].mean()
    summary["RMSE ratio"] = np.sqrt(groups["error"].mean() / groups["closed error"].mean())
    return summary


def show_pairs(summary, column, pattern):
    text = (
        summary[column].map(pattern.format).groupby(["name", "cells"], sort=False).agg(" / ".join)
    )
    print(f"\n### {column}, intrinsic / extrinsic\n\n{text.unstack(sort=False).to_markdown()}")


def show_cells(records):
    means = records.dropna(subset="means").groupby("name", sort=False).mean(numeric_only=True)
    table = means[["means", "variances", "curve"]].map("{:.0%}".format)
    table["squared error"] = (means["cell error"] / means["average error"]).round(2)
    print(f"\n### Cells and the noise curve\n\n{table.to_markdown()}", flush=True)


def report_populations(pool, data_set_count):
    kinds = [(name, cell_count) for name in HELD_OUT | TUNING_CELLS for cell_count in CELL_COUNTS]
    records = collect_records(pool, kinds, data_set_count)
    summary = summarize_records(records)
    patterns = {"coverage": "{:.0f}", "closed form's coverage": "{:.0f}"}
    patterns |= {"width ratio": "{:.2f}", "RMSE ratio": "{:.2f}"}
    for column, pattern in patterns.items():
        show_pairs(summary, column, pattern)
    sets = {"held out": HELD_OUT, "tuning cells": TUNING_CELLS}
    sets |= {"light tails": LIGHT_TAILS, "long tails": LONG_TAILS, "real cells": REAL_CELLS}
    for title, names in sets.items():
        by_size = records[records["name"].isin(names)].groupby("cells")
        pooled = by_size[["covered", "closed form covered", "flagged"]].mean()
        pooled["width ratio"] = summary.loc[list(names)].groupby("cells")["width ratio"].mean()
        pooled["RMSE ratio"] = np.sqrt(by_size["error"].sum() / by_size["closed error"].sum())
        print(f"\n### Pooled, {title}\n\n{pooled.T.round(3).to_markdown()}")
    show_cells(records)


def report_designs(pool, data_set_count):
    kinds = [(name, 1000) for name in DESIGNS] + [(name, 100) for name in DETECTOR]
    records = collect_records(pool, kinds, data_set_count)
    summary = summarize_records(records)
    show_pairs(summary, "coverage", "{:.0f}")
    show_pairs(summary, "width", "{:.2f}")
    show_cells(records)


def draw_parameters(model, rng):
    values = {}
    for parameter in model.parameters:
        shape = (1, parameter.size) if parameter.size else (1,)
        scores = rng.normal(parameter.location, parameter.sd, shape)
        transform = {"Normal": np.positive, "LogNormal": np.exp, "HalfNormal": np.abs}
        values[parameter.name] = transform[parameter.family](scores)
    return values


def simulate_observations(model, truth, rng):
    """Return new counts and the true noise, from one gamma factor per category."""
    population = model.compute_population(NUMPY, truth)
    factors = rng.gamma(population.shapes) / population.shapes
    observations = model.likelihood.observations
    weights = population.bin_probabilities * spread_factors(observations, factors)
    moments = weights @ observations.moments.T / weights.sum()
    noise = model.convert_moments(NUMPY, truth, population, moments)

    intensities = (population.expected_counts * factors)[0]
    counts = rng.multinomial(observations.counts.sum(), intensities / intensities.sum())
    bin_counts = counts[observations.bin_categories].astype(float)
    bin_counts[observations.bin_categories < len(observations.blank_counts)] = 0
    observations = replace(observations, counts=counts.astype(float), bin_counts=bin_counts)
    return observations, noise


def compute_ranks(index):
    """Draw parameters from the prior and data from them, and rank each in its posterior."""
    name = RANK_CASES[index % len(RANK_CASES)]
    cells = popnoise.prepare(**get_arguments(CASES[name](300, np.random.default_rng(0))))
    original = MixtureModel.from_cells(cells)
    rng = np.random.default_rng([2030, index])
    truth = draw_parameters(original, rng)
    observations, true_noise = simulate_observations(original, truth, rng)
    likelihood = CellLikelihood.from_grid(cells, original.likelihood.grid)
    likelihood = replace(likelihood, observations=observations)
    model = MixtureModel(cells, likelihood, original.basis)
    if model.clusters is not None:
        clusters = model.clusters
        variances = clusters.compute_contrast_variances(NUMPY, truth).T
        variances = variances + clusters.sampling_variances
        sums = variances * rng.chisquare(clusters.contrast_counts, variances.shape)
        model.clusters = replace(clusters, sums_of_squares=sums)

    draws = sample_chain(model, index)
    draws |= model.compute_deterministics(draws)
    truth |= true_noise
    ranks = {}
    for name in draws.keys() - {parameter.name for parameter in model.groups.parameters}:
        first_elements = draws[name].reshape(DRAW_COUNT, -1)[::RANK_THINNING, 0]
        ranks[name] = np.mean(first_elements < truth[name].flat[0])
    return ranks


def report_ranks(pool, data_set_count):
    ranks = pd.DataFrame(pool.map(compute_ranks, range(8 * data_set_count)))
    p_values = {}
    for name, column in ranks.items():
        counts = np.histogram(column.dropna(), RANK_BIN_COUNT, (-0.005, 1.005))[0]
        p_values[name] = chisquare(counts).pvalue
    print(f"\n### Uniformity of {len(ranks)} ranks\n")
    print(pd.Series(p_values, name="p").round(3).to_markdown())


if __name__ == "__main__":
    parts = {"populations": report_populations, "designs": report_designs, "ranks": report_ranks}
    with ProcessPoolExecutor() as executor:
        for part in sys.argv[2:] or parts:
            parts[part](executor, int([*sys.argv[1:], 40][0]))
