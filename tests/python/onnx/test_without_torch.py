"""The files that test_export.py left in LANEWISE_EXPORTS run where there is no PyTorch."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from replay import replay


# The folder tests/python/torch answers to that name too, but has no origin.
@pytest.mark.skipif(bool(getattr(find_spec("torch"), "origin", None)), reason="for an environment without PyTorch")
def test_exported_models():
    paths = sorted(Path(os.environ["LANEWISE_EXPORTS"]).glob("*.onnx"))
    assert paths
    for path in paths:
        replay(path)
