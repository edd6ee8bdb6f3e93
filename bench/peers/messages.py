"""gather_sum, and the graph attention layer that it serves."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor

import lanewise.torch

from . import installed, native
from .figures import Figure, against_peers, gradients, tenfold
from .native import bridge, ffi
from .timing import medians

NODES, EDGES, HEADS, CHANNELS = 169_343, 1_166_243, 8, 64


def _graph(scale: int = 1) -> tuple[Tensor, Tensor]:
    torch.manual_seed(0)
    return torch.randn(NODES * scale, CHANNELS), torch.randint(NODES * scale, (2, EDGES * scale))


def _by_ptr(scale: int = 1) -> tuple[Callable[[], Any], Any]:
    """The C call, and a plain read of its rows."""
    features, (source, target) = _graph(scale)
    ptr = np.searchsorted(np.sort(target), np.arange(len(features) + 1)).astype(np.int32)
    arrays = {"features": features, "source": source.int(), "ptr": ptr, "weights": torch.rand(len(source), HEADS)}
    buffers = {name: ffi.from_buffer(np.asarray(each)) for name, each in {**arrays, "out": features * 0}.items()}
    sizes = {"num_edges": len(source), "num_sources": len(features), "num_targets": len(features)}
    args = ffi.new("lw_gather_sum_args *", {**buffers, **sizes, "channels": CHANNELS, "heads": HEADS})
    args.size, needed = ffi.sizeof(args[0]), ffi.new("int64_t *")
    bridge.require(bridge.lw_gather_sum_workspace_size(native.context(), args, needed))
    buffers["workspace"] = args.workspace = ffi.new("char[]", needed[0])
    args.workspace_bytes = needed[0]
    rows = {"rows": ffi.cast("int32_t *", args.source), "num_rows": len(source), "row_bytes": 4 * CHANNELS}
    read = native.Job("read", ffi.new("job *", {"input": args.features, **rows})).read()
    return lambda _alive=buffers: bridge.require(bridge.lw_gather_sum(native.context(), args)), read


def gather() -> Iterator[Figure]:
    work, (ours, read) = "gather_sum by `ptr`, 8 heads of 8", _by_ptr()
    seconds = medians({"lanewise": ours, "read": read})
    yield Figure(work, "time over a read", seconds["lanewise"] / seconds["read"], at_most=1.5, seconds=seconds)
    yield tenfold(work, ours, _by_ptr(10)[0])


def scatter() -> Iterator[Figure]:
    def case(scale: int) -> tuple[Tensor, Tensor]:
        return torch.randn(EDGES * scale, HEADS), torch.randint(NODES * scale, (EDGES * scale,))

    work, (src, index) = "scatter max, 8 channels", case(1)
    spread, ours = index[:, None].expand_as(src), partial(lanewise.torch.scatter, src, index, "max", size=NODES)
    peers = {"PyTorch": lambda: src.new_zeros(NODES, HEADS).scatter_reduce_(0, spread, src, "amax", include_self=False)}
    if installed.torch_scatter:
        peers["torch_scatter"] = lambda: installed.torch_scatter.scatter_max(src, index, 0, dim_size=NODES)[0]
    yield against_peers(work, ours, peers, 1)
    yield tenfold(work, ours, partial(lanewise.torch.scatter, *case(10), "max", size=10 * NODES))


def graph_attention() -> Iterator[Figure]:
    if not installed.pyg:
        yield Figure("PyG's `GATConv`", "speed-up", None, at_least=4, note="PyTorch Geometric is not installed")
        return
    from torch_geometric.nn.conv import GATConv, gat_conv

    lanewise.torch.patch("torch_geometric")
    (x, edges), layer = _graph(), GATConv(CHANNELS, CHANNELS // HEADS, heads=HEADS)

    def unpatched(*inputs: Tensor) -> Any:
        with (
            mock.patch.object(gat_conv, "softmax", inspect.unwrap(gat_conv.softmax)),
            mock.patch.object(GATConv, "propagate", inspect.unwrap(GATConv.propagate)),
            mock.patch.object(GATConv, "_index_select", inspect.unwrap(GATConv._index_select)),
        ):
            return layer(*inputs)

    def trained(function: Callable[..., Tensor]) -> Any:
        return gradients(function, x, edges)()

    with torch.no_grad():
        figure = against_peers("PyG's `GATConv`", partial(layer, x, edges), {"PyG": partial(unpatched, x, edges)}, 4)
    yield figure
    yield against_peers(
        "PyG's `GATConv` with backward", partial(trained, layer), {"PyG": partial(trained, unpatched)}, 3
    )
