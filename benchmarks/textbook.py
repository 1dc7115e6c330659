"""The baseline: the hierarchical model as a textbook would write it, two latents for each cell.

As a script: python benchmarks/textbook.py FILE FIRST SECOND
"""

import sys

import arviz as az
import nutpie
import pandas as pd
import pymc as pm


def model(first, second):
    first, second = first / first.mean(), second / second.mean()
    with pm.Model() as textbook:
        mean, mean_sd = pm.Normal("mean", 1, 0.5), pm.HalfNormal("mean_sd", 1)
        log_variance, spread = pm.Normal("log_variance", -4, 2), pm.HalfNormal("spread", 1)
        cell_mean = mean + mean_sd * pm.Normal("mean_score", size=len(first))
        score = pm.Normal("variance_score", size=len(first))
        cell_sd = pm.math.exp((log_variance + spread * score) / 2)
        pm.Normal("first", cell_mean, cell_sd, observed=first)
        pm.Normal("second", cell_mean, cell_sd, observed=second)
        pm.Deterministic("intrinsic", pm.math.exp(log_variance + spread**2 / 2) / mean**2)
        pm.Deterministic("extrinsic", mean_sd**2 / mean**2)
    return textbook


def compiled(first, second):
    return nutpie.compile_pymc_model(model(first, second))


def sample(compiled_model, seed=1):
    settings = {"chains": 2, "tune": 1000, "draws": 1000, "save_warmup": False}
    return nutpie.sample(compiled_model, seed=seed, progress_bar=False, **settings)


def ess(trace):
    """The smaller bulk effective sample size of the two components."""
    found = az.ess(trace, var_names=["intrinsic", "extrinsic"])
    return min(float(found["intrinsic"]), float(found["extrinsic"]))


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    trace = sample(compiled(*(table[name].to_numpy() for name in sys.argv[2:4])))
    print(az.summary(trace, var_names=["intrinsic", "extrinsic"]))
