"""The graph layers give torch_geometric's values and gradients, from the same weights."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import NO_FLAX, ROOT, assert_close

nnx = pytest.importorskip("flax.nnx", reason=NO_FLAX)

from tests.integration.graph_layer_cases import EACH_KIND, EDGES, OTHERS, parameters  # noqa: E402

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="torch is not installed")


@pytest.fixture(scope="module")
def pyg(torch):
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("torch_geometric.nn", reason="torch_geometric is not installed")


def their_name(name):
    return name.replace("kernel", "weight").replace("layers.", "")


def their_layer(torch, pyg, case, ours):
    sizes = case.widths, case.out
    if case.kind == "GINEConv":
        sizes = (torch.nn.Sequential(torch.nn.Linear(*sizes), torch.nn.Tanh()),)
    with warnings.catch_warnings(action="ignore"):
        layer = getattr(pyg, case.kind)(*sizes, **case.options).double()
    if case.kind == "GINEConv":  # It was rounded to float32.
        layer.eps.data.fill_(case.options.get("eps", 0))
    for name, value in parameters(ours).items():
        param = layer.get_parameter(their_name(name))
        param.data = torch.tensor(value.T if "kernel" in name else value).reshape(param.shape)
    return layer


@pytest.mark.parametrize("case", EACH_KIND + OTHERS, ids=str)
def test_values_and_gradients(torch, pyg, case):
    ours, graph, ends = case.layer(), case.graph(EDGES + 5), case.ends()
    theirs, features = their_layer(torch, pyg, case, ours), case.features()
    x, edge = tensors = jax.tree.map(lambda a: torch.tensor(a, requires_grad=True), features)
    sized = {} if case.has_dst else {"size": case.nodes}
    expected = theirs(x, torch.tensor(ends), *[edge] * (edge is not None), **sized)
    cotangent = np.random.default_rng(0).normal(size=expected.shape)
    expected.backward(torch.tensor(cotangent))

    @jax.jit
    def run(layer, graph, features):
        out, pull = jax.vjp(lambda layer, features: layer(graph, *features), layer, features)
        return out, *pull(cotangent)

    out, by_layer, by_features = run(ours, graph, features)
    assert_close(out, expected.detach().numpy())
    for name, actual in parameters(by_layer).items():
        wanted = theirs.get_parameter(their_name(name)).grad
        wanted = np.zeros(actual.shape[::-1]) if wanted is None else wanted.numpy()
        assert_close(actual, (wanted.T if "kernel" in name else wanted).reshape(actual.shape))
    wanted = jax.tree.map(lambda tensor: tensor.grad.numpy(), tensors)
    if case.kind == "GCNConv" and edge is not None and ours.add_self_loops:
        # Of a node's loops, only the last counts. torch gives its gradient to the others too.
        loops = np.flatnonzero(ends[0] == ends[1])
        wanted[1][[e for e in loops if ends[0, e] in ends[0, loops[loops > e]]]] = 0
    jax.tree.map(assert_close, by_features, wanted)


@pytest.mark.parametrize("case", EACH_KIND, ids=str)
def test_the_manual_loads_their_weights(torch, pyg, case):
    page, names = (ROOT / "docs/coming-from-pyg.md").read_text(), {"jnp": jnp, "np": np, "nnx": nnx}
    exec(page[page.index("def load_pyg_weights") :].partition("\n\n\n")[0], names)
    wanted, loaded = case.layer(), jax.tree.map(jnp.zeros_like, case.layer())
    names["load_pyg_weights"](loaded, their_layer(torch, pyg, case, wanted).state_dict())
    assert_close(parameters(loaded), parameters(wanted), 0)
