"""Runs the files that test_export.py left in LANEWISE_EXPORTS, where there is no PyTorch and no onnx.

It needs no pytest either: `python exported.py`.
"""

import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime

import lanewise.onnx


def open_session(path, optimized=""):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(optimized)
    # Idle threads would spin while PyTorch and NumPy need the cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.register_custom_ops_library(lanewise.onnx.library_path())
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def replay(path):
    """Each NAME.N.npz beside NAME.onnx holds `tolerance`, and inputs and PyTorch's outputs under the file's names."""
    session = open_session(path)
    cases = sorted(path.parent.glob(f"{path.stem}.*.npz"))
    assert cases
    for case in cases:
        with np.load(case) as arrays:
            results = session.run(None, {item.name: arrays[item.name] for item in session.get_inputs()})
            for item, result in zip(session.get_outputs(), results, strict=True):
                expected, where = arrays[item.name], f"{item.name} of {case.name}"
                assert (result.shape, result.dtype) == (expected.shape, expected.dtype), where
                # Relative to the largest value, so that a model whose outputs are small is held as tightly.
                bound = arrays["tolerance"] * np.abs(expected).max(initial=0)
                assert np.abs(result - expected).max(initial=0) <= bound, where


if __name__ == "__main__":
    paths = sorted(Path(os.environ["LANEWISE_EXPORTS"]).glob("*.onnx"))
    assert paths
    for path in paths:
        print(f"{path.name} on ONNX Runtime {onnxruntime.__version__}")
        replay(path)
    assert "torch" not in sys.modules
    print(f"{len(paths)} passed, 0 failed")
