"""The measurements' plumbing. No test depends on a time."""

import numpy as np
import pytest

from bench.cli import main
from bench.speed import constraints, iterations, nist
from bench.speed.rows import Row
from qnopt import minimize

# Made up, in the layout of NIST's files: log y = 2 − x/2, exactly.
FIT = f"""Data:          1 Response
Model:         2 Parameters (b1 and b2)

               log[y] = b1 -
                        b2*x**1  +  e

  b1 =   1     3     2.0E+00  0.0E+00
  b2 =   1     0.1   5.0E-01  0.0E+00

Residual Sum of Squares:      0.0E+00

Data:   y     x
{np.exp(2)} 0
{np.exp(1)} 2
1 4
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_nist_file_becomes_two_fits(newline, tmp_path):
    (tmp_path / "line.dat").write_text(FIT, newline=newline)
    first, second = nist.fits(tmp_path)
    assert (list(first.x0), list(second.x0)) == ([1, 1], [3, 0.1])
    assert minimize(first.value_and_grad, first.x0, jac=True).x == pytest.approx([2, 0.5])


@pytest.mark.parametrize("text", ["", FIT.replace("x**1", "x.real"), FIT.replace("x**1", "z")])
def test_other_files_are_named(text, tmp_path):
    (tmp_path / "other.dat").write_text(text)
    with pytest.raises(ValueError, match="other.dat is not"):
        list(nist.fits(tmp_path))


def test_the_command_prints_a_table(tmp_path, capfd):
    (tmp_path / "line.dat").write_text(FIT)
    assert main(["speed", "--only", "nist", "--nist", str(tmp_path)]) == 0
    printed = capfd.readouterr().out
    assert "| 2 NIST fits: runs that reach no minimum | SciPy BFGS | 0 | 0 | 1 | 1 |" in printed
    assert main(["speed", "--only", "nist"]) == 2


def test_a_row_that_misses_its_aim_says_so():
    rows = Row("a", "p", 2e-3, 3e-3, "s", 2), Row("b", "p", 1, 3, "GB", 2)
    assert [row.markdown() for row in rows] == [
        "| a | p | 2 ms | 3 ms | 1.5 | 2 **missed** |",
        "| b | p | 1 GB | 3 GB | 3 | 2 |",
    ]


@pytest.mark.parametrize(
    "function",
    [iterations.bowl(5), constraints.portfolio(5)["fun"], constraints.maximum_entropy(5)["fun"]],
)
def test_the_timed_functions_have_their_own_gradients(function):
    x, step = np.arange(1.0, 6), np.linspace(1e-5, 2e-5, 5)
    assert function(x + step)[0] - function(x - step)[0] == pytest.approx(2 * step @ function(x)[1])


def test_a_section_that_cannot_run_says_why(tmp_path, capfd):
    assert main(["speed", "--only", "nist", "--nist", str(tmp_path)]) == 1
    printed = capfd.readouterr()
    assert "holds none of NIST's" in printed.out and "Traceback" not in printed.err
