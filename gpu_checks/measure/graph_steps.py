"""Times a whole training step with Adam, once its gradients have matched XLA's."""

import contextlib
import functools
from typing import Any

import jax
from jax.example_libraries import optimizers

import jsparse
from gpu_checks import peers
from gpu_checks.measure import dialects, networks, timing
from gpu_checks.measure.jobs import DIALECTS, Channel, Job

_TOLERANCE = 0.01  # A ReLU whose input rounds to the other side of 0 moves a gradient by a term.


def _gradients(network: str, graph: networks.Graph) -> Any:
    with jax.default_matmul_precision("highest"):
        function = jax.jit(jax.grad(functools.partial(networks.loss, network)))
        return jax.device_get(function(networks.initial_layers(network), graph))


def _in_jsparse(network: str, kernel: str, graph: networks.Graph) -> tuple[Any, Any]:
    """The first gradients, and a function that takes one step on the frozen graph."""
    graph = graph._replace(adjacency=graph.adjacency.freeze())
    start, update, layers_of = optimizers.adam(networks.LEARNING_RATE)

    def advance(count: Any, state: Any, graph: networks.Graph) -> Any:
        gradients = jax.grad(networks.loss, 1)(network, layers_of(state), graph)
        return count + 1, update(count, gradients, state)

    jitted = jax.jit(advance)
    carry = [jax.numpy.int32(0), start(jax.device_put(networks.initial_layers(network)))]
    if kernel in DIALECTS:
        for decision in jsparse.tuning.explain(advance, *carry, graph):
            if decision._key.op in dialects.primitives_of(kernel) and decision.kernel != kernel:
                raise jsparse.BackendError(str(decision))

    def step() -> Any:
        carry[:] = jitted(*carry, graph)
        return carry

    return _gradients(network, graph), step


def time_step(job: Job, channel: Channel, options: Any) -> None:
    network, graph = job.case.split()[0], networks.generated_graph(options.scale)
    record = job.record(facts={"nodes": len(graph.labels), "entries": graph.adjacency.nnz})
    with dialects.preferring("xla"):
        given = networks.on_device(network, graph)
        reference = _gradients(network, given)
    is_named = job.kernel in (*DIALECTS, "xla")
    with dialects.preferring(job.kernel) if is_named else contextlib.nullcontext():
        with channel.attempt(record):
            if job.kernel != "torch_geometric":
                gradients, step = _in_jsparse(network, job.kernel, given)
            elif peers.torch_beside_jax():
                from gpu_checks.measure import geometric

                gradients, step = geometric.gradients_and_step(network, job.config, graph)
            else:
                raise RuntimeError("torch is missing, or finds no GPU")
            jax.tree.map(
                functools.partial(timing.require_close, tolerance=_TOLERANCE), gradients, reference
            )
            for _ in range(2):  # The second may compile again, for the types that the first gave.
                jax.block_until_ready(step())
        if not record.problem:
            channel.wait_for_turn()
            with channel.attempt(record):
                record.seconds = timing.seconds_of(step, 10 * options.seconds)
    channel.send("record", record)
