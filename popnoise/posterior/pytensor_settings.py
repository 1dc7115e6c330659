"""The PyTensor settings under which every model is built and compiled, whatever the user's are."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pytensor

_PYTENSOR_LOCK = threading.RLock()  # PyTensor is not thread-safe, and its settings are global


@contextmanager
def override_pytensor_settings() -> Iterator[None]:
    """Use double precision and none of PyTensor's disk caches, and restore the settings on exit.

    PyTensor loads cached C modules and Numba functions without a checksum, so a corrupt file
    crashes the process. Cached Numba functions also round differently from newly compiled ones.
    """
    settings = {"floatX": "float64", "cxx": "", "numba__cache": False, "numba__fastmath": True}
    # Its default is read from cxx on first use, and would otherwise stay False afterwards.
    settings["DebugMode__check_c"] = False
    with _PYTENSOR_LOCK, pytensor.config.change_flags(**settings):
        yield
