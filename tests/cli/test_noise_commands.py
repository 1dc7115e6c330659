import json
import subprocess
import sys

import flowio
import numpy as np
import pandas as pd
import pytest

import popnoise
from popnoise.cli.app import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command line in an empty folder, and gives its status and both outputs."""
    monkeypatch.chdir(tmp_path)

    def command(line, *more):
        monkeypatch.setattr(sys, "argv", ["popnoise", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return command


@pytest.fixture
def table(tmp_path):
    drawn = popnoise.simulate(601, mean=50, seed=1)
    strains = ["x"] * 300 + ["y"] * 300 + ["lone"]
    frame = pd.DataFrame({"CFP": drawn.first, "YFP": drawn.second, "strain": strains})
    frame.loc[3, "CFP"] = np.nan
    frame.to_csv(tmp_path / "cells.csv", index=False)
    return frame


def test_json_is_one_strict_document_and_failures_go_to_standard_error(run, table):
    status, out, err = run("estimate cells.csv --reporters CFP YFP --by strain --json")
    document = json.loads(out, parse_constant=pytest.fail)
    first = document["groups"][0]
    assert (status, first["group"], first["cells"]) == (0, {"strain": "x"}, 299)
    assert first["means"] == pytest.approx(table[:300].dropna()[["CFP", "YFP"]].mean().tolist())
    for name in ("intrinsic", "extrinsic", "total", "extrinsic_fraction"):
        assert first[name]["lower"] < first[name]["value"] < first[name]["upper"]
    assert "strain=lone: Too few cells" in err


def test_options_reach_the_library(run, table):
    line = "--normalize none --unscaled --estimator min-mse --equal-means --correlation 0.6"
    _, out, _ = run(f"estimate cells.csv {line} --level 0.8 --all-estimators --json")
    (group,) = json.loads(out)["groups"]
    options = {"estimator": "min-mse", "equal_means": True, "correlation": 0.6, "level": 0.8}
    direct = popnoise.estimate(table.CFP, table.YFP, normalize="none", scaled=False, **options)
    assert group["extrinsic"] == pytest.approx(vars(direct.extrinsic))
    assert len(group["estimators"]["rows"]) == 9


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("estimate cells.csv --reporters CFP YPF", "Did you mean 'YFP'"),
        ("estimate cells.csv --by strain --keep strain=lone", "Too few cells"),
        ("fit cells.csv --cluster strain --model normal", "cannot honour clusters"),
        ("fit absent.csv --out cells.csv/results", "cells.csv is a file"),
        ("compare cells.csv", "--by"),
        ("copies cells.csv --column CFP", "--column twice"),
        ("cells-needed cells.csv --precision 10", "fraction"),
    ],
)
def test_bad_input_gives_status_2_and_one_message(run, table, line, message):
    status, out, err = run(line)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_earlier_results_are_refused_before_the_files_are_read(run, table):
    assert run("estimate cells.csv --out results")[0] == 0
    assert "--overwrite" in run("fit absent.csv --out results")[2]
    assert run("estimate cells.csv --out results --overwrite")[0] == 0


def test_copies_and_cells_needed(run, table):
    _, out, _ = run("copies cells.csv --column CFP --column YFP --json")
    direct = popnoise.estimate_copies(table.CFP, table.YFP)
    assert json.loads(out)["intrinsic"] == pytest.approx(vars(direct.intrinsic))
    _, out, _ = run("cells-needed cells.csv --precision 0.05")
    assert f"{popnoise.cells_needed(table.CFP, table.YFP, precision=0.05).intrinsic:,}" in out


def test_cells_needed_takes_one_reporter(run, table):
    status, out, _ = run("cells-needed cells.csv --reporter CFP --json")
    assert status == 0
    (group,) = json.loads(out)["groups"]
    assert group["cells_needed"]["total"] == popnoise.cells_needed(table.CFP).total
    assert group["cells_needed"]["intrinsic"] is None


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"numpy"}),
        ("--version", {"numpy"}),
        ("fit cells.csv --level 2", set()),
        ("estimate cells.csv --by strain --json", set()),
        ("estimate whole.csv --by strain", {"pandas"}),
    ],
)
def test_quick_commands_import_nothing_heavy(table, tmp_path, line, unwanted):
    table.dropna().to_csv(tmp_path / "whole.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "popnoise", *line.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    imported = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert done.returncode == (2 if "--level 2" in line else 0)
    assert "typer" in imported
    assert not imported & {"pymc", "arviz", "cvxpy", "matplotlib", *unwanted}


@pytest.mark.statistical
def test_fit_writes_posteriors_cells_and_the_seed(run, table, tmp_path):
    status, _, _ = run("compare cells.csv --by strain --method fit --out results")
    folder = tmp_path / "results"
    summary = json.loads((folder / "summary.json").read_bytes())
    assert (status, len(summary["comparisons"]), len(summary["failures"])) == (0, 1, 1)
    posterior = popnoise.load(folder / "posterior-2-y.nc")
    assert vars(posterior.intrinsic) == summary["groups"][1]["intrinsic"]

    cells = pd.read_csv(folder / "per-cell.csv")
    assert cells["row"].tolist() == list(range(2, 602))
    assert cells["strain"].tolist() == table["strain"][:600].tolist()
    assert cells.loc[cells["mean"].isna(), "row"].tolist() == [5]
    assert cells["mean"].corr(table.CFP + table.YFP) > 0.95
    assert set(cells["scale"]) == {"normalised: mean"}
    seed = summary["options"]["seed"]
    assert f"seed {seed}" in (folder / "report.html").read_text(encoding="utf-8")
    _, again, _ = run(f"fit cells.csv --by strain --json --seed {seed}")
    assert json.loads(again)["groups"] == summary["groups"]


def test_a_folder_of_fcs_files_with_a_blank_in_one_command(run, tmp_path):
    rng, spill = np.random.default_rng(0), np.array([[1, 0.2], [0.1, 1]])
    (plate := tmp_path / "plate").mkdir()

    def write(name, signal):
        events = (signal + rng.normal(300, 80, signal.shape)) @ spill
        with (plate / name).open("wb") as file:
            keywords = {"spillover": "2,FL1,FL2,1,0.2,0.1,1"}
            flowio.create_fcs(
                file, events.ravel().tolist(), ["FL1", "FL2"], ["CFP", "YFP"], keywords
            )

    write("blank.fcs", np.zeros((5000, 2)))
    sheet = [(f"{c}{day}.fcs", c, day) for c in ("control", "drug") for day in (1, 2, 3)]
    for name, condition, _ in sheet:
        inner = 0.04 if condition == "drug" else 0.02
        drawn = popnoise.simulate(3000, mean=1000, intrinsic=inner, means="gamma", seed=rng)
        write(name, np.column_stack([drawn.first, drawn.second]))
    (plate / "cut.fcs").write_bytes((plate / "drug1.fcs").read_bytes()[:900])
    sheet = pd.DataFrame(
        [*sheet, ("cut.fcs", "drug", 4)], columns=["file", "condition", "replicate"]
    )
    sheet.to_csv(plate / "sheet.csv", index=False)

    line = "compare --reporters CFP YFP --json --out results"
    paths = [plate, "--background", plate / "blank.fcs", "--sample-sheet", plate / "sheet.csv"]
    status, out, err = run(line, *paths)
    (ratios,) = json.loads(out)["comparisons"]
    assert (status, ratios["pairing"]) == (0, "paired")
    assert 1 < ratios["intrinsic"]["lower"] < 2 < ratios["intrinsic"]["upper"]
    assert ratios["extrinsic"]["lower"] < 1 < ratios["extrinsic"]["upper"]
    page = (tmp_path / "results/report.html").read_text(encoding="utf-8")
    assert "cut.fcs" in err
    assert all(text in page for text in ("cut.fcs", "spillover matrix", "unlabelled control"))
    assert str(tmp_path) not in page + out


def test_elowitz_reference_values(run, real_data):
    _, out, _ = run(
        "estimate --reporters CFP YFP --by strain --json", real_data / "elowitz_2002.csv"
    )
    found = {g["group"]["strain"]: g["intrinsic"]["value"] for g in json.loads(out)["groups"]}
    assert found == pytest.approx({"D22": 0.00664292, "M22": 0.00308623}, rel=1e-5)


def test_colman_lerner_doses_in_one_command(run, real_data):
    path = real_data / "tables/colman_lerner_2005.csv"
    line = "--by AF.nM --replicate pos --keep QC=True --keep t.frame=13 --size a.tot --json"
    _, out, _ = run(f"compare --reporters f.tot.c f.tot.y {line}", path)
    document, raw = json.loads(out), pd.read_csv(path)
    assert [each["pairing"] for each in document["comparisons"]] == ["nested"] * 4
    assert document["rows"]["read"] == len(raw)
    assert document["rows"]["used"] == (raw["QC"] & (raw["t.frame"] == 13)).sum()


@pytest.mark.parametrize(
    "twice", ["--third CFP --third YFP", "--level=0.9 --level 0.8", "--scaled --unscaled"]
)
def test_an_option_given_twice_is_refused(run, table, twice):
    status, _, err = run(f"estimate cells.csv {twice}")
    assert (status, "given 2 times" in err) == (2, True)


def test_clusters_combine(run, table):
    table.assign(fov=table.index // 100, cell=table.index % 5).to_csv("cells.csv", index=False)
    _, out, _ = run("estimate cells.csv --cluster fov --cluster cell --json")
    assert json.loads(out)["groups"][0]["clusters"] == 31


def test_copies_checks_saturation(run, table):
    table.assign(YFP=np.minimum(2 * table.YFP, 120)).to_csv("cells.csv", index=False)
    line = "copies cells.csv --column CFP --column YFP"
    assert "are saturated" in run(line)[2]
    assert "were dropped" in run(f"{line} --saturated drop")[1]


def test_detector_max_is_recorded_and_checked(run, table):
    line = "estimate cells.csv --reporters CFP YFP --by strain --json --detector-max"
    assert json.loads(run(line, 4095)[1])["options"]["detector_max"] == 4095
    for value, message in ((10, "is 10, but CFP"), ("nan", "must be a positive number")):
        status, _, err = run(line, value)
        assert (status, f"--detector-max {message}" in err) == (2, True)
