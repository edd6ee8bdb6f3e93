"""One call of an operator, from the words of a command line. The Python signatures say what each takes."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any

import typer

import lanewise as lw

from .._arrays import Array
from ._common import BadInput
from ._files import Source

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
    "subm_conv_grad_im2col": (),
    "voxelize": ("voxels", "coors", "counts"),
    "dynamic_voxelize": (),
    "conv_map": ("out_indices", "outidx_offset", "valid_indices"),
    "sparse_conv": (),
    "sparse_conv_backward": ("grad_features", "grad_weight", "grad_bias"),
    "sparse_max_pool": (),
    "sparse_max_pool_backward": (),
    "to_dense": (),
    "to_dense_backward": (),
}
_NPU_OPERATORS = {
    "GerV2": "ger",
    "GraphSoftmax": "graph_softmax",
    "DynamicScatter": "reduce_groups",
    "DeformableAggregation": "deformable_aggregation",
    "SubmSparseConv3dGrad": "subm_conv_grad_im2col",
}
_NPU_ARGUMENTS = {
    "A": "a",
    "prefix_sum_point_per_voxel": "prefix_sum",
    "argsort_coor": "argsort",
    "reduce_type": "reduce",
    "mc_ms_feat": "features",
}


def split_pairs(words: Iterable[str]) -> dict[str, str]:
    """NAME=TEXT words, with the NPU's argument names turned into ours."""
    pairs: dict[str, str] = {}
    for word in words:
        name, _, text = word.partition("=")
        if not name or not text:
            raise BadInput(f"'{word}' must be NAME=FILE, or NAME=VALUE after --set")
        name = _NPU_ARGUMENTS.get(name, name)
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


def _find_operator(name: str) -> str:
    if name in _RESULTS or name in _NPU_OPERATORS:
        return _NPU_OPERATORS.get(name, name)
    known = [*_NPU_OPERATORS, *_RESULTS]
    close = difflib.get_close_matches(name, known)
    raise BadInput(f"there is no operator '{name}'. Try {', '.join(close or known)}")


class Call:
    """An operator and its loaded arguments."""

    def __init__(self, op: str, files: list[str] | None, settings: list[str] | None) -> None:
        self.op = _find_operator(op)
        self.result_names = _RESULTS[self.op]
        self._function = getattr(lw, self.op)
        self._defaults = _parameters(self._function)

        for name in split_pairs([*(files or ()), *(settings or ())]):
            if name not in self._defaults:
                raise BadInput(f"{self.op} has no argument '{name}'. It takes {', '.join(self._defaults)}")
        self.sources = {name: Source.parse(text) for name, text in split_pairs(files or ()).items()}
        self.arguments: dict[str, Any] = {name: source.load() for name, source in self.sources.items()}
        self.arguments |= {name: _parse_value(text) for name, text in split_pairs(settings or ()).items()}
        for name, value in self.arguments.items():
            # Python would take "no" for true.
            if isinstance(self._defaults[name], bool) and not (isinstance(value, int) and value in (0, 1)):
                raise BadInput(f"{name} must be given as --set {name}=true or --set {name}=false")
            if name in self.sources and isinstance(self._defaults[name], str | float):
                raise BadInput(f"{name} is no array: give it as --set {name}=VALUE")

        if self.op == "reduce_groups":
            self.arguments.setdefault("return_mask", self.arguments.get("reduce", "max") == "max")
        if "weight" in self.sources:
            self.arguments.setdefault("kernel_size", self.arguments["weight"].shape[1:-1])

    def results(self, **changes: object) -> Mapping[str, Array]:
        required = [name for name, default in self._defaults.items() if default is inspect.Parameter.empty]
        if missing := [name for name in required if name not in self.arguments]:
            raise BadInput(f"{self.op} needs {', '.join(missing)}: an array as NAME=FILE, others as --set NAME=VALUE")

        arguments = self.arguments | changes
        if "m" in inspect.signature(self._function).parameters:
            geometry = {name: arguments.pop(name) for name in _parameters(lw.conv_map) if name in arguments}
            arguments["m"] = lw.conv_map(**geometry)
        result = self._function(**arguments)
        if isinstance(result, lw.ConvMap):
            result = (result.out_indices, *result.pairs())
        return dict(zip(self.result_names, result, strict=True)) if isinstance(result, tuple) else {"out": result}
