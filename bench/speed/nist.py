"""NIST's certified nonlinear regressions (Statistical Reference Datasets), from its .dat files."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import value_and_grad

from bench import Problem
from qnopt.linalg.arrays import Vector

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
_NAMES = {"pi": np.pi} | {
    name: getattr(anp, name) for name in ("exp", "log", "sin", "cos", "arctan")
}


def fits(folder: Path) -> Iterator[Problem]:
    """Each file from both of its starts, with the certified sum of squares as the minimum."""
    paths = sorted(folder.glob("*.dat"))
    if not paths:
        raise ValueError(f"{folder} holds none of NIST's .dat files")
    for path in paths:
        try:
            yield from _read(path.stem, path.read_text())
        except (IndexError, KeyError, SyntaxError, ValueError) as error:
            raise ValueError(f"{path} is not one of NIST's regression files: {error!r}") from error


def _read(name: str, text: str) -> list[Problem]:
    left, right = re.findall(r"^\s*(y|log\[y\])\s*=(.*?)\+\s*e\s*$", text, re.M | re.S)[0]
    formula = " ".join(f"{left} - ({right})".split()).replace("[", "(").replace("]", ")")
    residual = ast.parse(formula, mode="eval").body
    table = np.loadtxt(re.findall(r"^\s*b\d+\s*=(.*)$", text, re.M))
    header, *lines = text.rpartition("Data:")[2].splitlines()
    known = _NAMES | dict(zip(header.split(), np.loadtxt(lines).T, strict=True))

    def sum_of_squares(b: Vector) -> Any:
        parameters = {f"b{i + 1}": b[i] for i in range(len(table))}
        return anp.sum(_evaluate(residual, known | parameters) ** 2)

    sum_of_squares(table[:, 0])
    certified = float(re.findall(r"Residual Sum of Squares:(.*)", text)[0])
    return [
        Problem(f"{name}, start {index + 1}", value_and_grad(sum_of_squares), start, certified)
        for index, start in enumerate(table.T[:2].copy())
    ]


def _evaluate(node: ast.expr, names: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return names[name]
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](_evaluate(operand, names))
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_evaluate(left, names), _evaluate(right, names))
        case ast.Call(ast.Name(name), [argument]):
            return names[name](_evaluate(argument, names))
    raise ValueError(f"cannot evaluate {ast.unparse(node)}")
