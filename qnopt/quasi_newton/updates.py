"""Update rules: the scale τ and the family parameter φ in

    H₊ = [H − Hy(Hy)ᵀ/yᵀHy + φ (yᵀHy) vvᵀ] / τ + ssᵀ/sᵀy,      v = s/sᵀy − Hy/yᵀHy

from b = sᵀH⁻¹s/sᵀy, h = yᵀHy/sᵀy and the number of variables n.
"""

from collections.abc import Callable
from math import sqrt

UpdateRule = Callable[[float, float, int], tuple[float, float]]

_LEAST_A = 1e-10  # v vanishes with a = bh − 1, and a smaller a is the rounding of b and h.
_GREATEST_A = 1e14  # Beyond it, ρ⁻ is rounding error.


def bfgs(b: float, h: float, n: int) -> tuple[float, float]:
    return 1.0, 1.0


def ssbfgs(b: float, h: float, n: int) -> tuple[float, float]:
    return min(1.0, 1 / b), 1.0


def ssbroyden(b: float, h: float, n: int) -> tuple[float, float]:
    """Al-Baali's choice, as given by Urbán, Stefanou and Pons (J. Comput. Phys. 523, 2025)."""
    a = b * h - 1
    if n == 1 or not _LEAST_A < a < _GREATEST_A:
        return ssbfgs(b, h, n)
    rho_minus = min(1.0, h * (1 - sqrt(a / (1 + a))))
    rho_plus = min(1.0, 1 / b)
    theta = max((rho_minus - 1) / a, min(1 / rho_minus, (1 - b) / b))
    sigma = 1 + a * theta
    if sigma <= 0:  # Only by rounding, when ρ⁻ is below machine precision.
        return ssbfgs(b, h, n)
    root = sigma ** (1 / (1 - n))
    tau = min(rho_plus * root, sigma) if theta <= 0 else rho_plus * min(root, 1 / theta)
    return tau, (1 - theta) / sigma
