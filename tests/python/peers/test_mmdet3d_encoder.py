"""mmdetection3d's SparseEncoder, unmodified, on spconv and on lanewise. Each runs in a process of its own."""

import multiprocessing
import subprocess
import sys
from contextlib import nullcontext

import torch
from profiled import operators_run
from torch.testing import assert_close

CENTERPOINT = {
    "block_type": "basicblock",
    "encoder_channels": ((16, 16, 32), (32, 32, 64), (64, 64, 128), (128, 128)),
    "encoder_paddings": ((0, 0, 1), (0, 0, 1), (0, 0, (0, 1, 1)), (0, 0)),
}


def run(backend, folder):
    if backend == "lanewise":
        import lanewise.torch

        lanewise.torch.patch("spconv", "mmcv")
    else:
        import spconv.pytorch

        # Its backward pass asks for a CUDA stream that it never uses.
        spconv.pytorch.ops.get_current_stream = lambda: 0
        torch.set_num_threads(1)  # its gradients move by 5% between one thread and two
    from mmdet3d.models.middle_encoders import SparseEncoder

    results = {}
    for name, options in (("second", {}), ("centerpoint", CENTERPOINT)):
        torch.manual_seed(0)
        indices = (torch.rand(2, 41, 24, 24) < 0.02).nonzero().int().contiguous()
        features = torch.randn(len(indices), 4, requires_grad=True)
        model = SparseEncoder(4, [41, 24, 24], **options)
        if backend == "spconv":
            torch.save(model.state_dict(), f"{folder}/{name}.pt")
        model.load_state_dict(torch.load(f"{folder}/{name}.pt"))
        with operators_run() if backend == "lanewise" else nullcontext() as calls:
            out = model(features, indices, 2)
            grads = torch.autograd.grad(out.square().sum(), [features, *model.parameters()])
        results[name] = calls, [out, model.eval()(features, indices, 2), *grads]
    assert ("lanewise" in sys.modules) == (backend == "lanewise")
    torch.save(results, f"{folder}/{backend}.pt")


def run_both(folder):
    """Imports take longer than the models, so those that know nothing of spconv come before the fork."""
    import mmcv

    mmcv.__version__ = "2.1.0"  # mmdet3d and mmdet refuse 2.2.0 by its number alone
    import mmdet.models  # noqa: F401

    for backend in ("spconv", "lanewise"):
        process = multiprocessing.get_context("fork").Process(target=run, args=(backend, folder), daemon=True)
        process.start()
        process.join(300)
        assert process.exitcode == 0, backend


def test_sparse_encoder_forward_and_backward(tmp_path):
    subprocess.run([sys.executable, __file__, tmp_path], check=True, timeout=900)
    theirs, ours = (torch.load(tmp_path / f"{backend}.pt") for backend in ("spconv", "lanewise"))
    for name, layers in (("second", 12), ("centerpoint", 21)):
        calls, values = ours[name]
        assert calls["sparse_conv"] == calls["sparse_conv_backward"] == layers
        assert calls["conv_map"] == 4 + 4
        for actual, expected in zip(values, theirs[name][1], strict=True):
            assert_close(actual, expected, rtol=0, atol=1e-3 * expected.abs().max().item())


if __name__ == "__main__":
    run_both(sys.argv[1])
