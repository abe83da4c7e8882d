"""Messages against plain JAX, on graphs that take many blocks."""

import functools
import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.graph import Graph
from jsparse.primitives import message_passing_blocks
from tests.helpers import assert_close, primitives_in, temporary_bytes
from tests.ops.message_passing.graphs import (
    all_messages,
    normal,
    random_graph,
    reduced,
    with_gradients,
    with_junk,
)

EXTENDED = pytest.mark.extended
REDUCTIONS = [
    "sum",
    "max",
    pytest.param("mean", marks=EXTENDED),
    pytest.param("min", marks=EXTENDED),
]
NAMED = {"mul": lambda s, d, e: s * e, "add": lambda s, d, e: s + e}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(message_passing_blocks, "_MOST_CPU_EDGES", 32)


def gated(weight, s, d, e):
    """Its value or derivative is NaN for any row of zeros, and for any padding."""
    distance = jnp.linalg.norm(s["position"] - d + e)
    return {"features": jnp.tanh(s["x"] @ weight) / distance, "distance": distance}


def gated_operands(count):
    src = {"x": normal(9, 4), "position": normal(9, 3)}
    return normal(4, 5), src, normal(12, 3), normal(count, 3)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_function_of_pytrees_and_parameters(reduce, small_blocks):
    g, ends = random_graph(150, (9, 12), 45)

    def actual(weight, src, dst, edge):
        return g.propagate(functools.partial(gated, weight), src, dst, with_junk(edge, 195), reduce)

    def expected(weight, *features):
        messages = all_messages(functools.partial(gated, weight), ends, *features)
        return jax.tree.map(lambda x: reduced(x, ends[1], 12, reduce), messages)

    assert_close(*(with_gradients(f, *gated_operands(150)) for f in (actual, expected)))


@pytest.mark.parametrize("count", [150, pytest.param(195, marks=EXTENDED)])
def test_map_edges_keeps_the_order_and_zeroes_padding(count, small_blocks):
    g, ends = random_graph(count, (9, 12), 195 - count)

    def actual(weight, src, dst, edge):
        return g.map_edges(functools.partial(gated, weight), src, dst, with_junk(edge, 195))

    def expected(weight, *features):
        messages = all_messages(functools.partial(gated, weight), ends, *features)
        return jax.tree.map(lambda x: jnp.zeros((195, *x.shape[1:])).at[:count].set(x), messages)

    assert_close(*(with_gradients(f, *gated_operands(count)) for f in (actual, expected)))


@EXTENDED
@pytest.mark.parametrize(("count", "capacity"), [(0, 0), (0, 100), (1, 100)])
@pytest.mark.parametrize("reduce", ["sum", "max"])
@pytest.mark.parametrize("is_cpu", [True, False])
def test_padding_alone_gives_zeros_and_zero_gradients(count, capacity, reduce, is_cpu, monkeypatch):
    monkeypatch.setattr(message_passing_blocks, "_MOST_CPU_EDGES", 32)
    monkeypatch.setattr(message_passing_blocks, "_GPU_NUMBERS", 32)
    lower_as_on(is_cpu, monkeypatch)
    g, x = Graph([1] * count, [2] * count, 3, capacity), jnp.array([0.0, 4.0, 0.0])
    out, (of_x, of_scale) = with_gradients(
        lambda x, scale: g.propagate(lambda s, d, e: jnp.sqrt(scale * s), x, reduce=reduce), x, 1.0
    )
    assert_close(
        (out, of_x, of_scale),
        (
            count * np.array([0, 0, 2.0]),
            count * np.cos(2) * np.array([0, 0.25, 0]),
            count * np.cos(2),
        ),
    )


def lower_as_on(is_cpu, monkeypatch):
    run = message_passing_blocks.run_in_blocks
    monkeypatch.setattr(
        "jsparse.primitives.message_passing_loop.run_in_blocks",
        lambda *operands, **how: run(*operands, **how | {"is_cpu": is_cpu}),
    )


@EXTENDED
def test_the_lowering_for_gpus_gives_the_same(monkeypatch):
    monkeypatch.setattr(message_passing_blocks, "_GPU_NUMBERS", 32)
    g, _ = random_graph(150, (9, 12), 45)

    def results():
        return with_gradients(
            lambda weight, *features: g.propagate(functools.partial(gated, weight), *features),
            *gated_operands(150),
        )

    expected = results()
    lower_as_on(False, monkeypatch)
    assert_close(results(), expected)


@EXTENDED
def test_forces_and_their_gradient_under_vmap(small_blocks):
    g, ends = random_graph(100, 9, 20)

    def pair(scale, s, d, e):
        return jnp.exp(-scale * jnp.sum((s - d) ** 2))

    def training_gradient(energy):
        def loss(scale, positions):
            return jnp.sum(jax.vmap(jax.grad(energy, 1), (None, 0))(scale, positions) ** 2)

        return jax.jit(jax.grad(loss, (0, 1)))(0.7, normal(4, 9, 3))

    assert_close(
        training_gradient(lambda k, x: g.propagate(functools.partial(pair, k), x, x).sum()),
        training_gradient(lambda k, x: all_messages(functools.partial(pair, k), ends, x, x).sum()),
    )


@EXTENDED
@pytest.mark.parametrize("axis_type", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_a_stack_of_graphs_that_is_split_over_devices(axis_type, small_blocks):
    graphs = [random_graph(count, 9, 100 - count, seed=count)[0] for count in (100, 0, 40, 77)]
    xs, weight = normal(4, 9, 3), normal(3, 3)

    def loss(weight, g, x):
        out = g.propagate(lambda s, d, e: jnp.tanh((s - d) @ weight), x, x, reduce="max")
        return jnp.sum(out**2)

    gradient = jax.jit(jax.grad(loss))
    expected = sum(gradient(weight, g, x) for g, x in zip(graphs, xs, strict=True))
    with jax.set_mesh(jax.make_mesh((2,), ("graphs",), axis_types=(axis_type,))):
        stacks = jax.tree.map(lambda *leaves: np.stack(leaves), *graphs), np.asarray(xs)
        total = jax.jit(jax.grad(lambda *args: jax.vmap(loss, (None, 0, 0))(*args).sum()))
        assert_close(total(np.asarray(weight), *jax.device_put(stacks, jax.P("graphs"))), expected)


@EXTENDED
def test_a_function_may_hold_loops_custom_rules_integers_and_keys(small_blocks):
    (g, ends), kinds = random_graph(100, 9, 20), jnp.arange(9) % 3
    keys = jax.random.split(jax.random.key(0), 100)
    doubled = jax.custom_vjp(lambda x: x)
    doubled.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))

    def message(table, shift, s, kind, key):
        x = jax.lax.fori_loop(0, 3, lambda _, x: jnp.sin(x + table[(kind + shift) % 3]), s)
        return doubled(jax.nn.relu(x)) * jax.random.bernoulli(key, shape=x.shape)

    def actual(table, x):
        shift = jnp.argmax(x[0])
        return g.propagate(functools.partial(message, table, shift), x, kinds, keys)

    def expected(table, x):
        function = functools.partial(message, table, jnp.argmax(x[0]))
        return reduced(all_messages(function, ends, x, kinds, keys), ends[1], 9, "sum")

    assert_close(*(with_gradients(f, normal(3, 4), normal(9, 4)) for f in (actual, expected)))


@EXTENDED
def test_every_maximum_finds_its_edge_however_its_messages_round(x32):
    g, (senders, receivers) = random_graph(20_000, 3000)
    x = np.float32(np.random.default_rng(0).uniform(1, 2, (3000, 24)))
    best = jax.jit(lambda g, x: g.propagate(lambda s, d, e: s * d + s * s / 3, x, x, reduce="max"))
    expected = np.zeros_like(x)
    np.maximum.at(expected, receivers, x[senders] * (x[receivers] + x[senders] / 3))
    assert_close(best(g, x), expected, 1e-6)


@EXTENDED
def test_forward_over_reverse_through_a_custom_vjp():
    (g, ends), square = random_graph(20, 4, 3), jax.custom_vjp(lambda x: x * x)
    square.defvjp(lambda x: (x * x, x), lambda x, g: (2 * x * g,))

    def message(s, d, e):
        return square(s) * d

    assert_close(
        jax.hessian(lambda x: jnp.sum(g.propagate(message, x, x) ** 2))(normal(4)),
        jax.hessian(
            lambda x: jnp.sum(reduced(all_messages(message, ends, x, x), ends[1], 4, "sum") ** 2)
        )(normal(4)),
    )


@EXTENDED
def test_an_eager_call_does_not_keep_its_program():
    def programs_after(calls):
        for _ in range(calls):
            Graph([0], [1], 2).propagate(lambda s, d, e: 2 * s, jnp.ones(2))
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    before = programs_after(2)
    assert programs_after(6) <= before + 1


@EXTENDED
@pytest.mark.parametrize(
    "message",
    [
        lambda w, s: jax.jit(lambda s: jnp.tanh(s @ w) @ w.T)(s),
        lambda w, s: jax.lax.cond(s[0] > 0, lambda: s @ w[:, :64], lambda: s),
    ],
)
def test_blocks_allow_for_what_nested_functions_hold(message, x32):
    (g, _), x, weight = random_graph(100_000, 200), jnp.ones((200, 64)), jnp.ones((64, 2048))

    def loss(weight, x, g):
        return g.propagate(lambda s, d, e: message(weight, s), x).sum()

    assert temporary_bytes(jax.grad(loss), weight, x, g) < 100_000 * 64 * 4 / 3


def test_an_error_in_a_function_says_which_arguments_are_none():
    with pytest.raises(TypeError) as raised:
        Graph([0], [1], 2).propagate(lambda s, d, e: s - d, jnp.ones(2), edge=jnp.ones(1))
    assert "No dst was given" in raised.value.__notes__[0]


def test_a_valid_graph_gives_debug_nans_no_alarm():
    with jax.debug_nans(True):
        assert Graph([0], [1], 2, 3).softmax(jnp.ones(1)).tolist() == [1, 0, 0]


def test_a_function_sees_the_present_value_of_what_it_closes_over():
    g, held = Graph([0], [1], 2), {"scale": 2.0}

    def message(s, d, e):
        return held["scale"] * s

    assert g.propagate(message, jnp.ones(2)).tolist() == [0, 2]
    held["scale"] = 3.0
    assert g.propagate(message, jnp.ones(2)).tolist() == [0, 3]


ROWS = [((5,), ()), ((5,), (5,)), ((2, 3), (2, 1)), ((2, 3), (3,)), ((), (4,)), ((2, 1), (1, 3))]


@EXTENDED
@pytest.mark.parametrize(("src_row", "edge_row"), ROWS)
@pytest.mark.parametrize("message", NAMED)
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_named_messages_equal_their_functions(src_row, edge_row, message, reduce):
    g, ends = random_graph(700, (9, 12), 45)
    operands = jnp.round(2 * normal(9, *src_row)), jnp.round(normal(700, *edge_row))  # For ties.

    def actual(src, edge):
        return g.propagate(message, src, edge=with_junk(edge, 745), reduce=reduce)

    def expected(src, edge):
        return reduced(all_messages(NAMED[message], ends, src, None, edge), ends[1], 12, reduce)

    assert_close(*(with_gradients(f, *operands) for f in (actual, expected)))


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_segment_reductions(reduce, backend):
    (g, ends), edge = random_graph(70, (9, 12), 5), jnp.round(normal(70, 3))
    actual = with_gradients(lambda e: g.propagate(edge=with_junk(e, 75), reduce=reduce), edge)
    assert_close(actual, with_gradients(lambda e: reduced(e, ends[1], 12, reduce), edge))


@pytest.mark.parametrize("message", ["copy", pytest.param(lambda s, d, e: s, marks=EXTENDED)])
def test_a_nan_wins_and_an_infinity_can(message, backend):
    g = Graph([0, 1, 2, 3, 3, 4, 5], [0, 0, 0, 1, 2, 3, 3], 6)
    x = jnp.array([1.0, jnp.nan, 7.0, -jnp.inf, -0.0, 0.0])
    out, pullback = jax.vjp(lambda x: g.propagate(message, x, reduce="max"), x)
    np.testing.assert_array_equal(out, [np.nan, -np.inf, -np.inf, 0, 0, 0])
    assert pullback(jnp.ones(6))[0].tolist() == [0, 1, 0, 2, 1, 0]


@EXTENDED
@pytest.mark.parametrize("message", ["copy", lambda s, d, e: s])
@pytest.mark.parametrize(
    ("values", "reduce", "expected"),
    [
        (np.int32([2**31 - 1, 2**31 - 2]), "max", np.int32(2**31 - 1)),
        (np.uint8([200, 3]), "min", np.uint8(3)),
        (np.int32([1, 2]), "mean", np.float32(1.5)),
        (np.array([True, True]), "sum", np.int32(2)),
        (np.array([False, True]), "max", np.True_),
        (np.float16([60000, 60000]), "mean", np.float16(60000)),
        (np.complex64([1j, 2]), "sum", np.complex64(2 + 1j)),
    ],
)
def test_dtypes(message, values, reduce, expected):
    out = Graph([0, 1], [0, 0], 2, 3).propagate(message, values, reduce=reduce)
    assert (out.dtype, out.tolist()) == (expected.dtype, [expected, 0])


@EXTENDED
@pytest.mark.parametrize("message", ["mul", NAMED["mul"]])
@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_the_sums_of_a_hub_are_accurate_in_float32(message, reduce, x32):
    size = 300_000
    star = Graph(np.zeros(size, int), np.arange(size), (1, size))
    tenth = functools.partial(jnp.full, fill_value=0.1)
    spread = functools.partial(star.propagate, message, edge=jnp.ones((size, 2)), reduce=reduce)
    (gradient,) = jax.vjp(spread, jnp.ones((1, 2)))[1](tenth((size, 2)))
    sums = star.reverse().propagate(message, tenth((size, 2)), edge=jnp.ones((size, 2)))
    np.testing.assert_allclose([gradient, sums], size / 10, rtol=1e-5)


@EXTENDED
@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_no_pass_holds_edges_by_width(reduce, x32):
    (g, _), x, weight = random_graph(400_000, 2000), jnp.ones((2000, 64)), jnp.ones((64, 64))

    def loss(x, weight, g):
        return g.propagate(lambda s, d, e: jnp.tanh((s - d) @ weight), x, x, reduce=reduce).sum()

    def second_order(x, weight, g):
        return jax.grad(lambda w: jnp.sum(jax.grad(loss)(x, w, g) ** 2))(weight)

    for function in (jax.value_and_grad(loss, (0, 1)), second_order):
        assert temporary_bytes(function, x, weight, g) < 400_000 * 64 * 4 / 10


def test_named_messages_are_primitives_of_their_own():
    g, x = random_graph(7, 4)[0], normal(4, 3)
    for reduce, edge, name in [
        ("sum", normal(7, 3), "message_sums"),
        ("mean", normal(7), "weighted_message_sums"),
        ("max", normal(7), "extreme_messages"),
    ]:
        function = functools.partial(g.propagate, "mul", reduce=reduce)
        assert set(primitives_in(lambda x, e, f=function: f(x, edge=e), x, edge)) == {name}


def test_winners_are_written_only_for_a_gradient():
    g, x = random_graph(7, 4)[0], normal(4, 3)
    best = functools.partial(g.propagate, None, reduce="max")
    assert "i32[4,3]" not in str(jax.make_jaxpr(best)(x))
    assert "i32[4,3]" in str(jax.make_jaxpr(lambda x: jax.vjp(best, x))(x))


def test_softmax_is_over_each_receivers_edges(backend):
    (g, (_, receivers)), scores = random_graph(70, (9, 12), 5), 30 * normal(70, 2)

    def expected(scores):
        weights = jnp.exp(scores - jax.ops.segment_max(scores, receivers, 12)[receivers])
        return jnp.pad(
            weights / reduced(weights, receivers, 12, "sum")[receivers], ((0, 5), (0, 0))
        )

    actual = with_gradients(lambda scores: g.softmax(with_junk(scores, 75)), scores)
    assert_close(actual, with_gradients(expected, scores))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda g, x: g.propagate(x), TypeError, r"propagate\(src=x\)"),
        (lambda g, x: g.propagate("sub", x), ValueError, "got 'sub'"),
        (lambda g, x: g.propagate(src=x, reduce="amax"), ValueError, "got 'amax'"),
        (
            lambda g, x: g.propagate(src=x, edge=x),
            TypeError,
            "either src or edge, got src and edge",
        ),
        (lambda g, x: g.propagate("mul", x), TypeError, "takes src and edge, got src"),
        (lambda g, x: g.propagate("mul", x, edge=x[..., 0]), ValueError, r"edge\[..., None\]"),
        (lambda g, x: g.propagate(src=x + 0j, reduce="max"), TypeError, "needs real numbers"),
        (lambda g, x: g.propagate(lambda s, d, e: None, x), TypeError, "must return arrays"),
        (lambda g, x: g.map_edges("copy", x), TypeError, "fn must be a function"),
        (lambda g, x: g.propagate(src=jsparse.eye(2)), TypeError, "src must be dense"),
        (
            lambda g, x: jsparse.matmul(x[0].T, jsparse.eye(3), reduce="max"),
            TypeError,
            "x must be sparse",
        ),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, error, message):
    with pytest.raises(error, match=message):
        call(Graph([0, 1], [1, 0], 2), jnp.ones((2, 3, 4)))
