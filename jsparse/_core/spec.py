"""Loads `op_specs/`: the public ops, and the primitives that they bind."""

import dataclasses
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml

SPARSE_LAYOUTS = ("coo", "hybrid", "csr", "batched_csr")
LAYOUTS = (*SPARSE_LAYOUTS, "row_sharded", "graph", "dense", "scalar")
BACKENDS = ("xla", "native", "pallas")

Spec = TypeVar("Spec")


class SpecError(Exception):
    """A spec is malformed, or disagrees with the code that implements it."""


@dataclasses.dataclass(frozen=True)
class LayoutSignature:
    """The layouts that each argument may have, and what comes out."""

    inputs: Mapping[str, tuple[str, ...]]
    out: tuple[str, ...]  # Layouts, or the name of the argument whose layout is kept.


@dataclasses.dataclass(frozen=True)
class OpSpec:
    """A public function. docs/adding-an-op.md explains the fields."""

    name: str
    family: str
    summary: str
    arguments: inspect.Signature
    layouts: tuple[LayoutSignature, ...]
    paddle: Any
    binds: tuple[str, ...]
    composite: bool = False
    runs_on: tuple[str, ...] = ()
    module: str = "jsparse"
    list_depth: int = 0


@dataclasses.dataclass(frozen=True)
class PrimitiveSpec:
    """A family of kernels with one rule, which any number of ops bind under their own names."""

    name: str
    family: str
    operands: tuple[str, ...]
    infer_meta: str
    gradients: Mapping[str, tuple[str, ...]]
    not_differentiable: tuple[str, ...] = ()
    summary: str = ""
    attributes: tuple[str, ...] = ()
    results: tuple[str, ...] = ("out",)
    linear: bool = False
    backends: tuple[str, ...] = ("xla",)
    runs_on: tuple[str, ...] = ()
    also_named: tuple[str, ...] = ()
    when_differentiated: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def saved_for(self, operands: tuple[str, ...]) -> set[str]:
        """What the backward pass keeps to give these operands their gradients."""
        return {name for operand in operands for name in self.gradients[operand]}


def _parse_arguments(items: list[Any]) -> inspect.Signature:
    parameters = []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for item in items:
        if item == "*":
            kind = inspect.Parameter.KEYWORD_ONLY
        elif isinstance(item, str):
            parameters.append(inspect.Parameter(item, kind))
        else:
            ((name, default),) = item.items()
            parameters.append(inspect.Parameter(name, kind, default=default))
    return inspect.Signature(parameters)


def _expand_layouts(names: str | list[str]) -> tuple[str, ...]:
    listed = [names] if isinstance(names, str) else names
    return tuple(one for name in listed for one in (SPARSE_LAYOUTS if name == "sparse" else [name]))


def _parse_layouts(signature: dict[str, Any]) -> LayoutSignature:
    inputs = {name: _expand_layouts(layouts) for name, layouts in signature.items()}
    out = inputs.pop("out")
    return LayoutSignature(inputs, out)


def _built(kind: type[Spec], fields: dict[str, Any]) -> Spec:
    try:
        return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()})
    except TypeError as error:
        raise SpecError(f"{fields['name']}: {error}") from None


def _require_known(name: str, what: str, names: Any, known: Any) -> None:
    if unknown := set(names) - set(known):
        raise SpecError(f"{name}: unknown {what} {sorted(unknown)}; known: {list(known)}")


def parse_op(name: str, family: str, entry: dict[str, Any]) -> OpSpec:
    defaults = {"name": name, "family": family, "binds": [] if entry.get("composite") else [name]}
    parsed = {
        "arguments": _parse_arguments(entry.get("arguments", ())),
        "layouts": tuple(map(_parse_layouts, entry.get("layouts", ()))),
    }
    spec = _built(OpSpec, defaults | entry | parsed)
    for signature in spec.layouts:
        _require_known(name, "arguments", signature.inputs, spec.arguments.parameters)
        _require_known(name, "layouts", sum(signature.inputs.values(), ()), LAYOUTS)
        _require_known(name, "result layouts", signature.out, (*LAYOUTS, *signature.inputs))
    return spec


def parse_primitive(name: str, family: str, entry: dict[str, Any]) -> PrimitiveSpec:
    fields = {"name": name, "family": family, "infer_meta": name} | entry
    fields["gradients"] = {key: tuple(saved) for key, saved in entry.get("gradients", {}).items()}
    if entry.get("not_differentiable") == "all":
        fields["not_differentiable"] = entry["operands"]
    spec = _built(PrimitiveSpec, fields)
    _require_known(name, "backends", spec.backends, BACKENDS)
    _require_known(
        name, "saved values", spec.saved_for((*spec.gradients,)), spec.operands + spec.results
    )
    if sorted([*spec.gradients, *spec.not_differentiable]) != sorted(spec.operands):
        raise SpecError(
            f"{name}: each of the operands {list(spec.operands)} must be under either gradients or "
            f"not_differentiable, which have {[*spec.gradients]} and {[*spec.not_differentiable]}"
        )
    return spec


def _load() -> tuple[dict[str, OpSpec], dict[str, PrimitiveSpec]]:
    package = Path(__file__).parent.parent
    # Inside the package in a wheel, beside it in a source tree.
    folder = (package if (package / "op_specs").is_dir() else package.parent) / "op_specs"
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    found: dict[str, Any] = {"op": {}, "primitive": {}}
    for path in sorted(folder.glob("*.yaml")):
        document = yaml.load(path.read_text(encoding="utf-8"), loader)
        for kind, parse in (("op", parse_op), ("primitive", parse_primitive)):
            for name, entry in document[f"{kind}s"].items():
                if name in found[kind]:
                    raise SpecError(f"{name} is in {found[kind][name].family}.yaml and {path.name}")
                defaults = document.get(f"{kind}_defaults", {})
                found[kind][name] = parse(name, path.stem, defaults | entry)
    if not found["op"]:
        raise SpecError(f"no op specs in {folder}: the installation is incomplete")
    for op in found["op"].values():
        _require_known(op.name, "primitives", op.binds + op.runs_on, found["primitive"])
    return found["op"], found["primitive"]


OP_SPECS, PRIMITIVE_SPECS = _load()


def spec_of(name: str, specs: Mapping[str, Spec]) -> Spec:
    """The spec that an implementation named `name` must follow."""
    if name not in specs:
        raise SpecError(f"{name} is implemented but has no entry in op_specs/")
    return specs[name]


def names_of(primitive: str) -> tuple[str, ...]:
    """All that a primitive is called in jaxprs, pins and tuning files, its own name first."""
    ops = (op.name for op in OP_SPECS.values() if primitive in op.binds)
    return tuple(dict.fromkeys((primitive, *ops, *PRIMITIVE_SPECS[primitive].also_named)))
