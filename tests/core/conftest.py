import numpy as np
import pytest
from hypothesis import settings

import qnopt

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=list(qnopt.METHODS))
def method(request):
    return request.param


@pytest.fixture
def banana():
    """Value and gradient of a bent valley whose only minimum is 0 at (2, 4, 4, ...)."""

    def value_and_grad(x):
        across = x[1:] - x[0] ** 2
        weights = 30 * np.arange(1, len(x))
        gradient = np.append(2 * (x[0] - 2) - 4 * x[0] * (weights @ across), 2 * weights * across)
        return (x[0] - 2) ** 2 + weights @ across**2, gradient

    return value_and_grad


@pytest.fixture
def recorded():
    """Wrap a function so that its `points` lists every argument."""

    def wrap(function):
        def wrapper(x):
            wrapper.points.append(x.copy())
            return function(x)

        wrapper.points = []
        return wrapper

    return wrap
