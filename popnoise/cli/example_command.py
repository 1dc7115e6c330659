"""The command that writes the manual's simulated cells, for an installation without a clone."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from popnoise.cli.common import say
from popnoise.errors import OutputError

CELLS_PER_STRAIN = 400
STRAINS = (("simulated-quiet", 0.01, 2000), ("simulated-noisy", 0.05, 400))
"""The name, the intrinsic noise and the mean of each."""


def new_example(
    path: Annotated[Path, Argument(metavar="CELLS.csv", help="The file to create.")],
) -> None:
    """Write simulated cells of two strains, to try the other commands on."""
    try:
        with path.open("x", encoding="utf-8", newline="") as file:
            file.writelines(_simulate_rows())
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}. Choose another name.") from error
    say(f"Now run: popnoise estimate {shlex.quote(str(path))} --reporters CFP YFP --by strain")


def _simulate_rows() -> list[str]:
    from popnoise.moments.simulation import simulate

    rows = ["strain,CFP,YFP\n"]
    for seed, (strain, intrinsic, mean) in enumerate(STRAINS, start=1):
        cells = simulate(
            CELLS_PER_STRAIN,
            intrinsic=intrinsic,
            extrinsic=0.04,
            mean=mean,
            means="lognormal",
            variance_power=1,
            gain=0.7,
            noise_ratio=0.7,
            seed=seed,
        )
        for first, second in zip(cells.first, cells.second, strict=True):
            rows.append(f"{strain},{first:.1f},{second:.1f}\n")
    return rows
