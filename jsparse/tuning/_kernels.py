"""Pinning a kernel, and registering one's own."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax

from jsparse._core.kernel_choice import Configs, Kernel
from jsparse._core.primitive import PRIMITIVES, SparsePrimitive
from jsparse._core.settings import Pin, changed_settings
from jsparse._core.spec import OP_SPECS
from jsparse._core.status import filler
from jsparse._core.tuning_cache import survives_saving
from jsparse.primitives import indexing
from jsparse.primitives.indexing_slots import Slots
from jsparse.primitives.matmul import also_on_vectors


def tunable(caller: str, op: str) -> SparsePrimitive:
    """The primitive whose kernels serve `op`."""
    tunables = {name: one for name, one in PRIMITIVES.items() if one.family.is_tunable}
    # Several families may be bound under one op's name, which then means the one called so.
    by_name = {name: one for one in tunables.values() for name in one.family.names} | tunables
    if op not in by_name:
        raise ValueError(f"{caller}: op must be one of {', '.join(sorted(by_name))}; got {op!r}")
    return by_name[op]


def pin(op: str, kernel: str | None = None, config: Any = None) -> AbstractContextManager[None]:
    """Return a context manager in which every call of `op`, in gradients too, uses one kernel.

    Give the kernel's name, a config of the kernel's type, or both. If the kernel does not support a
    call of `op`, `BackendError` gives the reason. The other ops that share their kernels with `op`,
    as `mv` does with `matmul`, also use the kernel wherever it supports them.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> with jsparse.tuning.pin("matmul", "xla"):
      ...     (decision,) = jsparse.tuning.explain(jsparse.mv, x, jnp.ones(3))
      >>> decision.kernel, decision.reason
      ('xla', 'pinned')
    """
    family = tunable("pin", op).family
    types = {name: k.config and k.config.type for name, k in family.kernels_for(op).items()}
    matches = [
        name
        for name, kind in types.items()
        if kernel in (None, name) and (config is None or type(config) is kind)
    ]
    if len(matches) != 1:
        known = (
            f"{name} ({kind.__name__ if kind else 'no config'})" for name, kind in types.items()
        )
        raise ValueError(
            f"pin: kernel={kernel!r} and config={config!r} must select one of "
            f"{op}'s kernels: {', '.join(known)}"
        )
    # "conv" has always stood for every convolution, although one op now has that name too.
    binds_family = op == family.name and (op not in OP_SPECS or op == "conv")
    return changed_settings(pins=(Pin(family.name, op, matches[0], config, binds_family),))


def _guarded(
    primitive: SparsePrimitive, name: str, function: Callable[..., Any]
) -> Callable[..., Any]:
    """`function`, held to the op's result types, and with an overflow's NaN added."""

    def run(*operands: Any, **keywords: Any) -> Any:
        if primitive in (indexing.gather, indexing.scatter_add):
            operands = Slots.of(operands[0]), *operands[1:]
        results = function(*operands, **keywords)
        attributes = {attribute: keywords[attribute] for attribute in primitive.spec.attributes}
        got, wanted = (
            [f"{x.dtype}{list(x.shape)}" for x in jax.tree.leaves(tree)]
            for tree in (results, primitive.infer_meta(name, *operands, **attributes))
        )
        if got != wanted:
            raise TypeError(
                f"{primitive.spec.name}: the kernel {name} must return {wanted}, got {got}"
            )
        is_status = primitive.spec.operands[0] == "status"
        status = operands[0] if is_status else getattr(operands[0], "status", None)
        return jax.tree.map(lambda x: x + filler(status, x.dtype), results)

    return run


def register_kernel(
    op: str,
    name: str,
    function: Callable[..., Any],
    *,
    configs: Sequence[Any] = (),
    default: bool = False,
) -> None:
    """Add your own Pallas kernel for `op`. It gets `jit`, `vmap` and gradients from the op.

    Args:
      op: The name of a tunable op. A kernel for "matmul" also serves `mv`, and one for "conv"
        serves all the convolutions.
      name: The kernel's name in `pin` and in tuning files. Registering the same name again replaces
        the kernel.
      function: It is called as `function(*operands, interpret, **attributes)`, with the operands
        and attributes of the op's spec, and computes one unbatched call. It may raise
        `UnsupportedError`.
      configs: Frozen dataclasses of one type. The first is the default, and all are candidates for
        tuning. If there are any, `function` also gets the argument `config`.
      default: Whether to try the kernel before the built-in Pallas kernels, even without a pin or a
        tuning result.

    Example:
      >>> def by_segments(rows, values, dense, *, transposed, interpret):
      ...     if transposed:
      ...         raise jsparse.tuning.UnsupportedError("it has no transposed form")
      ...     terms = values[:, None] * dense[rows.cols]  # Plain JAX stands in for Pallas here.
      ...     return jax.ops.segment_sum(terms, rows.entry_rows(), rows.n_rows)
      >>> jsparse.tuning.register_kernel("matmul", "by_segments", by_segments)
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> with jsparse.tuning.pin("matmul", "by_segments"):
      ...     print(x @ jnp.ones(3))
      [3. 3.]
    """
    primitive, configs = tunable("register_kernel", op), tuple(configs)
    if name in ("xla", "native", "pallas", "mosaic"):
        raise ValueError(f"register_kernel: {name!r} is a built-in kernel. Choose another name.")
    kinds = {type(config) for config in configs}
    if len(kinds) > 1 or not all(
        dataclasses.is_dataclass(k) and k.__hash__ is not None for k in kinds
    ):
        raise TypeError(
            f"register_kernel: configs must be frozen dataclasses of one type, got {configs}"
        )
    if not all(map(survives_saving, configs)):
        raise TypeError(
            "register_kernel: a config's fields must be numbers, strings or tuples of them"
        )
    if not callable(function):
        raise TypeError(f"register_kernel: function must be callable, got {function!r}")
    function, family = _guarded(primitive, name, function), primitive.family
    function = also_on_vectors(function) if op == "matmul" else function
    space = Configs(kinds.pop(), lambda *_, **__: configs[0], lambda _: configs) if kinds else None
    only, key = (None, name) if op == family.name else (op, f"{name} for {op}")
    kernel = Kernel(name, "pallas", ("cuda", "cpu"), function, space, default, only)
    family.kernels = {key: kernel} | {k: old for k, old in family.kernels.items() if k != key}
    jax.clear_caches()
