"""The graph layers in float64 NumPy, with explicit self loops and dense matrices."""

import numpy as np
from scipy.special import expit


def _linear(params, name, x):
    return x @ params[f"{name}.kernel"] + params.get(f"{name}.bias", 0)


def _reduced(rows, receivers, count, how):
    reduce = {"add": np.sum}.get(how) or getattr(np, how)
    groups = (rows[receivers == node] for node in range(count))
    return np.array([reduce(g, axis=0) if len(g) else np.zeros(rows.shape[1:]) for g in groups])


def _gcn(params, options, ends, counts, src, dst, edge):
    normalize, matrix = options.get("normalize", True), np.zeros(counts)
    weights = np.ones(ends.shape[1]) if edge is None else edge
    np.add.at(matrix, (ends[1], ends[0]), weights)
    if options.get("add_self_loops", normalize):
        np.fill_diagonal(matrix, 2 if options.get("improved") else 1)
        for (sender, receiver), weight in zip(ends.T, weights, strict=True):
            if sender == receiver:
                matrix[sender, sender] = weight
    if normalize:
        scale = np.array([degree**-0.5 if degree else 0 for degree in matrix.sum(1)])
        matrix = scale[:, None] * matrix * scale
    return matrix @ _linear(params, "lin", src) + params.get("bias", 0)


def _sage(params, options, ends, counts, src, dst, edge):
    src = np.maximum(_linear(params, "lin", src), 0) if options.get("project") else src
    reduced = _reduced(src[ends[0]], ends[1], counts[1], options.get("aggr", "mean"))
    out = _linear(params, "lin_l", reduced)
    if options.get("root_weight", True) and dst is not None:
        out += _linear(params, "lin_r", dst)
    return out / np.linalg.norm(out, axis=1, keepdims=True) if options.get("normalize") else out


def _gine(params, options, ends, counts, src, dst, edge):
    edge = _linear(params, "lin", edge) if "edge_dim" in options else edge
    messages = np.maximum(src[ends[0]] + edge, 0)
    out = _reduced(messages, ends[1], counts[1], options.get("aggr", "sum"))
    if dst is not None:
        out += (1 + params.get("eps", options.get("eps", 0))) * dst
    return np.tanh(_linear(params, "nn.layers.0", out))


def _by_head(params, options, name, x, index):
    """0 where there are no such features."""
    if x is None:
        return 0
    return np.stack(np.split(_linear(params, name, x), options.get("heads", 1), 1), 1)[index]


def _attended(options, receivers, count, scores, values):
    receives = (np.arange(count)[:, None] == receivers)[..., None]
    peaks = np.where(receives, scores, -np.inf).max(1, initial=-np.inf)
    terms = receives * np.exp(scores - peaks[receivers])
    weights = terms / np.maximum(terms.sum(1, keepdims=True), 1)
    out = np.einsum("neh,ehd->nhd", weights, values)
    return out.reshape(count, -1) if options.get("concat", True) else out.mean(1)


def _with_loops(options, ends, counts, edge):
    is_kept, loops, fill = ends[0] != ends[1], min(counts), options.get("fill_value", "mean")
    if edge is not None and isinstance(fill, str):
        edge = np.vstack([edge[is_kept], _reduced(edge[is_kept], ends[1, is_kept], loops, fill)])
    elif edge is not None:
        edge = np.vstack([edge[is_kept], np.full((loops, edge.shape[1]), fill)])
    return np.hstack([ends[:, is_kept], [np.arange(loops)] * 2]), edge


def _gat(params, options, ends, counts, src, dst, edge):
    def leaky(x):
        return np.where(x > 0, x, x * options.get("negative_slope", 0.2))

    edge = None if edge is None else edge.reshape(len(edge), options["edge_dim"])
    if options.get("add_self_loops", True):
        ends, edge = _with_loops(options, ends, counts, edge)
    names = [n for n in ("lin", "lin_src", "lin_dst", "lin_l", "lin_r") if f"{n}.kernel" in params]
    s = _by_head(params, options, names[0], src, ends[0])
    d = _by_head(params, options, names[-1], dst, ends[1])
    e = _by_head(params, options, "lin_edge", edge, ...)
    if "att" in params:
        scores = (leaky(s + d + e) * params["att"]).sum(-1)
    else:
        terms = s * params["att_src"] + d * params["att_dst"] + e * params.get("att_edge", 0)
        scores = leaky(terms.sum(-1))
    out = _attended(options, ends[1], counts[1], scores, s) + params.get("bias", 0)
    return out + _linear(params, "res", dst) if options.get("residual") else out


def _transformer(params, options, ends, counts, src, dst, edge):
    e = _by_head(params, options, "lin_edge", edge, ...)
    keys, values = (
        _by_head(params, options, n, src, ends[0]) + e for n in ("lin_key", "lin_value")
    )
    scores = (keys * _by_head(params, options, "lin_query", dst, ends[1])).sum(-1)
    out = _attended(options, ends[1], counts[1], scores / np.sqrt(keys.shape[-1]), values)
    if not options.get("root_weight", True):
        return out
    skip = _linear(params, "lin_skip", dst)
    if not options.get("beta"):
        return out + skip
    gate = expit(_linear(params, "lin_beta", np.hstack([out, skip, out - skip])))
    return gate * skip + (1 - gate) * out


_LAYERS = {
    "GCNConv": _gcn,
    "SAGEConv": _sage,
    "GINEConv": _gine,
    "GATConv": _gat,
    "GATv2Conv": _gat,
    "TransformerConv": _transformer,
}


def reference(case, params, x, edge, ends=None):
    pair, counts = x if isinstance(x, tuple) else (x, x), np.broadcast_to(case.nodes, 2)
    ends = case.ends() if ends is None else ends
    return _LAYERS[case.kind](params, case.options, ends, counts, *pair, edge)
