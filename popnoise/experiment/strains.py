"""From the files of a one-copy and a two-copy strain to the noise of one copy."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from popnoise.bias import require_accepted
from popnoise.data.signals import read_strains
from popnoise.errors import OptionError
from popnoise.moments.copies import CopyNoise, estimate_copies
from popnoise.options import Reading
from popnoise.remarks import Remark

SATURATION_CODES = ("few-saturated", "many-saturated")


def copies_from_files(
    files: Sequence[Path], columns: Sequence[str], *, scaled: bool, level: float, reading: Reading
) -> CopyNoise:
    """Estimate one copy's noise from two files, or from two columns of one file."""
    strains = [(files[0], columns[0]), (files[-1], columns[-1])]
    if max(len(files), len(columns)) > 2 or strains[0] == strains[1]:
        raise OptionError(
            "The two strains need two files with one --column, or one file with --column twice."
        )
    dataset = read_strains(strains, reading)
    notes, warnings = list(dataset.notes), list(dataset.warnings)
    for warning in warnings:
        if warning.code == "voltages-vary" and not scaled:  # only scaling cancels the gain
            require_accepted(warning, reading.accept)
    one_copy, two_copy = (group.first for group in dataset.groups)
    # The reader has applied the user's choice on saturation, before compensation.
    noise = estimate_copies(
        one_copy, two_copy, scaled=scaled, level=level, saturated="keep", accept=reading.accept
    )
    noise = replace(
        noise, notes=_drop_saturation(noise.notes), warnings=_drop_saturation(noise.warnings)
    )
    left_out = Counter(dataset.left_out) + Counter(noise.left_out)
    for group, (file, column) in zip(dataset.groups, strains, strict=True):
        subject = f"{column} of {file.name}"
        notes += [note.about(subject) for note in group.notes]
        warnings += [warning.about(subject) for warning in group.warnings]
        left_out.update(group.left_out)
    return replace(
        noise,
        left_out=dict(left_out),
        notes=(*notes, *noise.notes),
        warnings=(*warnings, *noise.warnings),
    )


def _drop_saturation(remarks: Sequence[Remark]) -> tuple[Remark, ...]:
    return tuple(remark for remark in remarks if remark.code not in SATURATION_CODES)
