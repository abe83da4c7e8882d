"""Writes docs/ops.md from the specs."""

from jsparse._spec import KERNELS, SPARSE_LAYOUTS, SPECS

HEAD = """# Ops

Made from `op_specs/` by `make snapshots`. Each function's docstring has its details.

The layout columns show what an op's sparse arguments may be, or else its result. The kernel
columns show the backends that work on its values. Index work, such as sorting and merging, is
native on CPU and XLA elsewhere. Sparse @ sparse has no Pallas kernel.
`F` is `jsparse.nn.functional`.
"""


def kernels_of(spec):
    return {kernel for name in spec.runs_on for kernel in kernels_of(SPECS[name])} | {*spec.kernels}


def layouts_of(spec):
    taken = {
        x for signature in spec.layouts for layouts in signature.inputs.values() for x in layouts
    }
    return taken & set(SPARSE_LAYOUTS) or {x for signature in spec.layouts for x in signature.out}


def op_table():
    columns = ["Op", "What it gives", *SPARSE_LAYOUTS, *KERNELS]
    lines, family = [HEAD], None
    for spec in SPECS.values():
        if spec.arguments is None:
            continue
        if spec.family != family:
            family = spec.family
            lines += [f"\n## {family.capitalize()}\n\n| {' | '.join(columns)} |\n"]
            lines += ["|---" * len(columns) + "|\n"]
        name = f"`{'F.' * (spec.module != 'jsparse')}{spec.name}{spec.arguments}`"
        marks = ["✓" * (column in layouts_of(spec) | kernels_of(spec)) for column in columns[2:]]
        lines += [f"| {' | '.join([name, spec.summary, *marks])} |\n"]
    return "".join(lines)
