"""Convergence checks. nutpie runs none of its own."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from scipy.special import ndtri

from popnoise.moments.noise import COMPONENTS
from popnoise.remarks import Remark
from popnoise.results import Floats

MOST_R_HAT, LEAST_NOISE_ESS, LEAST_ESS = 1.01, 1000, 400


@dataclass(frozen=True)
class Diagnostics:
    """The worst of each check, over the noise components and the population's parameters."""

    r_hat: float
    ess: float
    """The smallest bulk effective sample size."""
    noise_ess: float
    """The same, over intrinsic, extrinsic and total noise alone."""
    divergences: int
    attempts: int
    """How many runs of the sampler it took."""

    @property
    def faults(self) -> list[str]:
        checks = {
            f"R-hat is {self.r_hat:.3f}, above {MOST_R_HAT}": self.r_hat <= MOST_R_HAT,
            f"the noise has {self.noise_ess:,.0f} effective draws, under {LEAST_NOISE_ESS:,}": (
                self.noise_ess >= LEAST_NOISE_ESS
            ),
            f"a parameter has {self.ess:,.0f} effective draws, under {LEAST_ESS}": (
                self.ess >= LEAST_ESS
            ),
            f"{self.divergences:,} transitions diverged": not self.divergences,
        }
        return [fault for fault, passed in checks.items() if not passed]

    def describe(self) -> Remark:
        if self.faults:
            return Remark("not-converged", attempts=self.attempts, faults=self.faults)
        return Remark("converged-on-retry" if self.attempts > 1 else "converged", **vars(self))


def diagnose(trace: xr.DataTree, attempts: int) -> Diagnostics:
    posterior = trace["posterior"].to_dataset()
    skipped = ("extrinsic_", *COMPONENTS)  # ratios, and the components that come first
    components = [name for name in COMPONENTS if name in posterior]  # one reporter has only total
    names = [*components, *(name for name in posterior if not str(name).startswith(skipped))]
    draws = np.concatenate([np.atleast_3d(posterior[name].to_numpy()) for name in names], axis=2)
    # ArviZ's rank-normalised R-hat and bulk ESS, with the ranks found once for all variables.
    bulk, tails = _normal_scores(draws), _normal_scores(abs(draws - np.median(draws, (0, 1))))
    axes = {"chain_axis": 0, "draw_axis": 1}
    ess = array_stats.ess(bulk, method="mean", **axes)
    r_hat = array_stats.rhat(np.dstack([bulk, tails]), method="split", **axes)
    return Diagnostics(
        r_hat=float(np.max(r_hat)),
        ess=float(np.min(ess)),
        noise_ess=float(np.min(ess[: len(components)])),
        divergences=int(trace["sample_stats/diverging"].sum()),
        attempts=attempts,
    )


def _normal_scores(draws: Floats) -> Floats:
    """Each variable's draws replaced by the normal quantiles of their ranks, after Blom."""
    rows = np.ascontiguousarray(draws.reshape(-1, draws.shape[-1]).T)
    count, scores = rows.shape[1], np.empty_like(rows)
    quantiles = ndtri((np.arange(count) + 5 / 8) / (count + 1 / 4))
    np.put_along_axis(scores, np.argsort(rows), quantiles[None], axis=1)
    scores[np.isnan(rows)] = np.nan
    return scores.T.reshape(draws.shape)
