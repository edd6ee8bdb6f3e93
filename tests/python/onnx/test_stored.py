"""Files from earlier versions still run."""

from pathlib import Path

import onnx
from graphs import GRAPHS, make
from replay import replay

FILES = sorted(Path(__file__).with_name("stored").glob("*.onnx"))


def operators(nodes):
    return {node.op_type for node in nodes if node.domain == "ai.lanewise"}


def test_stored_models_use_every_operator_and_give_their_stored_results():
    used = operators(node for path in FILES for node in onnx.load(path).graph.node)
    tested = operators(node for name in GRAPHS for node in make(name, 1).nodes)
    assert used == tested | {"QuantizedSparseConv", "QuantizedPaletteConv"}
    for path in FILES:
        replay(path)
