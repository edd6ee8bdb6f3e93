"""From a module to a file: trace, translate, fuse, save."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import onnx_ir as ir
import torch
from onnx.helper import find_min_ir_version_for, make_opsetid
from onnx_ir.passes import common as passes
from torch import Tensor, nn
from torch.export.dynamic_shapes import Dim, ShapesCollection
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from ..torch.compat import exports
from ..torch.spconv._fusion import apply_epilogue, scale_and_shift
from ._epilogue import fuse_epilogues
from ._operators import TRANSLATIONS, registered
from ._rewrites import declare_maps, drop_masks, merge_depth, widen_bfloat16

# The oldest opset that PyTorch translates to. It goes with IR version 8, and ONNX Runtime 1.17 reads up to 9.
_OPSET = 18


class _FoldedNorms(TorchFunctionMode):
    """Batch norm as a scale and a shift. PyTorch's asks whether its input is empty, which a trace cannot know."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not nn.functional.batch_norm or kwargs["training"]:
            return func(*args, **kwargs)
        # The function hands its arguments on in this form, however it was called.
        features, mean, variance = args
        terms = scale_and_shift(mean, variance, kwargs["weight"], kwargs["bias"], kwargs["eps"])
        scale, shift = (term.reshape(-1, *[1] * (features.dim() - 2)) for term in terms)
        return apply_epilogue(features, scale, shift, None, False)


@contextmanager
def _exporting(model: nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        exports.is_ours = True
        yield
    finally:
        exports.is_ours = False
        for module, training in modes:
            module.training = training


@contextmanager
def _quiet() -> Iterator[None]:
    """The translator and the optimizer log warnings about their own workings, on which a caller cannot act."""
    level = logging.root.manager.disable
    logging.disable(max(level, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(level)


def _trace(model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any) -> Any:
    def example(value: Any) -> Any:
        # A tensor that is passed twice would be traced as one input, and a view would bring guards on its strides.
        return value.detach().clone(memory_format=torch.contiguous_format) if isinstance(value, Tensor) else value

    with torch.inference_mode(False), torch.no_grad(), _exporting(model):
        args, kwargs = tree_map(example, (args, kwargs))
        if dynamic_shapes is None:
            dynamic_shapes = ShapesCollection()
            for value in tree_leaves((args, kwargs)):
                if isinstance(value, Tensor):
                    dynamic_shapes[value] = {axis: Dim.AUTO for axis, size in enumerate(value.shape) if size > 1}
        with _FoldedNorms():
            return torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False)


def export(
    model: nn.Module,
    args: tuple[Any, ...],
    path: str | os.PathLike[str],
    *,
    kwargs: dict[str, Any] | None = None,
    dynamic_shapes: Any = None,
    **options: Any,
) -> None:
    if torch.__version__ < "2.8":
        raise ImportError(f"export: PyTorch is {torch.__version__}, but must be 2.8 or newer")
    if not isinstance(model, nn.Module):
        raise TypeError(f"export: model is a {type(model).__name__}, but must be a torch.nn.Module")
    options = {"opset_version": _OPSET, "verbose": False, **options}
    options["custom_translation_table"] = {**TRANSLATIONS, **(options.get("custom_translation_table") or {})}
    traced = _trace(model, args, kwargs or {}, dynamic_shapes)
    with _quiet():
        with registered():
            program: Any = torch.onnx.export(traced, dynamo=True, optimize=False, **options)
        # This turns each batch norm's terms into constants, which the fusion relies on.
        program.optimize()
    # Each submanifold layer has a map of its own until here.
    passes.CommonSubexpressionEliminationPass()(program.model)
    for rewrite in declare_maps, fuse_epilogues, merge_depth, drop_masks, widen_bfloat16:
        rewrite(program.model.graph)
    passes.RemoveUnusedNodesPass()(program.model)
    # Notes on nodes and values need IR version 10, and hold stack traces with the paths of the exporting machine.
    passes.ClearMetadataAndDocStringPass()(program.model)
    for value in ir.convenience.create_value_mapping(program.model.graph).values():
        value.metadata_props.clear()
    program.model.ir_version = find_min_ir_version_for([make_opsetid("", options["opset_version"])])
    program.save(path, external_data=options.get("external_data"))
