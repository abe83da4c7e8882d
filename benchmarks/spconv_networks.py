"""The networks of examples/minkunet.py and examples/second.py in spconv, with the same names.

All layers on one pattern share an `indice_key`, and whatever can be done in place is.
"""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import nn

with warnings.catch_warnings(action="ignore"):
    import spconv.pytorch as spconv

warnings.filterwarnings("ignore", message="Using a non-tuple sequence", module="spconv")


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """On several threads the results of spconv's CPU build are off by as much as 30%."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _norm_relu(norm: nn.Module, x: Any) -> Any:
    return x.replace_feature(norm(x.features).relu_())


class BasicBlock(spconv.SparseModule):
    def __init__(self, n_in: int, n_out: int, level: int) -> None:
        super().__init__()
        self.conv1 = spconv.SubMConv3d(n_in, n_out, 3, bias=False, indice_key=f"subm{level}")
        self.norm1 = nn.BatchNorm1d(n_out)
        self.conv2 = spconv.SubMConv3d(n_out, n_out, 3, bias=False, indice_key=f"subm{level}")
        self.norm2 = nn.BatchNorm1d(n_out)
        self.shortcut = spconv.SparseSequential()
        if n_in != n_out:
            projection = spconv.SubMConv3d(n_in, n_out, 1, bias=False)
            self.shortcut = spconv.SparseSequential(projection, nn.BatchNorm1d(n_out))

    def forward(self, x: Any) -> Any:
        out = self.conv2(_norm_relu(self.norm1, self.conv1(x)))
        return out.replace_feature(self.norm2(out.features).add_(self.shortcut(x).features).relu_())


def _blocks(n_in: int, n_out: int, count: int, level: int) -> Any:
    blocks = (BasicBlock(n_out if i else n_in, n_out, level) for i in range(count))
    return spconv.SparseSequential(*blocks)


class Down(nn.Module):
    def __init__(self, n_in: int, n_out: int, count: int, level: int) -> None:
        super().__init__()
        self.conv = spconv.SparseConv3d(n_in, n_in, 2, 2, bias=False, indice_key=f"down{level}")
        self.norm = nn.BatchNorm1d(n_in)
        self.blocks = _blocks(n_in, n_out, count, level + 1)

    def forward(self, x: Any) -> Any:
        return self.blocks(_norm_relu(self.norm, self.conv(x)))


class Up(nn.Module):
    def __init__(self, n_in: int, n_skip: int, n_out: int, count: int, level: int) -> None:
        super().__init__()
        self.conv = spconv.SparseInverseConv3d(n_in, n_out, 2, f"down{level}", bias=False)
        self.norm = nn.BatchNorm1d(n_out)
        self.blocks = _blocks(n_out + n_skip, n_out, count, level)

    def forward(self, x: Any, skip: Any) -> Any:
        x = _norm_relu(self.norm, self.conv(x))
        return self.blocks(x.replace_feature(torch.cat([x.features, skip.features], 1)))


class MinkUNet(nn.Module):
    def __init__(
        self, n_features: int, n_classes: int, planes: Sequence[int], layers: Sequence[int]
    ) -> None:
        super().__init__()
        depth, widths = len(planes) // 2, (planes[0], *planes)
        self.stem = spconv.SparseSequential(
            spconv.SubMConv3d(n_features, widths[0], 5, bias=False),
            nn.BatchNorm1d(widths[0]),
            nn.ReLU(inplace=True),
        )
        self.encoder = nn.ModuleList(Down(widths[i], planes[i], layers[i], i) for i in range(depth))
        self.decoder = nn.ModuleList(
            Up(widths[i], widths[level], planes[i], layers[i], level)
            for i, level in enumerate(reversed(range(depth)), depth)
        )
        self.head = nn.Linear(planes[-1], n_classes)

    def forward(self, x: Any) -> Any:
        """Logits for each voxel, in the order of the input."""
        x, skips = self.stem(x), []
        for down in self.encoder:
            skips.append(x)
            x = down(x)
        for up in self.decoder:
            x = up(x, skips.pop())
        return self.head(x.features)


def _block(kind: Any, n_in: int, n_out: int, size: Any = 3, **options: Any) -> Any:
    return spconv.SparseSequential(
        kind(n_in, n_out, size, bias=False, **options),
        nn.BatchNorm1d(n_out, eps=1e-3, momentum=0.01),
        nn.ReLU(inplace=True),
    )


def _stage(n_in: int, n_out: int, padding: Any, key: str) -> Any:
    return spconv.SparseSequential(
        _block(spconv.SparseConv3d, n_in, n_out, stride=2, padding=padding),
        _block(spconv.SubMConv3d, n_out, n_out, indice_key=key),
        _block(spconv.SubMConv3d, n_out, n_out, indice_key=key),
    )


class VoxelBackBone8x(nn.Module):
    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.conv_input = _block(spconv.SubMConv3d, n_features, 16, indice_key="subm1")
        self.conv1 = spconv.SparseSequential(_block(spconv.SubMConv3d, 16, 16, indice_key="subm1"))
        self.conv2 = _stage(16, 32, 1, "subm2")
        self.conv3 = _stage(32, 64, 1, "subm3")
        self.conv4 = _stage(64, 64, (0, 1, 1), "subm4")
        self.conv_out = _block(spconv.SparseConv3d, 64, 128, (3, 1, 1), stride=(2, 1, 1))

    def forward(self, x: Any) -> Any:
        """The bird's-eye view, with its channels first as torch's 2-D layers take it."""
        x = self.conv1(self.conv_input(x))
        return self.conv_out(self.conv4(self.conv3(self.conv2(x)))).dense().flatten(1, 2)


def as_if_trained(model: nn.Module, x: Any) -> None:
    """Give each batch norm a random scale and bias, and statistics near those that `x` has.

    Every layer then matters to the result. With torch's initial statistics the signal would fade.
    """
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm1d)]
    with torch.no_grad(), one_thread():
        for norm in norms:
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.normal_(0, 0.2)
            norm.momentum = 1.0
        model.train()(x)
        for norm in norms:
            norm.running_var.mul_(torch.empty_like(norm.running_var).uniform_(0.8, 1.25))
    model.eval()
