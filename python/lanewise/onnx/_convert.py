"""From NVIDIA's file to ours: read, translate, check, save."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import TensorProto, helper, numpy_helper
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError

from . import _sparsify
from ._graph import DOMAIN
from ._nvidia import Translation

# That of NVIDIA's exporters, and the first with all the standard operators that are added here.
_OPSET = 11
_GIVE_FLOATS = ("SparseConv", "ToDense")


def _read(source: Path) -> onnx.ModelProto:
    """With float32 for float16, and all its constants as initializers."""
    try:
        model = onnx.load(source, "protobuf")
    except DecodeError:
        if source.read_bytes().startswith(b"version https://git-lfs"):
            raise ValueError("it is a Git LFS pointer, and `git lfs pull` fetches the file") from None
        raise ValueError("it is not an ONNX file, or is cut short or damaged") from None
    graph = model.graph
    if not graph.node:
        raise ValueError("it is empty, or is not an ONNX file")
    if any(node.domain == DOMAIN for node in graph.node):
        raise ValueError("it already has lanewise's operators, and runs as it is")
    for node in list(graph.node):
        if node.op_type == "Constant" and [item.name for item in node.attribute] == ["value"] and node.output:
            graph.initializer.append(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
            graph.node.remove(node)
    for tensor in graph.initializer:
        try:
            values = numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"the initializer {tensor.name!r} is damaged: {error}") from None
        if values.dtype == np.float16:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float32), tensor.name))
    for item in *graph.input, *graph.output:
        if item.type.tensor_type.elem_type == TensorProto.FLOAT16:
            item.type.tensor_type.elem_type = TensorProto.FLOAT
    return model


def _translate(source: onnx.ModelProto) -> onnx.ModelProto:
    opset = max((item.version for item in source.opset_import if item.domain in ("", "ai.onnx")), default=0)
    if not _OPSET <= opset <= onnx.defs.onnx_opset_version():
        raise ValueError(f"its opset is {opset}, but must be from {_OPSET} to {onnx.defs.onnx_opset_version()}")
    state = Translation(source.graph, opset)
    for node in source.graph.node:
        try:
            state.translate(node)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"node {node.name!r} ({node.op_type}): {error}") from None

    graph = helper.make_graph([], "converted", state.inputs, state.outputs(source.graph.output))
    state.graph.finish(graph)
    # Shape inference does not know our operators.
    graph.value_info.extend(state.declare(node.output[0]) for node in graph.node if node.op_type in _GIVE_FLOATS)
    versions = [helper.make_opsetid("", opset), helper.make_opsetid(DOMAIN, 1)]
    ir_version = helper.find_min_ir_version_for(versions[:1])
    model = helper.make_model(graph, opset_imports=versions, ir_version=ir_version, producer_name="lanewise")
    inferred: onnx.ModelProto = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    onnx.checker.check_model(inferred)
    return inferred


def _save(model: onnx.ModelProto, path: Path) -> None:
    """Whole or not at all."""
    try:
        with tempfile.TemporaryDirectory(dir=path.resolve().parent) as folder:
            onnx.save(model, draft := Path(folder) / "draft", "protobuf")
            draft.replace(path.resolve())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def convert(source: Path, path: Path, sparsify: bool) -> None:
    if path.exists() and (not path.is_file() or path.samefile(source)):
        raise ValueError(f"convert: cannot write {path}, which is {'the source' if path.is_file() else 'not a file'}")
    try:
        model = _translate(_read(source))
        if sparsify:
            _sparsify.sparsify(model.graph)
        if not any(node.domain == DOMAIN for node in model.graph.node):
            cause = "no 2D layer of fixed shape to sparsify" if sparsify else "its 2D layers run as they are"
            raise ValueError(f"it has no SparseConvolution node, and {cause}")
    except (ValueError, ValidationError, InferenceError) as error:
        raise ValueError(f"convert: {source}: {' '.join(str(error).split())}") from None
    _save(model, path)
