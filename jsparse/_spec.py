"""Loads `op_specs/`, the single list of ops."""

import dataclasses
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

SPARSE_LAYOUTS = ("coo", "hybrid", "csr", "batched_csr")
LAYOUTS = (*SPARSE_LAYOUTS, "dense", "scalar")
KERNELS = ("xla", "native", "pallas")


class SpecError(Exception):
    """A spec is malformed, or disagrees with the code that implements it."""


@dataclasses.dataclass(frozen=True)
class LayoutSignature:
    """The layouts that each argument may have, and what comes out."""

    inputs: Mapping[str, tuple[str, ...]]
    out: tuple[str, ...]  # Layouts, or the name of the argument whose layout is kept.


@dataclasses.dataclass(frozen=True)
class OpSpec:
    """One op: a public function if it has `arguments`, a primitive if it has `operands`."""

    name: str
    family: str
    summary: str
    module: str = "jsparse"
    arguments: inspect.Signature | None = None
    layouts: tuple[LayoutSignature, ...] = ()
    operands: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    results: tuple[str, ...] = ("out",)
    infer_meta: str = ""
    linear: bool = False
    gradients: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    kernels: tuple[str, ...] = ("xla",)
    runs_on: tuple[str, ...] = ()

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


def _check_names(spec: OpSpec) -> None:
    def check(what: str, names: Any, known: Any) -> None:
        if unknown := set(names) - set(known):
            raise SpecError(f"{spec.name}: unknown {what} {sorted(unknown)}; known: {list(known)}")

    check("kernels", spec.kernels, KERNELS)
    check("gradient operands", spec.gradients, spec.operands)
    check("saved values", spec.saved_for(tuple(spec.gradients)), spec.operands + spec.results)
    for signature in spec.layouts:
        check("arguments", signature.inputs, spec.arguments.parameters if spec.arguments else ())
        check("layouts", [one for many in signature.inputs.values() for one in many], LAYOUTS)
        check("result layouts", signature.out, (*LAYOUTS, *signature.inputs))


def parse_spec(name: str, family: str, entry: dict[str, Any]) -> OpSpec:
    """The spec for one YAML entry."""
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()
    }
    if entry.get("arguments") is not None:
        fields["arguments"] = _parse_arguments(entry["arguments"])
    fields["layouts"] = tuple(map(_parse_layouts, entry.get("layouts", ())))
    fields["gradients"] = {key: tuple(saved) for key, saved in entry.get("gradients", {}).items()}
    try:
        spec = OpSpec(name=name, family=family, **fields)
    except TypeError as error:
        raise SpecError(f"{name}: {error}") from None
    _check_names(spec)
    return spec


def _load() -> dict[str, OpSpec]:
    package = Path(__file__).parent
    # Inside the package in a wheel, beside it in a source tree.
    folder = (
        package / "op_specs" if (package / "op_specs").is_dir() else package.parent / "op_specs"
    )
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    specs: dict[str, OpSpec] = {}
    for path in sorted(folder.glob("*.yaml")):
        document = yaml.load(path.read_text(encoding="utf-8"), loader)
        for name, entry in document["ops"].items():
            if name in specs:
                raise SpecError(f"{name} is in both {specs[name].family}.yaml and {path.name}")
            specs[name] = parse_spec(name, path.stem, document.get("defaults", {}) | entry)
    if not specs:
        raise SpecError(f"no op specs in {folder}: the installation is incomplete")
    return specs


SPECS = _load()


def spec_of(name: str) -> OpSpec:
    """The spec that an implementation named `name` must follow."""
    if name not in SPECS:
        raise SpecError(f"{name} is implemented but has no entry in op_specs/")
    return SPECS[name]
