"""Opens models in ONNX Runtime, and holds them to stored results. It needs neither PyTorch nor onnx."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

import lanewise.onnx


def open_session(model, **settings):
    options = onnxruntime.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    # Idle threads would spin while PyTorch and NumPy need the cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.register_custom_ops_library(lanewise.onnx.library_path())
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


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
    for name in sys.argv[1:]:
        replay(Path(name))
