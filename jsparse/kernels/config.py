"""What the configs of all kernels share."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self


def among(*choices: Any, default: Any = dataclasses.MISSING) -> Any:
    """A config field that takes one of `choices`, given in order."""
    return dataclasses.field(default=default, metadata={"choices": choices})


def powers_of_two(least: int, most: int, default: Any = dataclasses.MISSING) -> Any:
    exponents = range(least.bit_length() - 1, most.bit_length())
    return among(*(1 << n for n in exponents), default=default)


@dataclasses.dataclass(frozen=True)
class Config:
    """Checks its fields when it is made, since a GPU compiler may abort on a bad one."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, choices = getattr(self, field.name), field.metadata["choices"]
            if value not in choices or type(value) is not type(choices[0]):
                name = f"{type(self).__name__}.{field.name}"
                raise ValueError(f"{name} must be one of {choices}, got {value!r}")

    def candidates(self) -> Iterator[Self]:
        """The configs that tuning tries around this one: each field one step down, and one up."""
        for field in dataclasses.fields(self):
            choices = field.metadata["choices"]
            at = choices.index(getattr(self, field.name))
            for value in choices[max(at - 1, 0) : at] + choices[at + 1 : at + 2]:
                yield dataclasses.replace(self, **{field.name: value})


@dataclasses.dataclass(frozen=True, kw_only=True)
class TritonConfig(Config):
    """Warps in a program, and stages in which its loops are pipelined."""

    warps: int = powers_of_two(1, 16, default=4)
    stages: int = among(1, 2, 3, 4, default=1)
