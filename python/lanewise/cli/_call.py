"""One call of an operator, from the words of a command line. The Python signatures say what each takes."""

import difflib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
import typer

import lanewise as lw

from .._arrays import Array
from ._common import BadInput
from ._files import Source
from ._kernels import KERNELS, Kernel

Op = Annotated[str, typer.Argument(metavar="OP", help="An operator of the Python API, or the NPU's name for it.")]
Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="NAME=FILE...", help="The arrays: FILE.npy, or FILE.bin:float32:2000x8 for a dump."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="An argument that is no array: alpha=0.5, kernel_size=3,3,3."),
]

# Each operator, with its results' names for when it has several.
_RESULTS: dict[str, tuple[str, ...]] = {
    "ger": (),
    "graph_softmax": (),
    "graph_softmax_backward": (),
    "dynamic_scatter": ("voxel_feats", "voxel_coors"),
    "group_points": ("prefix_sum", "argsort", "voxel_coors"),
    "reduce_groups": ("voxel_feats", "compare_mask"),
    "reduce_groups_backward": (),
    "deformable_aggregation": (),
    "deformable_aggregation_backward": ("grad_features", "grad_location", "grad_weights"),
    "deformable_attention": (),
    "deformable_attention_backward": ("grad_value", "grad_locations", "grad_weights"),
    "subm_conv_grad_im2col": (),
    "voxelize": ("voxels", "coors", "counts", "rows"),
    "dynamic_voxelize": (),
    "conv_map": ("out_indices", "outidx_offset", "valid_indices"),
    "sparse_conv": (),
    "sparse_conv_backward": ("grad_features", "grad_weight", "grad_bias"),
    "sparse_max_pool": (),
    "sparse_max_pool_backward": (),
    "to_dense": (),
    "to_dense_backward": (),
}
# Any operator takes any kernel's name for an argument.
_NPU_ARGUMENTS = {theirs: ours for kernel in KERNELS.values() for theirs, ours in kernel.names.items()}


def split_pairs(words: Iterable[str]) -> dict[str, str]:
    """NAME=TEXT words."""
    pairs: dict[str, str] = {}
    for word in words:
        name, _, text = word.partition("=")
        if not name or not text:
            raise BadInput(f"'{word}' must be NAME=FILE, or NAME=VALUE after --set")
        if name in pairs:
            raise BadInput(f"{name} is given twice")
        pairs[name] = text
    return pairs


def _parse_value(text: str) -> object:
    if "," in text or text.startswith(("[", "(")):
        return [_parse_scalar(item.strip()) for item in text.strip("[]()").rstrip(",").split(",")]
    return _parse_scalar(text)


def _parse_scalar(text: str) -> object:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _parameters(function: Callable[..., object]) -> dict[str, Any]:
    """Each parameter's default. No file holds a kernel map, so the arguments that build one stand in for it."""
    defaults = {name: item.default for name, item in inspect.signature(function).parameters.items() if name != "out"}
    if "m" in defaults:
        del defaults["m"]
        defaults |= _parameters(lw.conv_map)
    return defaults


def _find_kernel(name: str) -> Kernel:
    if name in KERNELS:
        return KERNELS[name]
    if name in _RESULTS:
        function = getattr(lw, name)
        return Kernel(function, " ".join(_parameters(function)), " ".join(_RESULTS[name]))
    known = [*KERNELS, *_RESULTS]
    close = difflib.get_close_matches(name, known)
    raise BadInput(f"there is no operator '{name}'. Try {', '.join(close or known)}")


class Call:
    """An operator and its loaded arguments, under our names."""

    def __init__(self, op: str, files: list[str] | None, settings: list[str] | None) -> None:
        self._kernel = kernel = _find_kernel(op)
        self.op = kernel.function.__name__
        self._defaults = _parameters(kernel.function)
        self._takes_map = "m" in inspect.signature(kernel.function).parameters

        given: dict[str, str] = {}
        self.sources: dict[str, Source] = {}
        self.arguments: dict[str, Any] = {}
        arrays = split_pairs(files or ())
        for typed, text in split_pairs([*(files or ()), *(settings or ())]).items():
            name = _NPU_ARGUMENTS.get(typed, typed)
            if name not in self._defaults and name not in kernel.names:
                raise BadInput(f"{op} has no argument '{typed}'. It takes {', '.join(kernel.names)}")
            if given.setdefault(name, typed) != typed:
                raise BadInput(f"{typed} is given twice, once as {given[name]}")
            if typed in arrays:
                self.sources[name] = Source.parse(text)
            if name not in kernel.unused.split():
                self.arguments[name] = self.sources[name].load() if typed in arrays else _parse_value(text)
        # Errors name an argument as the user does.
        self._spelled = {ours: theirs for theirs, ours in kernel.names.items()} | given

        for name, value in self.arguments.items():
            default, typed = self._defaults.get(name), given[name]
            # Python would take "no" for true.
            if isinstance(default, bool) and not (isinstance(value, int) and value in (0, 1)):
                raise BadInput(f"{typed} must be given as --set {typed}=true or --set {typed}=false")
            if name in self.sources and (isinstance(default, str | float) or name in kernel.sizes):
                raise BadInput(f"{typed} is no array: give it as --set {typed}=VALUE")
        self._sizes = {name: self.arguments.pop(name) for name in kernel.sizes if name in self.arguments}

        if self.op == "reduce_groups":
            self.arguments.setdefault("return_mask", self.arguments.get("reduce", "max") == "max")
        if self._takes_map and "weight" in self.sources:
            self.arguments.setdefault("kernel_size", self.arguments["weight"].shape[1:-1])

    def results(self, **changes: object) -> Mapping[str, Array]:
        required = [name for name, default in self._defaults.items() if default is inspect.Parameter.empty]
        if missing := [self._spelled[name] for name in required if name not in self.arguments]:
            raise BadInput(f"{self.op} needs {', '.join(missing)}: an array as NAME=FILE, others as --set NAME=VALUE")

        arguments = self.arguments | changes
        try:
            if self._takes_map:
                geometry = {name: arguments.pop(name) for name in _parameters(lw.conv_map) if name in arguments}
                arguments["m"] = lw.conv_map(**geometry)
            result = self._kernel.function(**arguments)
        except (ValueError, TypeError) as error:
            # An argument's name opens a clause.
            message = re.sub(r"(?:(?<=: )|(?<=but ))\w+", lambda word: self._spelled.get(word[0], word[0]), str(error))
            raise BadInput(message) from error
        for name, value in self._sizes.items():
            array, axes = self._kernel.sizes[name]
            shape = np.shape(arguments[array])
            sizes = np.ravel(shape[axes]).tolist()
            if sizes not in (value, [value] * len(sizes)):
                raise BadInput(f"{name} is {value}, but {self._spelled[array]} has shape {list(shape)}")

        if isinstance(result, lw.ConvMap):
            result = (result.out_indices, *result.pairs())
        if isinstance(result, tuple):
            return dict(zip(self._kernel.results.split(), result, strict=False))
        return {"out": np.asarray(result)}

    def position(self, name: str, results: Mapping[str, Array]) -> int:
        """Of the result that the kernel or our operator calls so."""
        # Whether a reduction's result stands alone depends on the reduction, so `out` always names it.
        alone = ["out"] if len(results) == 1 or self.op == "reduce_groups" else []
        for names in (self._kernel.results.split(), _RESULTS.get(self.op, ()), alone):
            if name in names[: len(results)]:
                return names.index(name)
        raise BadInput(f"{self.op} has no result '{name}'. With these arguments it gives {', '.join(results)}")
