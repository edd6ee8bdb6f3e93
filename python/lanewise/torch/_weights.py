"""A model's sparse layers, as the C API takes them."""

import inspect
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ._frozen import frozen_copy
from .spconv import SparseConvTensor, SparseSequential
from .spconv._fusion import scale_and_shift
from .spconv.conv import SparseConvolution

_NORMS = nn.BatchNorm1d, nn.SyncBatchNorm
_SEQUENCES = SparseSequential, nn.Sequential

# For each convolution, all that read its result: norms, and None for anything else.
Readers = defaultdict[nn.Module, set[nn.Module | None]]


def _steps(module: Any) -> Iterator[nn.Module]:
    if any(type(module).forward is kind.forward for kind in _SEQUENCES):
        for child in module:
            yield from _steps(child)
    else:
        yield module


def _features(x: Any) -> Any:
    return x.features if isinstance(x, SparseConvTensor) else x


class _Watch:
    """Runs a module with its layers cut out of the graph of gradients. A result that still has one has other readers.

    With no example, the layers are not run, and hand on a single channel.
    """

    def __init__(self, pretend: bool) -> None:
        self.pretend = pretend
        self.readers: Readers = defaultdict(set)
        self.results: list[tuple[nn.Module, Tensor, Tensor]] = []
        self.ends: list[Any] = []

    def layer(self, module: nn.Module, forward: Any, *args: Any, **kwargs: Any) -> Any:
        x, *others = (each for each in (*args, *kwargs.values()) if each is not None)
        source = next((conv for conv, _, out in self.results if out is _features(x) and not out._version), None)
        if source is not None and isinstance(module, _NORMS):
            self.readers[source].add(module)
        else:
            self.ends += x, *others
        with torch.no_grad():
            y = x if self.pretend else forward(*args, **kwargs)
            out = _features(y).clone()
        if isinstance(module, SparseConvolution):
            self.readers[module] |= {None} if others else set()
            self.results.append((module, out.requires_grad_(), out := out.clone()))
        return y.replace_feature(out) if isinstance(y, SparseConvTensor) else out

    def run(self, module: nn.Module, args: tuple[Any, ...]) -> Readers:
        with ExitStack() as stack, torch.enable_grad():
            for each in module.modules():
                is_leaf = list(each.parameters()) and not list(each.children())
                if isinstance(each, (SparseConvolution, *_NORMS)) or (self.pretend and is_leaf):
                    stack.enter_context(patch.object(each, "forward", partial(self.layer, each, each.forward)))
            ends = [_features(x) for x in tree_leaves((module(*args), self.ends))]
            for x in ends:
                if isinstance(x, Tensor) and x.requires_grad:
                    x.sum().backward(retain_graph=True)
        for conv, leaf, _ in self.results:
            self.readers[conv] |= set() if leaf.grad is None else {None}
        return self.readers


def _probe(name: str, module: nn.Module, ndim: int) -> Readers:
    """Most blocks take sparse tensors and nothing else."""
    x = SparseConvTensor(torch.ones(2, 1), torch.tensor([[0] * (1 + ndim), [0] + [1] * ndim]).int(), [2] * ndim, 1)
    needed = [each for each in inspect.signature(module.forward).parameters.values() if each.default is each.empty]
    try:
        return _Watch(pretend=True).run(module, (x,) * len(needed))
    except Exception as error:
        raise ValueError(
            f"export_weights: which norm follows which convolution shows only when {name or 'the model'} runs, "
            "so example must be a tuple of the model's arguments"
        ) from error


def _readers(model: nn.Module) -> Readers:
    """A sequence shows its order. Any other module that begins a step with a norm has to be run."""
    readers: Readers = defaultdict(set)
    for name, module in model.named_modules():
        parts = [list(_steps(child)) for child in module.children()]
        if (steps := list(_steps(module))) != [module]:
            for conv, after in pairwise(steps):
                readers[conv].add(after if isinstance(after, _NORMS) else None)
            for shared in set(steps[-1:]) & set(steps[:-1]):
                readers[shared].add(None)
            continue
        for child in module.children():
            if isinstance(child, nn.ModuleList | nn.ModuleDict):
                parts += [list(_steps(each)) for each in child.children()]
        convs = [each for each in module.modules() if isinstance(each, SparseConvolution)]
        is_list = isinstance(module, nn.ModuleList | nn.ModuleDict)
        if convs and not is_list and any(part and isinstance(part[0], _NORMS) for part in parts):
            for conv, found in _probe(name, module, convs[0].ndim).items():
                readers[conv] |= found
    return readers


def _affine(name: str, norm: Any) -> tuple[Tensor, Tensor]:
    if norm.running_mean is None:
        raise ValueError(f"export_weights: {name} has no running statistics, so it is no scale and bias")
    scale, shift = scale_and_shift(norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.eps)
    return scale.float(), shift.float()


def _weight(name: str, conv: SparseConvolution) -> Tensor:
    if hasattr(conv, "int8_weight"):
        raise ValueError(f"export_weights: {name} is in int8, but must come from the model before quantize")
    weight = conv.weight.float() if conv.weight.dtype == torch.float64 else conv.weight
    # spconv reads a 1x1 layer's weight as [in, out], whatever its shape says.
    return weight.reshape(conv.in_channels, conv.out_channels).T.reshape(weight.shape) if conv.conv1x1 else weight


def export_weights(model: nn.Module, path: str | os.PathLike[str], *, example: tuple[Any, ...] | None = None) -> None:
    """Writes `NAME.weight`, `NAME.scale` and `NAME.bias` of each sparse convolution to a safetensors file.

    A batch norm that alone reads a convolution is folded into it, and any other gets a `scale` and a `bias` of its own.
    `example`, the model's arguments, is needed only where that can't be told without it. The model is left as it was.
    """
    from safetensors.torch import save

    model = frozen_copy("export_weights", model).cpu()
    names = {module: name for name, module in model.named_modules()}
    for module, name in names.items():
        if hasattr(module, "indice_key") and hasattr(module, "weight") and not isinstance(module, SparseConvolution):
            raise TypeError(f"export_weights: {name} is from {type(module).__module__}, but must be lanewise's")
    convs = [module for module in names if isinstance(module, SparseConvolution)]
    if not convs:
        raise ValueError("export_weights: model has no sparse convolution")
    with torch.inference_mode(False):
        readers = _readers(model) if example is None else _Watch(pretend=False).run(model, example)

    arrays, folded = {}, {}
    for conv in convs:
        scale = torch.ones(conv.out_channels)
        bias = 0 * scale if conv.bias is None else conv.bias.float()
        norm = next(iter(readers[conv])) if len(readers[conv]) == 1 and not conv._activation(conv.act_type) else None
        if norm is not None:
            scale, shift = _affine(folded.setdefault(conv, names[norm]), norm)
            bias = bias * scale + shift
        arrays[conv] = {"weight": _weight(names[conv], conv), "scale": scale, "bias": bias}
    tensors = {(names[conv], key): value for conv in convs for key, value in arrays[conv].items()}
    for norm, name in names.items():
        if isinstance(norm, _NORMS) and name not in folded.values():
            tensors[name, "scale"], tensors[name, "bias"] = _affine(name, norm)

    def key(*parts: str) -> str:
        return ".".join(filter(None, parts))

    metadata = {"lanewise": "1", **{key(names[conv], "norm"): name for conv, name in folded.items()}}
    copies = {
        key(*parts): value.detach().clone(memory_format=torch.contiguous_format) for parts, value in tensors.items()
    }
    Path(path).write_bytes(save(copies, metadata))
