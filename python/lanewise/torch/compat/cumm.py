"""`cumm.tensorview`, as far as the users of spconv need it: for its voxelizers, and for `act_type`."""

from types import SimpleNamespace

from ..._arrays import Array
from ..spconv.core import Activation

__all__ = ["Activation", "Tensor", "from_numpy", "gemm"]

gemm = SimpleNamespace(Activation=Activation)


class Tensor:
    def __init__(self, array: Array) -> None:
        self._array = array
        self.shape: list[int] = list(array.shape)

    def dim(self, axis: int) -> int:
        return self.shape[axis]

    def cpu(self) -> "Tensor":
        return self

    def clone(self) -> "Tensor":
        return Tensor(self.numpy())

    def numpy(self) -> Array:
        return self._array.copy()

    def numpy_view(self) -> Array:
        return self._array


from_numpy = Tensor
