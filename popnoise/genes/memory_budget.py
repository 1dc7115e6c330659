"""Refuse work that cannot fit in memory before it starts."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from popnoise.errors import DataError

MIN_CHECKED_BYTES = 2**24
REMEDY = (
    "Analyse fewer genes, cells or groups at a time, or use a machine with more memory. "
    "An .h5ad file needs the least, since it is read in blocks."
)


def get_available_bytes() -> int:
    """Return how much more this process can allocate, given physical memory and `ulimit -v`."""
    process = psutil.Process()
    usage = process.memory_info()
    available = psutil.virtual_memory().total - usage.rss
    if hasattr(psutil, "RLIMIT_AS"):
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            available = min(available, limit - usage.vms)
    return max(available, 0)


def require_memory(byte_count: float, task: str) -> None:
    """Raise `DataError` unless `byte_count` more bytes can be allocated for `task`."""
    if byte_count < MIN_CHECKED_BYTES:
        return
    available = get_available_bytes()
    if byte_count > available:
        raise DataError(
            f"{task} needs about {byte_count / 1e9:,.2f} GB of memory, and "
            f"{available / 1e9:,.2f} GB is available. {REMEDY}"
        )


@contextmanager
def translate_memory_error() -> Iterator[None]:
    """Raise `DataError` for an allocation failure that no size estimate predicted."""
    try:
        yield
    except MemoryError:
        raise DataError(f"There is not enough memory for these counts. {REMEDY}") from None
