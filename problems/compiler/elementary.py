"""Vector forms of the activation functions, good to a few units in the last place."""

from collections.abc import Sequence
from math import factorial, log, pi

from llvmlite import ir

from problems.compiler.machine import INTEGER, INTEGERS, LANES, REALS, Vector

# Adding this rounds a number to an integer, which is then in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
# Constants in pieces whose leading ones are short, so that integer multiples of them are exact.
_HALF_LOG_2 = (0.34657359018456191, 9.541074646352939e-11)
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_LARGEST_ANGLE = 1e6  # Up to here the multiples of _HALF_PI's pieces are exact.


def tanh(x: Vector) -> Vector:
    """With x = k log(2)/2 + h and s = 2^k, tanh x = (s - 1 + (s + 1) T) / (s + 1 + (s - 1) T).

    T = tanh h is a quotient from Lambert's continued fraction, so one division serves for both.
    """
    code = x.code
    x = code.where(x.compare(">", 20), 20, x)
    x = code.where(x.compare("<", -20), -20, x)
    k, h = _reduce(x, 2 / log(2), _HALF_LOG_2)
    exponent = code.add(code.shl(k, _integers(52)), _integers(1023 << 52))
    s = Vector(code, code.bitcast(exponent, REALS))
    square = h * h
    above = h + h * square * _polynomial(square, [1260 / 10395, 21 / 10395])
    below = _polynomial(square, [1, 4725 / 10395, 210 / 10395, 1 / 10395])
    less, more = s - 1, s + 1
    return (less * below + more * above) / (more * below + less * above)


def sin_cos(x: Vector) -> tuple[Vector, Vector]:
    code = x.code
    k, r = _reduce(x, 2 / pi, _HALF_PI)
    square = r * r
    odd = r + r * square * _polynomial(
        square, [(-1) ** n / factorial(2 * n + 1) for n in range(1, 9)]
    )
    even = _polynomial(square, [(-1) ** n / factorial(2 * n) for n in range(9)])

    def turned(quarters: ir.Value) -> Vector:
        """sin(r + quarters π/2)."""
        swap = code.icmp_signed("!=", code.and_(quarters, _integers(1)), _integers(0))
        sign = code.shl(code.and_(quarters, _integers(2)), _integers(62))
        size = code.bitcast(code.where(swap, even, odd).value, INTEGERS)
        return Vector(code, code.bitcast(code.xor(size, sign), REALS))

    quick = turned(k), turned(code.add(k, _integers(1)))
    lanes = code.bitcast((x * x).compare(">", _LARGEST_ANGLE**2), ir.IntType(LANES))
    quick_block = code.block
    with code.if_then(code.icmp_signed("!=", lanes, lanes.type(0)), likely=False):
        careful, careful_block = (from_libm("sin", x), from_libm("cos", x)), code.block
    sine, cosine = code.phi(REALS), code.phi(REALS)
    for phi, quick_result, careful_result in zip((sine, cosine), quick, careful, strict=True):
        phi.add_incoming(quick_result.value, quick_block)
        phi.add_incoming(careful_result.value, careful_block)
    return Vector(code, sine), Vector(code, cosine)


def from_libm(name: str, *arguments: Vector) -> Vector:
    """The C library's function, one lane at a time."""
    code = arguments[0].code
    result = REALS(ir.Undefined)
    for lane in map(INTEGER, range(LANES)):
        numbers = [code.extract_element(argument.value, lane) for argument in arguments]
        result = code.insert_element(result, code.external(name, *numbers), lane)
    return Vector(code, result)


def _reduce(x: Vector, inverse: float, pieces: Sequence[float]) -> tuple[ir.Value, Vector]:
    """k (in the low bits) and r with x = k sum(pieces) + r and r as small as can be."""
    shifted = x * inverse + _ROUNDER
    multiple = shifted - _ROUNDER
    for piece in pieces:
        x = x - multiple * piece
    return x.code.bitcast(shifted.value, INTEGERS), x


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.code.vector(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _integers(value: int) -> ir.Constant:
    return INTEGERS([value] * LANES)
