"""The result of tuning."""

import dataclasses
import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax

from jsparse._core import tuning_cache
from jsparse._core.settings import changed_settings


@dataclasses.dataclass(frozen=True)
class Trial:
    """One candidate for one call: its median time, or else why it was thrown out."""

    call: str
    kernel: str
    config: Any
    seconds: float | None
    problem: str | None = None
    is_default: bool = False


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """The fastest kernel and config for each call, and all `trials`. It prints."""

    _entries: tuple[tuning_cache.Entry, ...]
    trials: tuple[Trial, ...] = ()

    def apply(self) -> AbstractContextManager[None]:
        """Use these results inside a `with` block, also in functions that were traced before."""
        return changed_settings(tables=(self._entries,))

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Add these results to a JSON file: by default the cache, which every program reads."""
        path = tuning_cache.default_path() if path is None else Path(path).expanduser()
        tuning_cache.merge_into(path, self._entries)
        if path.resolve() == tuning_cache.default_path().resolve():
            tuning_cache.default_entries.cache_clear()
            jax.clear_caches()
        return path

    def __repr__(self) -> str:
        lines = []
        for call in dict.fromkeys(trial.call for trial in self.trials):
            trials = [trial for trial in self.trials if trial.call == call]
            timed = sorted((t for t in trials if t.seconds), key=lambda t: t.seconds or 0)
            best_of_each = {trial.kernel: trial for trial in reversed(timed)}.values()
            lines.append(call)
            for trial in timed:
                if trial.is_default or trial in best_of_each:
                    note = "best" * (trial is timed[0]) or "default" * trial.is_default
                    config = trial.config or ""
                    lines.append(
                        f"  {(trial.seconds or 0) * 1e3:9.3f} ms  {note:8}{trial.kernel} {config}"
                    )
            lines += [
                f"  thrown out: {t.kernel} {t.config or ''}: {t.problem}"
                for t in trials
                if t.problem
            ]
        for entry in () if self.trials else self._entries:
            key, config = entry.key, dict(entry.config or ())
            lines.append(
                f"{key.device}: {key.op} {key.dtype} [{key.sizes}] -> {entry.kernel} {config}"
            )
        return "\n".join(line.rstrip() for line in lines) or "no tunable calls"


def load(path: str | os.PathLike[str]) -> Report:
    """The results in a file that `Report.save` wrote. A corrupt one gives none, with a warning."""
    if not (path := Path(path).expanduser()).exists():
        raise FileNotFoundError(f"load: there is no tuning file {path}")
    return Report(tuning_cache.read(path))
