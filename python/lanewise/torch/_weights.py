"""A model's sparse layers, as the C API takes them."""

import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ._frozen import frozen_copy
from ._readers import NORMS, Readers, convolutions
from .spconv._fusion import scale_and_shift
from .spconv.conv import SparseConvolution


def _check_layer(name: str, layer: nn.Module) -> None:
    if hasattr(layer, "indice_key") and hasattr(layer, "weight") and not isinstance(layer, SparseConvolution):
        raise TypeError(f"export_weights: {name} is from {type(layer).__module__}, but must be lanewise's")
    if isinstance(layer, SparseConvolution) and hasattr(layer, "int8_weight"):
        raise ValueError(f"export_weights: {name} is in int8, but must come from the model before quantize")
    if isinstance(layer, NORMS) and layer.running_mean is None:
        raise ValueError(f"export_weights: {name} has no running statistics, so it is no scale and bias")


def _norm_arrays(norm: Any, readers: Readers) -> dict[str, Tensor]:
    own = norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.eps
    scale, shift = scale_and_shift(*readers.parameters.get(norm, own))
    return {"scale": scale.float(), "bias": shift.float()}


def _conv_arrays(conv: SparseConvolution, norm: nn.Module | None, readers: Readers) -> dict[str, Tensor]:
    weight, bias = readers.parameters.get(conv, (conv.weight, conv.bias))
    if conv.conv1x1:  # spconv reads its weight as [in, out], whatever its shape says.
        weight = weight.reshape(conv.in_channels, conv.out_channels).T.reshape(weight.shape)
    ones = torch.ones(conv.out_channels, dtype=torch.float32)
    arrays = {"scale": ones, "bias": 0 * ones} if norm is None else _norm_arrays(norm, readers)
    if bias is not None:
        arrays["bias"] += bias.float() * arrays["scale"]
    return {"weight": weight.float() if weight.dtype == torch.float64 else weight, **arrays}


def export_weights(model: nn.Module, path: str | os.PathLike[str], *, example: tuple[Any, ...] | None = None) -> None:
    """Writes `NAME.weight`, `NAME.scale` and `NAME.bias` of each sparse convolution to a safetensors file.

    A batch norm that alone reads a convolution is folded into it, and any other gets a `scale` and a `bias` of its own.
    `example`, the model's arguments, is needed only where that can't be told without it. The model is left as it was.
    """
    from safetensors.torch import save

    if not isinstance(example, tuple | None):
        raise TypeError(f"export_weights: example is a {type(example).__name__}, but must be a tuple of arguments")
    model = frozen_copy("export_weights", model).cpu()
    for name, layer in model.named_modules():
        _check_layer(name or "the model", layer)
    if not convolutions(model):
        raise ValueError("export_weights: model has no sparse convolution")

    readers = Readers(model)
    if example is None:
        readers.explore(model)
    else:
        readers.run(model, example)
    norm_of = readers.pairs()

    names = {layer: name for name, layer in model.named_modules()}
    tensors: dict[str, Tensor] = {}
    metadata = {"lanewise": "1"}
    for layer, name in names.items():
        prefix = f"{name}." if name else ""
        if isinstance(layer, SparseConvolution):
            arrays = _conv_arrays(layer, norm_of.get(layer), readers)
        elif isinstance(layer, NORMS) and layer not in norm_of.values():
            arrays = _norm_arrays(layer, readers)
        else:
            continue
        tensors |= {prefix + key: x.clone(memory_format=torch.contiguous_format) for key, x in arrays.items()}
        if layer in norm_of:
            metadata[f"{prefix}norm"] = names[norm_of[layer]]
    Path(path).write_bytes(save(tensors, metadata))
