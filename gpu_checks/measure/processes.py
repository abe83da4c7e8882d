"""Runs each job in a process of its own: many at once while they compile, one while it times."""

import collections
import contextlib
import dataclasses
import json
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gpu_checks.measure.jobs import Job, Record


class _Process:
    def __init__(self, job: Job, pool: "Pool") -> None:
        self.job, self.is_waiting, self.has_turn = job, False, False
        self.last_heard = time.monotonic()
        self._begun: Record | None = None
        own = Path(tempfile.mkdtemp(dir=pool.folder))
        self._messages, self._log, self._read = own / "messages", own / "log", 0
        self._messages.touch()
        with self._log.open("wb") as log:
            self.popen = subprocess.Popen(
                [*pool.command, json.dumps(dataclasses.asdict(job)), str(self._messages)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                env=pool.environment,
            )

    def new_records(self) -> Iterator[Record]:
        for line in self._messages.read_bytes()[self._read :].split(b"\n")[:-1]:
            self._read, self.last_heard = self._read + len(line) + 1, time.monotonic()
            kind, fields = json.loads(line)
            self._begun = Record(**fields) if kind == "begin" else None
            self.is_waiting = kind == "wait"
            if kind == "record":
                yield Record(**fields)

    def give_turn(self) -> None:
        self.is_waiting, self.has_turn, self.last_heard = False, True, time.monotonic()
        with contextlib.suppress(BrokenPipeError):  # Its death is noticed at the next look.
            self.popen.stdin.write(b"\n")

    def close(self) -> None:
        self.popen.kill()
        self.popen.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck in the driver.
            self.popen.wait(10)

    def failure(self, how: str) -> Record:
        """The record that was under way, with what the process last printed."""
        record = self._begun or self.job.record()
        record.problem = f"{how}\n{self._log.read_text(errors='replace')[-2000:]}".strip()
        return record


def _ending(status: int) -> str:
    if status < 0:
        return f"the process was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"the process ended with status {status}"


@dataclasses.dataclass
class Pool:
    """`command` gets a job, as JSON, and a path for its messages. Times are `time.monotonic`'s."""

    command: Sequence[str]
    environment: dict[str, str]
    folder: Path
    size: int
    patience: float  # Seconds of silence after which a process counts as hung.
    last_start: float
    end: float
    left_out: list[str] = dataclasses.field(default_factory=list)

    def run(self, jobs: Iterable[Job]) -> Iterator[list[Record]]:
        """The jobs' records as they come. Jobs for which time runs out go to `left_out`."""
        queue, running = collections.deque(jobs), list[_Process]()
        try:
            while time.monotonic() < self.end:
                # Those that are ready to time must not wait for ever more newcomers.
                is_open = not any(p.is_waiting or p.has_turn for p in running)
                is_open &= time.monotonic() < self.last_start
                while is_open and queue and len(running) < self.size:
                    running.append(_Process(queue.popleft(), self))
                if not running:
                    break
                if all(process.is_waiting for process in running):
                    running[0].give_turn()
                time.sleep(0.02)
                if news := [r for p in list(running) for r in self._look_at(p, running, queue)]:
                    yield news
            self.left_out += map(str, [*(process.job for process in running), *queue])
        finally:
            for process in running:
                process.close()

    def _look_at(
        self, process: _Process, running: list[_Process], queue: collections.deque[Job]
    ) -> Iterator[Record]:
        status = process.popen.poll()
        yield from process.new_records()
        is_hung = not process.is_waiting and time.monotonic() - process.last_heard > self.patience
        if status is None and not is_hung:
            return
        process.close()
        running.remove(process)
        if status == 0:
            return
        how = _ending(status) if status else f"the process hung for {self.patience:g} s"
        yield (failure := process.failure(how))
        if failure.call and failure.title not in (job := process.job).skip:
            # The job's other calls, candidates and peers get a new process.
            queue.appendleft(dataclasses.replace(job, skip=(*job.skip, failure.title)))
