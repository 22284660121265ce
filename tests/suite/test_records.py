"""stored/version-1 is an output folder as qnopt 0.1.0 wrote it."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import bench
from bench.suite.reporting.results import Results
from bench.suite.reporting.tables import write_csv

STORED = Path(__file__).with_name("stored") / "version-1"
PATHS = sorted(STORED.glob("records/*.json"))


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_record_of_version_1_is_read_as_it_was_written():
    assert len(PATHS) == 4
    for path in PATHS:
        written = json.loads(path.read_text())
        read = {"format": "qnopt bench record", "version": 1} | vars(bench.read_record(path))
        assert read == written | {"constraints": 0, "local_minimum": None}


def test_old_records_give_the_table_that_they_gave(tmp_path):
    records = {
        (r.settings["problem"], r.settings["method"]): r for r in map(bench.read_record, PATHS)
    }
    ordered = [records[row["problem"], row["method"]] for row in rows(STORED / "results.csv")]
    results = Results([("wood", 0), ("beale", 0)], ["bfgs", "l-bfgs"], ordered, 1e-7)
    write_csv(results, tmp_path / "results.csv")
    expected = [row | {"verdict": "solved"} for row in rows(STORED / "results.csv")]
    assert rows(tmp_path / "results.csv") == expected


def test_a_suite_keeps_old_records_and_reads_back_its_own(suite, tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "out") / "records"
    (run,) = suite("wood", "bfgs", budget=200).runs
    assert all((folder / path.name).read_bytes() == path.read_bytes() for path in PATHS)
    (new,) = set(folder.iterdir()) - {folder / path.name for path in PATHS}
    assert vars(bench.read_record(new)) == json.loads(json.dumps(vars(run.record)))


@pytest.mark.parametrize("version", [1, 2])
def test_a_record_that_lacks_any_key_is_refused(version, tmp_path):
    whole = json.loads(PATHS[0].read_text())
    if version == 2:
        whole |= {"version": 2, "constraints": 0, "local_minimum": 0.0}
    for key in whole:
        (tmp_path / "r.json").write_text(json.dumps({k: v for k, v in whole.items() if k != key}))
        cause = "is not a qnopt bench record" if key in ("format", "version") else f"lacks '{key}'"
        with pytest.raises(ValueError, match=cause):
            bench.read_record(tmp_path / "r.json")


def test_a_record_from_a_later_version_is_refused(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(json.loads(PATHS[0].read_text()) | {"version": 3}))
    with pytest.raises(ValueError, match="newer qnopt"):
        bench.read_record(tmp_path / "r.json")
