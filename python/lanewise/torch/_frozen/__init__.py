"""Frozen copies of a model, for inference."""

import copy
from collections.abc import Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.data import Dataset

from ..._runtime import info
from .layers import convert
from .quantization import quantize_layers

Model = TypeVar("Model", bound=nn.Module)


class _Detaching(TorchFunctionMode):
    """Heads keep their last results, which `deepcopy` refuses while they have a history."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


def frozen_copy(op: str, model: Model) -> Model:
    """In eval mode, with no gradients."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"{op}: model is a {type(model).__name__}, but must be a torch.nn.Module")
    # A model may hold its data set, which is large, and may not survive being copied twice.
    shared = {id(x): x for layer in model.modules() for x in vars(layer).values() if isinstance(x, Dataset)}
    with torch.inference_mode(False), torch.no_grad(), _Detaching():
        frozen = copy.deepcopy(model, shared)
    nn.Module.requires_grad_(frozen, False)  # A scripted model refuses its own.
    frozen.eval()
    return frozen


def _frozen(op: str, model: Model, with_dense: bool) -> Model:
    frozen = frozen_copy(op, model)
    for layer in frozen.modules():
        convert(layer, layer is frozen, with_dense)
    return frozen


def sparsify(model: Model) -> Model:
    """A frozen copy for inference, whose dense 2D layers skip the empty part of a bird's-eye map.

    It has the model's methods and `state_dict`. Printing it shows the layers that were converted, as `Sparsified...`.
    """
    return _frozen("sparsify", model, True)


def quantize(model: Model, batches: Iterable[tuple[Any, ...]], *, winograd: bool | None = None) -> Model:
    """A frozen copy whose sparse convolutions run in int8, as do the 2D ones that `sparsify` has converted.

    The ranges of their inputs come from `model(*batch)` for each of `batches`. With `winograd`, 2D layers of 3x3
    stay in float32. That is the default on a CPU with no int8 dot product, where they are faster so.
    """
    frozen = _frozen("quantize", model, False)
    if winograd is None:
        winograd = info()["multipliers"]["int8"] not in info()["features"]
    quantize_layers(frozen, batches, winograd)
    return frozen
