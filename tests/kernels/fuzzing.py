"""A seeded random call of each native kernel, with indices that may be corrupt in any way."""

import functools

import numpy as np

from jsparse.kernels.cpu import (
    attention,
    batch_norm,
    convolution,
    depthwise,
    extrema,
    joins,
    matmul_sparse,
    messages,
    picks,
    pooling,
    schedules,
    softmax,
)
from jsparse.kernels.cpu import gather_scatter as moves
from jsparse.kernels.cpu import indexing as index
from jsparse.kernels.cpu import matmul as products
from jsparse.kernels.cpu.configs import NativeConvConfig, NativeProductConfig, NativeRowsConfig
from jsparse.kernels.cpu.dropout import dropout as native_dropout
from jsparse.kernels.cpu.padding import clear_padding
from jsparse.kernels.cpu.run_sums import run_sums
from jsparse.kernels.dropout_draws import Dropout
from jsparse.kernels.window import Window

WIDTHS = [1, 1, 2, 3, 4, 7, 8, 15, 16, 17, 33, 64, 65, 100, 129, 200]


class Draw:
    """Shapes and configs depend on `seed` alone, so calls with other `contents` compile nothing."""

    def __init__(self, seed, contents):
        self.shapes, self.rng = np.random.default_rng(seed), np.random.default_rng([seed, contents])
        self.damage = [0, 0.001, 0.1, 1][contents % 4]
        self.is_large = seed % 3 == 2  # Enough to be shared among threads.
        self.dtype = self.one_of([np.float32, np.float32, np.float64])

    def one_of(self, choices):
        return choices[self.shapes.integers(len(choices))]

    def extent(self):
        return self.one_of([2, 300, 2000] if self.is_large else [1, 2, 5, 17, 70])

    def capacity(self):
        return self.one_of([40_000, 70_001] if self.is_large else [0, 1, 7, 33, 600, 1025])

    def config(self, kind):
        fields = kind.__dataclass_fields__.values()
        return kind(**{field.name: self.one_of(field.metadata["choices"]) for field in fields})

    def floats(self, *shape, dtype=None):
        return np.ones(shape, dtype or self.dtype)

    def damaged(self, sound, extent):
        extremes = [-(2**31), -1, 0, extent - 1, extent, extent + 1, 2**31 - 1]
        wild = np.where(
            self.rng.random(sound.shape) < self.rng.choice([0, 0.5]),
            self.rng.choice(extremes, sound.shape),
            self.rng.integers(0, extent + 1, sound.shape),
        )
        return np.where(self.rng.random(sound.shape) < self.damage, wild, sound).astype(np.int32)

    def indices(self, extent, *shape):
        return self.damaged(self.rng.integers(0, max(extent, 1), shape), extent)

    def sorted_indices(self, extent, size):
        return self.damaged(np.sort(self.rng.integers(0, extent + 1, size)), extent)

    def offsets(self, n_rows, capacity):
        count = self.rng.choice([capacity, self.rng.integers(capacity + 1)])
        ends = np.sort((count * self.rng.random(n_rows - 1) ** self.rng.choice([1, 9])).astype(int))
        return self.damaged(np.concatenate([[0], ends, [count]]), capacity)

    def rows(self, n_rows, n_cols, capacity):
        return self.offsets(n_rows, capacity), self.indices(n_cols, capacity)

    def matrix(self):
        sizes = self.extent(), self.extent(), self.capacity()
        return *sizes, self.rows(*sizes)

    def sites(self, extents, size):
        flat = np.sort(self.rng.integers(0, np.prod(extents), size))
        return list(map(self.damaged, np.unravel_index(flat, extents), extents))


def _product(kernel, draw):
    n_rows, n_cols, capacity, rows = draw.matrix()
    width, config = draw.one_of(WIDTHS), draw.config(NativeProductConfig)
    floats = functools.partial(draw.floats, dtype=draw.one_of([None, None, "float16", "bfloat16"]))
    operands = {
        "spmm": lambda: (floats(capacity), floats(n_cols, width)),
        "spmm_transposed": lambda: (floats(capacity), floats(n_rows, width), n_cols),
        "sddmm": lambda: (floats(n_rows, width), floats(n_cols, width)),
    }[kernel]()
    return getattr(products, kernel), *rows, None, *operands, config


def _scheduled_spmm(draw):
    """The inspector must refuse whatever the kernel could not follow."""
    n_rows, n_cols, capacity, rows = draw.matrix()
    transposed, width = draw.one_of([False, True]), draw.one_of(WIDTHS)
    if draw.one_of([False, True]):  # Rows that are all alike form tiles.
        length = capacity // n_rows
        rows = length * np.arange(n_rows + 1), np.resize(rows[1][:length], capacity)
    capacity, config = max(capacity, 1), draw.config(NativeProductConfig)
    schedule = schedules.inspect(*rows, n_cols, transposed=transposed)
    if schedule is None:
        one_entry = np.minimum(np.arange(n_rows + 1), 1), np.zeros(capacity)
        schedule = schedules.inspect(*one_entry, n_cols, transposed=transposed)
    n_out, n_in = (n_cols, n_rows) if transposed else (n_rows, n_cols)
    operands = draw.floats(capacity), draw.floats(n_in, width)
    return schedules.scheduled_spmm, schedule, None, *operands, n_out, config


def _heads(kernel, draw):
    n_rows, n_cols, capacity, rows = draw.matrix()
    heads, width = draw.one_of([2, 3, 8, 17]), draw.one_of([1, 3, 8, 13, 32])
    first = (capacity, heads) if kernel == "head_sums" else (n_rows, heads, width)
    operands = draw.floats(*first), draw.floats(n_cols, heads, width)
    order = [draw.indices(capacity, capacity)] * (kernel == "head_sums" and draw.one_of([0, 1]))
    return getattr(products, kernel), *rows, None, *operands, *order


def _edge_scores(draw):
    capacity, heads = draw.capacity(), draw.one_of([(), (1,), (3,), (8,), (17,)])
    extents = draw.extent(), draw.extent()
    status = np.int32([draw.indices(capacity + 1, 1)[0], -1])
    indices = [draw.indices(extent, capacity) for extent in extents]
    return moves.edge_scores, status, *indices, *(draw.floats(n, *heads) for n in extents)


def _clear_padding(draw):
    capacity, block = draw.capacity(), draw.one_of([(), (0,), (3,)])
    status = np.int32([draw.indices(capacity + 1, 1)[0], draw.rng.choice([-1, 5])])
    return clear_padding, status, draw.floats(capacity, *block)


def _dropout(draw):
    capacity, block = draw.capacity(), draw.one_of([(), (0,), (3,), (8,)])
    status = np.int32([draw.indices(capacity + 1, 1)[0], -1])
    x, factor = draw.floats(capacity, *block), draw.floats()
    return native_dropout, status, draw.indices(2**24, 3), x, factor


def _messages(kernel, draw):
    (n_rows, n_cols, capacity, rows), width = draw.matrix(), draw.one_of(WIDTHS[:12])
    ends = draw.indices(n_rows, capacity), draw.indices(n_cols, capacity)
    is_half = kernel == "reduce_messages" and draw.one_of([False, False, True])
    floats = functools.partial(draw.floats, dtype="bfloat16" if is_half else None)
    edge_width = draw.one_of([1, width])
    factors = [floats(n_rows, width), floats(n_cols, width), floats(capacity, edge_width)]
    if kernel == "edge_products":
        return messages.edge_products, *ends, None, *factors[:2]
    if kernel == "reduce_messages":
        given = draw.one_of([factors[1:], [factors[1], None], [None, factors[2]]])
        how = {"adds": draw.one_of([False, True]), "largest": draw.one_of([None, False, True])}
        how["with_winners"] = how["largest"] is not None and draw.one_of([True, True, False])
        order = draw.one_of([None, draw.indices(capacity, capacity)])
        reduce = functools.partial(messages.reduce_messages, n_senders=n_cols, **how)
        return reduce, *rows, order, None, *given
    factors[solve_for := draw.one_of([0, 1, 2])] = None
    how = {"solve_for": solve_for, "width": edge_width if solve_for == 2 else width}
    solve = functools.partial(messages.winning_messages, n_senders=n_cols, **how)
    return solve, *ends, None, draw.indices(capacity, n_rows, width), *factors


def _softmax(kernel, draw):
    n_rows, capacity = draw.extent(), draw.capacity()
    values = [draw.floats(capacity, draw.one_of([1, 1, 3, 8]))] * (1 + kernel.endswith("grad"))
    offsets, config = draw.offsets(n_rows, capacity), draw.config(NativeRowsConfig)
    return getattr(softmax, kernel), None, offsets, *values, config


def _winners(kernel, draw):
    size, capacity, block = draw.extent(), draw.capacity(), draw.one_of([(), (), (3,), (17,)])
    values = draw.rng.integers(-9, 9, (capacity, *block)).astype(draw.one_of([draw.dtype, "i4"]))
    static, groups = {
        "run_winners": ({}, draw.offsets(size, capacity)),
        "slot_winners": ({"size": size}, draw.indices(size, capacity)),
    }[kernel]
    largest = draw.one_of([False, True])
    return functools.partial(getattr(extrema, kernel), largest=largest, **static), groups, values


def _run_sums(draw):
    capacity = draw.capacity()
    singles = draw.damaged(np.arange(min(capacity, 2000) + 1), capacity)
    offsets = draw.one_of([draw.offsets(draw.extent(), capacity), singles])
    order = draw.one_of([None, draw.indices(capacity, capacity)])
    return run_sums, offsets, draw.floats(capacity), order


def _attention(kernel, draw):
    n_rows, n_cols, capacity, rows = draw.matrix()
    heads, width, value_width = (draw.one_of(WIDTHS[:n]) for n in (4, 12, 12))
    shapes = (n_rows, width), (n_cols, width), (n_cols, value_width)
    bias = draw.one_of([None, draw.floats(1, capacity), draw.floats(heads, capacity)])
    visible = draw.one_of([None, draw.rng.random((heads, n_cols)) < 0.8])
    inputs = [*(draw.floats(heads, *shape) for shape in shapes), bias]
    g = [draw.floats(heads, n_rows, value_width)] * kernel.endswith("grad")
    config = draw.config(NativeRowsConfig)
    words = draw.rng.integers(-(2**31), 2**31, (2, heads, n_rows), np.int32)
    dropout = draw.one_of([None, Dropout(*words, draw.indices(2**24, 1))])
    return getattr(attention, kernel), rows, None, visible, dropout, inputs, 0.5, *g, config


def _convolution(kernel, draw):
    taps, n_inputs, n_outputs = draw.one_of([1, 3, 9]), draw.extent(), draw.capacity() // 4
    groups, n_in, n_out = draw.one_of([1, 1, 3]), draw.one_of(WIDTHS[:12]), draw.one_of(WIDTHS[:13])
    other = (taps, n_in) if kernel == "convolve" else (n_outputs,)
    operands = draw.floats(n_inputs, groups * n_in), draw.floats(*other, groups * n_out)
    sources, config = draw.indices(n_inputs, taps, n_outputs), draw.config(NativeConvConfig)
    return getattr(convolution, kernel), sources, None, *operands, groups, config


def _on_windows(kernel, draw):
    taps, width = draw.one_of([1, 8, 27, 33, 70]), draw.one_of(WIDTHS)
    n_inputs, n_outputs = draw.extent(), draw.capacity() // 16
    x, g = draw.floats(n_inputs, width), draw.floats(n_outputs, width)
    sources = draw.indices(n_inputs, taps, n_outputs)
    targets, flag = draw.indices(n_outputs, taps, n_inputs), draw.one_of([False, True])
    winners = draw.indices(taps, n_outputs, width).astype(np.int16)
    table, moved = (targets, g) if flag else (sources, x)
    static, *operands = {
        "max_pool": ({"with_winners": flag}, sources, None, x),
        "sum_winners": ({"to_inputs": flag}, table, None, winners, moved),
        "avg_pool": ({"divisor": 3 if flag else None}, sources, None, x),
        "avg_pool_grad": ({}, sources, targets, None, g),
        "convolve_channels": ({}, sources, None, x, draw.floats(taps, 1, width)),
        "correlate_channels": ({}, sources, None, x, g),
    }[kernel]
    module = depthwise if kernel.endswith("channels") else pooling
    return functools.partial(getattr(module, kernel), **static), *operands


def _find_neighbours(draw):
    extents, query_extents = ((2, draw.extent(), draw.extent()) for _ in range(2))
    numbers = [[1, draw.one_of([1, 2, 3]), draw.one_of([1, 2, 3])] for _ in range(4)]
    shapes = {"extents": extents, "query_extents": query_extents}
    kernel = functools.partial(
        convolution.find_neighbours, window=Window(*map(tuple, numbers)), **shapes
    )
    return kernel, *(draw.sites(grid, draw.capacity()) for grid in shapes.values())


def _reach_sites(draw):
    extents, out_extents = ((2, draw.extent(), draw.extent()) for _ in range(2))
    numbers = [(1, draw.one_of([1, 2, 3]), draw.one_of([1, 2, 3])) for _ in range(4)]
    grids = {"extents": extents, "out_extents": out_extents, "window": Window(*numbers)}
    kernel = functools.partial(convolution.reach_sites, size=draw.capacity(), **grids)
    return kernel, draw.sites(extents, draw.capacity())


def _batch_norm(kernel, draw):
    capacity, width = draw.capacity(), draw.one_of(WIDTHS[:13])
    x, row = draw.floats(capacity, width), draw.floats(1, width)
    status = draw.one_of([None, draw.indices(capacity + 1, 2)])
    if kernel == "channel_moments":
        return batch_norm.channel_moments, status, x
    binding, *others = {
        "batch_norm": (batch_norm.batch_norm,),
        "batch_norm_sums": (batch_norm.batch_norm_sums, x),
        "batch_norm_grad": (batch_norm.batch_norm_input_grad, x, row, row),
    }[kernel]
    binding = functools.partial(binding, rectifies=draw.one_of([False, True]))
    return binding, status, x, row, row, row, *others


def _sort(kernel, draw):
    size, rank = draw.capacity(), draw.one_of([1, 2, 3])
    extents = tuple(draw.one_of([draw.extent(), 2**31 - 2]) for _ in range(rank))
    coordinates = [draw.indices(extent, size) for extent in extents]
    return functools.partial(getattr(index, kernel), extents=extents), coordinates


def _sparse_product(kernel, draw):
    n_rows, inner = (draw.one_of([300, 2000] if draw.is_large else [1, 9]) for _ in "mk")
    n_cols, role = draw.one_of([1, 9, 150]), draw.one_of([0, 1, 2])
    sizes = [*(draw.capacity() // 8 for _ in "xy"), n_rows * n_cols]
    factors = [*draw.rows(n_rows, inner, sizes[0]), *draw.rows(inner, n_cols, sizes[1])]
    # Every position is stored, so every term has its entry.
    product = (
        draw.damaged(n_cols * np.arange(n_rows + 1), sizes[2]),
        draw.damaged(np.arange(sizes[2]) % n_cols, n_cols),
    )
    values = [draw.floats(size) for i, size in enumerate(sizes) if i != role]
    operands = {
        "product_offsets": (factors, n_cols),
        "product_columns": (factors, n_cols, product[0], sizes[2]),
        "sparse_product": ([*factors, *product], n_cols, None, values, role),
    }[kernel]
    return getattr(matmul_sparse, kernel), *operands


def _on_indices(kernel, draw):
    n_rows, n_cols, size, rows = draw.matrix()
    more = draw.capacity()
    static, *operands = {
        "row_offsets": ({"n_rows": n_rows}, draw.sorted_indices(n_rows, 4 * size)),
        "entry_rows": ({"capacity": 2 * size}, rows[0]),
        "transpose_rows": ({"n_cols": n_cols}, *rows),
        "unite_rows": ({"n_cols": n_cols}, *rows, *draw.rows(n_rows, n_cols, more)),
        "compact": ({"size": more}, draw.rng.random(size) < 0.5),
        "group_slots": ({}, draw.indices(size, size), draw.sorted_indices(size, size + 1)),
        "reverse_neighbours": ({"size": n_cols}, draw.indices(n_cols, 3, size)),
    }[kernel]
    module = convolution if kernel == "reverse_neighbours" else index
    return functools.partial(getattr(module, kernel), **static), *operands


def _move(kernel, draw):
    extent, size, block = draw.extent(), draw.capacity(), draw.one_of([(), (), (2,), (9,)])
    places, values = draw.indices(extent, size), draw.floats(size, *block)
    x_slots, y_slots = (draw.sorted_indices(size, size) for _ in "xy")
    static, *operands = {
        "take": ({}, places, draw.floats(extent, *block)),
        "take_if_valid": ({}, np.int32([0, draw.rng.choice([-1, 5])]), places, values),
        "scatter_add": ({"size": extent}, places, values),
        "add_at_slots": ({"size": size, "subtract": True}, None, x_slots, values, y_slots, values),
    }[kernel]
    return functools.partial(getattr(moves, kernel), **static), *operands


def _pick(kernel, draw):
    n_rows, n_cols, size, (offsets, cols) = draw.matrix()
    if not draw.damage:  # A row that repeats a column is corrupt, and its result is unspecified.
        flat = np.unique(draw.rng.integers(n_rows * n_cols, size=size))
        offsets = np.searchsorted(flat // n_cols, np.arange(n_rows + 1)).astype(np.int32)
        cols = np.resize(flat % n_cols, size).astype(np.int32)
    room, n_picks = draw.capacity(), draw.extent()
    result = {"extents": (n_cols,), "size": room}
    runs = draw.indices(size, n_picks), draw.indices(size, n_picks)
    columns = [draw.rng.permutation(n_cols), *(np.sort(draw.indices(n_cols, n_cols)),) * 2]
    columns = draw.damaged(draw.rng.choice([*columns, draw.indices(n_cols, n_cols)]), n_cols)
    sites, queries = (draw.sites((n_rows, n_cols), length) for length in (size, n_picks))
    static, *operands = {
        "keep_entries": (result, draw.rng.random(size) < 0.5, offsets, [cols]),
        "take_runs": (result, *runs, [cols]),
        "wrap_indices": ({"extent": n_rows}, draw.indices(2 * n_rows, n_picks) - np.int32(n_rows)),
        "count_negative": ({}, draw.indices(size, n_picks)),
        "take_rows": (
            {"n_cols": n_cols, "size": room},
            offsets,
            cols,
            draw.indices(n_rows, n_picks),
        ),
        "take_columns": ({"n_cols": n_cols, "size": room}, offsets, cols, columns),
        "find_runs": ({}, sites, queries, draw.one_of([None, runs])),
    }[kernel]
    return functools.partial(getattr(picks, kernel), **static), *operands


def _join_runs(draw):
    n_runs, block = draw.extent(), draw.one_of([(), (), (3,)])
    sizes, dtype = [draw.capacity() for _ in range(3)], draw.one_of(["i1", "f2", "f4", "f8"])
    kernel = functools.partial(joins.join_runs, shifts=[0, 0, 0], size=draw.capacity())
    parts = [draw.floats(size, *block, dtype=dtype) for size in sizes]
    return kernel, [draw.offsets(n_runs, size) for size in sizes], parts, draw.floats(dtype=dtype)


def _kron_rows(draw):
    _, n_cols, _, x = draw.matrix()
    y = draw.rows(draw.one_of([1, 7]), 5, draw.one_of([0, 3, 20]))
    return functools.partial(joins.kron_rows, n_cols=(n_cols, 5), size=draw.capacity()), *x, *y


def _family(make, names):
    return {name: functools.partial(make, name) for name in names.split()}


# Each takes a Draw, and gives a binding and then its arguments.
CALLS = {
    **_family(_product, "spmm spmm_transposed sddmm"),
    "scheduled_spmm": _scheduled_spmm,
    **_family(_heads, "head_sums head_dots"),
    "edge_scores": _edge_scores,
    "dropout": _dropout,
    "clear_padding": _clear_padding,
    **_family(_messages, "reduce_messages edge_products winning_messages"),
    **_family(_softmax, "softmax softmax_grad"),
    **_family(_winners, "run_winners slot_winners"),
    "run_sums": _run_sums,
    **_family(_attention, "attention attention_grad"),
    **_family(_convolution, "convolve correlate"),
    **_family(_on_windows, "max_pool sum_winners avg_pool avg_pool_grad"),
    **_family(_on_windows, "convolve_channels correlate_channels"),
    "find_neighbours": _find_neighbours,
    "reach_sites": _reach_sites,
    **_family(_batch_norm, "channel_moments batch_norm batch_norm_sums batch_norm_grad"),
    **_family(_sort, "sort_coordinates group_coordinates merge_duplicates"),
    **_family(_sparse_product, "product_offsets product_columns sparse_product"),
    **_family(_on_indices, "row_offsets entry_rows transpose_rows unite_rows"),
    **_family(_on_indices, "compact group_slots reverse_neighbours"),
    **_family(_move, "take take_if_valid scatter_add add_at_slots"),
    **_family(_pick, "wrap_indices count_negative"),
    **_family(_pick, "keep_entries take_runs take_rows take_columns find_runs"),
    "join_runs": _join_runs,
    "kron_rows": _kron_rows,
}
