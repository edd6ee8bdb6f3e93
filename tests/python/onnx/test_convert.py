"""Files in NVIDIA's form, converted, give what the NumPy functions and the runtime's own 2D layers do."""

import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from replay import open_session, replay

import lanewise as lw
from lanewise.onnx import convert

GRID, COARSE = [5, 24, 20], [3, 12, 10]
DOWN = {"stride": [2] * 3, "padding": [1] * 3, "subm": 0, "rulebook": "down", "output_spatial_shape": COARSE}


class File:
    """An encoder with a residual block. Each node's result has its name."""

    def __init__(self):
        self.rng, self.nodes, self.arrays = np.random.default_rng(0), {}, {}
        self.conv("stem", "0", 4, activation="ReLU", padding=[0] * 3)
        self.conv("inner", "stem", 8)
        self.node("Add", "sum", "stem", "inner")
        self.node("Relu", "block", "sum")
        self.conv("down", "block", 8, **DOWN)
        self.node(
            "ScatterDense", "dense", "down", input_spatial_shape=COARSE, format="zyx", output_shape=[2, 8, *COARSE]
        )
        self.node("Transpose", "turned", "dense", dims=[0, 1, 2, 4, 3])
        self.node("Reshape", "map", "turned", dims=[2, -1, 10, 12])

    def node(self, op, name, *inputs, **attributes):
        self.nodes[name] = op, list(inputs), attributes

    def constant(self, name, *shape):
        self.arrays[name] = (self.rng.standard_normal(shape) / 4).astype(np.float16)
        return name

    def conv(self, name, source, channels, **changes):
        usual = {"ndim": 3, "input_spatial_shape": GRID, "output_spatial_shape": GRID, "kernel_size": [3] * 3}
        usual |= {"stride": [1] * 3, "padding": [1] * 3, "dilation": [1] * 3, "output_padding": [0] * 3, "groups": 1}
        usual |= {"subm": 1, "inverse": 0, "transposed": 0, "rulebook": "fine", "activation": "None", "output_bound": 9}
        usual |= changes
        terms = self.constant(f"{name}.w", 8, *usual["kernel_size"], channels), self.constant(f"{name}.b", 8)
        self.node("SparseConvolution", name, source, *terms, **usual)

    def change(self, name, **attributes):
        self.nodes[name][2].update(attributes)

    def save(self, path, outputs=("map",)):
        nodes = [helper.make_node(op, reads, [name], name, **rest) for name, (op, reads, rest) in self.nodes.items()]
        graph = helper.make_graph(
            nodes,
            "scn",
            [helper.make_tensor_value_info("0", TensorProto.FLOAT16, [1, 4])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT16, None) for name in outputs],
            [numpy_helper.from_array(array, name) for name, array in self.arrays.items()],
        )
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.onnx", 11)]), path)
        return path

    def converted(self, folder, outputs=("map",), **options):
        convert(self.save(folder / "in.onnx", outputs), folder / "out.onnx", **options)
        counts = Counter(node.op_type for node in onnx.load(folder / "out.onnx").graph.node)
        return open_session(folder / "out.onnx"), counts

    def layer(self, name, features, kernel_map, **options):
        weight, bias = (self.arrays[f"{name}.{term}"].astype(np.float32) for term in "wb")
        return lw.sparse_conv(features, weight, kernel_map, bias=bias, **options)

    def expected(self, features, indices):
        fine = lw.conv_map(indices, GRID, 3, subm=True)
        down = lw.conv_map(indices, GRID, 3, stride=2, padding=1)
        stem = self.layer("stem", features, fine, relu=True)
        rows = self.layer("down", np.maximum(stem + self.layer("inner", stem, fine), 0), down)
        dense = np.zeros((2, *COARSE, 8), np.float32)
        dense[tuple(down.out_indices.T)] = rows
        return dense.transpose(0, 4, 1, 3, 2).reshape(2, 24, 10, 12), rows, down


def scan(count):
    rng, corner = np.random.default_rng(count), (2, 5, 9, 8)
    cells = np.unravel_index(rng.choice(np.prod(corner), count, replace=False), corner)
    return {"features": rng.standard_normal((count, 4), np.float32), "indices": np.stack(cells, 1).astype(np.int32)}


def assert_close(result, expected, tolerance=1e-5):
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=0))


def test_a_file_from_nvidias_exporter_gives_spconvs_results(tmp_path):
    stored = Path(__file__).parent / "stored" / "nvidia"
    convert(stored / "encoder.onnx", tmp_path / "encoder.onnx")
    shutil.copy(stored / "encoder.0.npz", tmp_path)
    replay(tmp_path / "encoder.onnx")


def test_an_encoder(tmp_path):
    file = File()
    session, counts = file.converted(tmp_path)
    assert counts == {"ConvMap": 2, "SparseConv": 3, "ToDense": 1, "Transpose": 1, "Reshape": 1}
    for count in 200, 1, 0:
        assert_close(session.run(["map"], scan(count))[0], file.expected(**scan(count))[0])


def test_sparse_outputs_and_an_inverse_layer(tmp_path):
    file, inputs = File(), scan(200)
    back = {"input_spatial_shape": COARSE, "output_spatial_shape": GRID, "inverse": 1, "activation": "Sigmoid"}
    file.conv("up", "down", 8, **DOWN | back)
    session, _ = file.converted(tmp_path, ["up", "down"])
    up, rows, sites = session.run(["up", "down", "down_indices"], inputs)
    _, expected, down = file.expected(**inputs)
    assert_close(rows, expected)
    assert_close(sites, down.out_indices)
    assert_close(up, 1 / (1 + np.exp(-file.layer("up", expected, down, inverse=True))))


def test_int8_layers_run_in_int8(tmp_path):
    file, inputs = File(), scan(200)
    for name, reach in ("inner", 8.0), ("down", 16.0):
        ranges = np.abs(file.arrays[f"{name}.w"]).max((1, 2, 3, 4)).tolist()
        file.change(name, precision="int8", input_dynamic_range=reach, weight_dynamic_ranges=ranges)
    file.change("sum", precision="int8", output_precision="int8", input0_dynamic_range=8.0, input1_dynamic_range=8.0)
    session, counts = file.converted(tmp_path)
    assert counts["QuantizeLinear"] == 2
    assert_close(session.run(None, inputs)[0], file.expected(**inputs)[0], 0.03)


def test_sparsify_keeps_the_results_of_a_dense_head(tmp_path):
    file = File()

    def layer(op, name, source, *shape, **attributes):
        bias = file.constant(f"{name}.b", shape[op == "ConvTranspose"])
        file.node(op, name, source, file.constant(f"{name}.w", *shape), bias, **attributes)

    def norm(name, source):
        terms = [file.constant(f"{name}.{term}", 16) for term in ("gain", "shift", "mean", "variance")]
        file.arrays[terms[-1]] = np.abs(file.arrays[terms[-1]])
        file.node("BatchNormalization", name, source, *terms, epsilon=0.01)

    layer("Conv", "a", "map", 16, 24, 3, 3, pads=[1] * 4)
    norm("b", "a")
    file.node("Relu", "c", "b")
    file.node("Constant", "pads", value=numpy_helper.from_array(np.array([0, 0, 1, 0, 0, 0, 0, 1])))
    file.node("Pad", "d", "c", "pads")
    layer("Conv", "e", "d", 16, 16, 3, 3, strides=[2, 2])
    layer("ConvTranspose", "f", "e", 16, 16, 2, 2, strides=[2, 2])
    file.node("Add", "g", "f", "c")
    norm("h", "g")
    file.node("Concat", "i", "h", "c", "map", axis=1)
    layer("Conv", "grouped", "i", 4, 28, 1, 1, group=2)
    layer("Conv", "scores", "grouped", 3, 4, 3, 1, pads=[2, 0, 2, 0], dilations=[2, 1])
    plain, _ = file.converted(tmp_path, ["scores", "i"])
    fast, counts = file.converted(tmp_path, ["scores", "i"], sparsify=True)
    assert [counts[op] for op in ("PaletteConv", "Conv", "ConvTranspose", "BatchNormalization")] == [4, 1, 0, 1]
    for count in 200, 1, 0:
        for result, expected in zip(fast.run(None, scan(count)), plain.run(None, scan(count)), strict=True):
            assert_close(result, expected, 1e-4)


def test_sparsify_takes_a_head_in_its_own_file(tmp_path):
    source, path, file = tmp_path / "in.onnx", tmp_path / "out.onnx", File()
    weight, dense = file.arrays[file.constant("w", 2, 24, 3, 3)], file.expected(**scan(20))[0]

    def save(dtype, batch):
        kind, node = helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), helper.make_node("Conv", ["map", "w"], ["hm"])
        ends = [[helper.make_tensor_value_info(name, kind, [batch, *shape])] for name, shape in shapes.items()]
        graph = helper.make_graph([node], "head", *ends, [numpy_helper.from_array(weight.astype(dtype), "w")])
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6), source)
        return source

    shapes = {"map": [24, 10, 12], "hm": [2, 8, 10]}
    (expected,) = open_session(save("f4", 2)).run(["hm"], {"map": dense})
    for dtype in "f4", "f2":
        convert(save(dtype, 2), path, sparsify=True)
        assert b"PaletteConv" in path.read_bytes()
        assert_close(open_session(path).run(["hm"], {"map": dense})[0], expected, 1e-4)
    with pytest.raises(ValueError, match="no 2D layer of fixed shape"):
        convert(save("f4", "batch"), path, sparsify=True)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda f: f.change("inner", groups=2), r"node 'inner' \(SparseConvolution\): groups is 2"),
        (lambda f: f.change("inner", activation="LeakyReLU"), "activation is 'LeakyReLU'"),
        (lambda f: f.conv("mix", "stem", 8, kernel_size=[1] * 3, stride=[2] * 3), r"'mix'.*\[in, out\] or \[out, in\]"),
        (lambda f: f.conv("mix", "stem", 8, kernel_size=[1] * 3, padding=[0] * 3, subm=0), r"\[in, out\] or"),
        (lambda f: f.change("inner", novelty=1), "the attribute novelty is not supported"),
        (lambda f: f.change("inner", kernel_size=None), "the attribute kernel_size is missing"),
        (lambda f: f.change("inner", stride=1), "stride has type INT"),
        (lambda f: f.change("inner", dilation=[2] * 3), "rulebook 'fine' belongs to an earlier layer"),
        (lambda f: f.change("inner", inverse=1, rulebook="other"), "no layer with rulebook 'other'"),
        (lambda f: f.change("inner", precision="int8"), "input_dynamic_range must be positive"),
        (lambda f: f.change("down", output_spatial_shape=GRID), r"the layers give \[3, 12, 10\]"),
        (lambda f: f.change("dense", output_layout="NCHW32"), "output_layout is 'NCHW32'"),
        (lambda f: f.change("map", dims=[7, -1]), r"node 'map' \(Reshape\): cannot reshape"),
        (lambda f: f.constant("inner.w", 8, 3, 3, 3, 7), r"must end in \[3, 3, 3, 8\]"),
        (lambda f: f.arrays["inner.b"].fill(np.nan), "'inner.b' must be an initializer of finite floats"),
        (lambda f: f.arrays.pop("inner.w"), "no earlier node gives its input 'inner.w'"),
        (lambda f: f.node("Add", "mixed", "down", "stem"), "different sites"),
        (lambda f: f.node("SparsePool", "pool", "down"), r"\(SparsePool\): this operator is not supported"),
        (lambda f: f.node("Softmax", "soft", "down"), "not supported on sparse features"),
        (lambda f: f.node("Relu", "0", "down"), "two values have the name '0'"),
        (lambda f: f.node("Relu", "indices", "down"), "a value named 'indices'"),
        (lambda f: f.nodes.pop("map"), "no node gives its output 'map'"),
        (lambda f: setattr(f, "nodes", {"map": ("Relu", ["0"], {})}), "has no SparseConvolution node"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, edit, message):
    edit(file := File())
    with pytest.raises(ValueError, match=message):
        file.converted(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]


def test_other_files_are_refused_and_none_is_harmed(tmp_path):
    source, path, other = File().save(tmp_path / "in.onnx"), tmp_path / "out.onnx", tmp_path / "other.json"
    convert(source, path)
    whole, converted = source.read_bytes(), path.read_bytes()
    for content, message in [
        (b"", "is empty"),
        (whole[:999], "cut short"),
        (whole.replace(b"Relu", b"R\xfflu"), "operator is not supported"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (converted, "already has lanewise's operators"),
    ]:
        other.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            convert(other, path)
    with pytest.raises(ValueError, match="is the source"):
        convert(source, source)
    with pytest.raises(FileNotFoundError, match=r"nowhere/out\.onnx"):
        convert(source, tmp_path / "nowhere" / "out.onnx")
    assert (source.read_bytes(), path.read_bytes(), len(list(tmp_path.iterdir()))) == (whole, converted, 3)


def test_it_says_that_it_needs_onnx(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        convert("in.onnx", "out.onnx")
