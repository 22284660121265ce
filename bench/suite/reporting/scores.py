"""The statistics of the ranking. They work on the logarithms of costs, with a row for each case
and a column for each solver. NaN marks a case that does not count for a solver."""

from collections.abc import Callable
from math import nan

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95


def differences(logs: np.ndarray) -> np.ndarray:
    """Entry (i, j) is the logarithm of solver i's cost over solver j's.

    It fits log cost = case's difficulty + solver's score by least squares. Where every case counts
    for every solver, that is the difference of the columns' means.
    """
    counted = ~np.isnan(logs)
    shares = counted / np.maximum(counted.sum(axis=1, keepdims=True), 1)
    filled = np.where(counted, logs, 0)
    over_case_mean = np.where(counted, logs - (shares * filled).sum(axis=1, keepdims=True), 0)
    normal_matrix = np.diag(counted.sum(axis=0)) - shares.T @ counted
    # Adding a constant to all scores changes nothing, so one singular value is only rounding.
    scores = np.linalg.lstsq(normal_matrix, over_case_mean.sum(axis=0), rcond=1e-10)[0]
    scores[~counted.any(axis=0)] = nan
    return np.subtract.outer(scores, scores)


def margin(
    statistic: Callable[[np.ndarray], np.ndarray], logs: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Half the width of the confidence interval of `statistic(logs)`, or NaN where there is none.

    This is the jackknife, which leaves out each group of rows in turn, with Student's t. For a mean
    over equal groups it is the paired t interval.
    """
    labels = np.unique(groups[~np.isnan(logs).all(axis=1)])
    if (count := len(labels)) < 2:
        return np.full_like(statistic(logs), nan)
    estimates = [statistic(logs[groups != label]) for label in labels]
    standard_error = np.sqrt((count - 1) * np.var(estimates, axis=0))
    return stdtrit(count - 1, (1 + CONFIDENCE) / 2) * standard_error
