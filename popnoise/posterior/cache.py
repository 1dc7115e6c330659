"""Where compiled code is kept if the home folder cannot be written. Import it before PyTensor."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
    return os.access(folder, os.W_OK)


_flags = os.environ.get("PYTENSOR_FLAGS", "")
if os.name == "posix" and "compiledir" not in _flags:
    _home = Path(os.path.expanduser("~"))  # noqa: PTH111, since Path.home() raises without one
    if not (_home / ".pytensorrc").is_file() and not _is_writable(_home / ".pytensor"):
        _folder = tempfile.mkdtemp(prefix="popnoise-")
        atexit.register(shutil.rmtree, _folder, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={_folder},{_flags}".rstrip(",")
