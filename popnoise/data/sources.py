"""Which files an experiment has, and what each is called."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from popnoise.data.containers import PACKED_SUFFIXES, STANDARD_INPUT, File, archived, is_litter
from popnoise.data.files import FORMATS, SIGNATURES
from popnoise.data.values import Label, natural_order
from popnoise.errors import DataError
from popnoise.remarks import Remark
from popnoise.results import FilePath, Source
from popnoise.spelling import option

MOST_FILES = 50_000


@dataclass(frozen=True)
class SampleFile:
    source: Source | File
    name: str
    labels: dict[str, Label | None]
    problem: str | None = None
    blank: Path | None = None
    """Its own, from the sample sheet."""


def list_samples(
    sources: Source | Iterable[FilePath], others: Iterable[object]
) -> tuple[list[SampleFile], list[Remark]]:
    """The files in `sources`, less the `others` (blank, sheet, matrix), and any warning."""
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    elif (
        hasattr(sources, "shape")
        or isinstance(sources, Mapping)
        or not isinstance(sources, Iterable)
    ):
        return [SampleFile(sources, "DataFrame", {})], []  # type: ignore[arg-type]
    given = list(sources)
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise DataError("Expected a file, a folder, a list of these, or one pandas DataFrame.")
    _require_few(given)
    paths = [Path(path).expanduser() for path in given]
    if len(paths) == 1 and not paths[0].is_dir() and len(archived(paths[0])) < 2:
        return [SampleFile(paths[0], paths[0].name, {})], []
    # A path that is absent is a slip, not one bad sample.
    if absent := [path for path in paths if path != STANDARD_INPUT and not path.exists()]:
        raise DataError(
            f"There is no file or folder {absent[0]}. Check the path. If it is a value for "
            f"{option('--by')} or {option('--keep')}, repeat the option before each value."
        )
    aside = {Path(p).expanduser().resolve() for p in others if isinstance(p, str | os.PathLike)}
    files: dict[Path, File] = {}
    passed_over: list[str] = []
    for path in paths:
        for file, wanted in _offered(path):
            identity = file.resolve() if isinstance(file, Path) else full_path(file)
            if identity not in aside and wanted:
                files.setdefault(identity, file)
            elif identity not in aside:
                passed_over.append(file.name + ("/" if file.is_dir() else ""))
        _require_few(files)
    if not files:
        raise DataError(
            f"No sample files in {', '.join(map(str, paths))}. Expected names that end in "
            f"{', '.join(FORMATS)}; subfolders are not searched."
        )
    named = zip(_short_names(list(files.values())), files.values(), strict=True)
    samples = [SampleFile(file, name, {"file": name}) for name, file in named]
    warning = Remark("files-not-read", count=len(passed_over), names=passed_over)
    return samples, [warning] if passed_over else []


def _require_few(files: Sequence[object] | Mapping[Path, File]) -> None:
    if len(files) > MOST_FILES:
        raise DataError(
            f"There are {len(files):,} files, and the limit is {MOST_FILES:,}. Split them up."
        )


def _offered(path: Path) -> list[tuple[File, bool]]:
    """A path's files, each with whether it may hold cells. An archive counts as a folder."""
    try:
        inside: list[File] = list(path.iterdir()) if path.is_dir() else list(archived(path))
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror}.") from None
    if not inside and not path.is_dir():
        return [(path, True)]
    _require_few(inside)
    offered: list[tuple[File, bool]] = []
    for file in sorted(inside, key=lambda file: natural_order([file.name])):
        if isinstance(file, Path) and len(archived(file)) > 1:
            offered += _offered(file)
        elif not is_litter(file.name):
            offered.append((file, _may_hold_cells(file)))
    return offered


def _may_hold_cells(file: File) -> bool:
    if file.name.startswith(".") or file.is_dir() or (file.exists() and not file.is_file()):
        return False
    if file.suffix.lower() in (*FORMATS, *PACKED_SUFFIXES):
        return True
    try:  # CellQuest calls its files Data.001, Data.002 and so on
        with file.open("rb") as stream:
            return bool(SIGNATURES["FCS"].match(stream.read(8)))
    except OSError:
        return False


def full_path(file: object) -> Path:
    """The absolute path. That of a file in an archive runs through the archive."""
    return Path(os.path.normpath(Path(str(file)).expanduser().absolute()))


def _short_names(files: Sequence[File]) -> list[str]:
    """File names, with as many folders as it takes to tell them apart."""
    parts = [full_path(file).parts for file in files]
    for depth in range(1, max(map(len, parts)) + 1):
        names = ["/".join(path[-depth:]) for path in parts]
        if len(set(names)) == len(names):
            break
    return names
