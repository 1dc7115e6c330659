"""FCS 2.0 to 3.2. Every repair for what instruments really write is in this folder."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa

from popnoise.data.formats.fcs.channels import channels_of
from popnoise.data.formats.fcs.events import event_bytes
from popnoise.data.formats.fcs.matrix import spillover_of
from popnoise.data.formats.fcs.segments import DataSet, data_sets, to_number
from popnoise.data.table import Block, Table, distinct_names
from popnoise.data.values import to_arrow
from popnoise.errors import DataError
from popnoise.remarks import Remark

_WELL_KEYWORDS = ("$WELLID", "$LOCATIONID", "WELL ID", "GTI$WELL", "$SMNO")


def open_fcs(data: bytes, source: str) -> dict[str, Table]:
    """A table for each data set, named by its well or else by its position."""
    sets: list[tuple[DataSet, list[Remark]]] = []
    for found in data_sets(data):
        if sets and _is_copy(found, sets[-1][0], source):
            sets[-1][1].append(Remark("repeated-events"))
        else:
            sets.append((found, []))
    if len(sets) == 1:
        return {"": _table(*sets[0], source)}
    return {
        name: _table(found, notes, f"{source} ({name})")
        for name, (found, notes) in zip(_names([found for found, _ in sets]), sets, strict=True)
    }


def _is_copy(later: DataSet, earlier: DataSet, source: str) -> bool:
    """Beckman Coulter's LMD files repeat their FCS 2.0 events in FCS 3 form."""
    if earlier.version != "2.0" and not source.casefold().endswith(".lmd"):
        return False
    return later.version > earlier.version and later.offset("$TOT") == earlier.offset("$TOT")


def _names(sets: Sequence[DataSet]) -> list[str]:
    for keyword in (*_WELL_KEYWORDS, "$SRC"):
        names = [found.keywords.get(keyword, "") for found in sets]
        if all(names) and len(set(names)) == len(names):
            return names
    return [f"data set {number}" for number in range(1, len(sets) + 1)]


def _table(found: DataSet, notes: list[Remark], source: str) -> Table:
    channels = channels_of(found)
    columns, aliases = distinct_names([channel.name for channel in channels])
    by_name = dict(zip(columns, channels, strict=True))
    for name, channel in by_name.items():
        aliases[name].append(channel.text("S"))
    edges = [0, *accumulate(channel.width for channel in channels)]

    def fetch(names: Collection[str], _: Collection[str]) -> Block:
        if not len(events := event_bytes(found, edges[-1])):
            raise DataError(f"{source} holds no events.")
        block = {}
        for name in names:
            channel = by_name[name]
            stored = events[:, edges[channel.number - 1] : edges[channel.number]]
            block[name] = pa.chunked_array([to_arrow(channel.values(stored, source, notes))])
        return np.arange(1, len(events) + 1), block

    if any(re.fullmatch(r"\$DFC\d+TO\d+", key) and found.number(key) for key in found.keywords):
        notes.append(Remark("compensated-by-cytometer"))
    return Table(
        source,
        columns,
        columns,
        fetch,
        aliases=aliases,
        may_summarise=False,
        limits={name: channel.limits for name, channel in by_name.items()},
        voltages={n: volts for n, c in by_name.items() if (volts := to_number(c.text("V")))},
        spillover=partial(spillover_of, found, columns, source),
        notes=notes,
        well=next(filter(None, map(found.keywords.get, _WELL_KEYWORDS)), None),
        units={name: _time_unit(found, name) for name in columns if "time" in name.casefold()},
    )


def _time_unit(found: DataSet, column: str) -> Remark:
    step = found.number("$TIMESTEP")
    return Remark("time-in-ticks" if step else "time-unit-unknown", column=column, seconds=step)
