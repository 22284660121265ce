"""The recipes of docs/torch.md, inside the real frameworks."""

import lightning
import numpy as np
import pytest
import torch
from torch import nn

from qnopt.torch import QuasiNewton


@pytest.fixture
def dde(monkeypatch):
    """DeepXDE, whose settings are global and so are put back."""
    monkeypatch.setenv("DDE_BACKEND", "pytorch")
    dtype = torch.get_default_dtype()
    import deepxde

    for name, value in deepxde.optimizers.LBFGS_options.items():
        monkeypatch.setitem(deepxde.optimizers.LBFGS_options, name, value)
    deepxde.config.set_default_float("float64")
    deepxde.config.set_random_seed(0)
    yield deepxde
    torch.set_default_dtype(dtype)
    if torch.get_default_device().type != "cpu":  # DeepXDE has found a GPU.
        torch.set_default_device(None)


def poisson(dde, stiffness=1.0, observed=False):
    """stiffness · u'' = −sin x on [0, π], solved by sin x where the stiffness is 1."""
    line = dde.geometry.Interval(0, np.pi)
    conditions = [dde.icbc.DirichletBC(line, lambda x: 0, lambda x, on_boundary: on_boundary)]
    if observed:
        points = np.linspace(0.3, 2.8, 6)[:, None]
        conditions.append(dde.icbc.PointSetBC(points, np.sin(points)))

    def residual(x, u):
        return stiffness * dde.grad.hessian(u, x) + torch.sin(x)

    data = dde.data.PDE(line, residual, conditions, 30, 2, train_distribution="pseudo")
    return dde.Model(data, dde.nn.FNN([1, 10, 1], "tanh", "Glorot normal"))


def error(model):
    x = np.linspace(0, np.pi, 101)[:, None]
    return np.abs(model.predict(x) - np.sin(x)).max()


def test_deepxde_forward_problem_with_resampling_and_restore(dde, tmp_path):
    model = poisson(dde)
    model.compile(QuasiNewton(model.net.parameters(), max_iter=50))
    model.train(iterations=10, callbacks=[dde.callbacks.PDEPointResampler(period=1)], verbose=0)
    assert error(model) < 1e-4

    restored = poisson(dde)
    restored.compile(QuasiNewton(restored.net.parameters()))
    restored.restore(model.save(str(tmp_path / "model")))
    restored.train(iterations=1, verbose=0)
    assert error(restored) < 1e-4
    assert restored.opt.state_dict()["state"][0]["n_iter"] > 250


def test_deepxde_inverse_problem(dde):
    stiffness = dde.Variable(3.0)
    model = poisson(dde, stiffness, observed=True)
    groups = [{"params": model.net.parameters()}, {"params": [stiffness], "bounds": (0.1, 10)}]
    model.compile(QuasiNewton(groups, max_iter=100), external_trainable_variables=stiffness)
    model.train(iterations=5, verbose=0)
    assert stiffness.item() == pytest.approx(1, abs=1e-4)


@pytest.mark.filterwarnings("ignore:The loss is nan")
@pytest.mark.parametrize("stiffness", [1.0, np.nan])
def test_deepxde_lbfgs_loop_ends_when_the_optimizer_does(dde, stiffness):
    model = poisson(dde, stiffness)
    model.compile("L-BFGS")
    model.opt = QuasiNewton(model.net.parameters(), max_iter=100, tolerance_grad=1e-6)
    model.train(verbose=0)
    assert model.opt.stop.reason == ("gtol" if stiffness == 1 else "not-finite")
    assert model.train_state.step < 2000


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1)).double()

    def training_step(self, x):
        return (self.net(x) - x.cos()).square().mean()

    def configure_optimizers(self):
        return QuasiNewton(self.parameters(), max_iter=30)


@pytest.mark.filterwarnings("ignore")
def test_lightning_trains_and_resumes_exactly(tmp_path):
    x = torch.linspace(-2, 2, 50, dtype=torch.float64)[:, None]
    loader = torch.utils.data.DataLoader(x, batch_size=len(x))

    def fit(epochs, checkpoint=None):
        quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_checkpointing"], False)
        trainer = lightning.Trainer(
            accelerator="cpu", precision="64-true", max_epochs=epochs, **quiet
        )
        trainer.fit(Regression(), loader, ckpt_path=checkpoint, weights_only=True)
        return trainer

    fit(3).save_checkpoint(tmp_path / "half.ckpt")
    resumed, unbroken = fit(6, tmp_path / "half.ckpt").model, fit(6).model
    assert unbroken.training_step(x) < 1e-8
    assert torch.equal(resumed.net(x), unbroken.net(x))
