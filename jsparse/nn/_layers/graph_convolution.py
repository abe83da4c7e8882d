"""Graph layers that reduce their neighbours' features without attention."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array, lax

from jsparse._arrays import SparseArray
from jsparse._core.dtypes import accumulator
from jsparse._core.inputs import as_dense
from jsparse.graph import Graph
from jsparse.nn._layers import graph_inputs as inputs
from jsparse.nn._layers.graph_dense import Dense, Maker, with_bias
from jsparse.nn._layers.graph_inputs import Features, Nodes, Widths
from jsparse.nn._layers.graph_loops import joins_two_nodes, loop_weights


def _in_cheaper_order(dense: Dense, linear: Callable[[Array], Array], x: Features) -> Array:
    """A linear map of the nodes commutes with `dense`, so it runs on the narrower side."""
    if isinstance(x, SparseArray) or dense.out_features <= dense.in_features:
        return linear(dense.product(x))
    return dense.product(linear(x))


class GCNConv(nnx.Module):
    """The graph convolution of Kipf and Welling: `D^-1/2 (A + I) D^-1/2 x W + bias`.

    Call it as `layer(graph, x, edge=None)`. `x` is dense or sparse, and `edge` holds a weight for
    each edge, which is 1 by default. `D` holds the sum of the weights that each node receives.

    Args:
      improved: Whether the self loops that are added have the weight 2.
      add_self_loops: Whether each node gets exactly one self loop. A node that has some already
        keeps the last of them. By default it is the same as `normalize`.
      normalize: Whether to scale by `D`.

    Example:
      >>> from flax import nnx
      >>> g = jsparse.graph.Graph([0, 1], [1, 0], num_nodes=3)
      >>> layer = jsparse.nn.GCNConv(1, 1, rngs=nnx.Rngs(0))
      >>> layer.lin.kernel[...] = jnp.ones((1, 1))
      >>> print(np.asarray(layer(g, jnp.array([[2.0], [4.0], [8.0]]))).round(3).ravel())
      [3. 3. 8.]
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        improved: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        op, make = "GCNConv", Maker(rngs, dtype, param_dtype)
        self.in_features = inputs.as_width(op, "in_features", in_features)
        self.out_features = inputs.as_width(op, "out_features", out_features)
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self.improved, self.normalize, self.dtype = improved, normalize, dtype
        self.lin = make.dense(self.in_features, self.out_features, False, glorot=True)
        self.bias = make.zeros(self.out_features) if bias else None

    def _weights(self, graph: Graph, edge: Any, dtype: Any) -> tuple[Array, Any]:
        """The weights of the edges, and those of the loops that are added."""
        if edge is None:
            weights = jnp.ones(graph.capacity, dtype)
        elif (edge := as_dense("GCNConv", "edge", edge)).ndim == 1:
            weights = graph.pad(edge.astype(dtype))
        else:
            raise ValueError(f"GCNConv: edge must be a vector of weights, got shape {edge.shape}")
        if not self.add_self_loops:
            return weights, 0
        is_plain = edge is None and not self.improved
        own = 1 if is_plain else loop_weights(graph, weights, 1 + self.improved)[:, None]
        return jnp.where(joins_two_nodes(graph), weights, 0), own

    def __call__(self, graph: Graph, x: Features, edge: Any = None) -> Array:
        op = "GCNConv"
        if isinstance(x, tuple) or (isinstance(graph, Graph) and _is_rectangular(graph)):
            raise TypeError(f"{op}: it takes one set of nodes. For two, use SAGEConv or GATConv.")
        x, _ = inputs.node_pair(op, graph, x, (self.in_features,) * 2, self.dtype)

        def smoothed(h: Array) -> Array:
            wide = accumulator(h.dtype)
            (weights, own), scale = self._weights(graph, edge, wide), jnp.ones((1, 1), wide)
            if self.normalize:
                degrees = graph.propagate(edge=weights)[:, None] + own
                scale = jnp.where(degrees == 0, 0, lax.rsqrt(jnp.where(degrees == 0, 1, degrees)))
            sent = scale * h.astype(wide)
            sums = graph.propagate("mul", src=sent, edge=weights)
            return (scale * (sums + own * sent if self.add_self_loops else sums)).astype(h.dtype)

        return with_bias(_in_cheaper_order(self.lin, smoothed, x), self.bias)


def _is_rectangular(graph: Graph) -> bool:
    return len(set(inputs.node_counts(graph))) > 1


class SAGEConv(nnx.Module):
    """GraphSAGE (Hamilton et al.): `lin_l(reduced features of the senders) + lin_r(x)`.

    Call it as `layer(graph, x)`. For a bipartite graph, `x` is `(x_src, x_dst)`, and `x_dst` may be
    None. Features may be sparse, unless their maximum or minimum is taken.

    Args:
      in_features: A width, or the widths of `x_src` and `x_dst`.
      aggr: "mean", "sum", "max" or "min".
      normalize: Whether each row of the result is scaled to length 1.
      root_weight: Whether to add `lin_r(x)`.
      project: Whether the senders' features first go through `relu(lin(x))`.

    Example:
      >>> from flax import nnx
      >>> g = jsparse.graph.Graph([0, 1, 2], [0, 0, 1], num_nodes=(3, 2))
      >>> layer = jsparse.nn.SAGEConv(4, 8, aggr="max", rngs=nnx.Rngs(0))
      >>> x = jnp.ones((3, 4))
      >>> layer(g, (x, x[:2])).shape
      (2, 8)
    """

    def __init__(
        self,
        in_features: Widths,
        out_features: int,
        aggr: str = "mean",
        *,
        normalize: bool = False,
        root_weight: bool = True,
        project: bool = False,
        bias: bool = True,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        op, make = "SAGEConv", Maker(rngs, dtype, param_dtype)
        n_src, n_dst = self._widths = inputs.as_widths(op, in_features)
        self.in_features = n_src if n_src == n_dst else self._widths
        self.out_features = inputs.as_width(op, "out_features", out_features)
        self.aggr = inputs.as_reduction(op, "aggr", aggr)
        self.normalize, self.dtype = normalize, dtype
        self.lin = make.dense(n_src, n_src, True) if project else None
        self.lin_l = make.dense(n_src, self.out_features, bias)
        self.lin_r = make.dense(n_dst, self.out_features, False) if root_weight else None

    def __call__(self, graph: Graph, x: Nodes, edge: None = None) -> Array:
        op = "SAGEConv"
        if edge is not None:
            raise TypeError(f"{op}: it takes no edge features. GINEConv and GATConv do.")
        src, dst = inputs.node_pair(op, graph, x, self._widths, self.dtype)
        src = src if self.lin is None else jax.nn.relu(self.lin(src))

        def reduced(h: Array) -> Array:
            return graph.propagate(src=h, reduce=self.aggr)

        if self.aggr in ("sum", "mean"):
            out = with_bias(_in_cheaper_order(self.lin_l, reduced, src), self.lin_l.bias)
        else:
            inputs.require_dense(op, src, f'for aggr="{self.aggr}"')
            out = self.lin_l(reduced(src))
        if self.lin_r is not None and dst is not None:
            out += self.lin_r(dst)
        return _unit_rows(out) if self.normalize else out


def _unit_rows(x: Array) -> Array:
    """The floor is under the root, so that a row of zeros has a finite gradient."""
    wide = x.astype(accumulator(x.dtype))
    return (wide * lax.rsqrt(jnp.maximum((wide * wide).sum(1, keepdims=True), 1e-24))).astype(
        x.dtype
    )


class GINEConv(nnx.Module):
    """GIN with edge features (Hu et al.): `nn((1 + eps) * x + sum of relu(x[sender] + edge))`.

    Call it as `layer(graph, x, edge)`. For a bipartite graph, `x` is `(x_src, x_dst)`, and `x_dst`
    may be None. `dtype` and `param_dtype` do not reach `nn`, which has its own.

    Args:
      nn: The network that is applied to the nodes.
      train_eps: Whether `eps` is a parameter.
      edge_dim: If given, edge features have this width, and `lin` maps them to that of `x`.
      in_features: The width of `x`. It is needed only with `edge_dim`, and only if neither `nn` nor
        its first layer has an attribute of this name.
      aggr: "sum", "mean", "max" or "min".

    Example:
      >>> from flax import nnx
      >>> g = jsparse.graph.Graph([0, 1], [2, 2], num_nodes=3)
      >>> layer = jsparse.nn.GINEConv(lambda x: 2 * x, rngs=nnx.Rngs(0))
      >>> layer(g, jnp.array([[1.0], [2.0], [4.0]]), jnp.array([[10.0], [-10.0]])).tolist()
      [[2.0], [4.0], [30.0]]
    """

    def __init__(
        self,
        nn: Callable[[Array], Array],
        eps: float = 0.0,
        train_eps: bool = False,
        edge_dim: int | None = None,
        *,
        in_features: int | None = None,
        aggr: str = "sum",
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        op = "GINEConv"
        if not callable(nn):
            raise TypeError(f"{op}: nn must be a module or a function, got {type(nn).__name__}")
        first = nn.layers[0] if isinstance(nn, nnx.Sequential) and nn.layers else nn
        width = getattr(first, "in_features", None) if in_features is None else in_features
        if edge_dim is not None and width is None:
            raise TypeError(f"{op}: edge_dim needs the width of x, so pass in_features")
        self.in_features = None if width is None else inputs.as_width(op, "in_features", width)
        self.edge_dim = None if edge_dim is None else inputs.as_width(op, "edge_dim", edge_dim)
        self.nn, self.aggr, self.dtype = nn, inputs.as_reduction(op, "aggr", aggr), dtype
        self.eps = nnx.Param(jnp.asarray(eps, param_dtype)) if train_eps else float(eps)
        make = Maker(rngs, dtype, param_dtype)
        self.lin = make.dense(self.edge_dim, width, True) if self.edge_dim and width else None

    def __call__(self, graph: Graph, x: Nodes, edge: Any = None) -> Array:
        op = "GINEConv"
        src, dst = inputs.node_pair(op, graph, x, (self.in_features,) * 2, self.dtype)
        for nodes in (src, dst):
            inputs.require_dense(op, nodes, "to be added to those of the edges")
        if dst is not None and dst.shape[1] != src.shape[1]:
            raise ValueError(f"{op}: x_src {src.shape} and x_dst {dst.shape} differ in width")

        def message(s: Array, _: None, e: Array) -> Array:
            e = e if self.lin is None else self.lin(e)
            return jax.nn.relu(s + (e if self.dtype is None else e.astype(self.dtype)))

        edge = inputs.edge_rows(op, edge, self.edge_dim or src.shape[1])
        out = graph.propagate(message, src=src, edge=edge, reduce=self.aggr)
        if dst is not None:
            eps = self.eps if isinstance(self.eps, float) else self.eps[...].astype(out.dtype)
            out += (1 + eps) * dst
        return self.nn(out)
