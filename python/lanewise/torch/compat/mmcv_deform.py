"""mmcv's deformable convolution, which CenterPoint's heads may use and mmcv-lite lacks.

An offset is [batch, (deformable groups, *kernel, y and x), *output size].
"""

from typing import Any

import torch
from torch import Tensor

from .._gather import gather_sum
from ._tensors import fill


def _taps(outputs: int, axis: str, layer: dict[str, int]) -> Tensor:
    """[kernel, outputs]: where a plain convolution reads, along "H" or "W"."""
    starts = torch.arange(outputs) * layer[f"d{axis}"] - layer[f"pad{axis}"]
    return starts + torch.arange(layer[f"k{axis}"])[:, None] * layer[f"dilation{axis}"]


def _around(at: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The two pixels around each place on an axis, and their weights. `grid_sample` would round a whole place, where
    every layer starts, to either side, and so give either side's slope."""
    at = at.where((at > -1) & (at < size), size)[..., None]
    pixels = at.detach().floor() + torch.arange(2)
    weights = 1 - (at - pixels) * torch.tensor([1, -1])
    return pixels.long().clamp(0, size - 1), weights.where((pixels >= 0) & (pixels < size), 0)


def _convolve(input: Tensor, offset: Tensor, weight: Tensor, out_size: torch.Size, layer: dict[str, int]) -> Tensor:
    batch, channels, height, width = input.shape
    kernel, groups, parts = weight.shape[2:], layer["group"], layer["deformable_group"]
    if offset.shape != (wanted := (batch, parts * kernel.numel() * 2, *out_size)):
        raise ValueError(f"offset has shape {list(offset.shape)}, but must be {list(wanted)}")
    if channels != weight.shape[1] * groups or channels % parts:
        raise ValueError(f"input has {channels} channels, which do not fit the weight's and the groups")

    # Each deformable group of each item is an image, sampled at [*kernel, *output size] places.
    pixels = input.float().reshape(batch * parts, channels // parts, height * width).transpose(1, 2).flatten(0, 1)
    dy, dx = offset.float().reshape(batch * parts, *kernel, 2, *out_size).unbind(3)
    ys, y_weights = _around(dy + _taps(out_size[0], "H", layer)[:, None, :, None], height)
    xs, x_weights = _around(dx + _taps(out_size[1], "W", layer)[:, None], width)
    ys = ys + torch.arange(batch * parts).view(-1, 1, 1, 1, 1, 1) * height
    rows = (ys[..., None] * width + xs[..., None, :]).flatten()
    weights = (y_weights[..., None] * x_weights[..., None, :]).flatten()
    samples = gather_sum(pixels, rows, weights=weights, ptr=torch.arange(0, len(rows) + 1, 4))
    columns = samples.view(batch * parts, -1, channels // parts).transpose(1, 2)
    filters: Tensor = weight.float().flatten(1).unflatten(0, (groups, -1))
    return (filters @ columns.reshape(batch, groups, -1, out_size.numel())).view(batch, -1, *out_size)


def deform_conv_forward(
    input: Tensor, weight: Tensor, offset: Tensor, output: Tensor, *_buffers: Tensor, **layer: int
) -> None:
    fill("output", output, _convolve(input, offset, weight, output.shape[2:], layer))


@torch.enable_grad()
def deform_conv_backward_input(
    input: Tensor,
    offset: Tensor,
    grad: Tensor,
    grad_input: Tensor,
    grad_offset: Tensor,
    weight: Tensor,
    *_buffers: Tensor,
    **layer: int,
) -> None:
    input, offset = input.detach().requires_grad_(), offset.detach().requires_grad_()
    out = _convolve(input, offset, weight.detach(), grad.shape[2:], layer)
    to_input, to_offset = torch.autograd.grad(out, (input, offset), grad)
    grad_input += to_input
    grad_offset.copy_(to_offset)


@torch.enable_grad()
def deform_conv_backward_parameters(
    input: Tensor, offset: Tensor, grad: Tensor, grad_weight: Tensor, *_buffers: Tensor, scale: float, **layer: int
) -> None:
    weight = torch.zeros_like(grad_weight, requires_grad=True)
    out = _convolve(input.detach(), offset.detach(), weight, grad.shape[2:], layer)
    grad_weight += scale * torch.autograd.grad(out, weight, grad)[0]


ENTRY_POINTS: dict[str, Any] = {
    each.__name__: each for each in (deform_conv_forward, deform_conv_backward_input, deform_conv_backward_parameters)
}
