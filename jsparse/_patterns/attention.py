"""The patterns of query heads that share their keys."""

from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import to_csr
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.index_op import index_op


@index_op(jit=False)
def stacked_in_groups(pattern: Pattern, *, op: str, group: int) -> CsrPattern:
    """Each `group` adjacent matrices as one, with all their rows. The entries keep their order."""
    (count, n_rows, n_cols), buffers = pattern.shape, to_csr(op, pattern).buffers
    return CsrPattern(buffers, pattern.status, (count // group, group * n_rows, n_cols))
