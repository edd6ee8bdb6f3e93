"""Trains a small sparse U-Net to tell floor from wall, with DistributedDataParallel over gloo.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 train_ddp.py

For several machines, add torchrun's --nnodes and --node-rank, and give the first one's address.
"""

import argparse
from collections.abc import Sequence

import torch
from torch import Tensor, distributed, nn

from lanewise.torch import spconv

SIDE = 24


class Segmenter(nn.Module):
    """A logit for each voxel. Unlike batch norm, layer norm ignores how scenes are spread over processes."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = spconv.SparseSequential()
        for conv in (
            spconv.SubMConv3d(1, 16, 3),
            spconv.SparseConv3d(16, 32, 3, 2, 1, indice_key="down"),
            spconv.SubMConv3d(32, 32, 3),
            spconv.SparseInverseConv3d(32, 16, 3, indice_key="down"),
        ):
            self.layers.add(spconv.SparseSequential(conv, nn.LayerNorm(conv.out_channels), nn.ReLU()))
        self.layers.add(nn.Linear(16, 1))

    def forward(self, indices: Tensor, batch_size: int) -> Tensor:
        x = spconv.SparseConvTensor(torch.ones(len(indices), 1), indices, [SIDE] * 3, batch_size)
        logits: Tensor = self.layers(x).features[:, 0]
        return logits


def scenes(seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The indices of a batch of floors and walls with holes in them, and 1 for each voxel of a wall."""
    grid = torch.zeros(len(seeds), SIDE, SIDE, SIDE)
    for scene, seed in zip(grid, seeds, strict=True):
        generator = torch.Generator().manual_seed(seed)
        floor, wall = torch.randint(SIDE, (2,), generator=generator).tolist()
        scene[floor], scene[:, wall] = 1, 2
        scene *= torch.rand(scene.shape, generator=generator) < 0.7
    return grid.nonzero(), grid[grid > 0] - 1


def train(model: nn.Module, steps: int, ranks: Sequence[int], world_size: int) -> list[float]:
    """Each step takes one scene for each of `ranks`. Returns the losses."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    losses = []
    for step in range(steps):
        indices, labels = scenes([step * world_size + rank for rank in ranks])
        total = nn.functional.binary_cross_entropy_with_logits(model(indices, len(ranks)), labels, reduction="sum")
        # DDP averages over processes, so the divisor must not depend on a scene's number of voxels.
        loss = total / (len(ranks) * SIDE**2)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--save", metavar="FILE.pt", help="where to write the state dict")
    args = parser.parse_args()
    if args.steps < 1 or not distributed.is_torchelastic_launched():
        parser.error("run this under torchrun, for at least one step")

    distributed.init_process_group("gloo")
    rank = distributed.get_rank()
    torch.manual_seed(0)
    model = Segmenter()
    losses = train(nn.parallel.DistributedDataParallel(model), args.steps, [rank], distributed.get_world_size())
    if rank == 0:
        print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f} in {args.steps} steps")
        if args.save:
            torch.save(model.state_dict(), args.save)
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
