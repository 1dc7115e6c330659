"""Remarks are codes with values, and messages name options as the user would write them."""

import json
import pickle
import re
from pathlib import Path

import pandas as pd
import pytest

import popnoise
from popnoise.experiment.groups import digest
from popnoise.options import NORMALIZATIONS
from popnoise.remarks import Remark, records, restored, templates
from popnoise.results import plain
from popnoise.spelling import as_flags, option

SOURCE = "".join(path.read_text("utf-8") for path in Path(popnoise.__file__).parent.rglob("*.py"))
DRAWN = popnoise.simulate(10, seed=1)


def test_the_codes_in_use_are_those_that_have_words():
    assert set(re.findall(r'Remark\(\s*"([a-z-]+)"', SOURCE)) - {"stored"} <= set(templates())
    unused = {code for code in templates() if f'"{code}"' not in SOURCE}
    assert unused == {f"normalize-{name}" for name in NORMALIZATIONS}


def test_json_carries_the_codes_beside_the_sentences():
    noise = popnoise.estimate(DRAWN.first, DRAWN.second)
    document = json.loads(json.dumps(noise.to_dict()))
    few = next(each for each in document["remarks"] if each["code"] == "few-cells")
    assert (few["kind"], few["values"]) == ("warning", {"cells": 10})
    assert [each["text"] for each in document["remarks"]] == [*noise.warnings, *noise.notes]
    for copy in (restored(document)["warnings"], pickle.loads(pickle.dumps(noise)).warnings):
        assert [(w, w.code) for w in copy] == [(w, w.code) for w in noise.warnings]


def test_remarks_within_remarks_come_back_as_they_were():
    note = popnoise.estimate(DRAWN.first, DRAWN.second).notes[-1]
    stored = json.loads(json.dumps(plain(records([note], []))))
    (sizes,) = restored(stored)["notes"][0].values.values()
    assert (sizes.code, sizes.values["ratio"]) == ("spreads", note.values["sizes"].values["ratio"])


def test_options_are_keywords_in_python_and_flags_in_a_command():
    flags = ["--sample-sheet", "--saturated drop", "--no-compensate", "--reporters A B"]
    keywords = ["sample_sheet=", "saturated='drop'", "compensate=False", "reporters=['A', 'B']"]
    assert list(map(option, flags)) == keywords
    assert "normalize='none'" in Remark("variances-are-scaled")
    with as_flags():
        assert list(map(option, flags)) == flags
        assert "--normalize none" in Remark("variances-are-scaled")


def test_users_text_is_never_taken_for_a_template():
    assert "{--by} {0.__class__}" in Remark("labels-differ-in-case", column="{--by} {0.__class__}")


def test_remarks_are_grouped_by_their_codes_and_not_by_their_digits():
    def pooled(column, count):
        return [Remark("rows-unlabelled", column=column, count=count)]

    lines = digest([("a", pooled("day1", 3)), ("b", pooled("day1", 4)), ("c", pooled("day2", 3))])
    assert [line.partition(":")[0] for line in lines] == ["a", "c"]
    assert lines[0].endswith("goes for b.")


def test_results_never_name_the_folders_of_this_machine(tmp_path):
    pd.DataFrame({"a": DRAWN.first, "b": DRAWN.second}).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "broken.csv.gz").write_bytes(b"\x1f\x8b..")
    (tmp_path / "matrix.txt").write_text("a,b\n1,0.1\n0.1,1\n")
    analysis = popnoise.analyse(tmp_path, spillover=tmp_path / "matrix.txt")
    assert len(analysis.failures) == 2
    assert tmp_path.name not in json.dumps(analysis.to_dict())


@pytest.mark.parametrize("code", templates())
def test_no_template_spells_an_option_by_hand(code):
    assert not re.search(r"(?<!\{)--[a-z]|\w='", templates()[code])
