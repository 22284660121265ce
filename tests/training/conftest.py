import numpy as np
import pytest

import problems

HEAT = """
import autograd.numpy as np
import problems

equation = problems.Equation(
    domain={"x": (0, 1), "t": (0, 1)},
    residual=lambda u_t, u_xx: u_t - 0.1 * u_xx,
    conditions=[problems.Initial(u=lambda x: np.sin(np.pi * x)), problems.Dirichlet("x", u=0)],
    exact=lambda x, t: np.sin(np.pi * x) * np.exp(-0.1 * np.pi**2 * t),
    defaults={"layers": 2, "width": 8, "points": 200},
    training={"iterations": 400},
)
"""


@pytest.fixture
def heat_file(tmp_path):
    path = tmp_path / "heat.py"
    path.write_text(HEAT)
    return path


@pytest.fixture
def heat(heat_file):
    return problems.get(heat_file)


@pytest.fixture
def interrupt_at():
    """A callback that presses Ctrl-C at a step."""

    def make(step):
        def callback(row):
            if row["step"] >= step:
                raise KeyboardInterrupt

        return callback

    return make


@pytest.fixture
def rewrite():
    """Change entries of an archive."""

    def change(path, **entries):
        with np.load(path) as archive:
            arrays = dict(archive)
        np.savez(path, **arrays | entries)

    return change
