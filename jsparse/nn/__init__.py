"""Neural network ops on sparse arrays: `functional`, and layers that need Flax."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from jsparse._core._compat import JAX_VERSION
from jsparse.nn import functional

if TYPE_CHECKING:
    from jsparse.nn._layers.activations import *  # noqa: F403
    from jsparse.nn._layers.any_rank import *  # noqa: F403
    from jsparse.nn._layers.capacities import *  # noqa: F403
    from jsparse.nn._layers.convolution import *  # noqa: F403
    from jsparse.nn._layers.generative import *  # noqa: F403
    from jsparse.nn._layers.graph_attention import *  # noqa: F403
    from jsparse.nn._layers.graph_convolution import *  # noqa: F403
    from jsparse.nn._layers.linear import *  # noqa: F403
    from jsparse.nn._layers.normalization import *  # noqa: F403
    from jsparse.nn._layers.normalization_local import *  # noqa: F403
    from jsparse.nn._layers.sites import *  # noqa: F403
    from jsparse.nn._layers.spconv_weights import *  # noqa: F403

__all__ = ["functional"]

# Flax is optional and slow to import, so a layer's module is imported when the layer is asked for.
_MODULE_OF = {
    layer: f"jsparse.nn._layers.{module}"
    for module, layers in {
        "activations": ["LeakyReLU", "ReLU", "ReLU6", "Softmax"],
        "any_rank": ["Conv", "InverseConv", "SubmConv"],
        "capacities": ["CapacityLayer", "fit_capacities", "set_capacities"],
        "convolution": [
            "AvgPool2D",
            "AvgPool3D",
            "Conv2D",
            "Conv3D",
            "InverseConv2D",
            "InverseConv3D",
            "MaxPool2D",
            "MaxPool3D",
            "SubmConv2D",
            "SubmConv3D",
        ],
        "generative": ["ConvTranspose", "ConvTranspose2D", "ConvTranspose3D", "Upsample"],
        "graph_attention": ["GATConv", "GATv2Conv", "TransformerConv"],
        "graph_convolution": ["GCNConv", "GINEConv", "SAGEConv"],
        "linear": ["Linear"],
        "normalization": ["BatchNorm", "SyncBatchNorm"],
        "normalization_local": ["InstanceNorm", "LayerNorm"],
        "sites": ["Dropout", "SiteLinear"],
        "spconv_weights": ["load_spconv"],
    }.items()
    for layer in layers
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'jsparse.nn' has no attribute {name!r}")
    try:
        importlib.import_module("flax.nnx")
    except Exception as error:  # A Flax that does not fit this JAX fails in many ways.
        if isinstance(error, ModuleNotFoundError) and error.name in ("flax", "flax.nnx"):
            problem = "which is not installed"
        else:
            problem = f"which is installed but fails to import on jax {JAX_VERSION} ({error!r})"
        raise ImportError(
            f"jsparse.nn's layers need Flax, {problem}. Install jsparse with its `flax` extra, "
            "which takes a Flax and a jax that work together, or use jsparse.nn.functional."
        ) from error
    return getattr(importlib.import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return [*__all__, *(_MODULE_OF if importlib.util.find_spec("flax") else ())]
