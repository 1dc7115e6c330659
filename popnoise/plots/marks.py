"""How groups are told apart in a figure: their names, colours and markers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.lines import Line2D

from popnoise.errors import printable
from popnoise.experiment.design import as_number
from popnoise.plots.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Figure
from popnoise.results import Interval

COLOURS = {"intrinsic": RED, "extrinsic": BLUE, "total": GREY}
SERIES = (BLUE, ORANGE, GREEN, RED, PURPLE, GREY)
MARKERS = "osDP"
ORDERED = ListedColormap(colormaps["viridis"](np.linspace(0, 0.88, 256)))  # without pale yellow
MOST_SHADES = 8
"""More numbers than this get a colour bar instead of a legend."""
LONGEST_NAME = 36
LONGEST_SHOWN = 5  # times the largest estimate; an interval that goes further is cut short


class Palette:
    """A look for each value of a label. Numbers get colours in their order."""

    def __init__(self, title: str, names: Sequence[str]) -> None:
        self.title, self.names = title, list(dict.fromkeys(names))
        self.looks: dict[str, dict[str, Any]] = {}
        self.bar: ScalarMappable | None = None
        numbers = [x for x in map(as_number, self.names) if x is not None]
        if len(numbers) == len(self.names) > 2:
            self.names = sorted(self.names, key=float)
            places: Any = np.linspace(0, 1, len(numbers))
            if len(numbers) > MOST_SHADES:
                norm = LogNorm if spaced_by_factors(numbers) else Normalize
                self.bar = ScalarMappable(norm(min(numbers), max(numbers)), ORDERED)
                places = self.bar.norm(np.sort(numbers))
            for name, place in zip(self.names, places, strict=True):
                self.looks[name] = {"color": ORDERED(place), "marker": "o"}
        elif len(self.names) <= len(SERIES) * len(MARKERS):
            for k, name in enumerate(self.names):
                marker, colour = divmod(k, len(SERIES))
                self.looks[name] = {"color": SERIES[colour], "marker": MARKERS[marker]}

    @property
    def tells_apart(self) -> bool:
        return len(self.looks) > 1

    def look(self, name: str, otherwise: str = BLUE) -> dict[str, Any]:
        return self.looks[name] if self.tells_apart else {"color": otherwise, "marker": "o"}

    def explain(self, figure: Figure) -> None:
        """Add the legend or the colour bar, if there is anything to explain."""
        if self.bar:
            bar = figure.colorbar(self.bar, ax=figure.axes, label=short(self.title), format="{x:g}")
            bar.minorticks_off()
        elif self.tells_apart:
            handles = [Line2D([], [], ls="", ms=5, **self.looks[name]) for name in self.names]
            figure.legend(
                handles,
                shortened(self.names),
                title=short(self.title),
                loc="outside right upper",
                **({"fontsize": 7, "labelspacing": 0.2} if len(handles) > 12 else {}),
            )


def spaced_by_factors(numbers: Sequence[float]) -> bool:
    """Whether the numbers, as those of a dilution series, lie more evenly on a log axis."""
    values = np.unique(numbers)
    if values[0] <= 0 or values[-1] < 10 * values[0]:
        return False
    linear, log = (np.diff(x).max() / np.ptp(x) for x in (values, np.log(values)))
    return bool(log < linear)


def ends(intervals: Sequence[Interval[Any]]) -> Any:
    """The values, the lower limits and the upper limits."""
    return np.array([[each.value, each.lower, each.upper] for each in intervals]).T


def short(name: str) -> str:
    """A long name without its middle, since names of files tend to differ at the end."""
    name = printable(" ".join(name.split()))
    return name if len(name) <= LONGEST_NAME else f"{name[:15]}…{name[-20:]}"


def shortened(names: Sequence[str]) -> list[str]:
    """Short names. If that would make two alike, what all of them share goes first."""
    if len(set(map(short, names))) == len(set(names)):
        return list(map(short, names))
    start = _shared(names)
    end = _shared([name[start:][::-1] for name in names])
    return [short("…" * (start > 0) + n[start : len(n) - end] + "…" * (end > 0)) for n in names]


def _shared(names: Sequence[str]) -> int:
    """How many first letters all the names have in common."""
    differ = (k for k, letters in enumerate(zip(*names, strict=False)) if len(set(letters)) > 1)
    return next(differ, min(map(len, names)))
