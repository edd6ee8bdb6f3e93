"""The tensor that flows through a frozen model.

It is held as rows of features, and for an image the row of each pixel. A function that has a rule works on those. Any
other gets the plain tensor, which from then on is the only form, since the function may write to it or keep a view.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeGuard

import torch
from torch import Tensor

from .._bridge import is_recorded
from .rows import Rows

Axes = tuple[int, ...]
Rule = Callable[..., Any]

# A rule takes its function's arguments, of which the first is open, and may return NotImplemented.
RULES: dict[Any, Rule] = {}


def rule(*functions: Any) -> Callable[[Rule], Rule]:
    def register(body: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, body))
        return body

    return register


@dataclass(eq=False)
class Image:
    """`rows[pixels]`, whose last axis is the channels. The views of a tensor share it."""

    rows: Rows
    pixels: Tensor | None  # int32; None: the rows themselves
    shape: tuple[Any, ...]
    layout: Axes  # the order of the axes in memory, as PyTorch would have it
    # The rows, as they were when they were concatenated from these.
    parts: tuple[Rows, list["Image"]] | None = None
    # The rows as they were made dense, and the operator that does so sooner than `expand` would.
    voxels: tuple[Rows, Callable[[], Tensor]] | None = None
    # Once the rows no longer count: what gives the tensor's memory, in the order of `layout`.
    memory: Callable[[], Tensor] | None = None

    def expand(self) -> Tensor:
        """In memory of its own, with the axes in that order."""
        if self.voxels and self.voxels[0] is self.rows:
            return self.voxels[1]()
        values, channels = self.rows.values, len(self.shape) - 1
        if self.pixels is None:
            return values.clone()
        if self.layout[-1] == channels:
            image = values.index_select(0, self.pixels.flatten()).view(self.shape)
        else:
            columns = values.T.contiguous().index_select(1, self.pixels.flatten())
            image = columns.view(self.shape[-1], *self.shape[:-1]).movedim(0, -1)
        return image.permute(self.layout).contiguous()


class Deferred(Tensor):
    """`image.permute(axes)`, in float32."""

    image: Image
    axes: Axes
    whole: Tensor | None = None

    def __new__(cls, image: Image, axes: Axes) -> "Deferred":
        # An extension's C++ gets the plain tensor once it asks for a size, and an error if it reads memory before that.
        make: Any = Tensor._make_wrapper_subclass  # type: ignore[attr-defined, unused-ignore]
        self: Deferred = make(cls, (), dtype=torch.float32, device="cpu", dispatch_sizes_strides_policy="sizes")
        torch._C._set_throw_on_mutable_data_ptr(self)
        self.image, self.axes = image, axes
        return self

    @property
    def sizes(self) -> torch.Size:
        return torch.Size([self.image.shape[axis] for axis in self.axes])

    @property
    def channel_axis(self) -> int:
        return self.axes.index(len(self.axes) - 1)

    def having(self, rows: Rows, pixels: Tensor | None = None, channels: int | None = None) -> "Deferred":
        """A new tensor. As most functions' results, it is contiguous unless this one has its channels last."""
        image, axes = self.image, self.axes
        layout = image.layout if len(axes) > 3 and image.layout == (axes[0], *axes[2:], axes[1]) else axes
        places = image.shape[:-1] if pixels is None else pixels.shape
        shape = *places, image.shape[-1] if channels is None else channels
        return Deferred(Image(rows, image.pixels if pixels is None else pixels, shape, layout), axes)

    def viewed(self, image: Image, axes: Axes) -> "Deferred":
        """Of a contiguous tensor, a view in another shape. It takes over as the one that is held as rows."""
        view, sizes = Deferred(image, axes), self.sizes
        self.image.memory = lambda: view.plain().view(sizes)
        return view

    def plain(self) -> Tensor:
        if self.whole is None:
            image = self.image
            if image.memory is None:
                memory = image.expand()
                image.memory = lambda: memory
            self.whole = image.memory().permute([image.layout.index(axis) for axis in self.axes])
            if not is_recorded(self.whole):
                with torch._C.DisableTorchFunctionSubclass(), torch._C._DisableTorchDispatch():
                    self.data = self.whole
        return self.whole

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        has_rule = func in RULES and args and (isinstance(args[0], list | tuple) or is_open(args[0]))
        result = RULES[func](*args, **kwargs or {}) if has_rule else NotImplemented
        return cls.__torch_dispatch__(func, types, args, kwargs) if result is NotImplemented else result

    @classmethod
    def __torch_dispatch__(cls, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override, unused-ignore]
        return func(*plain(args), **{name: plain(value) for name, value in (kwargs or {}).items()})


@torch.library.impl("aten::_has_compatible_shallow_copy_type", "PythonTLSSnapshot")
def _(tensor: Tensor, data: Tensor) -> Any:
    """`tensor.data = data` would copy a tensor that has no memory yet. Only this check sees a subclass before that."""
    plain(data)
    with torch._C.DisableTorchFunction():
        return torch.ops.aten._has_compatible_shallow_copy_type.default.decompose(tensor, data)


def is_open(x: object) -> TypeGuard[Deferred]:
    """Whether it is still held as rows."""
    return isinstance(x, Deferred) and x.image.memory is None


def plain(x: Any) -> Any:
    """Of any argument. A pytree would pass over a subclass of `list`."""
    if isinstance(x, list | tuple) and any(isinstance(each, Deferred | list | tuple) for each in x):
        return (list if isinstance(x, list) else tuple)(map(plain, x))
    return x.plain() if isinstance(x, Deferred) else x


def is_constant(*tensors: Tensor | None) -> bool:
    """Whether float32 on the CPU, with no derivative, is all that is asked of these."""
    # These tracers and transforms can't follow a deferred tensor.
    return not (
        torch.compiler.is_dynamo_compiling()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch.is_autocast_enabled("cpu")
    ) and all(
        x is None or (x.dtype == torch.float32 and x.is_cpu and x.layout == torch.strided and not x.requires_grad)
        for x in tensors
    )


def held(x: Any) -> Any:
    """For use later. A parameter keeps its packed form, and is loaded into new memory. Others may be written to."""
    if x is None or (is_recorded(x) and not isinstance(x, Deferred)):
        return x
    return x.detach() if isinstance(x, torch.nn.Parameter) else x.clone()


def deferred_rows(rows: Rows, count: Any, channels: int) -> Deferred:
    return Deferred(Image(rows, None, (count, channels), (0, 1)), (0, 1))


def rows_of(x: Tensor) -> Rows:
    """Of a matrix. A plain one is copied, since it may be written to before they are needed."""
    return x.image.rows if is_open(x) and x.image.pixels is None else Rows.of(plain(x).clone())


def _property(name: str, value: Callable[[Deferred], Any]) -> None:
    RULES[getattr(Tensor, name).__get__] = value


_property("shape", lambda x: x.sizes)
_property("ndim", lambda x: len(x.axes))
_property("dtype", lambda _: torch.float32)
_property("layout", lambda _: torch.strided)
_property("device", lambda _: torch.device("cpu"))
_property("is_cpu", lambda _: True)
_property("is_cuda", lambda _: False)
_property("requires_grad", lambda _: False)
RULES[Tensor.size] = lambda x, dim=None: x.sizes if dim is None else x.sizes[dim]
RULES[Tensor.dim] = lambda x: len(x.axes)
RULES[Tensor.__len__] = lambda x: x.sizes[0]
RULES[Tensor.numel] = lambda x: math.prod(x.sizes)
