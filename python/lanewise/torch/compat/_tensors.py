"""The habits of CUDA extensions, which see a tensor as its memory, with the checks that they lack."""

import torch
from torch import Tensor

from ..._checks import Checks
from .._bridge import check


def rows_of(name: str, tensor: Tensor, rows: int, columns: int) -> Tensor:
    """The first elements as float32 rows, whatever the tensor's own shape is."""
    check("lanewise", any_type=True, **{name: tensor})
    if tensor.numel() < rows * columns:
        raise ValueError(f"{name} has shape {list(tensor.shape)}, but must hold {rows} rows of {columns}")
    return tensor.detach().reshape(-1)[: rows * columns].view(rows, columns).float()


def fill(name: str, out: Tensor, values: Tensor) -> None:
    if out.numel() != values.numel():
        raise ValueError(f"{name} has shape {list(out.shape)}, but the result is {list(values.shape)}")
    out.detach().view(values.shape).copy_(values.detach())


def check_shape(name: str, tensor: Tensor, *shape: int | str) -> None:
    """An axis that is given by its name may have any size."""
    Checks("lanewise").shaped(name, tensor, shape)  # type: ignore[arg-type]


def check_indices(name: str, indices: Tensor, count: int | Tensor, least: int = 0) -> None:
    if indices.is_floating_point():
        raise TypeError(f"{name} is {indices.dtype}, but must hold integers")
    outside = (indices < least) | (indices >= count)
    if outside.any():
        place = tuple(outside.nonzero()[0].tolist())
        rows = torch.as_tensor(count).expand_as(indices)[place]
        raise ValueError(f"{name}{list(place)} is {int(indices[place])}, but there are {int(rows)} rows")


def ranks(groups: Tensor) -> Tensor:
    """Each element's place in its run of equal ones. They ascend."""
    return torch.arange(len(groups)) - torch.searchsorted(groups.contiguous(), groups.contiguous())
