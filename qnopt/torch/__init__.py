"""qnopt's methods as a `torch.optim.Optimizer`."""

from qnopt.extras import require

require("torch")

from qnopt.torch.optimizer import QuasiNewton  # noqa: E402
from qnopt.torch.replica import Iteration  # noqa: E402

__all__ = ["Iteration", "QuasiNewton"]
