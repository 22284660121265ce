"""What one call of `step` does, and what carries over to the next."""

import os
import subprocess
import sys
import warnings
from textwrap import dedent

import numpy as np
import pytest
import torch
from torch import nn

import qnopt
from qnopt.torch import QuasiNewton


def near(x, expected, tolerance=1e-6):
    return (x.detach().double() - expected).abs().max() <= tolerance


@pytest.mark.parametrize("method", [None, *qnopt.METHODS, "L-BFGS-B"])
def test_every_method_solves(method, parameter, train, valley):
    x = parameter()
    optimizer = QuasiNewton([x], method=method)
    train(optimizer, lambda: valley(x))
    assert near(x, 1) and optimizer.stop.success


@pytest.mark.parametrize("limits", [{}, {"max_iter": 1}, {"max_iter": 3}, {"max_time": 0}])
def test_steps_follow_the_path_of_minimize(limits, parameter, train, valley):
    x, path, expected = parameter(), [], []
    optimizer = QuasiNewton([x], callback=lambda _: path.append(x.tolist()), **limits)

    def value_and_gradient(values):
        y = torch.tensor(values, requires_grad=True)
        loss = valley(y)
        return loss.item(), torch.autograd.grad(loss, y)[0].numpy()

    qnopt.minimize(value_and_gradient, x.tolist(), jac=True, callback=expected.append)
    train(optimizer, lambda: valley(x), steps=80)
    assert np.array_equal(path, expected)


def test_step_returns_the_starting_loss(parameter, valley):
    x = parameter()
    optimizer, before = QuasiNewton([x]), valley(x).item()

    def closure():
        optimizer.zero_grad()
        valley(x).backward()
        return valley(x)

    assert optimizer.step(closure).item() == before > valley(x).item()


@pytest.mark.parametrize("scale", [1e-30, 1e-8, 1e12])
def test_default_tolerances_are_scale_free(scale, parameter, train, valley):
    x = parameter()
    train(QuasiNewton([x]), lambda: scale * valley(x))
    assert near(x, 1)


def test_given_tolerances_are_absolute(parameter, train, valley):
    x = parameter()
    optimizer = QuasiNewton([x], max_iter=200, tolerance_grad=1e-2)
    train(optimizer, lambda: valley(x), steps=1)
    assert optimizer.stop.reason == "gtol" and 1e-9 < x.grad.abs().max() <= 1e-2

    x = parameter()
    optimizer = QuasiNewton([x], max_iter=200, tolerance_change=1e-5)
    train(optimizer, lambda: valley(x), steps=3)
    assert optimizer.stop.reason == "ftol" and 1e-14 < valley(x) < 1e-4


@pytest.mark.parametrize("max_eval", [2, 3, 7])
@pytest.mark.parametrize("changing", [False, True])
def test_max_eval_is_hard_and_starves_nothing(max_eval, changing, parameter, train):
    x = parameter([1e-5, 3e-5])
    optimizer = QuasiNewton([x], max_eval=max_eval)
    for step in range(120):
        weight = 1 + changing * 0.01 * (step % 7)
        calls = train(optimizer, lambda w=weight: w * (1e9 * x**2).log1p().sum(), steps=1)
        assert calls <= max_eval
    assert near(x, 0, 1e-10)


def test_a_tight_max_eval_still_finishes_the_check(parameter, train, valley):
    x = parameter()
    optimizer = QuasiNewton([x], max_eval=2)
    train(optimizer, lambda: 1 + valley(x), steps=200)
    assert near(x, 1) and optimizer.stop.reason == "stationary"


def test_max_eval_of_one_is_kept_with_a_warning(parameter, train, valley):
    x = parameter()
    with pytest.warns(UserWarning, match="cannot move"):
        optimizer = QuasiNewton([x], max_eval=1)
    assert train(optimizer, lambda: valley(x), steps=3) == 3


def test_a_converged_step_costs_one_call_until_the_loss_changes(parameter, train, valley):
    x = parameter()
    optimizer = QuasiNewton([x])
    train(optimizer, lambda: valley(x))
    n_iter = optimizer.state[x]["n_iter"]
    assert train(optimizer, lambda: valley(x), steps=4) == 4
    assert optimizer.state[x]["n_iter"] == n_iter + 4
    train(optimizer, lambda: valley(x - 1))
    assert near(x, 2)


@pytest.mark.parametrize("max_eval", [None, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_minimum_that_turns_into_a_saddle_is_left(max_eval, dtype, parameter, train):
    """Under either penalty, factors of zero have the same loss and no gradient."""
    x = parameter([0.0, 0.0], dtype)
    optimizer = QuasiNewton([x], max_eval=max_eval)

    def penalized(weight):
        return lambda: (x.prod() - 1) ** 2 + weight * x.square().sum()

    train(optimizer, penalized(2), steps=40)
    assert train(optimizer, penalized(2), steps=1) == 2
    assert near(x, 0, 0) and optimizer.stop.success
    optimizer.load_state_dict(optimizer.state_dict())
    train(optimizer, penalized(0.5), steps=150)
    assert near(x.prod(), 0.5, 1e-3) and optimizer.stop.success


def test_curvature_survives_a_new_objective_until_reset(parameter, train):
    generator = torch.Generator().manual_seed(0)
    matrix = torch.randn(12, 12, generator=generator).double() * torch.logspace(0, 2, 12)
    losses = {}
    for reset in (False, True):
        x = parameter([0.5] * 12)
        optimizer = QuasiNewton([x], max_iter=200)
        train(optimizer, lambda x=x: (matrix @ (x - 1)).square().sum(), steps=1)
        if reset:
            optimizer.reset()
        optimizer.param_groups[0]["max_iter"] = 4
        train(optimizer, lambda x=x: (matrix @ (x - 2)).square().sum(), steps=1)
        losses[reset] = (matrix @ (x - 2)).square().sum()
    assert losses[False] < losses[True] / 10


def test_no_pair_mixes_two_objectives(parameter, train):
    """The objectives share a Hessian, so each honest pair has y = As."""
    x, diagonal = parameter([1.0] * 5), torch.arange(1.0, 6.0).double()
    optimizer = QuasiNewton([x], max_iter=1, method="l-bfgs")
    for centre in (0, 3, -2, 5):
        train(optimizer, lambda c=centre: (diagonal * (x - c) ** 2).sum() / 2, steps=1)
    rows = optimizer.state_dict()["state"][0]["qnopt"][1]["state"]["curvature.rows"]
    assert len(rows) == 8
    torch.testing.assert_close(rows[1::2], diagonal * rows[0::2])


def test_weights_changed_between_steps_are_respected(parameter, train, valley):
    x = parameter()
    optimizer = QuasiNewton([x])
    train(optimizer, lambda: (x**2 - 4).square().sum())
    x.data = torch.tensor([2.2, -2.2, -2.1]).double()
    train(optimizer, lambda: (x**2 - 4).square().sum())
    assert near(x, torch.tensor([2, -2, -2]))


def test_callback_sees_each_accepted_iteration(parameter, train, valley):
    x, losses, seen = parameter(), [], []

    def loss():
        losses.append(valley(x).item())
        return valley(x)

    def callback(iteration):
        assert iteration.loss == valley(x).item() == losses[iteration.closure_call - 1]
        assert iteration.gradient_norm == pytest.approx(torch.autograd.grad(valley(x), x)[0].norm())
        assert iteration.func_evals == len(losses)
        seen.append(iteration.n_iter)
        if iteration.n_iter == 7:
            raise StopIteration

    optimizer = QuasiNewton([x], callback=callback)
    train(optimizer, loss, steps=1)
    assert seen == list(range(1, 8)) and optimizer.stop.reason == "callback"


def test_lr_is_reread_and_scales_the_first_trial(parameter, train, valley):
    moves = []
    for factor in (1.0, 0.25, 0.0):
        x, points = parameter(), []
        optimizer = QuasiNewton([x], lr=torch.tensor(1.0), max_iter=1)
        torch.optim.lr_scheduler.LambdaLR(optimizer, lambda _, factor=factor: factor)
        train(optimizer, lambda x=x, p=points: p.append(x.detach().clone()) or valley(x), steps=1)
        distances = [(point - points[0]).norm().item() for point in points]
        moves.append(next(filter(None, distances), 0))
    assert moves[1] == pytest.approx(moves[0] / 4) and moves[2] == 0 < moves[0]


@pytest.mark.parametrize("error", [KeyboardInterrupt, LookupError])
@pytest.mark.parametrize("failing_call", [1, 2, 3, 9])
def test_an_exception_loses_nothing(error, failing_call, parameter, train, valley):
    x, unbroken = parameter(), parameter()
    accepted, calls = [x.tolist()], []
    optimizer = QuasiNewton([x], callback=lambda _: accepted.append(x.tolist()))

    def loss():
        calls.append(None)
        if len(calls) == failing_call:
            raise error
        return valley(x)

    with pytest.raises(error):
        train(optimizer, loss, steps=1)
    assert x.tolist() == accepted[-1]
    train(optimizer, loss)
    train(QuasiNewton([unbroken]), lambda: valley(unbroken))
    assert torch.equal(x, unbroken)


def test_a_nan_step_changes_nothing(parameter, train, valley):
    x, unbroken = parameter(), parameter()
    optimizer = QuasiNewton([x], max_iter=5)
    train(optimizer, lambda: valley(x), steps=1)
    with pytest.warns(RuntimeWarning, match="nan"):
        train(optimizer, lambda: valley(x) * torch.nan, steps=1)
    assert optimizer.stop.reason == "not-finite"
    train(optimizer, lambda: valley(x), steps=1)
    train(QuasiNewton([unbroken], max_iter=5), lambda: valley(unbroken), steps=2)
    assert torch.equal(x, unbroken)


def test_the_search_backs_out_of_nan(parameter, train):
    x, rate = parameter([0.4, 0.1]), torch.tensor([70.0, 900.0]).double()
    train(QuasiNewton([x]), lambda: (rate * x - x.log()).sum())
    assert near(x * rate, 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_an_unbounded_loss_leaves_finite_weights(dtype, parameter, train):
    x = parameter([1.0, 2.0], dtype)
    optimizer = QuasiNewton([x])
    with pytest.warns(RuntimeWarning, match="no end"):
        train(optimizer, lambda: -x.square().sum())
    assert x.isfinite().all() and not optimizer.stop.success


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fixed_steps", [0, 1])
def test_a_random_closure_is_named_and_is_no_success(seed, fixed_steps, parameter, train, valley):
    torch.manual_seed(seed)
    x = parameter()
    optimizer, before = QuasiNewton([x]), valley(x).item()
    train(optimizer, lambda: valley(x), fixed_steps)
    with pytest.warns(RuntimeWarning, match="different losses at the same weights"):
        for _ in range(20):
            train(optimizer, lambda: valley(x + 0.01 * torch.randn_like(x)), steps=1)
            assert not optimizer.stop.success
    assert valley(x) < before / 10


@pytest.mark.parametrize("max_eval", [None, 2, 5])
@pytest.mark.parametrize("zero_output", [False, True])
def test_dropout_is_named_at_the_first_step(max_eval, zero_output, train):
    """Behind a last layer of zeros, only the gradient shows it."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(3, 30), nn.Dropout(0.1), nn.Linear(30, 1))
    if zero_output:
        nn.init.zeros_(net[2].weight)
    data, optimizer = torch.randn(50, 3), QuasiNewton(net.parameters(), max_eval=max_eval)
    with pytest.warns(RuntimeWarning, match="Turn off dropout"):
        calls = train(optimizer, lambda: (net(data) - data[:, :1]).square().mean(), steps=1)
    assert calls <= (max_eval or 26) and not optimizer.stop.success


@pytest.mark.parametrize("noise", [0, 1e-3, 1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_sums_in_another_order_are_not_called_random(noise, dtype, parameter, train):
    """As on a GPU. The second optimizer starts where the gradient is all rounding."""
    torch.manual_seed(0)
    x, data = parameter([0.0] * 30, dtype), torch.randn(200, 30, dtype=dtype)
    targets = data @ torch.randn_like(x) + noise * torch.randn(200)

    def loss():
        order = torch.randperm(30)
        return (data[:, order] @ x[order] - targets).square().mean()

    for optimizer in QuasiNewton([x], max_iter=500), QuasiNewton([x], max_iter=500):
        with warnings.catch_warnings(action="error"):
            train(optimizer, loss, steps=1)
        assert optimizer.stop.success


def test_only_the_first_step_repeats_a_call(parameter, train, valley):
    x, points = parameter(), []
    optimizer = QuasiNewton([x], max_iter=2)
    for repeats in (1, 0, 0):
        train(optimizer, lambda: points.append(tuple(x.tolist())) or valley(x), steps=1)
        assert len(points) - len(set(points)) == repeats
        points.clear()


def test_a_closure_without_backward_is_named(parameter, valley):
    x = parameter()
    with pytest.warns(RuntimeWarning, match="must call zero_grad and backward"):
        QuasiNewton([x]).step(lambda: valley(x))


@pytest.mark.parametrize(("dtype", "target"), [(torch.float32, 1e-7), (torch.float64, 1e-12)])
def test_a_pinn_goes_far_down_without_a_warning(dtype, target, train):
    torch.manual_seed(3)
    net = nn.Sequential(nn.Linear(1, 12), nn.Tanh(), nn.Linear(12, 1)).to(dtype)
    t = torch.linspace(0, 2, 40, dtype=dtype)[:, None].requires_grad_()

    def loss():
        u = net(t)
        (slope,) = torch.autograd.grad(u.sum(), t, create_graph=True)
        return (slope + u * t).square().mean() + (u[0, 0] - 1) ** 2

    with warnings.catch_warnings(action="error"):
        train(QuasiNewton(net.parameters()), loss, steps=40)
    assert loss() < target


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": -1}, "'lr' must be"),
        ({"max_iter": None}, "'max_iter' must be"),
        ({"history_size": 0}, "'history_size' must be"),
        ({"line_search_fn": "armijo"}, "'line_search_fn' must be"),
        ({"method": "ssbroiden"}, "Did you mean 'ssbroyden'"),
        ({"bounds": (1, 0)}, "upper bound is less"),
        ({"bounds": 1}, "must be a pair"),
        ({"bounds": ([0, 1], None)}, "does not fit"),
    ],
)
def test_bad_options_are_refused(options, message, parameter):
    with pytest.raises(ValueError, match=message):
        QuasiNewton([parameter()], **options)


def test_bad_closures_are_refused(parameter):
    x = parameter()
    with pytest.raises(TypeError, match="float16 mixed precision"):
        QuasiNewton([x]).step()
    for returned in (None, x):
        with pytest.raises(ValueError, match="must return the loss"):
            QuasiNewton([x]).step(lambda returned=returned: returned)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
def test_a_process_forked_after_a_step_can_step():
    """The matrix is large enough for threads, and the model too small to start torch's own."""
    script = """
        import multiprocessing, torch
        from qnopt.torch import QuasiNewton

        def fit():
            w = torch.zeros(2000, dtype=torch.float64, requires_grad=True)
            scales = torch.linspace(1, 3000, 2000)

            def closure():
                w.grad = 2 * scales * (w.detach() - 1)
                return (scales * (w - 1) ** 2).sum()

            QuasiNewton([w], max_iter=200, method="ssbroyden").step(closure)

        fit()
        child = multiprocessing.get_context("fork").Process(target=fit, daemon=True)
        child.start()
        child.join(120)
        assert child.exitcode == 0
    """
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "2")
    subprocess.run([sys.executable, "-c", dedent(script)], check=True, env=os.environ | threads)
