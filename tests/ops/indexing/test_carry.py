"""The function that `rewire` returns moves one weight's part of an optimiser's state."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsparse
from tests.helpers import assert_close, build, entries_of

WEIGHT = {(0, 0): 0.5, (0, 2): 2.0, (1, 1): -3.0}
GRADIENT = {"inputs": np.array([1.0, 2.0]), "cotangents": np.array([1.0, 1.0, 4.0])}


@pytest.fixture(scope="module")
def carry():
    return jsparse.rewire(build(WEIGHT, (2, 3), "csr"), 1, **GRADIENT)[1]


def moved(array):
    """The first entry is dropped, and the last is new."""
    return np.concatenate([array[..., 1:], np.zeros_like(array[..., :1])], -1)


def numbered(tree):
    """The same structure in NumPy, with numbers that occur once."""
    leaves, structure = jax.tree.flatten(tree)
    return structure.unflatten(
        (100 * nth + 1 + np.arange(x.size)).reshape(x.shape).astype(x.dtype)
        for nth, x in enumerate(leaves)
    )


def assert_moves_only(carry, optimizer, params, where, name, how_many):
    """`name` is how the weight's place ends in the text of a path."""
    state, seen = numbered(jax.eval_shape(optimizer.init, params)), []

    def expected(path, leaf):
        if name not in jax.tree_util.keystr(path) or leaf.shape[-1:] != (3,):
            return leaf
        seen.append(path)
        return moved(leaf)

    out = carry(state, params, where)
    assert jax.tree.structure(out) == jax.tree.structure(state)
    assert [x.dtype for x in jax.tree.leaves(out)] == [x.dtype for x in jax.tree.leaves(state)]
    assert_close(out, jax.tree.map_with_path(expected, state), 0)
    assert len(seen) == how_many


def equal_params():
    same = np.ones(3)  # One object, so that neither identity nor shape tells them apart.
    return {"w": same, "bias": same, "block": {"w": same, "dense": np.ones((3, 3))}, "none": None}


ADAM, LABELS = optax.adam(0.1), {"w": "x", "bias": "y", "block": "x", "none": None}
OPTIMIZERS = {
    "adam": (ADAM, 2),
    "sgd": (optax.sgd(0.1), 0),
    "momentum": (optax.sgd(0.1, 0.9), 1),
    "scheduled": (optax.chain(optax.clip(1), optax.adamw(optax.linear_schedule(1, 0, 9))), 2),
    "half precision": (optax.adam(0.1, mu_dtype=jnp.bfloat16), 2),
    "amsgrad": (optax.amsgrad(0.1), 3),
    "adafactor": (optax.adafactor(0.1), 1),
    "novograd": (optax.novograd(0.1), 1),
    "sm3": (optax.sm3(0.1), 2),
    "lbfgs": (optax.lbfgs(memory_size=3), 5),
    "accumulated": (optax.MultiSteps(ADAM, 2), 3),
    "injected": (optax.inject_hyperparams(optax.adam)(0.1), 2),
    "averaged": (optax.chain(ADAM, optax.ema(0.9)), 3),
    "partitioned": (optax.multi_transform({"x": ADAM, "y": optax.lion(0.1)}, LABELS), 2),
    "masked out": (optax.masked(ADAM, {"w": True, "bias": True, "block": False, "none": None}), 0),
}


@pytest.mark.extended(but={"name": "partitioned"})
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_only_the_chosen_parameters_state_moves(carry, name):
    optimizer, how_many = OPTIMIZERS[name]
    place = "['block']['w']"
    assert_moves_only(carry, optimizer, equal_params(), lambda p: p["block"]["w"], place, how_many)


def test_a_name_that_also_ends_a_longer_path(carry):
    assert_moves_only(carry, ADAM, equal_params(), lambda p: p["w"], "u['w']", 2)


@pytest.mark.extended
@pytest.mark.parametrize("kind", [tuple, list])
@pytest.mark.parametrize("nth", [0, 1])
@pytest.mark.parametrize("name", ["adam", "sm3"])
def test_a_pair_of_parameters_is_not_taken_for_a_chain(carry, kind, nth, name):
    params = kind([np.ones(3), np.ones(3)])
    assert_moves_only(carry, OPTIMIZERS[name][0], params, lambda p: p[nth], f"u[{nth}]", 2)


def test_one_parameter_needs_no_where(carry):
    assert_moves_only(carry, ADAM, np.ones(3), None, "u", 2)


def test_the_parameters_and_the_state_in_one_call_under_jit(carry):
    params = numbered(equal_params())
    both = params, numbered(jax.eval_shape(ADAM.init, params))
    out = jax.jit(lambda carry, both: carry(both, both[0], lambda p: p["w"]))(carry, both)
    assert_close(out[0], params | {"w": moved(params["w"])}, 0)
    assert_close(out[1][0].nu, both[1][0].nu | {"w": moved(both[1][0].nu["w"])}, 0)


@pytest.mark.extended
def test_frozen_parameters_get_the_new_pattern_and_train_on():
    params = {name: build(WEIGHT, (2, 3), "csr").freeze() for name in "ab"}
    _, state = ADAM.update(params, ADAM.init(params))
    weight, carry = jsparse.rewire(params["a"], 1, **GRADIENT)
    params, state = params | {"a": weight}, carry(state, params, lambda p: p["a"])
    assert entries_of(state[0].mu["a"]) == pytest.approx({(0, 2): 0.2, (1, 1): -0.3, (1, 2): 0})
    assert entries_of(state[0].mu["b"]).keys() == WEIGHT.keys()
    updates, _ = ADAM.update(params, state)
    trained = entries_of(optax.apply_updates(params, updates)["a"])
    assert trained == pytest.approx({(0, 2): 1.9, (1, 1): -2.9, (1, 2): 0})


LAYERS = {"first": {"w": np.ones(3)}, "second": {"w": np.ones(3)}}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((), TypeError, "say which belong to the weight"),
        ((LAYERS,), ValueError, "where must pick one parameter, .* got 2"),
        ((LAYERS, "first"), TypeError, "where must be a function, .* got 'first'"),
        ((LAYERS, lambda _: LAYERS["first"]["w"]), ValueError, "from its own argument"),
        (({"w": np.ones(4)},), ValueError, r"params\['w'\] has shape \(4,\), .* shape \(3,\)"),
        ((LAYERS["first"],), ValueError, r"like state\[0\].mu\['first'\], which is only a part"),
        ((LAYERS["first"]["w"],), ValueError, "which is only a part"),
        (({"other": np.ones(3)},), ValueError, "in no tree with the structure of params"),
    ],
)
def test_a_state_is_never_guessed_at(carry, arguments, error, message):
    with pytest.raises(error, match=message):
        carry(numbered(jax.eval_shape(ADAM.init, LAYERS)), *arguments)


def test_a_flattened_state_and_an_array_of_another_length_are_refused(carry):
    state = numbered(jax.eval_shape(optax.flatten(ADAM).init, LAYERS))
    with pytest.raises(ValueError, match="do not flatten"):
        carry(state, LAYERS, lambda p: p["first"]["w"])
    with pytest.raises(ValueError, match=r"shape \(\.\.\., 3\), .* got \(3, 2\)"):
        carry(np.ones((3, 2)))
    with pytest.raises(ValueError, match=r"shape \(2, 3\), got a sparse array of shape \(3, 3\)"):
        carry(jsparse.eye(3))
