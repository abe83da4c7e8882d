"""Writes docs/ops.md from the specs."""

from jsparse._core.spec import BACKENDS, OP_SPECS, PRIMITIVE_SPECS, SPARSE_LAYOUTS

HEAD = """# Ops

Made from `op_specs/` by `make snapshots`. Each function's docstring has its details.

The layout columns show what an op's sparse arguments may be, and what it builds from dense
ones. The kernel columns show the backends that work on its values. Index work, such as sorting and
merging, is native on CPU and XLA elsewhere. Sparse @ sparse has no Pallas kernel of its own.
`F` is `jsparse.nn.functional`. A message function of your own always runs on XLA.
"""
PREFIXES = {"jsparse.nn.functional": "F.", "jsparse.linalg": "linalg.", "jsparse.graph": "graph."}


def _backends_of(primitive):
    spec = PRIMITIVE_SPECS[primitive]
    return set(spec.backends).union(*map(_backends_of, spec.runs_on))


def kernels_of(op):
    return set().union(*map(_backends_of, op.binds + op.runs_on))


def layouts_of(spec):
    """What the op takes, and what it builds if it needs no sparse argument."""
    shown = set()
    for signature in spec.layouts:
        shown.update(*signature.inputs.values())
        if all(set(layouts) - set(SPARSE_LAYOUTS) for layouts in signature.inputs.values()):
            shown.update(signature.out)
    return shown & set(SPARSE_LAYOUTS)


def op_table():
    columns = ["Op", "What it gives", *SPARSE_LAYOUTS, *BACKENDS]
    lines, family = [HEAD], None
    for spec in OP_SPECS.values():
        if spec.module == "jsparse.distributed":
            continue
        if spec.family != family:
            family = spec.family
            lines += [
                f"\n## {family.replace('_', ' ').capitalize()}\n\n| {' | '.join(columns)} |\n"
            ]
            lines += ["|---" * len(columns) + "|\n"]
        prefix = PREFIXES.get(spec.module, "")
        name = f"`{prefix}{spec.name}{spec.arguments}`".replace("self, ", "")
        marks = ["✓" * (column in layouts_of(spec) | kernels_of(spec)) for column in columns[2:]]
        lines += [f"| {' | '.join([name, spec.summary, *marks])} |\n"]
    return "".join(lines)
