"""Parameters without units, from the scales of the fields and of the unknown coefficients."""

from typing import NamedTuple

import numpy as np

from problems import scales
from problems.arrays import Array
from problems.network.model import Model
from problems.statement.equation import Equation

OUTPUT_GAIN = 2  # Larger output weights let the hidden ones stay small, and the loss falls faster.


class Units(NamedTuple):
    """The optimizer's variables z stand for the parameters shift + unit·z."""

    shift: Array
    unit: Array
    start: Array  # The first z.

    def parameters(self, z: Array) -> Array:
        return self.shift + self.unit * z

    def variables(self, x: Array) -> Array:
        return (x - self.shift) / self.unit


def no_units(x0: Array) -> Units:
    return Units(np.zeros_like(x0), np.ones_like(x0), x0)


def measured_units(equation: Equation, model: Model, x0: Array, points: dict[str, Array]) -> Units:
    """The output layer carries each field's offset and spread."""
    network, found = model.network, scales.measure(equation)
    shift, unit, start = np.zeros_like(x0), np.ones_like(x0), x0.copy()
    last = 2 * network.layers
    matrix_units, bias_units = network.split(unit)[last : last + 2]  # Views.
    biases = network.split(shift)[last + 1]
    for outputs, offset, spread in zip(model.names.outputs, *found[:2], strict=True):
        matrix_units[outputs] = bias_units[outputs] = OUTPUT_GAIN * spread
        if not model.trial:  # A trial solution has the offset in it already.
            biases[outputs] = [offset.real, offset.imag][: len(outputs)]

    shift[network.size :], start[network.size :] = x0[network.size :], 0
    for index, (name, guess) in enumerate(equation.unknowns.items(), network.size):
        unit[index] = abs(guess) or _unit_of(name, equation, model, shift + unit * start, points)
    return Units(shift, unit, start)


def _unit_of(
    name: str, equation: Equation, model: Model, x: Array, points: dict[str, Array]
) -> float:
    """For a first guess of zero: the value at which the unknown would matter to its misfit."""
    term = next(term for term in equation.terms if name in term.needs)
    values = model.values(x, points[term.name], term.needs)
    size = np.sum(scales.mean_square(np.array(term.misfits(values))))
    slope = np.sum(scales.mean_square(scales.sensitivities(equation, term, values)[name]))
    return float(np.sqrt(size / slope)) if size and slope else 1.0
