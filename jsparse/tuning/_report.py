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
    """The outcome of trying one kernel and config on one call.

    Attributes:
      call: A description of the call.
      kernel, config: The candidate that was tried.
      seconds: Its median time, or None if it was thrown out.
      problem: The reason that it was thrown out, or None.
      is_default: Whether the call was already using this candidate.
    """

    call: str
    kernel: str
    config: Any
    seconds: float | None
    problem: str | None = None
    is_default: bool = False


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """The fastest kernel and config for each call, as `tune` or `load` returns them.

    Print a report to see a summary. Its attribute `trials` holds a `Trial` for every candidate that
    was tried, and is empty in a report that was loaded from a file.
    """

    _entries: tuple[tuning_cache.Entry, ...]
    trials: tuple[Trial, ...] = ()

    def apply(self) -> AbstractContextManager[None]:
        """Return a context manager in which calls use these results.

        It also affects functions that have already been traced.

        Example:
          >>> args = jsparse.to_sparse_csr(np.eye(3)), jnp.ones(3)
          >>> report = jsparse.tune(jsparse.mv, *args, backends=["xla"], seconds=0.001)
          >>> with report.apply():
          ...     print(jsparse.tuning.explain(jsparse.mv, *args)[0].reason)
          tuned, from an applied report
        """
        return changed_settings(tables=(self._entries,))

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Add these results to a JSON file, and return its path.

        By default the file is the tuning cache, which every later program reads.

        Example:
          >>> args = jsparse.to_sparse_csr(np.eye(3)), jnp.ones(3)
          >>> report = jsparse.tune(jsparse.mv, *args, backends=["xla"], seconds=0.001)
          >>> report.save("tuning.json").name
          'tuning.json'
        """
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
    """Read a `Report` from a file that `Report.save` wrote.

    A corrupt file gives an empty report, with a `TuningCacheWarning`.

    Example:
      >>> args = jsparse.to_sparse_csr(np.eye(3)), jnp.ones(3)
      >>> report = jsparse.tune(jsparse.mv, *args, backends=["xla"], seconds=0.001)
      >>> with jsparse.tuning.load(report.save("tuning.json")).apply():
      ...     print(jsparse.tuning.explain(jsparse.mv, *args)[0].kernel)
      xla
    """
    if not (path := Path(path).expanduser()).exists():
        raise FileNotFoundError(f"load: there is no tuning file {path}")
    return Report(tuning_cache.read(path))
