import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import problems
from bench.cli import main
from bench.solve import folder as folders
from problems import figures
from problems.figures import cuts


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def solve(*words):
    return main(["solve", *map(str, words)])


def result_in(folder):
    return json.loads(Path(folder, "result.json").read_text())


def files_in(folder):
    return {name: Path(folder, name).read_bytes() for name in folders.contents(Path(folder))}


def test_a_users_file_is_solved_reported_and_drawn(heat_file, capsys):
    assert solve(heat_file) == 0
    folder, printed = Path("results/heat"), capsys.readouterr()
    result = result_in(folder)
    problem, x = problems.load_weights(folder / "weights.npz", heat_file)
    assert result["errors"] == problem.errors(x)
    assert result["errors"]["u"] < 1e-3
    assert result["loss"] == pytest.approx(sum(result["loss_parts"].values()))
    assert result["settings"]["iterations"] == folders.read_history(folder)["step"][-1] == 400
    assert f"{result['errors']['u']:.2e}" in printed.out
    assert f"{result['estimated_errors']['u']:.2e}" in printed.out
    assert "Solved" in printed.out and "budget" not in printed.out
    assert "200/400" in printed.err
    for name in figures.NAMES:
        assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_an_unsolved_run_says_so_beside_the_papers_errors(capsys):
    assert solve("NLS", "--preset", "paper", "--width", 8, "--layers", 2, "--points", 100,
                 "--adam", 2, "--iterations", 3, "--no-figures") == 1  # fmt: skip
    printed, result = capsys.readouterr().out, result_in("results/nls")
    assert "NOT SOLVED" in printed and "2.27e-02" in printed
    assert set(result["errors"]) == {"u", "v", "modulus"}
    assert (result["settings"]["method"], result["settings"]["slopes"]) == ("l-bfgs", True)


def test_a_syntax_error_is_named_without_a_traceback(tmp_path, capsys):
    (tmp_path / "typo.py").write_text("import problems\nequation = (")
    assert solve("typo.py") == 2
    assert "typo.py, line 2" in capsys.readouterr().err


def test_kp_has_a_table_of_values_at_several_times():
    solve("kp", "--iterations", 100, "--no-figures")
    rows = result_in("results/kp")["values"]
    problem, x = problems.load_weights("results/kp/weights.npz")
    points = [[row[name] for name in "xyt"] for row in rows]
    assert len({row["t"] for row in rows}) == 6
    np.testing.assert_allclose([row["exact"] for row in rows], problem.exact(points)[:, 0])
    np.testing.assert_allclose([row["network"] for row in rows], problem.predict(x, points)[:, 0])


def test_each_other_run_gets_its_own_default_folder(heat_file):
    for seed in 0, 1, 0, 1:
        solve(heat_file, "--seed", seed, "--no-figures")
    assert solve(heat_file, "--seed", 1, "--overwrite") == 2
    assert sorted(path.name for path in Path("results").iterdir()) == ["heat", "heat-2"]
    assert [result_in(f"results/{n}")["settings"]["seed"] for n in ("heat", "heat-2")] == [0, 1]


def test_a_named_folder_changes_hands_only_when_told(heat_file, capsys):
    words = heat_file, "--out", "out", "--no-figures"
    solve(*words)
    Path("out/notes.txt").write_text("mine")
    before = files_in("out")
    assert solve(*words, "--width", 5) == 2
    assert "width = 8, not 5" in capsys.readouterr().err
    assert solve(*words, "--overwrite", "--method", "newton") == 2
    assert solve(*words, "--overwrite", "--method", "bfgs", "--layers", 9, "--width", 400) == 2
    assert files_in("out") == before

    Path("out/checkpoint.npz").unlink()
    assert solve(*words) == 2
    solve(*words, "--width", 5, "--overwrite")
    assert result_in("out")["settings"]["width"] == 5
    assert Path("out/notes.txt").read_text() == "mine"


def test_a_longer_run_sets_the_shorter_ones_results_aside(heat_file):
    solve(heat_file, "--out", "out", "--iterations", 50, "--no-figures")
    Path("out/maps.png").touch()
    solve(heat_file, "--out", "out", "--iterations", 50, "--no-figures")
    assert Path("out/maps.png").exists()
    solve(heat_file, "--out", "out", "--no-figures")
    assert not Path("out/maps.png").exists()
    assert set(files_in("out/step-50")) == {"result.json", "weights.npz", "history.csv", "maps.png"}
    assert [result_in(folder)["iterations"] for folder in ("out/step-50", "out")] == [50, 400]


def test_a_killed_run_goes_on_and_a_live_one_keeps_its_folder(heat_file, heat, capsys):
    words = heat_file, "--out", "out", "--no-figures"
    hang = "import problems.training.trainer as t, qnopt.driver.loop as f, time\n"
    hang += "f.LEAST_PAUSE = f.PAUSE_PER_SAVE = 0\n"
    hang += "t.Trainer._begin_round = lambda self: (open('hung', 'w'), time.sleep(600))\n"
    hang += "import bench.cli; bench.cli.main()"
    with subprocess.Popen([sys.executable, "-c", hang, "solve", *words]) as process:
        try:
            while not Path("hung").exists():
                assert process.poll() is None
                time.sleep(0.05)
            assert solve(*words, "--overwrite") == 2
            assert "in use" in capsys.readouterr().err
        finally:
            process.kill()
    assert solve(*words) == 0
    assert "Found this run in out, at step" in capsys.readouterr().out
    x = problems.load_weights("out/weights.npz", heat_file)[1]
    assert np.array_equal(x, problems.train(heat).x)


def test_the_rogue_wave_is_cut_where_the_paper_cuts_it():
    assert [cut.held["t"] for cut in cuts.lines(problems.load("nls"), 5)] == [-0.3, 0, 0.3]


@pytest.mark.parametrize(
    ("coordinates", "exact"), [("t", True), ("xy", False), ("txy", False), ("xyzw", True)]
)
def test_figures_suit_any_domain(coordinates, exact, tmp_path):
    first = coordinates[0]
    equation = problems.Equation(
        domain={name: (index, index + 1) for index, name in enumerate(coordinates)},
        residual=lambda u: u - 1,
        exact=(lambda: 1.0) if exact else None,
        title=r"costs $5 or $\oops",
    )
    problem = problems.get(equation, layers=1, width=4, points=64)
    result = problems.train(problem, iterations=3)
    drawn = dict(figures.every(problem, result.x, result.history))
    assert set(drawn) == ({"slices", "history"} if coordinates == first else set(figures.NAMES))
    figures.save(drawn["slices"], tmp_path / "slices.png")

    cut = cuts.lines(equation, len(drawn["slices"].axes[0].lines[-1].get_ydata()))[0]
    wanted = problem.predict(result.x, cut.points(equation))[:, 0]
    np.testing.assert_allclose(drawn["slices"].axes[0].lines[-1].get_ydata(), wanted)


def test_a_map_has_its_axes_the_right_way_round(heat):
    image = figures.maps(heat, heat.x0).axes[0].images[0]
    assert (image.axes.get_xlabel(), image.axes.get_ylabel(), image.origin) == ("t", "x", "lower")
    exact = np.asarray(image.get_array())
    x = np.linspace(0, 1, len(exact))
    np.testing.assert_allclose(exact[:, 0], np.sin(np.pi * x), atol=1e-12)
