"""Lists the public names, and writes docs/api.md from their signatures and docstrings."""

import dataclasses
import functools
import inspect
import re
import textwrap

import jsparse
from jsparse._core.spec import OP_SPECS

INTRODUCTION = """\
# API reference

This page is made from the docstrings by `make snapshots`, and the tests run its examples.
[Ops](ops.md) shows the layouts and backends that each op has.

Names that are not on this page are internal, as are the modules `primitives`, `rules` and
`kernels`. An array's `pattern` is opaque.

The examples use JAX's default 32-bit types, and assume these imports:

```pycon
>>> import jax
>>> import jax.numpy as jnp
>>> import numpy as np
>>> import jsparse
>>> from jsparse import pallas
>>> from jsparse.nn import functional as F
```
"""

# Each section has a title, an introduction, and what belongs in it: names, families of ops from
# op_specs/, or modules. A name goes to the section that claims it most specifically.
SECTIONS = [
    (
        "Arrays",
        "[Arrays](arrays.md) explains layouts, patterns and capacities.",
        "SparseArray CooArray CsrArray",
    ),
    (
        "Building and converting",
        "These functions [make arrays](building.md) and change layouts.",
        "construct",
    ),
    (
        "Elementwise ops",
        "These ops act only on the [stored values](values.md). A position that is not stored\n"
        "stays 0.",
        "elementwise",
    ),
    ("Arithmetic", "[Changing patterns](patterns.md) says what each result stores.", "binary"),
    (
        "Shapes and reductions",
        "[Changing patterns](patterns.md) gives the default capacity of each result. See also\n"
        "[Reductions](reductions.md).",
        "shape indexing reduction",
    ),
    (
        "Matrix products",
        "[Changing patterns](patterns.md#sparse--sparse) explains sparse @ sparse.",
        "matmul linalg matmul_plan MatmulPlan",
    ),
    (
        "Linear algebra",
        "The module `linalg` [solves linear systems and takes norms](linalg.md).",
        "jsparse.linalg",
    ),
    (
        "Convolution, pooling and normalisation",
        "[Convolution and pooling](convolution.md) explains grids, sites and taps.",
        "convolution pooling normalization neighbour_table NeighbourTable",
    ),
    ("Attention", "See [Attention](attention.md).", "attention message_passing"),
    (
        "Graphs",
        "The module `graph` does [message passing](graphs.md), and\n"
        "[batches, edits, samples and builds graphs](graph-batches.md).",
        "jsparse.graph",
    ),
    (
        "Masks",
        "The module `masks` builds [attention patterns](attention.md#patterns), as CSR matrices.",
        "jsparse.masks",
    ),
    (
        "Layers",
        "The module `nn` has these [Flax layers](layers.md). Its submodule\n"
        "`functional`, which is `F` on this page, does not need Flax.",
        "jsparse.nn",
    ),
    ("Gradients", "See [Differentiation](differentiation.md).", "grad value_and_grad checkpoint"),
    (
        "Capacities and overflow",
        "See [Overflow](arrays.md#overflow) and [Capacities](convolution.md#capacities).",
        "check measure_capacities CapacityError",
    ),
    ("Files", "The module `io` handles [files and checkpoints](files.md).", "jsparse.io"),
    (
        "Other libraries",
        "See [Other libraries](files.md#other-libraries).",
        "from_scipy to_scipy from_bcoo to_bcoo to_bcsr from_torch to_torch spy",
    ),
    (
        "Several devices",
        "The module `distributed` splits one matrix over [several devices](devices.md).",
        "jsparse.distributed",
    ),
    ("Backends", "See [Backends](backends.md).", "backend BackendError NativeKernelsWarning"),
    (
        "Tuning",
        "The module `tuning` [chooses, tunes and adds kernels](tuning.md). In the configs of the\n"
        "Triton kernels, `warps` is the number of warps in a program, and `stages` is the number\n"
        "of stages in which its loops are pipelined.",
        "tune jsparse.tuning",
    ),
    (
        "Writing kernels",
        "The module `pallas` has the helpers for [writing a GPU kernel](writing-kernels.md). Its\n"
        "constants are `THREADS`, the 128 threads of a block, and `WARP`, the 32 of a warp.",
        "jsparse.pallas",
    ),
]
MODULES = [
    "",
    ".nn.functional",
    ".linalg",
    ".graph",
    ".masks",
    ".io",
    ".distributed",
    ".tuning",
    ".pallas",
]
LAYERS = [f"jsparse.nn.{name}" for name in jsparse.nn._MODULE_OF]
WITH_MEMBERS = (
    "SparseArray",
    "Graph",
    "Batch",
    "Subgraph",
    "NeighbourSampler",
    "Neighbours",
    "Factorization",
    "RowSharded",
    "Report",
    "Linear",
    "SyncBatchNorm",
)


def resolve(path):
    return functools.reduce(getattr, path.split(".")[1:], jsparse)


def exported():
    """The path of each function and class in an `__all__`, with the paths of its aliases."""
    paths = {}
    for module in (f"jsparse{suffix}" for suffix in MODULES):
        for path in (f"{module}.{name}" for name in resolve(module).__all__):
            if callable(value := resolve(path)):
                paths.setdefault(value, []).append(path)
    for value, names in paths.items():
        names.sort(key=lambda path: not path.endswith(f".{value.__name__}"))
    return {path: aliases for path, *aliases in paths.values()}


def members(path):
    """The paths of a class's properties and methods. An operator counts if it has a docstring."""
    if not path.endswith(WITH_MEMBERS):
        return []
    kind = resolve(path)
    owners = kind.__mro__[:-1] if kind is jsparse.SparseArray else [kind]
    return [
        f"{path}.{name}"
        for owner in owners
        for name in vars(owner)
        if isinstance(value := getattr(owner, name), property) or inspect.isroutine(value)
        if not name.startswith("_") or (name in ("__getitem__", "__matmul__") and value.__doc__)
    ]


def _section(path):
    """The number of the section that `path` belongs in, and its place there."""
    module, _, name = path.rpartition(".")
    family = OP_SPECS[name].family if name in OP_SPECS else name
    for key in (module, family):
        for number, (_, _, keys) in enumerate(SECTIONS):
            if key in keys.split():
                is_config = name.endswith("Config")
                return number, keys.split().index(key), is_config, name[0].isupper(), name
    raise LookupError(f"{path} is in no section of the API reference")


def _short(path):
    return path.replace("jsparse.nn.functional.", "F.")


def _signature(name, function):
    """Without annotations, whose text depends on the versions of Python and JAX."""
    given = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in given if one.name != "self"]
    return textwrap.fill(f"{name}{inspect.Signature(bare)}", 96, subsequent_indent="    ")


def _usage(path, value):
    if path in LAYERS and inspect.isclass(value):
        init = value.__init__ if inspect.isfunction(value.__init__) else lambda: None
        calls = [_signature("layer", value.__call__)] if inspect.isfunction(value.__call__) else []
        return "\n".join([_signature(f"layer = {path}", init), *calls])
    if inspect.isroutine(value) or path.endswith(("Config", ".Graph", ".NeighbourSampler")):
        return _signature(_short(path), value)
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
        return _short(path) + f"  (fields: {', '.join(names)})" * bool(names)
    return _short(path)


def _markdown(docstring):
    text, _, example = inspect.cleandoc(docstring).partition("\n\nExample:\n")
    text = re.sub(r"^(Args|Attributes):$", r"\1:\n", text, flags=re.M).replace(
        "Args:", "Arguments:"
    )
    text = re.sub(
        r"^  (\w[\w, ]*):", lambda m: f"- `{m[1].replace(', ', '`, `')}`:", text, flags=re.M
    )
    return text + f"\n\n```pycon\n{textwrap.dedent(example)}\n```" * bool(example)


def _entry(path, aliases=(), depth=1):
    value, title = resolve(path), ".".join(path.split(".")[-depth:])
    title = f"F.{title}" if _short(path) != path else title
    yield f"{'#' * (depth + 2)} `{title}`"
    if not isinstance(value, property):
        yield f"```text\n{_usage(path if depth == 1 else title, value)}\n```"
    if aliases:
        yield f"Also available as {' and '.join(f'`{_short(alias)}`' for alias in aliases)}."
    yield _markdown(value.__doc__)
    for member in members(path):
        yield from _entry(member, depth=2)


def api_reference():
    aliases = exported() | dict.fromkeys(LAYERS, ())
    contents, parts = [], []
    for number, (title, introduction, _) in enumerate(SECTIONS):
        paths = sorted((path for path in aliases if _section(path)[0] == number), key=_section)
        names = ", ".join(f"`{path.rpartition('.')[2]}`" for path in paths)
        anchor = title.lower().replace(",", "").replace(" ", "-")
        contents.append(f"| [{title}](#{anchor}) | {names} |")
        parts += [f"## {title}", introduction]
        parts += [part for path in paths for part in _entry(path, aliases[path])]
    table = "\n".join(["| Section | Names |", "|---|---|", *contents])
    return "\n\n".join([INTRODUCTION.rstrip(), table, *parts]) + "\n"
