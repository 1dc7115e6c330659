"""Write a set of result files into a folder without losing what is already there."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from popnoise.errors import OutputError
from popnoise.spelling import option
from popnoise.staging import staging

INCOMPLETE_MESSAGE = (
    "popnoise was interrupted while it wrote to this directory, so the results are incomplete. "
    "Run the command again to replace them."
)


def _manifest(folder: Path, kind: str) -> Path:
    return folder / f".popnoise-{kind}.json"


def _get_marker_path(output_directory: Path, kind: str) -> Path:
    """Return the path of a visible file that exists only while the results are incomplete."""
    return output_directory / f"INCOMPLETE-{kind}.json"


def _get_fingerprint(path: Path) -> str:
    """Return the name, size and modification time, none of which a move changes."""
    status = path.lstat()
    return f"{path.name} {status.st_size} {status.st_mtime_ns}"


def _read_marker(output_directory: Path, kind: str) -> set[str] | None:
    """Return the fingerprints of an interrupted run's old and new files, or None if unmarked."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return set(json.loads(_get_marker_path(output_directory, kind).read_bytes())["files"])
    return None


def _listed(folder: Path, kind: str) -> set[str]:
    """The files that an earlier run wrote. A damaged list vouches for none."""
    fingerprints = _read_marker(folder, kind)
    if fingerprints is not None:
        # Names do not suffice: the user may since have created a file that the run never reached.
        names = {fingerprint.rsplit(" ", 2)[0] for fingerprint in fingerprints}
        paths = [path for path in folder.iterdir() if path.name in names]
        return {path.name for path in paths if _get_fingerprint(path) in fingerprints}
    with suppress(OSError, ValueError):
        if isinstance(listed := json.loads(_manifest(folder, kind).read_bytes()), list):
            return set(map(str, listed))
    return set()


def require_free(folder: Path, kind: str, overwrite: bool, names: Iterable[str] = ()) -> None:
    """Refuse a folder that holds earlier results, or any of `names`. Call it before long work."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if nearest != folder and folder.suffix.lower() in (".json", ".csv"):
        raise OutputError(f"{folder.name} names a file, but these results fill a folder.")
    if not nearest.is_dir():
        raise OutputError(f"{nearest} is a file. Results need a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise OutputError(f"Cannot write to {nearest}: permission denied. Choose another folder.")
    is_incomplete = _read_marker(folder, kind) is not None
    if not is_incomplete:
        names = [*names, _get_marker_path(folder, kind).name]
    if not overwrite and not is_incomplete and os.path.lexists(_manifest(folder, kind)):
        raise OutputError(
            f"{folder} already holds earlier results. Choose another folder, or pass "
            f"{option('--overwrite')}."
        )
    listed = _listed(folder, kind)
    if taken := [name for name in names if name not in listed and os.path.lexists(folder / name)]:
        raise OutputError(
            f"{folder} already holds {', '.join(taken[:5])}, which no earlier run wrote, so it is "
            "never replaced. Choose another folder, or move it."
        )


@contextmanager
def staged(folder: Path, kind: str, overwrite: bool, inputs: Sequence[Path]) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` once all of them are written.

    A manifest lists them, so that overwriting removes the earlier run's files and no others.
    The `inputs` stay, even if that run wrote them. Files that an interrupted run left are replaced
    even without `overwrite`.
    """
    require_free(folder, kind, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with staging(folder) as stage:
            yield stage
            names = {file.name for file in stage.iterdir()}
            require_free(folder, kind, overwrite, sorted(names))
            listed, read = _listed(folder, kind), set(map(_identity, inputs))
            earlier = {file.name for file in folder.iterdir() if file.name in listed}
            protected = {name for name in earlier if _identity(folder / name) in read - {None}}
            if clash := sorted(protected & names):
                raise OutputError(
                    f"{folder / clash[0]} is an input, so it stays. Choose another folder."
                )
            _replace_results(stage, folder, kind, earlier - protected)
    except OSError as error:
        raise OutputError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def _replace_results(stage: Path, output_directory: Path, kind: str, old_names: set[str]) -> None:
    """Replace the files `old_names` with those in `stage`.

    No file system replaces several files atomically. So a marker exists from before the first
    change until after the last, and every old file is removed before any new one arrives.
    """
    old_paths = [output_directory / name for name in sorted(old_names)]
    new_paths = sorted(stage.iterdir())
    marker_path = _get_marker_path(output_directory, kind)
    fingerprints = [_get_fingerprint(path) for path in old_paths + new_paths]
    _write_json(stage, marker_path, {"message": INCOMPLETE_MESSAGE, "files": fingerprints})
    for path in old_paths:
        path.unlink()
    for path in new_paths:
        path.replace(output_directory / path.name)
    _write_json(stage, _manifest(output_directory, kind), [path.name for path in new_paths])
    marker_path.unlink()


def _write_json(stage: Path, path: Path, document: object) -> None:
    """Write `path` atomically, by way of `stage`."""
    staged_path = stage / path.name
    staged_path.write_text(json.dumps(document, indent=2))
    staged_path.replace(path)


def _identity(path: Path) -> tuple[int, int] | None:
    """What a file has in common with every link to it."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None
