"""The measurements' plumbing. No test depends on a time."""

import numpy as np
import pytest

from bench.cli import main
from bench.speed import command, iterations, nist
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
    assert (list(first.start), list(second.start)) == ([1, 1], [3, 0.1])
    assert minimize(first.value_and_grad, first.start, jac=True).x == pytest.approx([2, 0.5])


@pytest.mark.parametrize("text", ["", FIT.replace("x**1", "x.real"), FIT.replace("x**1", "z")])
def test_other_files_are_named(text, tmp_path):
    (tmp_path / "other.dat").write_text(text)
    with pytest.raises(ValueError, match="other.dat is not"):
        list(nist.fits(tmp_path))


def test_the_command_prints_a_table(tmp_path, capsys):
    (tmp_path / "line.dat").write_text(FIT)
    assert main(["speed", "--only", "nist", "--nist", str(tmp_path)]) == 0
    assert "| 2 NIST fits: left unsolved | SciPy BFGS | 0 | 0 | 1 | 1 |" in capsys.readouterr().out
    assert main(["speed", "--only", "nist"]) == 2


def test_a_row_that_misses_its_aim_says_so():
    lines = command.table([Row("a", "p", 2e-3, 3e-3, "s", 2), Row("b", "p", 1, 3, "GB", 2)])
    assert lines.splitlines()[2:] == [
        "| a | p | 2 ms | 3 ms | 1.5 | 2 **missed** |",
        "| b | p | 1 GB | 3 GB | 3 | 2 |",
    ]


def test_the_timed_quadratic_has_its_own_gradient():
    function, x, step = iterations.bowl(5), np.arange(5.0), np.full(5, 0.5)
    assert function(x + step)[0] - function(x - step)[0] == pytest.approx(2 * step @ function(x)[1])
