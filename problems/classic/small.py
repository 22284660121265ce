"""Small least-squares problems of Moré, Garbow and Hillstrom (ACM TOMS 7, 1981).

Each function returns the residuals and the transpose of their Jacobian. The data are the paper's.
"""

import numpy as np
from numpy import array, exp, sqrt

from qnopt.linalg.arrays import Vector

Residuals = tuple[Vector, Vector]

_BARD = array([14, 18, 22, 25, 29, 32, 35, 39, 37, 58, 73, 96, 134, 210, 439]) / 100
_GAUSSIAN = (
    array([9, 44, 175, 540, 1295, 2420, 3521, 3989, 3521, 2420, 1295, 540, 175, 44, 9]) / 1e4
)
# fmt: off
_MEYER = array([
    34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744, 8261, 7030, 6005, 5147, 4427, 3820,
    3307, 2872,
])
_OSBORNE = array([
    844, 908, 932, 936, 925, 908, 881, 850, 818, 784, 751, 718, 685, 658, 628, 603, 580, 558, 538,
    522, 506, 490, 478, 467, 457, 448, 438, 431, 424, 420, 414, 411, 406,
]) / 1000
# fmt: on
_KOWALIK_Y = array([1957, 1947, 1735, 1600, 844, 627, 456, 342, 323, 235, 246]) / 1e4
_KOWALIK_U = array([4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625])


def freudenstein_roth(x: Vector) -> Residuals:
    a, b = x
    r = array([a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b])
    return r, array([[1, 1], [(10 - 3 * b) * b - 2, (3 * b + 2) * b - 14]])


def powell_badly_scaled(x: Vector) -> Residuals:
    a, b = x
    r = array([1e4 * a * b - 1, exp(-a) + exp(-b) - 1.0001])
    return r, array([[1e4 * b, -exp(-a)], [1e4 * a, -exp(-b)]])


def brown_badly_scaled(x: Vector) -> Residuals:
    a, b = x
    return array([a - 1e6, b - 2e-6, a * b - 2]), array([[1, 0, b], [0, 1, a]])


def beale(x: Vector) -> Residuals:
    a, b = x
    rest = array([1 - b, 1 - b * b, 1 - b**3])
    return array([1.5, 2.25, 2.625]) - a * rest, array([-rest, [a, 2 * a * b, 3 * a * b * b]])


def jennrich_sampson(x: Vector) -> Residuals:
    i = np.arange(1, 11)
    growth = exp(np.outer(x, i))
    return 2 + 2 * i - growth.sum(axis=0), -i * growth


def helical_valley(x: Vector) -> Residuals:
    a, b, c = x
    turns = (np.arctan2(b, a) / (2 * np.pi) + 0.25) % 1 - 0.25
    radius = np.hypot(a, b)
    pitch = 50 / (np.pi * radius**2)
    r = array([10 * (c - 10 * turns), 10 * (radius - 1), c])
    return r, array([[pitch * b, 10 * a / radius, 0], [-pitch * a, 10 * b / radius, 0], [10, 0, 1]])


def bard(x: Vector) -> Residuals:
    u = np.arange(1.0, 16)
    v = 16 - u
    w = np.minimum(u, v)
    below = v * x[1] + w * x[2]
    return _BARD - x[0] - u / below, array([-np.ones(15), u * v / below**2, u * w / below**2])


def gaussian(x: Vector) -> Residuals:
    height, sharpness, centre = x
    t = (8 - np.arange(1, 16)) / 2 - centre
    bell = exp(-sharpness * t * t / 2)
    model = height * bell
    return model - _GAUSSIAN, array([bell, -model * t * t / 2, model * sharpness * t])


def meyer(x: Vector) -> Residuals:
    t = np.arange(50, 130, 5) + x[2]
    growth = exp(x[1] / t)
    model = x[0] * growth
    return model - _MEYER, array([growth, model / t, -model * x[1] / t**2])


def gulf(x: Vector) -> Residuals:
    t = np.arange(1, 100) / 100
    offset = 25 + (-50 * np.log(t)) ** (2 / 3) - x[1]
    exponent = np.abs(offset) ** x[2] / x[0]
    model = exp(-exponent)
    factors = array([np.full(99, 1 / x[0]), x[2] / offset, -np.log(np.abs(offset))])
    return model - t, model * exponent * factors


def box_3d(x: Vector) -> Residuals:
    t = np.arange(1, 11) / 10
    first, second, shape = exp(-t * x[0]), exp(-t * x[1]), exp(-t) - exp(-10 * t)
    return first - second - x[2] * shape, array([-t * first, t * second, -shape])


def wood(x: Vector) -> Residuals:
    a, b, c, d = x
    p, q = sqrt(90), sqrt(10)
    r = array([10 * (b - a * a), 1 - a, p * (d - c * c), 1 - c, q * (b + d - 2), (b - d) / q])
    return r, array(
        [
            [-20 * a, -1, 0, 0, 0, 0],
            [10, 0, 0, 0, q, 1 / q],
            [0, 0, -2 * p * c, -1, 0, 0],
            [0, 0, p, 0, q, -1 / q],
        ]
    )


def kowalik_osborne(x: Vector) -> Residuals:
    u = _KOWALIK_U
    below = u * (u + x[2]) + x[3]
    ratio = u * (u + x[1]) / below
    model = x[0] * ratio
    return model - _KOWALIK_Y, array([ratio, x[0] * u / below, -model * u / below, -model / below])


def brown_dennis(x: Vector) -> Residuals:
    t = np.arange(1, 21) / 5
    p, q = x[0] + t * x[1] - exp(t), x[2] + x[3] * np.sin(t) - np.cos(t)
    return p * p + q * q, 2 * array([p, p * t, q, q * np.sin(t)])


def osborne_1(x: Vector) -> Residuals:
    t = np.arange(0.0, 330, 10)
    first, second = exp(-t * x[3]), exp(-t * x[4])
    r = x[0] + x[1] * first + x[2] * second - _OSBORNE
    return r, array([np.ones(33), first, second, -t * x[1] * first, -t * x[2] * second])


def biggs_exp6(x: Vector) -> Residuals:
    t = np.arange(1, 14) / 10
    p, q, s = exp(-t * x[0]), exp(-t * x[1]), exp(-t * x[4])
    r = x[2] * p - x[3] * q + x[5] * s - (exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t))
    return r, array([-t * x[2] * p, t * x[3] * q, p, -q, -t * x[5] * s, s])


def watson(x: Vector) -> Residuals:
    t, degree = np.arange(1, 30) / 29, np.arange(len(x))[:, None]
    powers = t**degree
    slopes = degree * powers / t
    polynomial = x @ powers
    ends = np.zeros((len(x), 2))
    ends[:2] = [[1, -2 * x[0]], [0, 1]]
    r = np.concatenate([x @ slopes - polynomial**2 - 1, [x[0], x[1] - x[0] ** 2 - 1]])
    return r, np.hstack([slopes - 2 * polynomial * powers, ends])


def penalty_1(x: Vector) -> Residuals:
    weight = sqrt(1e-5)
    r = np.append(weight * (x - 1), x @ x - 0.25)
    return r, np.column_stack([weight * np.eye(len(x)), 2 * x])


def chebyquad(x: Vector) -> Residuals:
    n, z = len(x), 2 * x - 1
    values, slopes = np.ones((n + 1, n)), np.zeros((n + 1, n))
    values[1], slopes[1] = z, 2
    for k in range(1, n):
        values[k + 1] = 2 * z * values[k] - values[k - 1]
        slopes[k + 1] = 4 * values[k] + 2 * z * slopes[k] - slopes[k - 1]
    r = values[1:].mean(axis=1)
    r[1::2] += 1 / (np.arange(2, n + 1, 2) ** 2 - 1)
    return r, slopes[1:].T / n
