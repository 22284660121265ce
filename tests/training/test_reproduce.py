import json

import pytest

import problems
from bench.cli import main
from bench.reproduce import paper, plan, plots
from bench.reproduce.runs import Run


@pytest.fixture(autouse=True)
def _tiny(monkeypatch, tmp_path):
    """A handful of steps a run, and errors on the coarse grid."""
    errors = problems.Problem.errors
    monkeypatch.setattr(
        problems.Problem, "errors", lambda self, x, coarse=True: errors(self, x, True)
    )
    monkeypatch.setattr(plan, "QUICK_DIVISOR", 500)
    monkeypatch.setattr(problems.training.drawing, "LEAST_JUDGING_POINTS", 100)
    monkeypatch.chdir(tmp_path)


def reproduce(*parts):
    return main(["reproduce", "--quick", "--out", "out", "--only", *parts])


def test_the_full_plan_covers_the_papers_tables():
    full = plan.Plan()
    ours = {key[1:]: runs for key, runs in full.table1().items() if key[0] == plan.OURS}
    assert set(ours) == {(layers, width) for layers in paper.TABLE_1 for width in paper.WIDTHS}
    assert [(run["layers"], run["width"], run["seed"]) for run in ours[6, 25]] == [
        (6, 25, seed) for seed in range(3)
    ]
    [run] = full.table2()[plan.IPINN, 6000, 300]
    assert (run["initial_points"], run["boundary_points"], run["slopes"]) == (150, 150, True)
    assert full.sweep()[plan.OURS, 10_000, 30] == ours[8, 30][:1]


def test_every_part_is_reported(tmp_path, monkeypatch, capsys):
    drawn = []
    monkeypatch.setattr(plots.figures, "save", lambda figure, path: drawn.append(path.stem))
    assert reproduce(*plan.PARTS) == 0
    assert {path.stem for path in tmp_path.glob("out/*.md")} == set(plan.PARTS)
    assert {"headline-ours-maps", "ipinn", "sweep", "fits", "methods"} <= set(drawn)
    assert "tests no published figure" in capsys.readouterr().out

    [settings] = plan.Plan(True, 1).table1()[plan.OURS, 4, 15]
    result = json.loads((Run(tmp_path / "out", settings).folder / "result.json").read_text())
    lines = (tmp_path / "out/table1.md").read_text().splitlines()
    start = lines.index("| 4 | published | 2.09e-02 | 2.18e-02 |")
    assert lines[start + 2].endswith(f"| {result['errors']['modulus']:.1e}* |")


def test_it_goes_on_where_it_stopped(tmp_path, monkeypatch):
    train, made = problems.train, []

    def counted(problem, **settings):
        made.append(settings["checkpoint"])
        if len(made) == 3:
            raise KeyboardInterrupt
        return train(problem, **settings)

    monkeypatch.setattr(problems, "train", counted)
    assert reproduce("table1") == 130
    assert reproduce("table1") == reproduce("table1") == 0
    assert (len(made), len(set(made)), made[2]) == (9, 8, made[3])
    assert not list(tmp_path.glob("out/runs/*/checkpoint.npz"))
