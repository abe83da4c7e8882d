"""Executes a kernel's PTX on NumPy, checks what a GPU would let pass, and counts its work.

`execute(load(text), grid, buffers)` runs one launch. It raises `Fault` on the first mistake.
"""

from gpu_checks.ptx.counts import Counts
from gpu_checks.ptx.faults import Fault
from gpu_checks.ptx.global_memory import Buffer
from gpu_checks.ptx.program import Program, load
from gpu_checks.ptx.scheduler import execute

__all__ = ["Buffer", "Counts", "Fault", "Program", "execute", "load"]
