import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import problems
from bench.cli import main
from bench.solve import folder as folders
from problems.training import AnotherRun, checkpoints, rounds


@pytest.mark.parametrize("method", [None, "l-bfgs"])
@pytest.mark.parametrize("step", [0, 20, 60, 100, 240])
def test_a_resumed_run_equals_an_unbroken_one(heat, tmp_path, interrupt_at, method, step):
    recipe, path = {"adam": 60, "iterations": 220, "method": method}, tmp_path / "run.npz"
    with pytest.raises(KeyboardInterrupt):
        problems.train(heat, checkpoint=path, callback=interrupt_at(step), **recipe)
    rows = []
    resumed = problems.train(heat, checkpoint=path, callback=rows.append, **recipe)
    whole = problems.train(heat, **recipe)
    assert rows[0]["step"] == step
    assert np.array_equal(resumed.x, whole.x)
    for column in "step", "evaluations", "loss", "fresh residual", "error u":
        np.testing.assert_array_equal(resumed.history[column], whole.history[column])
    assert np.all(np.diff(resumed.history["seconds"]) > 0)


def test_ctrl_c_in_the_middle_of_a_redraw_loses_nothing(heat, tmp_path, monkeypatch):
    next_round, path = rounds.next_round, tmp_path / "run.npz"

    def interrupted(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        return next_round(*arguments)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rounds, "next_round", interrupted)
        problems.train(heat, checkpoint=path)
    signal.signal(signal.SIGINT, handler)
    assert np.array_equal(problems.train(heat, checkpoint=path).x, problems.train(heat).x)


def test_a_larger_budget_goes_on_and_a_smaller_one_is_refused(heat, tmp_path):
    path = tmp_path / "run.npz"
    problems.train(heat, checkpoint=path, iterations=73)
    longer = problems.train(heat, checkpoint=path, iterations=130)
    assert np.array_equal(longer.x, problems.train(heat, iterations=130).x)
    assert problems.train(heat, checkpoint=path, iterations=130).seconds == longer.seconds
    with pytest.raises(AnotherRun, match="already made 130 iterations"):
        problems.train(heat, checkpoint=path, iterations=100)
    with pytest.raises(AnotherRun, match="evaluations"):
        problems.train(heat, checkpoint=path, evaluations=50)


def test_another_runs_checkpoint_is_refused_and_kept(heat, heat_file, tmp_path):
    path = tmp_path / "run.npz"
    problems.train(heat, checkpoint=path, iterations=60)
    before = path.read_bytes()
    with pytest.raises(AnotherRun, match="seed = 0, not 1"):
        problems.train(problems.get(heat_file, seed=1), checkpoint=path)
    with pytest.raises(AnotherRun, match="not bfgs"):
        problems.train(heat, checkpoint=path, method="bfgs")
    heat_file.write_text(heat_file.read_text().replace("0.1 * u_xx", "0.100001 * u_xx"))
    with pytest.raises(AnotherRun, match="another loss"):
        problems.train(problems.get(heat_file), checkpoint=path)
    assert path.read_bytes() == before


def test_a_moved_file_with_new_comments_is_the_same_equation(heat, heat_file, tmp_path):
    path, moved = tmp_path / "run.npz", tmp_path / "moved.py"
    problems.train(heat, checkpoint=path, iterations=60)
    moved.write_text("# A comment.\n" + heat_file.read_text())
    assert problems.train(problems.get(moved), checkpoint=path).success


def test_damaged_and_newer_checkpoints_are_refused(heat, tmp_path, rewrite):
    path = tmp_path / "run.npz"
    problems.train(heat, checkpoint=path, iterations=5)
    rewrite(path, version=99)
    with pytest.raises(ValueError, match="newer qnopt"):
        problems.train(heat, checkpoint=path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ValueError, match="damaged"):
        problems.train(heat, checkpoint=path)


def test_a_checkpoint_that_lacks_an_entry_is_refused(heat, tmp_path):
    path = tmp_path / "run.npz"
    problems.train(heat, checkpoint=path, iterations=5)
    with np.load(path) as archive:
        np.savez(tmp_path / "less.npz", **{k: archive[k] for k in archive if k != "horizon"})
    with pytest.raises(ValueError, match="lacks 'horizon'"):
        problems.train(heat, checkpoint=tmp_path / "less.npz")


@pytest.fixture
def released(tmp_path):
    """qnopt 0.1.0 solved Burgers' equation for 40 iterations, and was then stopped at 60 of 100."""
    return Path(shutil.copytree(Path(__file__).parent / "stored", tmp_path / "run"))


def test_a_released_runs_files_are_read_as_they_were_written(released):
    problem, x = problems.load_weights(released / "weights.npz")
    assert np.array_equal(x, np.load(released / "weights.npz")["x"])
    assert problem.errors(x) == pytest.approx(folders.read_summary(released)["errors"], rel=1e-12)

    problem = problems.get("burgers", layers=1, width=6, points=100)
    _, state, records = checkpoints.load(released / "checkpoint.npz", problem, {"redraw": 30})
    written = np.load(released / "checkpoint.npz")
    assert np.array_equal(state.x, written["x"])
    assert np.array_equal(
        np.triu(state.optimizer.inverse_hessian.todense()), np.triu(written["curvature.matrix"])
    )
    assert [record[-1] for record in records] == written["history"][:, 2].tolist()
    assert problem.settings["conditions"] == "trial"  # The default of that release.


def test_a_released_run_goes_on_under_the_same_call(released):
    words = f"solve burgers --layers 1 --width 6 --points 100 --no-figures --out {released}".split()
    before = (released / "checkpoint.npz").read_bytes()
    assert main([*words, "--redraw", "30", "--conditions", "penalty"]) == main(words) == 2
    assert (released / "checkpoint.npz").read_bytes() == before
    for iterations in 100, 120:  # The second time, the file has today's format.
        assert main([*words, "--redraw", "30", "--iterations", str(iterations)]) == 1
        result = folders.read_summary(released)
        assert (result["iterations"], result["settings"]["balance"]) == (iterations, False)
    assert folders.read_history(released)["loss"][3] == pytest.approx(0.33449223)
    assert (released / "step-40/weights.npz").exists()


def test_weights_bring_back_their_problem(tmp_path):
    problem = problems.get("nls", layers=2, width=8, points=100, seed=3)
    problems.save_weights(tmp_path / "w.npz", problem, 2 * problem.x0)
    again, x = problems.load_weights(tmp_path / "w.npz")
    assert again.settings == problem.settings
    assert np.array_equal(again.predict(x, [0.1, 0.2]), problem.predict(2 * problem.x0, [0.1, 0.2]))


def test_weights_run_no_file_unasked_and_fit_only_their_domain(heat, heat_file, tmp_path):
    path = tmp_path / "w.npz"
    problems.save_weights(path, heat, heat.x0)
    with pytest.raises(ValueError, match="second argument"):
        problems.load_weights(path)
    assert np.array_equal(problems.load_weights(path, heat_file)[1], heat.x0)
    heat_file.write_text(heat_file.read_text().replace('"t": (0, 1)', '"t": (0, 2)'))
    with pytest.raises(ValueError, match="another domain"):
        problems.load_weights(path, heat_file)
