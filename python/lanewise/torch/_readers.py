"""Runs a model to see which batch norm alone reads which sparse convolution."""

import gc
import inspect
import weakref
from collections import defaultdict
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ._frozen.deferred import plain
from .spconv import SparseConvTensor, SparseSequential
from .spconv.conv import SparseConvolution

NORMS = nn.BatchNorm1d, nn.SyncBatchNorm
_SEQUENCES = SparseSequential, nn.Sequential
# These read no values, unless they return a new tensor.
_GLANCES = {"__get__", "__len__", "dim", "size", "numel", "contiguous", "float", "to"}


def convolutions(module: nn.Module) -> list[SparseConvolution]:
    return [each for each in module.modules() if isinstance(each, SparseConvolution)]


def _leading_norms(module: nn.Module) -> set[nn.Module]:
    """Those that would get a tensor straight from the module that holds this one."""
    parts = list(module.children())
    if not isinstance(module, nn.ModuleList | nn.ModuleDict):
        parts = parts[:1] if isinstance(module, _SEQUENCES) else []
    return {module} if isinstance(module, NORMS) else set().union(*map(_leading_norms, parts))


def _stand_ins(module: nn.Module) -> list[SparseConvTensor]:
    """One for each argument that the module needs."""
    conv = convolutions(module)[0]
    sites = torch.arange(2, dtype=torch.int32).outer(torch.tensor([0] + [1] * conv.ndim, dtype=torch.int32))
    return [
        SparseConvTensor(conv.weight.new_ones(2, conv.in_channels), sites, [8] * conv.ndim, 1)
        for each in inspect.signature(module.forward).parameters.values()
        if each.default is each.empty and each.kind is not each.VAR_KEYWORD
    ]


class Readers(TorchFunctionMode):
    """It changes the model. Layers are watched beneath their hooks and subclasses, where they compute."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.parameters: dict[nn.Module, tuple[Any, ...]] = {}  # as each layer that ran used them
        self._links: defaultdict[nn.Module | None, set[nn.Module | None]] = defaultdict(set)  # None: anything else
        self._norms = {id(each.running_mean): each for each in model.modules() if isinstance(each, NORMS)}
        self._results: list[weakref.ref[Tensor]] = []
        self._kept: list[Any] = []
        self._ran: set[nn.Module] = set()
        self._pretends = False
        for conv in convolutions(model):
            vars(conv).update(_can_fuse=lambda: False, _convolve=partial(self._convolve, conv, conv._convolve))

    def _link(self, x: Any, reader: nn.Module | None = None) -> None:
        if isinstance(x, list | tuple):
            for each in x:
                self._link(each, reader)
        elif isinstance(x, Tensor):
            source = vars(x).get("_lanewise_source")
            self._links[source].add(reader)
            self._links[reader].add(source)

    def _convolve(self, conv: SparseConvolution, convolve: Any, *args: Any) -> SparseConvTensor:
        x, weight, bias, _, residual, relu = args
        self._link((x.features, residual and residual.features))
        self._ran.add(conv)
        self.parameters[conv] = weight, bias
        y = x if self._pretends else convolve(*args)
        out = weight.new_ones(len(x.features), conv.out_channels) if self._pretends else plain(y.features).clone()
        vars(out)["_lanewise_source"] = conv
        self._results.append(weakref.ref(out))
        if relu or residual:
            self._link(out)
        result: SparseConvTensor = y.replace_feature(out)
        return result

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is nn.functional.batch_norm and not kwargs["training"] and id(args[1]) in self._norms:
            norm = self._norms[id(args[1])]
            self._link(args[0], norm)
            self._ran.add(norm)
            self.parameters[norm] = *args[1:], kwargs["weight"], kwargs["bias"], kwargs["eps"]
            return args[0].clone() if self._pretends else func(*args, **kwargs)
        result = func(*args, **kwargs)
        if getattr(func, "__name__", "") not in _GLANCES or (isinstance(result, Tensor) and result is not args[0]):
            self._link((*args, *kwargs.values()))
        return result

    def run(self, module: nn.Module, args: Any, pretends: bool = False) -> None:
        self._pretends = pretends
        with torch._dynamo.config.patch(disable=True), torch.no_grad(), self:
            self._kept += args, module(*args)

    def explore(self, module: nn.Module, name: str = "") -> None:
        """Runs the module on stand-ins, with its layers only pretending, and then each part that this did not reach."""
        self._ran, cause = set(), None
        # The parent may walk a sequence and keep each step's result, but could not call a bare norm so.
        is_walked = name and isinstance(module, _SEQUENCES) and not any(isinstance(x, NORMS) for x in module)
        try:
            if not is_walked:
                self.run(module, _stand_ins(module), pretends=True)
        except Exception as error:
            self._kept.append(cause := error)  # It holds the results that were still to be read.
        norms: set[nn.Module] = set().union(*map(_leading_norms, module.children()))
        # An optional argument may lead to another branch than that of this run.
        may_branch = any(
            each.default is not each.empty for each in inspect.signature(module.forward).parameters.values()
        )
        if (norms and may_branch) or ((cause or is_walked) and norms - self._ran):
            raise ValueError(
                f"export_weights: which norm follows which convolution shows only when {name or 'the model'} runs, "
                "so example must be a tuple of the model's arguments"
            ) from cause
        for key, part in [each for each in module.named_children() if set(convolutions(each[1])) - self._ran]:
            self.explore(part, f"{name}.{key}".lstrip("."))

    def pairs(self) -> dict[nn.Module, nn.Module]:
        """Each convolution and norm that have only each other. A result that outlives its run has other readers."""
        gc.collect()
        self._link([result() for result in self._results])
        links = self._links
        return {
            conv: norm
            for conv, (norm, *others) in links.items()
            if isinstance(conv, SparseConvolution) and norm is not None and not others and links[norm] == {conv}
        }
