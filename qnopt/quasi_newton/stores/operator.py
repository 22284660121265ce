"""The result's `hess_inv`."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.optimize import LbfgsInvHessProduct
from scipy.sparse.linalg import LinearOperator

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.quasi_newton.stores.base import InverseHessian
from qnopt.quasi_newton.stores.limited import Limited

LARGEST_ARRAY = 5000  # 200 MB.


class HessInvOperator(LinearOperator):
    def __init__(self, curvature: InverseHessian, n: int) -> None:
        super().__init__(np.float64, (n, n))
        self.curvature = curvature

    def _matvec(self, x: Vector) -> Vector:
        return -self.curvature.direction(np.array(x, dtype=float).ravel())

    def _adjoint(self) -> LinearOperator:
        return self

    def todense(self) -> Matrix:
        return self.curvature.todense()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """So that code which expects a matrix, such as `np.diag(hess_inv)`, goes on working."""
        return np.asarray(self.todense(), dtype)


def hess_inv(curvature: InverseHessian, n: int, operator: bool) -> Matrix | LinearOperator:
    if isinstance(curvature, Limited):
        product = LbfgsInvHessProduct(*curvature.pairs())
        product.curvature = curvature
        return product
    return HessInvOperator(curvature, n) if operator or n > LARGEST_ARRAY else curvature.todense()
