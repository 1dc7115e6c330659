"""A hidden folder to write in, so that files reach their place whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from popnoise.errors import OutputError

PREFIX, LETTERS = ".writing-", 8


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """An empty folder inside `folder`. Any that a killed run left there are cleared first."""
    pattern = PREFIX + "[a-z0-9_]" * LETTERS
    locked_paths = {path.with_suffix("") for path in folder.glob(f"{pattern}.lock")}
    for left in locked_paths.union(folder.glob(pattern)):
        with suppress(OSError), _owning(left):  # the lock is refused while its run is alive
            pass
    with _owning(stage := folder / (PREFIX + secrets.token_hex(LETTERS // 2))):
        stage.mkdir()
        yield stage


@contextmanager
def _owning(stage: Path) -> Iterator[None]:
    from filelock import FileLock

    path = stage.with_name(f"{stage.name}.lock")
    lock = FileLock(path, blocking=False)
    lock.acquire()
    try:
        yield
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        lock.release()
        path.unlink(missing_ok=True)


@contextmanager
def staged_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Where to write a file that will then take the place `path`."""
    if os.path.lexists(path) and not overwrite:
        raise OutputError(f"{path} exists. Choose another name, or pass overwrite=True.")
    try:
        with staging(path.parent) as stage:
            yield stage / path.name
            (stage / path.name).replace(path)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
