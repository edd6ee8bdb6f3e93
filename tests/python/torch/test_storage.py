"""Tensors stay PyTorch's own: resizable, and free to be sharded."""

import multiprocessing

import pytest
import torch
from numpy_cases import as_tuple, having, make
from spconv_cases import UNet, voxels
from torch import distributed
from torch.testing import assert_close
from torch_cases import call, tensors

import lanewise.torch as lt

try:
    from torch.distributed.fsdp import fully_shard
except ImportError:
    fully_shard = None


@pytest.mark.parametrize("name", having("torch"))
def test_inputs_and_results_can_be_resized(name):
    case = make(name)
    inputs = tensors(case)
    for tensor in (*as_tuple(call(case, **inputs)), *inputs.values()):
        assert tensor.resize_(tensor.numel() + 1000).shape == (tensor.numel(),)


def test_a_freed_storage_is_refused():
    x = torch.ones(3)
    x.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match=r"x has shape \[3\], but its storage has been freed"):
        lt.ger(x, torch.ones(2))


def step(model, scans):
    (sum(model(*voxels(100, seed=seed)).square().mean() for seed in scans) / len(scans)).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()


def train_a_shard(rank, store, expected):
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    model, mesh = UNet().eval(), distributed.init_device_mesh("cpu", (2,))
    for module in model.layers[0], model.layers[4], model:
        fully_shard(module, mesh=mesh)
    for _ in range(2):
        step(model, [rank])
    assert_close([each.full_tensor() for each in model.parameters()], expected)


@pytest.mark.skipif(fully_shard is None, reason="FSDP runs on a CPU from PyTorch 2.6")
def test_two_sharded_processes_equal_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    model = UNet().eval()
    for _ in range(2):
        step(model, [0, 1])
    arguments = tmp_path / "store", list(model.parameters())
    ranks = [multiprocessing.get_context("fork").Process(target=train_a_shard, args=(i, *arguments)) for i in (0, 1)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(120)
        rank.terminate()
    assert [rank.exitcode for rank in ranks] == [0, 0]
