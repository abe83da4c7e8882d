"""A picture of a pattern."""

from typing import Any

import numpy as np

from jsparse._arrays import SparseArray
from jsparse._core.inputs import as_int
from jsparse._interop.checks import require_on_host
from jsparse._patterns import host

_MOST_BINS = 8192


def spy(x: SparseArray, ax: Any = None, *, bins: int = 512) -> Any:
    """Draw where `x` stores entries on the matplotlib axes `ax`, and return the axes.

    By default it draws on pyplot's current axes. The picture shows the last two sparse axes of `x`,
    and any axes before them are laid on top of each other. Each of the two is cut into at most
    `bins` cells, which are shaded by their number of entries.

    Example:
      >>> from matplotlib.figure import Figure
      >>> ax = jsparse.spy(jsparse.masks.causal(4), Figure().subplots())
      >>> ax.get_title()
      '(4, 4), 10 stored'
    """
    require_on_host("spy", x)
    if not 1 <= (bins := as_int("spy", "bins", bins)) <= _MOST_BINS:
        raise ValueError(f"spy: bins must be at least 1 and at most {_MOST_BINS}, got {bins}")
    try:
        from matplotlib import colors
    except ImportError as error:
        raise ImportError("jsparse.spy needs matplotlib. Run `pip install matplotlib`.") from error
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()

    count = x.nnz()
    row, col = [np.zeros(count, np.int32), *host.stored_coordinates(x.pattern)][-2:]
    n_rows, n_cols = (max(n, 1) for n in (1, *x.pattern.shape)[-2:])
    tall, wide = -(-n_rows // bins), -(-n_cols // bins)
    grid = -(-n_rows // tall), -(-n_cols // wide)
    cells = (row // tall).astype(np.int64) * grid[1] + col // wide
    counts = np.bincount(cells, minlength=grid[0] * grid[1]).reshape(grid)
    ax.imshow(
        np.ma.masked_equal(counts, 0),
        cmap=colors.LinearSegmentedColormap.from_list("spy", ["steelblue", "black"]),
        norm=colors.LogNorm(1, int(counts.max(initial=2))),
        extent=(-0.5, grid[1] * wide - 0.5, grid[0] * tall - 0.5, -0.5),
        aspect="equal" if max(n_rows, n_cols) <= 8 * min(n_rows, n_cols) else "auto",
        interpolation="nearest" if tall * wide == 1 else "antialiased",
    )
    ax.set(
        title=f"{x.shape}, {count:,} stored", xlim=(-0.5, n_cols - 0.5), ylim=(n_rows - 0.5, -0.5)
    )
    return ax
