import gc


def pytest_collection_finish():
    """Imports, PyTorch's above all, leave a million objects that each full collection would walk."""
    gc.freeze()
