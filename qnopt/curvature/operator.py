"""The result's `hess_inv`."""

import numpy as np
from scipy.optimize import LbfgsInvHessProduct
from scipy.sparse.linalg import LinearOperator

from qnopt.curvature.base import Curvature
from qnopt.curvature.limited import Limited
from qnopt.vectors import Matrix, Vector

LARGEST_ARRAY = 5000


class InverseHessian(LinearOperator):
    def __init__(self, curvature: Curvature, n: int) -> None:
        super().__init__(np.float64, (n, n))
        self.curvature = curvature

    def _matvec(self, x: Vector) -> Vector:
        return -self.curvature.direction(np.array(x, dtype=float).ravel())

    def _adjoint(self) -> LinearOperator:
        return self

    def todense(self) -> Matrix:
        return self.curvature.todense()


def hess_inv(curvature: Curvature, n: int, operator: bool) -> Matrix | LinearOperator:
    if isinstance(curvature, Limited):
        return LbfgsInvHessProduct(*curvature.pairs())
    return InverseHessian(curvature, n) if operator or n > LARGEST_ARRAY else curvature.todense()
