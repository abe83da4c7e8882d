"""Reads the text of a PTX module that holds one kernel."""

import dataclasses
import math
import re
from pathlib import PurePath

from gpu_checks.ptx.faults import Fault

_ENTRY = re.compile(
    r"\.entry\s+([\w$]+)\s*\((.*?)\)(.*?)\{(.*?)\n\}\s*(?:\.file|\.section|\Z)", re.S
)
_SHARED = re.compile(r"\.shared\s+\.align\s+(\d+)\s+\.[bsuf](\d+)\s+([\w$]+)(?:\[(\d*)\])?\s*;")
_STATEMENT = re.compile(
    r"\s*(?:(?P<brace>[{}])|\.loc\s+(?P<source>\d+\s+\d+)[^\n]*|(?P<label>[\w$]+):(?!:)"
    r"|(?P<text>[^;]*);)"
)
_INSTRUCTION = re.compile(r"(?:@(!?[%\w$]+)\s+)?([\w.:]+)\s*(.*)")
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^,]+")
_NAME = re.compile(r"(?<![\w.$%])[%$A-Za-z_][\w$]*")

# Shared memory starts here, so that a null pointer is out of its bounds.
SHARED_START = 1024


@dataclasses.dataclass(frozen=True)
class Instruction:
    """`@guard opcode.modifiers operands;`. An operand in braces is a tuple."""

    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str | tuple[str, ...], ...]
    guard: str | None
    text: str
    source: str

    def __str__(self) -> str:
        return f"`{self.text}`" + f" ({self.source})" * bool(self.source)


@dataclasses.dataclass
class Kernel:
    """An entry point. A name that is declared in an inner scope has that scope's number added."""

    name: str
    parameters: list[str]
    threads: int
    shared_symbols: dict[str, int]  # The address of each.
    static_shared_bytes: int
    instructions: list[Instruction] = dataclasses.field(default_factory=list)
    labels: dict[str, int] = dataclasses.field(default_factory=dict)
    register_types: dict[str, str] = dataclasses.field(default_factory=dict)


def parse(text: str) -> Kernel:
    files = {n: PurePath(path).name for n, path in re.findall(r'\.file\s+(\d+)\s+"(.*?)"', text)}
    text = re.sub(r"//[^\n]*", "", text)
    if text.count(".entry") != 1 or not (entry := _ENTRY.search(text)):
        raise Fault(f"the PTX must hold one kernel, and it holds {text.count('.entry')}")
    name, parameters, directives, body = entry.groups()
    if not (shape := re.search(r"\.(?:req|max)ntid\s+(\d+)((?:,\s*1\b)*)(,?)", directives)):
        raise Fault(f"{name} does not give the size of its blocks")
    if shape[3] or int(shape[1]) % 32:
        raise Fault(f"{name} must have blocks of whole warps along x, and has `{shape[0]}`")
    names = [parameter.split()[-1] for parameter in parameters.split(",") if parameter.strip()]
    kernel = Kernel(name, names, int(shape[1]), *_shared_layout(text))
    _read_body(kernel, body, files)
    return kernel


def _shared_layout(text: str) -> tuple[dict[str, int], int]:
    """Static arrays come first. Those without a size all name the launch's dynamic memory."""
    addresses, dynamic, used = {}, [], 0
    for alignment, bits, name, length in _SHARED.findall(text):
        if length:
            used = math.ceil(used / int(alignment)) * int(alignment)
            addresses[name] = SHARED_START + used
            used += int(length) * int(bits) // 8
        else:
            dynamic.append(name)
    used = math.ceil(used / 16) * 16 if dynamic else used
    return addresses | dict.fromkeys(dynamic, SHARED_START + used), used


def _read_body(kernel: Kernel, body: str, files: dict[str, str]) -> None:
    scopes: list[dict[str, str]] = []
    source = ""
    for number, statement in enumerate(_STATEMENT.finditer(body)):
        if statement["brace"] == "{":
            scopes.append({})
        elif statement["brace"]:
            scopes.pop()
        elif statement["source"]:
            file, line = statement["source"].split()
            source = f"{files[file]}:{line}" if file in files and line != "0" else ""
        elif statement["label"]:
            kernel.labels[statement["label"]] = len(kernel.instructions)
        elif (text := " ".join(statement["text"].split())).startswith(".reg"):
            kind, names = re.fullmatch(r"\.reg\s*\.(\w+)\s*(.*)", text).groups()
            for name in _declared(names):
                if scopes:
                    scopes[-1][name] = name = f"{name}${number}"
                kernel.register_types[name] = kind
        elif text and not text.startswith((".shared", ".pragma")):
            renamed = {name: new for scope in scopes for name, new in scope.items()}
            kernel.instructions.append(_instruction(text, renamed, source))


def _declared(names: str) -> list[str]:
    """`%r<2>, p` declares %r0, %r1 and p."""
    found = []
    for name, count in re.findall(r"([%\w$]+)(?:<(\d+)>)?", names):
        found += [f"{name}{n}" for n in range(int(count))] if count else [name]
    return found


def _instruction(text: str, renamed: dict[str, str], source: str) -> Instruction:
    def in_scope(part: str) -> str:
        return _NAME.sub(lambda name: renamed.get(name[0], name[0]), part) if renamed else part

    if not (parts := _INSTRUCTION.fullmatch(text)):
        raise Fault(f"cannot read `{text}`")
    guard, (opcode, *modifiers) = parts[1], parts[2].split(".")
    operands = tuple(
        tuple(operand[1:-1].split(",")) if operand[0] == "{" else operand
        for operand in _OPERAND.findall(in_scope(parts[3]).replace(" ", ""))
    )
    return Instruction(opcode, tuple(modifiers), operands, guard and in_scope(guard), text, source)
