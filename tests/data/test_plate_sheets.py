"""Sample sheets that identify the files by their wells."""

import flowio
import numpy as np
import pandas as pd
import pytest

from popnoise import DataError, read_groups
from popnoise.errors import BiasError

STRAINS = {"A2": "wt", "A3": "mutant", "B2": "rescue", "B10": "NA"}
WELLS = [f"{row}{column}" for row in "ABCDEFGH" for column in range(1, 13)]


def format_plate_map(name, labels):
    lines = [[name, *map(str, range(1, 13))]]
    for row in "ABCDEFGH":
        lines.append([row, *(labels.get(f"{row}{column}", "") for column in range(1, 13))])
    return "".join(",".join(line) + "\n" for line in lines)


SHEETS = {
    "all wells": "strain,well\n" + "".join(f"{STRAINS.get(x, '')},{x}\n" for x in WELLS),
    "padded wells": "Well,strain\n"
    + "".join(f"{well[0]}{well[1:]:0>2},{strain}\n" for well, strain in STRAINS.items()),
    "rows and columns": "Row,Column,strain\n"
    + "".join(f"{well[0]},{well[1:]},{strain}\n" for well, strain in STRAINS.items()),
    "numbered rows": "Row,Column,strain\n1,2,wt\n1,3,mutant\n2,2,rescue\n2,10,NA\n",
    "map with a symbol for a name": format_plate_map("<>", STRAINS),
    "map with a footnote": format_plate_map("strain", STRAINS) + "Grown at 30 C" + "," * 12,
    "map": format_plate_map("strain", STRAINS),
    "map without a name": "Plate 1\n\n" + format_plate_map("", STRAINS),
    "indented map": "".join(f",{x}\n" for x in format_plate_map("strain", STRAINS).splitlines()),
    "two maps": format_plate_map("dose", dict.fromkeys(STRAINS, "0.5"))
    + "\n"
    + format_plate_map("strain", STRAINS),
}


def write_plate(directory, name_pattern, records_well):
    """Write a file for each well, with 20, 21, … events."""
    directory.mkdir()
    for index, well in enumerate(STRAINS):
        events = np.random.default_rng(index).lognormal(6, 0.3, 2 * (20 + index))
        name = name_pattern.format(well=well, padded=f"{well[0]}{well[1:]:0>2}", index=4 - index)
        metadata = {"WELL ID": well} if records_well else {}
        with (directory / name).open("wb") as stream:
            flowio.create_fcs(stream, events, ["GFP", "RFP"], metadata_dict=metadata)
    return directory


def read_strain_sizes(plate, sheet):
    dataset = read_groups(plate, sample_sheet=sheet, by="strain")
    assert not dataset.failures
    assert "sheet-row-unused" not in [warning.code for warning in dataset.warnings]
    return {group.labels["strain"]: len(group.first) for group in dataset.groups}


EXPECTED_SIZES = {"wt": 20, "mutant": 21, "rescue": 22, "NA": 23}


@pytest.mark.parametrize("sheet", SHEETS)
@pytest.mark.parametrize(
    ("name_pattern", "records_well"),
    [("{well}.fcs", False), ("Specimen_001_{well}_{padded}.fcs", False), ("d{index}.fcs", True)],
)
def test_each_file_gets_the_labels_of_its_well(tmp_path, saved, sheet, name_pattern, records_well):
    plate = write_plate(tmp_path / "plate", name_pattern, records_well)
    assert read_strain_sizes(plate, saved(SHEETS[sheet], "layout.csv")) == EXPECTED_SIZES


def test_plate_map_in_a_worksheet(tmp_path, saved):
    plate = write_plate(tmp_path / "plate", "{padded}.fcs", False)
    layout = pd.read_csv(saved(SHEETS["map"]), index_col=0, keep_default_na=False)
    layout.rename(columns=int).to_excel(tmp_path / "map.xlsx", startrow=2, startcol=1)
    assert read_strain_sizes(plate, tmp_path / "map.xlsx") == EXPECTED_SIZES


def test_two_plates_cannot_share_a_layout_unnoticed(tmp_path, saved):
    plates = [write_plate(tmp_path / name, "x{index}.fcs", True) for name in ("one", "two")]
    with pytest.raises(DataError, match="pair off with one file"):
        read_groups(plates, sample_sheet=saved(SHEETS["map"]))


def test_names_that_contradict_the_recorded_wells_are_refused(tmp_path, saved):
    plate = write_plate(tmp_path / "plate", "D{index}.fcs", True)
    sheet = saved(format_plate_map("strain", {well: f"strain {well}" for well in WELLS}))
    with pytest.raises(DataError, match="named after other wells than they record"):
        read_groups(plate, sample_sheet=sheet)


def test_blank_column_that_names_no_file_is_refused(tmp_path):
    plate = write_plate(tmp_path / "plate", "{well}.fcs", False)
    sheet = pd.DataFrame({"file": list(STRAINS), "blank": "unstaned"})
    with pytest.raises(BiasError, match="names no file"):
        read_groups(plate, sample_sheet=sheet)
    accepted = read_groups(plate, sample_sheet=sheet, accept="blank-is-label")
    flagged = read_groups(plate, sample_sheet=sheet.assign(blank=[True, False, False, False]))
    for dataset in (accepted, flagged):
        assert "blank-is-label" in [warning.code for warning in dataset.warnings]


@pytest.mark.parametrize("name_pattern", ["P1_{well}.fcs", "day3_Well{padded}.fcs"])
def test_well_is_found_beside_other_parts_of_the_file_name(tmp_path, saved, name_pattern):
    plate = write_plate(tmp_path / "plate", name_pattern, records_well=False)
    assert read_strain_sizes(plate, saved(SHEETS["map"], "map.csv")) == EXPECTED_SIZES
