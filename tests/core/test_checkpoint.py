"""`jsparse.checkpoint` recomputes values, and keeps patterns and index work."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional as F
from tests.helpers import assert_close, compilations, compiled_text, equations

RNG = np.random.default_rng(0)
POINTS, FEATURES = RNG.uniform(0, 6, (40, 3)), RNG.normal(size=(40, 2))
WEIGHT = RNG.normal(size=(3, 3, 3, 2, 2)) / 5


def grid():
    return jsparse.voxelize(POINTS, FEATURES, shape=(1, 6, 6, 6), capacity=48)[0]


def block(weight, x):
    return jsparse.tanh(F.subm_conv3d(x, weight))


def down_and_up(weight, x):
    coarse = F.conv3d(x, weight, stride=2, padding=1, capacity=27)
    return F.inverse_conv3d(jsparse.tanh(coarse), weight, x, stride=2, padding=1)


def loss_with(wrap, block=block):
    def loss(weight, x):
        for _ in range(3):
            x = x + wrap(block)(weight, x)
        assert x.capacity == 48
        return jsparse.square(x).sum()

    return loss


def count(name, function, *args):
    jaxpr = jax.make_jaxpr(function)(*args).jaxpr
    return sum(equation.primitive.name == name for equation in equations(jaxpr))


@pytest.mark.parametrize("how", ["eager", "jit", "frozen", "closed over", "nested", "vmap"])
def test_a_result_has_the_very_pattern_of_its_input(how):
    def run(x):
        if how == "closed over":
            out = jsparse.checkpoint(lambda weight: block(weight, x))(WEIGHT)
        else:
            inner = jsparse.checkpoint(block) if how == "nested" else block
            out = jsparse.checkpoint(inner)(WEIGHT, x=x)
        assert out.pattern is x.pattern
        return jsparse.concatenate([x, out], -1)

    x = grid().freeze() if how == "frozen" else grid()
    if how == "vmap":
        jax.eval_shape(jax.vmap(run), jax.tree.map(lambda leaf: np.stack([leaf] * 2), x))
    else:
        assert (run(x) if how == "eager" else jax.eval_shape(run, x)).capacity == 48


@pytest.mark.extended(but={"body": block, "wrap": jax.jit})
@pytest.mark.parametrize("body", [block, down_and_up])
@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f])
def test_values_and_gradients_are_those_without_it(body, wrap):
    (loss, (by_weight, by_x)), (wanted, (weight, x)) = (
        wrap(jsparse.value_and_grad(loss_with(inner, body), (0, 1)))(WEIGHT, grid())
        for inner in (jsparse.checkpoint, lambda f: f)
    )
    assert_close(loss, wanted)
    assert_close(by_weight, weight)
    assert_close(by_x.values(), x.values())


@pytest.mark.extended
def test_second_derivatives_in_a_scan_under_shard_map():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), "data")
    stack = jax.tree.map(lambda leaf: np.stack([leaf] * mesh.size), grid())

    def curvature(wrap):
        def loss(weight, stack):
            x = jax.tree.map(lambda leaf: leaf[0], stack)
            x, _ = jax.lax.scan(lambda x, _: (x + wrap(block)(weight, x), None), x, length=2)
            return jax.lax.psum(jsparse.square(x).sum(), "data")

        loss = jax.shard_map(loss, mesh=mesh, in_specs=(jax.P(), jax.P("data")), out_specs=jax.P())
        return jax.jit(lambda w: jax.jvp(lambda w: jax.grad(loss)(w, stack), (w,), (w,))[1])(WEIGHT)

    assert_close(curvature(jsparse.checkpoint), curvature(lambda f: f))


def test_values_are_recomputed_and_tables_are_not():
    def counts(**options):
        gradient = jax.grad(loss_with(jsparse.checkpoint(**options)))
        names = "jsparse_find_neighbours", "jsparse_tanh"
        return [count(name, gradient, WEIGHT, grid()) for name in names]

    assert counts() == counts(policy=jax.checkpoint_policies.nothing_saveable) == [3, 6]
    assert counts(policy=jax.checkpoint_policies.everything_saveable) == [3, 3]


@pytest.mark.extended
@pytest.mark.parametrize("body", [block, down_and_up])
def test_a_compiled_step_does_no_more_index_work_than_without_it(body):
    def calls(wrap):
        text = compiled_text(jax.grad(loss_with(wrap, body)), WEIGHT, grid())
        return len(re.findall(r"= \(?s32\S+.* (custom-call|sort)\(", text))

    assert 0 < calls(jsparse.checkpoint) <= calls(lambda f: f)


@pytest.mark.extended
def test_a_second_eager_gradient_compiles_no_more_than_jax_checkpoint_of_a_closure():
    def compiled_again(wrap):
        def loss(weight, x):
            return wrap(lambda weight: block(weight, x))(weight).sum()

        gradient, x = jax.grad(loss), grid()
        gradient(WEIGHT, x)
        with compilations() as compiled:
            gradient(WEIGHT, x)
        return len(compiled)

    assert compiled_again(jsparse.checkpoint) <= compiled_again(jax.checkpoint)


@pytest.mark.extended
def test_a_new_pattern_and_an_overflow_inside_come_out():
    def shrink(x):
        coarse = F.conv3d(x, WEIGHT, stride=2, padding=1, capacity=3)
        return {"coarse": coarse, "fine": F.inverse_conv3d(coarse, WEIGHT, x, stride=2, padding=1)}

    def run(x):
        out = jsparse.checkpoint(shrink)(x)
        return out["coarse"], x + out["fine"]

    for out, capacity in zip(jax.jit(run)(grid()), (3, 48), strict=True):
        assert out.capacity == capacity
        with pytest.raises(jsparse.CapacityError):
            jsparse.check(out)


def test_static_arguments_and_fences_for_each_argument():
    @jsparse.checkpoint(static_argnums=0, static_argnames="axis", prevent_cse=(True, False))
    def apply(name, x, y, *, axis):
        """Its own words."""
        return getattr(jnp, name)(x * y).sum(axis), 1

    def loss(x, y):
        return apply("sin", x, y, axis=0)[0]

    x = jnp.arange(3.0)
    assert apply.__doc__ == "Its own words."
    assert_close(jax.grad(loss)(x, 2 * x), 2 * x * jnp.cos(2 * x * x))
    (equation,) = jax.make_jaxpr(loss)(x, x).eqns
    assert equation.params["prevent_cse"] == (True, False)
    with pytest.raises(ValueError, match="static_argnums=2 must name some of the 1 positional"):
        jsparse.checkpoint(jnp.sin, static_argnums=2)(x)


@pytest.mark.extended(but={"how": "called"})
@pytest.mark.parametrize("how", ["called", "method", "passed", "nnx.remat"])
def test_a_module_updates_its_statistics_and_random_state(how):
    nnx = pytest.importorskip("flax.nnx", reason="Flax is not installed")

    class Block(nnx.Module):
        def __init__(self):
            self.conv = jsparse.nn.SubmConv3D(2, 2, 3, rngs=nnx.Rngs(0))
            self.norm, self.drop = jsparse.nn.BatchNorm(2), nnx.Dropout(0.5, rngs=nnx.Rngs(1))

        def __call__(self, x):
            return self.norm(self.conv(x)).map_values(self.drop)

    residuals = {
        "plain": lambda m, x: x + m(x),
        "called": lambda m, x: x + jsparse.checkpoint(m)(x),
        "method": lambda m, x: x + jsparse.checkpoint(m.__call__)(x),
        "passed": lambda m, x: x + jsparse.checkpoint(Block.__call__)(m, x),
        "nnx.remat": lambda m, x: jsparse.add(
            x, nnx.remat(Block.__call__)(m, x), same_pattern=True
        ),
    }

    def trained(residual):
        def loss(model, x):
            out = residual(model, residual(model, x))
            assert out.capacity == 48
            return jsparse.square(out).sum()

        gradient = nnx.jit(nnx.grad(loss))(model := Block(), grid())
        return jax.tree.leaves((gradient, nnx.state(model, (nnx.BatchStat, nnx.RngCount))))

    for got, wanted in zip(trained(residuals[how]), trained(residuals["plain"]), strict=True):
        assert_close(got, wanted, 1e-6)


@pytest.mark.extended
def test_a_module_from_outside_the_trace_may_be_read_but_not_updated():
    nnx = pytest.importorskip("flax.nnx", reason="Flax is not installed")
    conv, norm = jsparse.nn.SubmConv3D(2, 2, 3, rngs=nnx.Rngs(0)), jsparse.nn.BatchNorm(2)
    for function in (conv, lambda x: conv(x)):
        assert (
            jax.eval_shape(lambda x, f=function: x + jsparse.checkpoint(f)(x), grid()).capacity
            == 48
        )
    with pytest.raises(Exception, match="different trace level"):
        jsparse.checkpoint(lambda x: norm(x))(grid())


@pytest.mark.extended
def test_capacities_are_measured_inside_it():
    nnx = pytest.importorskip("flax.nnx", reason="Flax is not installed")
    model = nnx.Sequential(jsparse.nn.Conv3D(2, 2, 2, stride=2, rngs=nnx.Rngs(0)))
    inside = jsparse.nn.fit_capacities(model, [grid()], lambda m, x: jsparse.checkpoint(m)(x))
    assert inside == jsparse.nn.fit_capacities(model, [grid()]) != {}
