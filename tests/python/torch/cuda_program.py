"""A program written for a GPU, which knows nothing of lanewise. test_launcher.py runs it, as patches never come off."""

import importlib
import io
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import torch
from fork.ops import iou3d_nms_cuda
from torch import distributed, nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader


def overlap(_batch=None):
    boxes = torch.tensor([[0.0, 0, 0, 3, 1, 1, 0], [1, 0, 0, 3, 1, 1, 0]], device="cuda")
    out = torch.cuda.FloatTensor(1, 1).zero_()
    iou3d_nms_cuda.boxes_iou_bev_gpu(boxes[:1].cuda(), boxes[1:].to("cuda:0"), out)
    return out.item()


class Doubling(nn.Module):
    def forward(self, x):
        return x.cuda() * torch.ones(2, device="cuda") + x.to("cuda")


def within(context):
    with context:
        return torch.ones(2) * torch.ones(2, device="cuda")


def names_of_cuda():
    x, norm = torch.ones(2), lambda **options: nn.LayerNorm(2, **options)
    for ones in (
        x.cuda(0, non_blocking=True),
        x.to(0),
        x.to(device="cuda:1"),
        x.half().to(torch.device("cuda", torch.cuda.current_device()), torch.float32),
        x.long().type("torch.cuda.FloatTensor"),
        x.long().type(torch.cuda.FloatTensor),
        x.new_ones(2, device="cuda"),
        x.pin_memory(),
        torch.ones(2, pin_memory=True),
        torch.as_tensor([1.0, 1], device=0),
        torch.cuda.FloatTensor([1, 1]),
        norm().cuda().weight,
        norm().to("cuda").weight,
        norm().to(0).weight,
        norm(device="cuda").weight,
        nn.DataParallel(Doubling(), device_ids=[0])(x) / 2,
        *map(within, [torch.device("cuda"), torch.cuda.device(0), torch.cuda.device(x.device), torch.autocast("cuda")]),
    ):
        assert_close(ones, x)
    assert x.to("meta").is_meta
    assert isinstance(x, torch.cuda.FloatTensor) and torch.cuda.FloatTensor is not torch.FloatTensor
    assert_close(torch.tensor([0, 2, 2]).cuda().histc(3, 0, 2), torch.tensor([1, 0, 2]))
    assert (torch.cuda.is_available(), torch.cuda.device_count()) == (False, 1)
    assert pickle.loads(pickle.dumps(torch.cuda.FloatTensor)) is torch.cuda.FloatTensor
    # Programs log these for each device that is counted.
    free, total = torch.cuda.mem_get_info(0)
    assert 0 < free < total == torch.cuda.get_device_properties(0).total_memory
    assert torch.cuda.get_device_capability(0) == (0, 0)

    torch.cuda.set_device(0)
    torch.cuda.manual_seed_all(0)
    torch.cuda.empty_cache()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    torch.cuda.synchronize()
    end.record()
    assert start.elapsed_time(end) > 0


def checkpoints():
    for is_zip in True, False:
        file = io.BytesIO()
        with mock.patch("torch.serialization.location_tag", return_value="cuda:3"):
            torch.save(torch.arange(3), file, _use_new_zipfile_serialization=is_zip)
        assert b"cuda:3" in file.getvalue()
        for place in None, "cuda", torch.device("cuda:0"), lambda storage, _: storage.cuda(0):
            file.seek(0)
            assert_close(torch.load(file, map_location=place, weights_only=True), torch.arange(3))


def training():
    """A checkpointed block runs again in the backward pass."""
    x = torch.ones(2, requires_grad=True)
    optimizer, scaler = torch.optim.SGD([x], lr=1), torch.cuda.amp.GradScaler()
    scaler.scale(sum(checkpoint(Doubling(), x, use_reentrant=each).sum() for each in (True, False))).backward()
    scaler.step(optimizer)
    assert x.tolist() == [-3, -3]


def tracing():
    x = torch.arange(2.0)
    assert_close(torch.compile(Doubling(), backend="aot_eager", fullgraph=True)(x), 2 * x)
    assert_close(torch.export.export(Doubling(), (x,)).module()(x), 2 * x)


@torch.no_grad()
def transformers():
    """Only their fast path takes nested tensors, and zeroes padded rows."""
    layer, x = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval(), torch.randn(2, 3, 4)
    out = nn.TransformerEncoder(layer, 1).eval()(x, src_key_padding_mask=torch.tensor([[0, 0, 0], [0, 0, 1]]) > 0)
    assert not out[1, 2].any()
    assert_close(layer(torch.nested.nested_tensor([x[0], x[1, :2]])).to_padded_tensor(0), out)
    assert_close(torch.compile(layer, backend="eager", fullgraph=True)(x), layer(x))
    assert_close(torch.jit.script(layer)(x), layer(x))


def workers():
    with ThreadPoolExecutor() as threads:
        assert threads.submit(overlap).result() == 0.5
    # A new interpreter then finds its packages only through the `sys.path` that it is sent.
    del os.environ["PYTHONPATH"]
    for method in "fork", "spawn":
        loader = DataLoader([0], num_workers=1, collate_fn=overlap, multiprocessing_context=method, pin_memory=True)
        assert list(loader) == [0.5]


def packages():
    """This mmcv has no compiled module, like mmcv-lite."""
    import spconv.pytorch
    from mmcv import _ext

    assert spconv.pytorch.SubMConv3d(1, 2, 3).cuda().weight.is_cpu
    assert _ext.nms(torch.tensor([[0.0, 0, 1, 1]] * 2), torch.arange(2.0), iou_threshold=0.5, offset=0).tolist() == [1]


def unbuilt_openpcdet():
    from pcdet import version
    from pcdet.models.backbones_3d.vfe.dynamic_mean_vfe import torch_scatter

    shared, name = importlib.import_module("SharedArray"), f"lanewise-test-{os.getpid()}"
    shared.create(f"shm://{name}", (2,), dtype="int32")[...] = 3, 4
    assert os.path.exists(f"/dev/shm/{name}")
    values = shared.attach(f"shm://{name}").tolist()
    shared.delete(f"shm://{name}")
    assert (values, os.path.exists(f"/dev/shm/{name}"), version.__version__) == ([3, 4], False, "unbuilt")

    x, index = torch.tensor([[-3.0], [5], [-1]], requires_grad=True), torch.tensor([2, 0, 2])
    for out, want, grad in [
        (torch_scatter.scatter_mean(x, index, dim=0), [5, 0, -2], [0.5, 1, 0.5]),
        (torch_scatter.scatter_max(x, index, dim=0)[0], [5, 0, -1], [0, 1, 1]),
    ]:
        assert (out[:, 0].tolist(), torch.autograd.grad(out.sum(), x)[0][:, 0].tolist()) == (want, grad)


def one_of_two():
    rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(rank % torch.cuda.device_count())
    distributed.init_process_group("nccl")
    model = nn.parallel.DistributedDataParallel(nn.Linear(1, 1).cuda(), device_ids=[rank], output_device=rank)
    model(torch.tensor([overlap() + rank], device=rank)).backward()
    os.write(1, f"rank {rank} of {torch.cuda.device_count()}: {model.module.weight.grad.item()}\n".encode())
    distributed.destroy_process_group()


if __name__ == "__main__":
    for step in sys.argv[1:]:
        if step.isdigit():
            sys.exit(int(step))
        globals()[step]()
