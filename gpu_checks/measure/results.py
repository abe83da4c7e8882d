"""The command's results, as JSON and as tables."""

import collections
import dataclasses
import json
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gpu_checks.measure.jobs import DIALECTS, Record

CUSPARSE_GOAL, GEOMETRIC_GOAL = 1.5, 2
_HOST_BOUND = 2  # A call that takes fewer empty launches than this says little about its kernel.
Times = dict[str, float]


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if lines[1:] else ""


def _ms(seconds: float | None) -> str:
    return f"{seconds * 1e3:.3f}" if seconds else ""


def _ratio(top: float | None, bottom: float | None) -> str:
    return f"{top / bottom:.2f}" if top and bottom else ""


def _spread(ratios: list[float]) -> str:
    mean = statistics.geometric_mean(ratios)
    return f"{mean:.2f} ({min(ratios):.2f} to {max(ratios):.2f}, n = {len(ratios)})"


def _fastest_dialect(times: Times) -> float | None:
    return min((times[dialect] for dialect in DIALECTS if dialect in times), default=None)


def _listed(heading: str, lines: Iterable[str], most: int | None) -> str:
    items = [f"- {line}" for line in lines]
    if most is not None and len(items) > most:
        items[most:] = [f"- and {len(items) - most} more, in results.md"]
    return "\n".join([f"## {heading}\n", *items]) if items else ""


def _problem(record: Record) -> str:
    return f"{record.stage} {record.title}: {(record.problem or '').partition(chr(10))[0][:200]}"


@dataclasses.dataclass
class Results:
    machine: dict[str, Any]
    not_run: list[str]
    records: list[Record] = dataclasses.field(default_factory=list)

    def add(self, record: Record) -> None:
        if record.facts.get("left_out"):
            self.not_run.append(f"{record.stage} {record.title}")
        else:
            self.records.append(record)

    def failures(self) -> list[Record]:
        return [record for record in self.records if record.problem and record.is_required]

    def save(self, folder: Path) -> None:
        """Replace each file whole, so that it is readable whenever the command is ended."""
        records = [vars(record) for record in self.records]
        data = self.machine | {"records": records, "not_run": self.not_run}
        for name, text in (("json", json.dumps(data, indent=1)), ("md", self.text(in_full=True))):
            (draft := folder / "results.part").write_text(text, encoding="utf-8")
            draft.replace(folder / f"results.{name}")

    def text(self, in_full: bool) -> str:
        """Unless it is `in_full`, it leaves out the table of calls and cuts long lists short."""
        most = None if in_full else 12
        lesser = (record for record in self.records if record.problem and not record.is_required)
        uneven = (record.title for record in self.records if record.facts.get("repeats") is False)
        parts = [
            "\n".join(self._overview()),
            _listed("Failures", map(_problem, self.failures()), most),
            self._by_op(),
            self._steps(),
            self._by_call() if in_full else "",
            _listed("Peers and candidates that did not work", map(_problem, lesser), most),
            _listed("Kernels whose bits differ from run to run", uneven, most),
            _listed("Out of time, not run", self.not_run, most),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _overview(self) -> Iterator[str]:
        machine = self.machine
        yield (
            f"{machine['device']}, jax {machine['jax']}, {machine['bytes_per_second'] / 1e9:.0f} "
            f"GB/s, {_ms(machine['launch_seconds'])} ms for an empty launch\n"
        )
        if machine["platform"] != "gpu":
            yield "- This is no GPU: the times mean nothing, and CPU code stands in for cuSPARSE."
        for kernel, name in DIALECTS.items():
            checks = [r for r in self.records if (r.stage, r.kernel) == ("check", kernel)]
            failed = sum(bool(record.problem) for record in checks)
            state = f"{len(checks) - failed} checks passed, {failed} failed"
            state = state if checks else "not checked"
            yield f"- {name}: {'absent from this JAX' if kernel in machine['absent'] else state}."
        if not machine["has_torch_geometric"]:
            yield "- torch_geometric is not installed."

    def _times(self, *stages: str) -> dict[tuple[str, str], Times]:
        """For each case and call, each kernel's or peer's least time."""
        found: dict[tuple[str, str], Times] = collections.defaultdict(dict)
        for record in self.records:
            if record.stage in stages and record.seconds:
                times = found[record.case, record.call]
                times[record.kernel] = min(record.seconds, times.get(record.kernel, record.seconds))
        return found

    def _is_host_bound(self, times: Times) -> bool:
        slowest = max(times.get(dialect, 0) for dialect in DIALECTS)
        return slowest < _HOST_BOUND * self.machine["launch_seconds"]

    def _by_op(self) -> str:
        groups, best, rows = collections.defaultdict(list), self._times("time", "tune"), []
        for key, times in self._times("time").items():
            if not self._is_host_bound(times):
                op, dtype = key[1].split()[:2]
                op += " transposed" * ("transposed=True" in key[1])
                groups[op, dtype].append((times, best[key]))
        for group, calls in sorted(groups.items()):
            dialects = [t["mosaic"] / t["pallas"] for t, _ in calls if t.keys() >= DIALECTS.keys()]
            gains = [
                t["cusparse"] / seconds
                for _, t in calls
                if "cusparse" in t and (seconds := _fastest_dialect(t))
            ]
            met = f"{sum(gain >= CUSPARSE_GOAL for gain in gains)} of {len(gains)}"
            row = [*group, _spread(dialects) if dialects else ""]
            rows.append(row + ([_spread(gains), met] if gains else ["", ""]))
        header = ["Op", "Dtype", "Mosaic's time over Triton's", "cuSPARSE's time over our best"]
        table = _table([*header, f"At the goal of {CUSPARSE_GOAL}"], rows)
        return table and (
            "## Kernels by op\n\nThe figures are geometric means. The dialects are compared at "
            "their default configs. Calls that are\nbound by the host, at under "
            f"{_HOST_BOUND} empty launches, are left out.\n\n{table}"
        )

    def _by_call(self) -> str:
        sizes = {(r.case, r.call): r.facts["bytes"] for r in self.records if "bytes" in r.facts}
        best, tuned, rows = self._times("time", "tune"), self._times("tune"), []
        for key, times in self._times("time").items():
            ours, floor = _fastest_dialect(best[key]), sizes.get(key, 0)
            row = [key[0], key[1] + " (bound by the host)" * self._is_host_bound(times)]
            for dialect in DIALECTS:
                after = f", tuned {_ms(best[key][dialect])}" if dialect in tuned[key] else ""
                row.append(_ms(times.get(dialect)) + after)
            row.append(_ratio(times.get("mosaic"), times.get("pallas")))
            row += [_ratio(times.get(peer), ours) for peer in ("xla", "cusparse", "dense")]
            rows.append([*row, _ratio(ours, floor / self.machine["bytes_per_second"])])
        header = ["Case", "Call", "Mosaic ms", "Triton ms", "Mosaic over Triton"]
        table = _table([*header, "XLA", "cuSPARSE", "Dense", "Over the floor"], rows)
        return table and (
            "## Kernels by call\n\nA peer's column is the time of its best form over our best. The "
            f"floor is the time to stream the call's buffers once.\n\n{table}"
        )

    def _steps(self) -> str:
        rows, names = [], {"auto": "the default", "xla": "XLA", **DIALECTS}
        for (case, _), times in self._times("step").items():
            peer = times.get("torch_geometric")
            for kernel, seconds in times.items():
                row = [case, names.get(kernel, f"{kernel}, at its best"), _ms(seconds)]
                row.append(_ratio(seconds, times.get("pallas")) if kernel == "mosaic" else "")
                if peer and kernel in names:
                    is_met = peer / seconds >= GEOMETRIC_GOAL
                    rows.append([*row, _ratio(peer, seconds), "yes" if is_met else "no"])
                else:
                    rows.append([*row, "", ""])
        header = ["Step", "On", "ms", "Over Triton's time", "torch_geometric's time over it"]
        table = _table([*header, f"At the goal of {GEOMETRIC_GOAL}"], rows)
        return table and f"## Training steps\n\n{table}"
