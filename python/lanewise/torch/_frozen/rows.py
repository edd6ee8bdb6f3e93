"""Rows of features whose last steps are still open, so that a convolution's epilogue can take them.

So is their type. An int8 layer writes int8 if the next to ask is an int8 layer, in the steps that it asks for.
Those may be too coarse or too few for another reader, so one that wants float32 has the layer run again.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._derivatives import total
from ..spconv._fusion import apply_epilogue


class Kernel(NamedTuple):
    """A weight as the operators take it. One in int8 has a scale for each output, and the step of its input."""

    weight: Tensor
    scale: Tensor | None = None
    step: float = 0


@dataclass(eq=False)
class _Results:
    values: Tensor | None = None
    int8: Tensor | None = None
    step: float = 0
    # An int8 layer has read these rows alone, and not only in a concatenation, so the step fits their own range.
    is_fitted: bool = False

    def widened(self) -> Tensor | None:
        return self.int8.float() * self.step if self.values is None and self.int8 is not None else self.values


@dataclass(frozen=True, eq=False)
class Rows:
    """`relu(sums * scale + bias + residual)`, as [rows, channels]. Nothing may write to a tensor that it holds."""

    finish: Callable[..., Tensor]  # of those four
    # Of the rows and a step: the same in int8, or None if that can't be had directly.
    narrow: Callable[["Rows", float], Tensor | None] = lambda _rows, _step: None
    scale: Tensor | None = None
    bias: Tensor | None = None
    residual: _Results | None = None
    relu: bool = False
    known: _Results = field(default_factory=_Results, init=False)

    @classmethod
    def of(cls, values: Tensor) -> "Rows":
        return cls(lambda *epilogue: apply_epilogue(values, *epilogue))

    @classmethod
    def moved(cls, move: Callable[..., Tensor], *sources: "Rows") -> "Rows":
        """A function that only copies values, or adds zeros, and so serves either type."""

        def narrow(rows: Rows, step: float) -> Tensor | None:
            is_bare = rows.scale is None and rows.bias is None and rows.residual is None and not rows.relu
            return move(*(each.quantized(step) for each in sources)) if is_bare else None

        return cls(lambda *epilogue: apply_epilogue(move(*(each.values for each in sources)), *epilogue), narrow)

    def convolved(self, conv: Callable[..., Tensor], kernel: Kernel, bias: Tensor | None) -> "Rows":
        """`conv` takes the features, the weight, and the epilogue of operators.py."""
        features = self.quantized(kernel.step) if kernel.step else self.values
        self.known.is_fitted |= kernel.step > 0

        def finish(*epilogue: Any) -> Tensor:
            return conv(features, kernel.weight, *epilogue, 1.0, False)

        def narrow(rows: Rows, step: float) -> Tensor | None:
            residual = rows.residual or _Results()
            if rows.residual and residual.int8 is None:
                return None
            scale, bias = (None if each is None else each / step for each in (rows.scale, rows.bias))
            return conv(features, kernel.weight, scale, bias, residual.int8, rows.relu, residual.step / step, True)

        if kernel.scale is None:
            return Rows(finish, bias=bias)
        return Rows(finish, narrow, kernel.scale * kernel.step, bias)

    @property
    def _is_done(self) -> bool:
        return self.known.values is not None or self.known.int8 is not None

    @property
    def values(self) -> Tensor:
        if self.known.values is None:
            self.known.values = self.finish(self.scale, self.bias, self.residual and self.residual.widened(), self.relu)
        return self.known.values

    def quantized(self, step: float) -> Tensor:
        known = self.known
        if known.int8 is not None and known.step == step:
            return known.int8
        # What one reader had rounded to coarse steps can't serve another that wants finer ones.
        is_finer = step < known.step
        int8 = self.narrow(self, step) if is_finer or not self._is_done else None
        if int8 is None:
            values = known.widened()
            int8 = (
                ((self.values if values is None else values) / step)
                .nan_to_num_()
                .round_()
                .clamp_(-128, 127)
                .to(torch.int8)
            )
        if is_finer or known.int8 is None:
            known.int8, known.step = int8, step
        return int8

    def _open(self, is_late: bool) -> "Rows":
        """These rows, or if it is too late for a step, a new epilogue on their values."""
        return Rows.of(self.values) if is_late or self._is_done else self

    def picked(self, rows: Tensor) -> "Rows":
        return Rows.moved(lambda values: values.index_select(0, rows), self)

    def after_zeros(self) -> "Rows":
        return Rows.moved(lambda values: torch.cat([values.new_zeros(1, values.shape[1]), values]), self)

    def scaled(self, scale: Tensor | None, shift: Tensor | None) -> "Rows":
        rows = self._open(self.relu or self.residual is not None)
        if scale is not None:
            bias = None if rows.bias is None else rows.bias * scale
            rows = replace(rows, scale=scale if rows.scale is None else rows.scale * scale, bias=bias)
        return replace(rows, bias=total(rows.bias, shift))

    def plus(self, other: "Rows") -> "Rows":
        if (self.relu or self._is_done) and not (other.relu or other._is_done):
            self, other = other, self
        residual = other.known if other.known.is_fitted else _Results(other.values)
        return replace(self._open(self.relu or self.residual is not None), residual=residual)

    def rectified(self) -> "Rows":
        return replace(self._open(False), relu=True)
