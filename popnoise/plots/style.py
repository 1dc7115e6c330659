"""What all figures share: colours, fonts and the rule that users' text is never typeset."""

import functools
import textwrap
import threading
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure as MatplotlibFigure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from popnoise.errors import printable

# The Okabe-Ito palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#666666",
)
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
PLAIN_NUMBERS = "{x:,.7g}"
EDITABLE_TEXT: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}
"""TrueType fonts, or plain text, which drawing programs can edit and journals accept."""
# Matplotlib's settings are global: overlapping threads would restore one another's.
_ONE_STYLE_AT_A_TIME = threading.RLock()


class Figure(MatplotlibFigure):
    """A figure that shows itself in Jupyter without pyplot or its global state."""

    def savefig(self, fname: Any, **options: Any) -> None:
        """As in Matplotlib, but the text of a vector file stays editable."""
        # PdfPages embeds its fonts when it closes, so they must follow the user's own settings.
        settings = {} if hasattr(fname, "attach_note") else EDITABLE_TEXT
        with _ONE_STYLE_AT_A_TIME, mpl.rc_context(settings):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        from io import BytesIO

        image = BytesIO()
        self.savefig(image, format="png", dpi=100)
        return image.getvalue()


def styled[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Draw under the house style. Mathtext is off, so a name such as $x$ stays as typed."""

    @functools.wraps(draw)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with _ONE_STYLE_AT_A_TIME, mpl.rc_context(STYLE):
            figure = draw(*args, **kwargs)
            # Matplotlib would print any character that it has no glyph for.
            for text in figure.findobj(Text):
                text.set_text("\n".join(map(printable, text.get_text().split("\n"))))
        return figure

    return wrapper


def captioned(figure: Figure, caption: str) -> Figure:
    """With a line under it, if there is anything to say."""
    if caption:
        lines = textwrap.fill(caption, int(17 * figure.get_figwidth()))
        figure.supxlabel(lines, x=0.99, ha="right", fontsize=7.5, color=GREY)
    return figure


def log_scale(axes: Axes, which: str) -> None:
    """A log axis with plain numbers, as the house style typesets no mathematics."""
    axes.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    if high < 4 * low:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))
    else:
        subs = (1, 2, 3, 5) if high < 12 * low else (1, 2, 5) if high < 200 * low else (1,)
        axis.set_major_locator(LogLocator(subs=subs))
    axis.set_major_formatter(PLAIN_NUMBERS)
    axis.set_minor_locator(NullLocator())
