"""Coverage of the closed form's confidence intervals, on populations with known truth.

POPNOISE_DATA=/path/to/data python benchmarks/calibration.py
"""

import numpy as np
import pandas as pd
from populations import CLUSTERED, HEAVY, ORDINARY, real_samples

import popnoise

REAL = real_samples()
POPULATIONS = ORDINARY | HEAVY | REAL | CLUSTERED
FAMILIES = {
    "Ordinary": [(name, n) for name in ORDINARY for n in (50, 300, 10_000)],
    "Long tails": [(name, n) for name in HEAVY | REAL for n in (100, 1000, 10_000)],
    "Clusters": [(name, 2000) for name in CLUSTERED],
}
COMPONENTS = ("intrinsic", "extrinsic")
CLOSED_FORM_SETS = 1000


def simulated(population, n, index):
    """The truth, and the arguments that analyse it."""
    seed = np.random.default_rng([2027, list(POPULATIONS).index(population), n, index])
    truth = POPULATIONS[population](n, seed)
    cluster = getattr(truth, "cluster", None)
    cells = {"first": truth.first, "second": truth.second, "cluster": cluster}
    if population in REAL:  # the truth is the moments of the recorded values
        cells["saturated"] = "keep"
    return truth, cells


def judged(noise, truth):
    """Each component's estimate and width, over the truth, and whether it covers."""
    record = {"unbounded": np.isinf(noise.total.upper).item()}
    for name in COMPONENTS:
        found, true = getattr(noise, name), float(getattr(truth, name))
        record |= {
            f"{name} covered": found.lower <= true <= found.upper,
            f"{name} width": (found.upper - found.lower) / true,
            f"{name} value": found.value / true,
        }
    return record


def exclude_refusals(records: pd.DataFrame) -> pd.DataFrame:
    """Print how many data sets raised `BiasError`, by code, and return the other records."""
    codes = records.reindex(columns=["refusal"])["refusal"]
    counts = codes.value_counts().to_dict()
    print(f"\nRefused {codes.count():,} of {len(codes):,} data sets: {counts}")
    return records[codes.isna()].drop(columns="refusal", errors="ignore")


def closed_form_records():
    for family in FAMILIES.values():
        for population, n in family:
            for index in range(CLOSED_FORM_SETS):
                truth, cells = simulated(population, n, index)
                record = {"population": population, "n": n}
                try:
                    noise = popnoise.estimate(**cells)
                except popnoise.DataError:  # a mean that is not clearly above zero
                    continue
                except popnoise.BiasError as error:
                    yield record | {"refusal": error.remark.code}
                else:
                    yield record | judged(noise, truth)


def show(title, table):
    print(f"\n### {title}\n\n{table.to_markdown(disable_numparse=True)}")


def show_coverage(method, records):
    cases = records.groupby(["population", "n"])
    shares = 100 * cases[[f"{name} covered" for name in COMPONENTS]].mean()
    widths = cases[[f"{name} width" for name in COMPONENTS]].median()
    pattern = "{:.1f} / {:.1f} ({:.2f} / {:.2f})"
    text = shares.join(widths).apply(lambda row: pattern.format(*row).replace("inf", "∞"), axis=1)
    for family, kinds in FAMILIES.items():
        names = list(dict.fromkeys(name for name, _ in kinds))
        show(f"{method}, {family.lower()}", text.reindex(kinds, fill_value="").unstack().loc[names])
        own = shares.reindex(kinds)
        print(f"\nOverall {own.mean(axis=None):.1f}%, least {own.min(axis=None):.1f}%.")
    unbounded = cases["unbounded"].mean()
    show("No upper limit", unbounded[unbounded >= 0.01].map("{:.0%}".format))


if __name__ == "__main__":
    closed_form = pd.DataFrame(closed_form_records()).set_index(["population", "n"])
    show_coverage("Closed form", exclude_refusals(closed_form).astype(float).reset_index())
