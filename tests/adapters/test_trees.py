"""What the JAX and autograd fronts have in common."""

from collections import namedtuple

import autograd.numpy as anp
import jax
import numpy as np
import pytest

import qnopt

Layer = namedtuple("Layer", "weight bias")


@pytest.fixture(params=["jax", "autograd"])
def front(request):
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield getattr(qnopt, request.param).minimize, jax.numpy if request.param == "jax" else anp
    jax.config.update("jax_enable_x64", before)


def test_structure_types_and_fixed_leaves_are_kept(front):
    minimize, _ = front
    params = {
        "z": [Layer(np.ones((2, 3)), np.zeros(2, np.float32)), (0.5,)],
        "a": {"name": "net", "power": np.array(2), "nothing": None, "on": True},
    }

    def loss(p, target):
        (layer, (scale,)), power = p["z"], p["a"]["power"]
        misfit = ((layer.weight - target) ** power).sum() + ((layer.bias + 1) ** 2).sum()
        return misfit + (scale - 4) ** 2

    target = np.arange(6.0).reshape(2, 3)
    result = minimize(loss, params, target)
    layer, (scale,) = result.x["z"]
    assert result.success and result.x["a"] == params["a"] and type(layer) is Layer
    assert layer.bias.dtype == np.float32 and result.jac["z"][0].weight.shape == (2, 3)
    np.testing.assert_allclose(layer.weight, target, atol=1e-5)
    np.testing.assert_allclose([*layer.bias, scale], [-1, -1, 4], atol=1e-5)
    assert (params["z"][0].weight == 1).all()


@pytest.mark.parametrize("method", qnopt.METHODS)
def test_every_method_solves(front, method, valley):
    result = front[0](valley, np.array([-0.7, 1.4, 0.3]), method=method)
    assert result.method == method
    np.testing.assert_allclose(result.x, 1, atol=1e-7)


def test_integer_starts(front):
    minimize, _ = front
    result = minimize(lambda p: (p[0] - 0.5) ** 2 + ((p[1] - 1.5) ** 2).sum(), [0, np.array([1])])
    np.testing.assert_allclose([result.x[0], *result.x[1]], [0.5, 1.5])
    with pytest.warns(UserWarning, match="integer leaf 3 stays fixed"):
        assert minimize(lambda p: (p[0] - p[1]) ** 2, [3, 0.5]).x[1] == pytest.approx(3)


def test_complex_leaves(front):
    minimize, xp = front
    target = np.array([1 + 2j, -3j])
    result = minimize(lambda p: xp.sum(xp.abs(p["z"] - target) ** 2), {"z": np.ones(2, complex)})
    np.testing.assert_allclose(result.x["z"], target, atol=1e-9)


def test_aux_belongs_to_the_accepted_point(front, valley):
    seen = []

    def callback(intermediate_result):
        seen.append((intermediate_result.aux["twice"], 2 * intermediate_result.x["x"]))

    def loss(p):
        return valley(p["x"]), {"twice": 2 * p["x"]}

    result = front[0](loss, {"x": np.array([-0.7, 1.4])}, has_aux=True, callback=callback)
    assert len(seen) == result.nit and np.array_equal(result.aux["twice"], 2 * result.x["x"])
    assert all(np.array_equal(*pair) for pair in seen)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_aux_costs_no_call_beyond_maxfun(front, valley, dtype):
    minimize, xp = front
    calls = []

    def note(p):
        calls.append(p)
        return p

    def loss(p):
        noted = note(p) if xp is anp else jax.pure_callback(note, p, jax.lax.stop_gradient(p))
        return valley(p) + 1, 2 * noted

    start = np.array([-0.7, 1.4], dtype)
    for most in [*range(1, 12), *range(12, 90, 7)]:
        calls.clear()
        result = minimize(loss, start, has_aux=True, options={"maxfun": most})
        assert len(calls) == result.nfev <= most
        assert np.array_equal(result.aux, 2 * result.x)


def test_a_plain_callback_gets_the_tree_and_can_stop(front, valley):
    def callback(params):
        assert params.keys() == {"x"}
        raise StopIteration

    options = {"return_all": True}
    result = front[0](
        lambda p: valley(p["x"]), {"x": np.zeros(2)}, callback=callback, options=options
    )
    assert (result.reason, result.nit) == ("callback", 1)
    assert np.array_equal(result.allvecs[-1]["x"], result.x["x"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bounds_on_part_of_the_tree(front, dtype):
    minimize, _ = front
    params = {"free": np.zeros(2, dtype), "held": [np.zeros(2, dtype), np.zeros((), dtype)]}

    def loss(p):
        return ((p["free"] - 1) ** 2).sum() + ((p["held"][0] - 1) ** 2).sum() + p["held"][1]

    result = minimize(loss, params, bounds=({"held": -0.3}, {"held": [[0.1, 5], None]}))
    held = [*map(float, result.x["held"][0]), float(result.x["held"][1])]
    assert result.success and held[0] <= 0.1 and held[2] >= -0.3
    np.testing.assert_allclose([*result.x["free"], *held], [1, 1, 0.1, 1, -0.3], atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_state_resumes_exactly(front, dtype, valley):
    minimize, _ = front
    start = np.array([-0.7, 1.4, 0.3], dtype)
    half = minimize(valley, start, options={"maxiter": 7})
    resumed = minimize(valley, half.x, state=half.state, options={"maxiter": 7})
    assert np.array_equal(resumed.x, minimize(valley, start, options={"maxiter": 14}).x)


def test_an_interrupt_carries_the_last_accepted_tree(front, valley):
    accepted = []

    def callback(params):
        accepted.append(params)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        front[0](lambda p: valley(p["x"]), {"x": np.zeros(2)}, callback=callback)
    assert np.array_equal(caught.value.qnopt_x["x"], accepted[0]["x"])


@pytest.mark.parametrize(
    ("loss", "params", "options", "message"),
    [
        (lambda p: p, np.ones(2), {}, "must be one number"),
        (lambda p: (p.sum(), p), np.ones(2), {}, "has_aux=True"),
        (lambda p: p.sum(), np.ones(2), {"has_aux": True}, "has_aux=True"),
        (len, {"name": "net"}, {}, "no floating-point leaf"),
        (len, {"k": 1.0}, {"bounds": ({"kk": 0}, None)}, "name 'kk'"),
        (len, np.ones(2), {"bounds": [(0, 1), (0, 1)]}, r"tuple \(lower, upper\)"),
        (len, np.ones(2), {"bounds": (np.zeros(3), None)}, "does not fit"),
    ],
)
def test_bad_input_is_refused(front, loss, params, options, message):
    with pytest.raises(ValueError, match=message):
        front[0](loss, params, **options)
