"""The sample sheet: a row of labels for each file."""

import os
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from popnoise.bias import require_accepted
from popnoise.data.containers import PACKED_SUFFIXES
from popnoise.data.files import FORMATS, open_table
from popnoise.data.gates import parse_gates
from popnoise.data.plates import find_well_names, list_wells
from popnoise.data.sources import SampleFile, full_path
from popnoise.data.table import fold
from popnoise.data.values import Label
from popnoise.errors import DataError
from popnoise.options import Reading
from popnoise.remarks import Remark
from popnoise.results import Source

type FileMatch = tuple[str, list[list[int]]]
"""The column that names the files, and for each file the rows that name it."""

BLANK_COLUMNS = ("blank", "background")
FLAG_VALUES = ("true", "false", "yes", "no", "y", "n", "x", "0", "1", "na")


def apply_sheet(
    samples: Sequence[SampleFile], sheet: Source, reading: Reading
) -> tuple[list[SampleFile], list[Remark], Callable[[object], dict[str, Label | None]]]:
    """The samples with their row's labels and blank, warnings, and a way to label any other file.

    A column that the cells are split by takes that spelling. Other inputs may have rows too.
    """
    spellings, others = reading.splits, reading.other_files
    endings = [_endings(sample.source) for sample in samples]
    known = {ending for each in endings for ending in each if not ending.isdecimal()}
    table = open_table(sheet, None, reading.decimal, lambda text: fold(text) in known)
    table = list_wells(table, spellings)
    columns = table.read((), table.columns)
    cells = {name: [x.values[code] for code in x.codes] for name, x in columns.labels.items()}
    key, matched_rows = _match_files(endings, cells, table.source)
    uses_wells = False
    if not all(matched_rows) or "well" in fold(key):
        wells = [find_well_names(each.source) or _endings(each.source) for each in samples]
        by_well = _match_files(wells, cells, table.source)
        uses_wells = _prefers_wells((key, matched_rows), by_well, cells, table.source)
        if uses_wells:
            (key, matched_rows), endings = by_well, wells
    if not any(matched_rows):
        raise DataError(
            f"No column of the sample sheet {table.source} names the files or their wells. "
            f"Add a column 'file' with names such as {samples[0].name!r}."
        )
    if any(a and not b for a, b in zip(_rows_naming(endings, [key]), matched_rows, strict=True)):
        raise DataError(f"The sample sheet {table.source} starts with {key!r}. Add a header row.")
    entries = cells[key]
    if not any(key in table.matches(name) for name in spellings):
        del cells[key]
    uses = Counter(row for rows in matched_rows for row in rows)
    blanks = _blanks(cells, samples, sheet, table.source) or [None] * len(entries)
    aside = {full_path(blank) for blank in blanks if blank}
    spelt = {column: name for name in spellings for column in table.matches(name)[:1]}
    filled = [c for c, x in cells.items() if c == spelt.get(c) or any(v is not None for v in x)]
    labelled = []
    for sample, rows in zip(samples, matched_rows, strict=True):
        labels: dict[str, Label | None] = {"file": sample.name}
        if len(rows) > 1 or any(uses[row] > 1 for row in rows):
            raise DataError(
                f"Row {columns.rows[rows[-1]]} of {table.source} ({entries[rows[-1]]!r}) does not "
                "pair off with one file. List each file once, with its folder if names repeat."
            )
        for name in filled if rows else ():
            labels.setdefault(spelt.get(name, name), cells[name][rows[0]])
        problem = f"{sample.name} is not in the sample sheet {table.source}. Add a row for it."
        if not aside or full_path(sample.source) not in aside:
            blank = blanks[rows[0]] if rows else None
            labelled.append(
                replace(sample, labels=labels, problem=None if rows else problem, blank=blank)
            )

    def rows_of(file: object) -> list[int]:
        names = _endings(file)
        if uses_wells:
            names = find_well_names(file) or names
        return _rows_naming([names], entries)[0]

    def labels_of(file: object) -> dict[str, Label | None]:
        own = {spelt.get(name, name): cells[name][row] for row in rows_of(file) for name in filled}
        return {name: label for name, label in own.items() if label is not None}

    spoken_for = {*uses, *(row for file in (*others, *aside) for row in rows_of(file))}
    unused_rows = _find_labelled_rows(cells, key, len(entries)) - spoken_for
    unused = [entries[row] for row in sorted(unused_rows) if entries[row] is not None]
    warnings = [Remark("sheet-row-unused", entry=entry) for entry in unused]
    warnings += [
        _check_blank_label(name, cells[name], reading) for name in filled if fold(name) == "blank"
    ]
    return labelled, warnings, labels_of


def _check_blank_label(column: str, labels: Sequence[Label | None], reading: Reading) -> Remark:
    """Refuse a column `blank` whose entries were meant as files, unless a blank is given."""
    remark = Remark("blank-is-label", column=column)
    used = [*reading.splits, *(gate.column for gate in parse_gates(reading.keep or ()))]
    is_flag = all(fold(str(label)) in FLAG_VALUES for label in labels if label is not None)
    if is_flag or fold(column) in map(fold, used) or reading.background is not None:
        return remark
    return require_accepted(remark, reading.accept)


def _blanks(
    cells: dict[str, list[Label | None]], samples: Sequence[SampleFile], sheet: Source, source: str
) -> list[Path | None]:
    """Each row's blank, from a column that names files. That column is then no label."""
    folders = [full_path(s.source).parent for s in samples if isinstance(s.source, Path)]
    if isinstance(sheet, str | os.PathLike):
        folders.insert(0, full_path(sheet).parent)

    def located(entry: Label | None) -> Path | None:
        name = str(entry).replace("\\", "/")
        listed = [s.source for s in samples if fold(name) in _endings(s.source)]
        beside = [folder / name for folder in dict.fromkeys(folders)]
        paths = [p for p in (listed if len(listed) == 1 else beside) if isinstance(p, Path)]
        return next(filter(None, map(_file_meant, paths)), None)

    for column in [name for name in cells if fold(name) in BLANK_COLUMNS]:
        found = {entry: located(entry) for entry in set(cells[column]) - {None, "NA"}}
        # A genetic background is a label, even where a strain's file is named after it.
        files = any(PurePosixPath(str(entry)).suffix.lower() in FORMATS for entry in found)
        if not files and not (fold(column) == "blank" and any(found.values())):
            continue
        if absent := [entry for entry, path in found.items() if not path]:
            raise DataError(f"The blank {absent[0]!r} of the sample sheet {source} was not found.")
        return [found.get(entry) for entry in cells.pop(column)]
    return []


def _file_meant(path: Path) -> Path | None:
    """The file itself, or the only one beside it that differs in its extension or letter case."""
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return path
    near = (p for p in path.parent.glob("*") if fold(path.name) in _endings(p))
    files = list(filter(os.path.isfile, near))
    return files[0] if len(files) == 1 else None


def _find_labelled_rows(
    cells: Mapping[str, list[Label | None]], key: str, row_count: int
) -> set[int]:
    """Return the rows that have a label, or all if none has. A layout lists empty wells too."""
    columns = [values for name, values in cells.items() if name != key]
    rows = {row for values in columns for row, label in enumerate(values) if label is not None}
    return rows or set(range(row_count))


def _prefers_wells(
    by_name: FileMatch, by_well: FileMatch, cells: Mapping[str, list[Label | None]], source: str
) -> bool:
    """Return whether the files' wells give labels to more of them than their names do."""

    def keep_labelled(key: str, matched_rows: list[list[int]]) -> list[set[int]]:
        labelled = _find_labelled_rows(cells, key, len(cells[key]))
        return [labelled.intersection(rows) for rows in matched_rows]

    name_rows, well_rows = keep_labelled(*by_name), keep_labelled(*by_well)
    name_count, well_count = (len(set().union(*rows)) for rows in (name_rows, well_rows))
    if not any(a and b and a != b for a, b in zip(name_rows, well_rows, strict=True)):
        return well_count > name_count
    if by_name[0] == by_well[0] and well_count >= name_count:
        raise DataError(
            f"The files are named after other wells than they record, so the column {by_name[0]!r} "
            f"of {source} is ambiguous. Add a column 'file' with their names."
        )
    return False


def _match_files(
    endings: Sequence[set[str]], cells: Mapping[str, list[Label | None]], source: str
) -> FileMatch:
    fits = {name: _rows_naming(endings, values) for name, values in cells.items()}
    key = _column_of_files(fits, cells, source)
    return key, fits[key]


def _column_of_files(
    fits: Mapping[str, list[list[int]]], cells: Mapping[str, list[Label | None]], source: str
) -> str:
    """The column that names the files. A running number can name 1.csv, 2.csv, … by accident."""

    def claim(name: str) -> tuple[bool, bool, int]:
        entries = [cells[name][rows[0]] for rows in fits[name] if rows]
        extensions = any(PurePosixPath(str(x)).suffix[1:2].isalpha() for x in entries)
        return extensions, bool(entries) and "file" in fold(name), len(entries)

    claims = {name: claim(name) for name in fits}
    key = max(claims, key=claims.__getitem__)
    for rival, (*signs, count) in claims.items():
        differs = any(a and b and a != b for a, b in zip(fits[key], fits[rival], strict=True))
        if differs and (*signs,) == claims[key][:2] and 2 * count > claims[key][2]:
            raise DataError(
                f"In {source}, both {key!r} and {rival!r} could name the files, and they "
                "disagree. Call the right one 'file'."
            )
    return key


def _endings(file: object) -> set[str]:
    """Every end of the file's path, with or without its extensions."""
    if not isinstance(file, str | os.PathLike | zipfile.Path):
        return set()
    forms = [PurePosixPath(fold(full_path(file).as_posix()))]
    for _ in range(2 if forms[0].suffix in PACKED_SUFFIXES else 1):
        forms.append(forms[-1].with_suffix(""))
    endings = {
        "/".join(form.parts[-depth:]).replace("//", "/")
        for form in forms
        for depth in range(1, len(form.parts) + 1)
    }
    if forms[-1].name.isdecimal():  # the sheet's 001 has been read as a number
        endings.add(str(int(forms[-1].name)))
    return endings


def _rows_naming(files: Sequence[set[str]], entries: Sequence[Label | None]) -> list[list[int]]:
    """For each file's `_endings`, the entries that give one of them."""
    rows = defaultdict(list)
    for row, entry in enumerate(entries):
        if entry is not None:
            rows[fold(str(entry).replace("\\", "/").removeprefix("./"))].append(row)
    return [sorted(row for ending in endings for row in rows.get(ending, ())) for endings in files]
