"""Which directions of a full subspace to keep."""

import numpy as np

from qnopt.linalg.arrays import EPS, Matrix


def compression(reduced: Matrix, needed: Matrix, count: int) -> tuple[Matrix, Matrix, float]:
    """W with `count` orthonormal rows, WMWᵀ, and the γ that stands for what is dropped.

    W spans the rows of `needed`, and M's eigenvectors with the least eigenvalues. Those are the
    stiff directions, which cost most to learn. γ is the geometric mean of the other eigenvalues,
    each weighted by the share of its eigenvector that is dropped.
    """
    values, vectors = np.linalg.eigh(reduced)
    values = np.maximum(values, EPS * values[-1])  # Smaller ones are rounding error.
    stiff = count - len(needed)
    soft_values, soft_vectors = values[stiff:], vectors[:, stiff:]
    mixtures = np.linalg.qr((needed @ soft_vectors).T)[0]

    weights = np.vstack([vectors[:, :stiff].T, (soft_vectors @ mixtures).T])
    block = np.diag(values[:count])
    block[stiff:, stiff:] = mixtures.T * soft_values @ mixtures
    dropped = 1 - np.sum(mixtures**2, axis=1)
    return weights, block, float(np.exp(np.average(np.log(soft_values), weights=dropped)))
