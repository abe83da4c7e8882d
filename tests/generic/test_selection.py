"""The default tier reaches every op and every kernel family."""

import functools

import jax

from jsparse._core.spec import PRIMITIVE_SPECS
from tests.generic.problem import Problem, loss_of
from tests.generic.samples import SAMPLES
from tests.generic.selection import REPRESENTATIVES, ROLES
from tests.helpers import equations

# `pointwise` makes these too, outside the family "elementwise".
POINTWISE = {"multiply", "divide", "batch_norm"}


def families_in_gradient(sample):
    problem = Problem(sample)

    def gradient(templates, inputs):
        return jax.value_and_grad(loss_of(functools.partial(problem.actual, templates)))(inputs)

    jaxpr = jax.make_jaxpr(gradient)(problem.templates, problem.inputs)
    bound = {equation.primitive.name for equation in equations(jaxpr)}
    return {name for name in PRIMITIVE_SPECS if f"jsparse_{name}" in bound}


def test_every_differentiable_kernel_family_has_a_representative():
    chosen = [sample for sample, role in ROLES.items() if role == "family"]
    assert sorted(map(str, chosen)) == sorted(REPRESENTATIVES.values())
    needed = {
        name
        for name, spec in PRIMITIVE_SPECS.items()
        if spec.gradients and spec.family != "elementwise" and name not in POINTWISE
    }
    unrepresented = needed - set(REPRESENTATIVES).union(*map(families_in_gradient, chosen))
    assert unrepresented == {"subtract", "minimum"}  # The code of add and maximum makes them too.


def test_every_op_has_a_sample_in_the_default_tier():
    in_default = {sample.op for sample, role in ROLES.items() if role in ("family", "op")}
    assert in_default == {sample.op for sample in SAMPLES}
