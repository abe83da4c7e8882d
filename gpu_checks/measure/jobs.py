"""What the command and its workers tell each other. It does not import JAX."""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DIALECTS = {"mosaic": "Mosaic", "pallas": "Triton"}  # By the name of their kernels.


@dataclasses.dataclass
class Record:
    """One result. A problem fails the command if the record `is_required`."""

    stage: str
    case: str
    call: str = ""
    kernel: str = ""
    config: str = ""
    is_required: bool = True
    problem: str | None = None
    seconds: float | None = None
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def title(self) -> str:
        return " / ".join(filter(None, (self.case, self.call, self.kernel, self.config)))


@dataclasses.dataclass(frozen=True)
class Job:
    """The work of one process."""

    stage: str  # "survey", "check", "time", "tune" or "step".
    case: str = ""
    kernel: str = ""
    config: str = ""
    is_required: bool = True
    passed: tuple[tuple[str, str], ...] = ()  # Each call and kernel that may be timed.
    skip: tuple[str, ...] = ()  # The titles of records that ended an earlier process.

    def record(self, **fields: Any) -> Record:
        own = {"kernel": self.kernel, "config": self.config, "is_required": self.is_required}
        return Record(self.stage, self.case, **own | fields)

    def __str__(self) -> str:
        return f"{self.stage} {self.record().title}"


class Channel:
    """A worker's end. Each message is a line in a file, which outlives an abort."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def send(self, kind: str, record: Record | None = None) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps([kind, record and dataclasses.asdict(record)]) + "\n")

    @contextlib.contextmanager
    def attempt(self, record: Record) -> Iterator[None]:
        """Make an error in the block, or the end of the process there, the record's problem."""
        self.send("begin", record)
        try:
            yield
        except Exception as error:  # A kernel may fail in any way, and the rest go on.
            record.problem = f"{type(error).__name__}: {error}"[:2000]
        self.send("end")

    def wait_for_turn(self) -> None:
        """Return once every other worker is idle, as it then stays until this one ends."""
        self.send("wait")
        if not sys.stdin.readline():
            raise SystemExit("the command has ended")
