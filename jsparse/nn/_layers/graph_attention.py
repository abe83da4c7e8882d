"""Graph layers that weigh each node's neighbours by a softmax."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from jsparse.graph import Graph
from jsparse.nn._layers import graph_inputs as inputs
from jsparse.nn._layers import graph_loops as loops
from jsparse.nn._layers.graph_dense import Maker, with_bias
from jsparse.nn._layers.graph_inputs import Nodes, Widths
from jsparse.nn._layers.sites import Dropout


class _Heads(nnx.Module):
    """What the layers share: several heads, and dropout of their weights."""

    def __init__(
        self,
        in_features: Widths,
        out_features: int,
        heads: int,
        concat: bool,
        dropout: float,
        edge_dim: int | None,
        make: Maker,
    ) -> None:
        op = type(self).__name__
        if not inputs.is_number(dropout) or not 0 <= dropout <= 1:
            raise ValueError(f"{op}: dropout must be from 0 to 1, got {dropout!r}")
        n_src, n_dst = self._widths = inputs.as_widths(op, in_features)
        self.in_features = n_src if n_src == n_dst else self._widths
        self.out_features = inputs.as_width(op, "out_features", out_features)
        self.heads = inputs.as_width(op, "heads", heads)
        self.edge_dim = None if edge_dim is None else inputs.as_width(op, "edge_dim", edge_dim)
        self.concat, self.dtype = concat, make.dtype
        self.dropout = Dropout(dropout, rngs=make.rngs if dropout else None)
        self._all_heads = self.heads * self.out_features
        self._result_width = self._all_heads if concat else self.out_features

    def _operands(self, graph: Graph, x: Nodes, edge: Any, needs_dst: bool) -> tuple[Any, Any, Any]:
        op = type(self).__name__
        src, dst = inputs.node_pair(op, graph, x, self._widths, self.dtype, needs_dst=needs_dst)
        return src, dst, inputs.edge_rows(op, edge, self.edge_dim)

    def _split(self, x: Array) -> Array:
        return x.reshape(*x.shape[:-1], self.heads, self.out_features)

    def _joined(self, x: Array) -> Array:
        return x.reshape(len(x), self._all_heads) if self.concat else x.mean(1)

    def _head_sums(self, x: Array, weights: ArrayLike = 1) -> Array:
        """Each head's part of `x` times its row of `weights`, as one block-diagonal product.

        XLA's reductions over a short last axis are several times slower.
        """
        blocks = jnp.eye(self.heads, dtype=x.dtype).repeat(self.out_features, axis=0)
        return x @ (blocks * jnp.reshape(weights, (-1, 1)).astype(x.dtype))


class _AdditiveAttention(_Heads):
    """What the two versions of GAT share: all but their scores."""

    def _finish_init(
        self,
        negative_slope: float,
        add_self_loops: bool,
        fill_value: float | str,
        bias: bool,
        residual: bool,
        make: Maker,
    ) -> None:
        if not inputs.is_number(fill_value):
            fill_value = inputs.as_reduction(type(self).__name__, "fill_value", fill_value)
        self.negative_slope, self.add_self_loops = negative_slope, add_self_loops
        self.fill_value, width, edge_dim = fill_value, self._result_width, self.edge_dim
        self.lin_edge = edge_dim and make.dense(edge_dim, self._all_heads, False, glorot=True)
        self.res = make.dense(self._widths[1], width, False, glorot=True) if residual else None
        self.bias = make.zeros(width) if bias else None

    def _leaky(self, x: Array) -> Array:
        """At 0 its derivative is the slope, as in torch. That of `jax.nn.leaky_relu` is 1."""
        return x * jnp.where(x > 0, 1, jnp.asarray(self.negative_slope, x.dtype))

    def _attend(
        self, graph: Graph, score: Callable[..., Array], terms: Any, values: Array, dst: Any
    ) -> Array:
        """`score` takes rows of the three `terms`, with or without a leading axis."""
        scores, values = graph.map_edges(score, *terms), self._split(values)
        if self.add_self_loops:
            sent, received, edge = terms
            edge = None if edge is None else loops.loop_features(graph, edge, self.fill_value)
            own = score(loops.at_receivers(graph, sent), received, edge)
            out = loops.attend_with_loops(graph, scores, own, values, self.dropout)
        else:
            weights = self.dropout(graph.softmax(scores))
            out = graph.propagate("mul", src=values, edge=weights[..., None])
        out = self._joined(out)
        if self.res is not None and dst is not None:
            out += self.res(dst)
        return with_bias(out, self.bias)


class GATConv(_AdditiveAttention):
    """Graph attention (Velickovic et al.), whose score adds a term for each end of an edge.

    Call it as `layer(graph, x, edge=None)`. `x` is dense or sparse. For a bipartite graph it is
    `(x_src, x_dst)`, and `x_dst` may be None.

    Args:
      in_features: A width, or the widths of `x_src` and `x_dst`, which then have separate weights.
      out_features: The width of one head.
      concat: Whether the heads are put side by side. Otherwise they are averaged.
      negative_slope: The slope of the scores' leaky ReLU below 0.
      dropout: The rate at which attention weights are dropped, until `eval()` is called.
      add_self_loops: Whether the graph's self loops are replaced by exactly one for each node. In a
        bipartite graph, a loop joins a sender and a receiver of the same number.
      edge_dim: The width of edge features, which add a term to the score.
      fill_value: The features of the new loops. It is a number, or "mean", "sum", "max" or "min"
        of the node's other incoming edges.
      residual: Whether to add a linear map of `x` to the result.

    Example:
      >>> from flax import nnx
      >>> g = jsparse.graph.Graph([0, 0, 1], [1, 2, 2], num_nodes=3)
      >>> layer = jsparse.nn.GATConv(5, 4, heads=2, dropout=0.6, rngs=nnx.Rngs(0))
      >>> layer(g, jnp.ones((3, 5))).shape
      (3, 8)
    """

    def __init__(
        self,
        in_features: Widths,
        out_features: int,
        heads: int = 1,
        *,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: int | None = None,
        fill_value: float | str = "mean",
        bias: bool = True,
        residual: bool = False,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        make = Maker(rngs, dtype, param_dtype)
        super().__init__(in_features, out_features, heads, concat, dropout, edge_dim, make)
        (n_src, n_dst), is_pair = self._widths, isinstance(in_features, tuple | list)
        self.lin = None if is_pair else make.dense(n_src, self._all_heads, False, glorot=True)
        self.lin_src = make.dense(n_src, self._all_heads, False, glorot=True) if is_pair else None
        self.lin_dst = make.dense(n_dst, self._all_heads, False, glorot=True) if is_pair else None
        self.att_src = make.attention(self.heads, self.out_features)
        self.att_dst = make.attention(self.heads, self.out_features)
        self.att_edge = make.attention(self.heads, self.out_features) if edge_dim else None
        self._finish_init(negative_slope, add_self_loops, fill_value, bias, residual, make)

    def __call__(self, graph: Graph, x: Nodes, edge: Any = None) -> Array:
        src, dst, edge = self._operands(graph, x, edge, needs_dst=False)
        lin_src: Any = self.lin or self.lin_src
        lin_dst: Any = self.lin or self.lin_dst
        values, received = lin_src(src), None
        if dst is not None:
            own = values if dst is src and lin_dst is lin_src else lin_dst(dst)
            received = self._head_sums(own, self.att_dst[...])
        if self.lin_edge and self.att_edge is not None:  # Two linear maps in a row are one.
            by_head = self._head_sums(self.lin_edge.kernel[...], self.att_edge[...])

        def score(s: Array, d: Array | None, e: Array | None) -> Array:
            s = s if d is None else s + d
            s = s if e is None else s + e.astype(s.dtype) @ by_head.astype(s.dtype)
            return self._leaky(s)

        terms = self._head_sums(values, self.att_src[...]), received, edge
        return self._attend(graph, score, terms, values, dst)


class GATv2Conv(_AdditiveAttention):
    """GATv2 (Brody et al.), whose score is `att . leaky_relu(lin_l(sender) + lin_r(receiver))`.

    Call it as `layer(graph, x, edge=None)`. `x` is dense or sparse, and for a bipartite graph it is
    `(x_src, x_dst)`. The options are those of `GATConv`, and one more.

    Args:
      share_weights: Whether `lin_l` serves the receivers too.

    Example:
      >>> from flax import nnx
      >>> g = jsparse.graph.Graph([0, 0, 1], [1, 2, 2], num_nodes=3)
      >>> layer = jsparse.nn.GATv2Conv(5, 4, heads=2, concat=False, edge_dim=6, rngs=nnx.Rngs(0))
      >>> layer(g, jnp.ones((3, 5)), jnp.ones((3, 6))).shape
      (3, 4)
    """

    def __init__(
        self,
        in_features: Widths,
        out_features: int,
        heads: int = 1,
        *,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: int | None = None,
        fill_value: float | str = "mean",
        bias: bool = True,
        share_weights: bool = False,
        residual: bool = False,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        make = Maker(rngs, dtype, param_dtype)
        super().__init__(in_features, out_features, heads, concat, dropout, edge_dim, make)
        (n_src, n_dst), width = self._widths, self._all_heads
        if share_weights and n_src != n_dst:
            raise ValueError(f"GATv2Conv: share_weights needs one in_features, got {in_features}")
        self.lin_l = make.dense(n_src, width, bias, glorot=True)
        self.lin_r = None if share_weights else make.dense(n_dst, width, bias, glorot=True)
        self.att = make.attention(self.heads, self.out_features)
        self._finish_init(negative_slope, add_self_loops, fill_value, bias, residual, make)

    def __call__(self, graph: Graph, x: Nodes, edge: Any = None) -> Array:
        src, dst, edge = self._operands(graph, x, edge, needs_dst=True)
        values = self.lin_l(src)
        received = values if dst is src and not self.lin_r else (self.lin_r or self.lin_l)(dst)

        def score(s: Array, d: Array, e: Array | None) -> Array:
            hidden = s + d + self.lin_edge(e) if self.lin_edge else s + d
            # Inside the product, `att` would cost its gradient a second product for each block.
            att = self.att[...].reshape((1,) * (hidden.ndim - 1) + (-1,))
            return self._head_sums(self._leaky(hidden) * att.astype(hidden.dtype))

        return self._attend(graph, score, (values, received, edge), values, dst)


class TransformerConv(_Heads):
    """Scaled dot-product attention over each node's incoming edges (Shi et al.).

    Call it as `layer(graph, x, edge=None)`. `x` is dense or sparse, and for a bipartite graph it is
    `(x_src, x_dst)`. It adds no self loops.

    Args:
      in_features, out_features, heads, concat, dropout: As for `GATConv`.
      beta: Whether a learned gate mixes the result with `lin_skip(x)`, in place of their sum.
      edge_dim: The width of edge features, whose linear map is added to the key and to the value.
      root_weight: Whether to add `lin_skip(x)`.

    Example:
      >>> from flax import nnx
      >>> g = jsparse.graph.Graph([0, 0, 1], [1, 2, 2], num_nodes=3)
      >>> layer = jsparse.nn.TransformerConv(5, 4, heads=2, beta=True, rngs=nnx.Rngs(0))
      >>> layer(g, jnp.ones((3, 5))).shape
      (3, 8)
    """

    def __init__(
        self,
        in_features: Widths,
        out_features: int,
        heads: int = 1,
        *,
        concat: bool = True,
        beta: bool = False,
        dropout: float = 0.0,
        edge_dim: int | None = None,
        bias: bool = True,
        root_weight: bool = True,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        make = Maker(rngs, dtype, param_dtype)
        super().__init__(in_features, out_features, heads, concat, dropout, edge_dim, make)
        (n_src, n_dst), width = self._widths, self._result_width
        self.lin_key = make.dense(n_src, self._all_heads, bias)
        self.lin_query = make.dense(n_dst, self._all_heads, bias)
        self.lin_value = make.dense(n_src, self._all_heads, bias)
        self.lin_edge = make.dense(edge_dim, self._all_heads, False) if edge_dim else None
        self.lin_skip = make.dense(n_dst, width, bias) if root_weight else None
        self.lin_beta = make.dense(3 * width, 1, False) if beta and root_weight else None

    def __call__(self, graph: Graph, x: Nodes, edge: Any = None) -> Array:
        src, dst, edge = self._operands(graph, x, edge, needs_dst=True)

        def shifted(row: Array, e: Array | None) -> Array:
            return row + self.lin_edge(e) if self.lin_edge else row

        def score(key: Array, query: Array, e: Array | None) -> Array:
            return self._head_sums(shifted(key, e) * query, self.out_features**-0.5)

        def message(value: Array, _: None, e: tuple[Array, Array]) -> Array:
            return e[0] * self._split(shifted(value, e[1]))

        scores = graph.map_edges(score, self.lin_key(src), self.lin_query(dst), edge)
        weights, values = self.dropout(graph.softmax(scores))[..., None], self.lin_value(src)
        if edge is None:
            out = self._joined(graph.propagate("mul", src=self._split(values), edge=weights))
        else:
            out = self._joined(graph.propagate(message, src=values, edge=(weights, edge)))
        if self.lin_skip is None:
            return out
        skip = self.lin_skip(dst)
        if self.lin_beta is None:
            return out + skip
        gate = jax.nn.sigmoid(self.lin_beta(jnp.concatenate([out, skip, out - skip], axis=1)))
        return out + gate * (skip - out)
