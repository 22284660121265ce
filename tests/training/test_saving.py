import os
import signal

import numpy as np
import pytest

import problems
from problems.training import AnotherRun, trainer


@pytest.mark.parametrize("method", [None, "l-bfgs"])
@pytest.mark.parametrize("step", [0, 20, 60, 100, 140])
def test_a_resumed_run_equals_an_unbroken_one(heat, tmp_path, interrupt_at, method, step):
    recipe, path = {"adam": 60, "iterations": 120, "method": method}, tmp_path / "run.npz"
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
    for_round, path = trainer.drawing.for_round, tmp_path / "run.npz"

    def interrupted(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        return for_round(*arguments)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer.drawing, "for_round", interrupted)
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
