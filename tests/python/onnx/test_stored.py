"""Files from earlier versions still run."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
from graphs import GRAPHS, make
from replay import replay

import lanewise.onnx

STORED = Path(__file__).with_name("stored")
FILES = sorted(STORED.glob("*.onnx"))


def operators(nodes):
    return {node.op_type for node in nodes if node.domain == "ai.lanewise"}


def test_stored_models_use_every_operator_and_give_their_stored_results():
    used = operators(node for path in FILES for node in onnx.load(path).graph.node)
    tested = operators(node for name in GRAPHS for node in make(name, 1).nodes)
    assert used == tested | {"QuantizedSparseConv", "QuantizedPaletteConv"}
    for path in FILES:
        replay(path)


def test_the_c_example_prints_a_detectors_boxes(tmp_path):
    def printed(points):
        points.tofile(scan := tmp_path / "scan.bin")
        program = Path(os.environ["LANEWISE_BUILD_DIR"], "examples/onnx/detect-onnx")
        command = program, lanewise.onnx.library_path(), STORED / "detector.onnx", scan
        return subprocess.check_output(command, text=True).splitlines()[1:]

    with np.load(STORED / "detector.0.npz") as case:
        expected = np.column_stack([case["labels"], case["scores"], case["boxes"]])
        np.testing.assert_allclose(np.loadtxt(printed(case["points"])), expected, atol=1e-3)
        assert not printed(case["points"][:0])
