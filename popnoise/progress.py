"""Progress on standard error, so that standard output holds results alone."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 5
PATIENCE = 1  # seconds before a search that may end at once shows itself

_silent = ContextVar("silent", default=False)


@contextmanager
def silenced(silent: bool = True) -> Iterator[None]:
    """Show no progress within this block, if `silent`."""
    token = _silent.set(silent or _silent.get())
    try:
        yield
    finally:
        _silent.reset(token)


@contextmanager
def progress_bars(enabled: bool = True) -> Iterator[Progress]:
    """Bars that vanish when done. A log or a notebook gets a plain line now and then instead.

    Work within the block shows no progress of its own.
    """
    enabled = enabled and not _silent.get()
    terminal, finished = sys.stderr.isatty(), threading.Event()
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True, force_jupyter=False),
        auto_refresh=terminal,  # without a terminal, its thread would not count progress
        transient=True,
        redirect_stdout=False,
        disable=not (enabled and terminal),
    )

    def print_lines() -> None:
        while not finished.wait(SECONDS_BETWEEN_LINES):
            for task in (task for task in bars.tasks if not task.finished):
                count = f"{task.completed:,.0f} of {task.total:,.0f}, " if task.total else ""
                print(f"{task.description}: {count}{task.elapsed or 0:.0f} s", file=sys.stderr)

    if enabled and not terminal:
        threading.Thread(target=print_lines, daemon=True).start()
    try:
        with bars, silenced():
            yield bars
    finally:
        finished.set()


@contextmanager
def search_progress(label: str, enabled: bool) -> Iterator[Callable[[float], None] | None]:
    """Yields a function to be told the gap that remains, or None if nothing is to be shown."""
    if not enabled or _silent.get():
        yield None
        return
    start = time.monotonic()
    with progress_bars() as bars:
        task = bars.add_task(label, total=None, visible=False)
        yield lambda gap: bars.update(
            task, description=f"{label}, gap {gap:.0e}", visible=time.monotonic() - start > PATIENCE
        )
