"""Rows of features whose last steps are still open, so that a convolution's epilogue can take them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from ..spconv._fusion import apply_epilogue


@dataclass(frozen=True, eq=False)
class Rows:
    """`relu(sums * scale + bias + residual)`, as [rows, channels]. Nothing may write to a tensor that it holds."""

    finish: Callable[..., Tensor]  # of the other four
    scale: Tensor | None = None
    bias: Tensor | None = None
    residual: Tensor | None = None
    relu: bool = False

    @classmethod
    def of(cls, values: Tensor) -> "Rows":
        return cls.later(lambda: values)

    @classmethod
    def later(cls, values: Callable[[], Tensor]) -> "Rows":
        return cls(lambda *epilogue: apply_epilogue(values(), *epilogue))

    @property
    def values(self) -> Tensor:
        # Before Python 3.12, a `cached_property` has one lock for all threads and instances.
        known: dict[str, Tensor] = vars(self)
        if "values" not in known:
            known["values"] = self.finish(self.scale, self.bias, self.residual, self.relu)
        return known["values"]

    def _open(self, is_late: bool) -> "Rows":
        """These rows, or if it is too late for a step, a new epilogue on their values."""
        return Rows.of(self.values) if is_late or "values" in vars(self) else self

    def picked(self, rows: Tensor) -> "Rows":
        return Rows.later(lambda: self.values.index_select(0, rows))

    def scaled(self, scale: Tensor, shift: Tensor) -> "Rows":
        rows = self._open(self.relu or self.residual is not None)
        bias = shift if rows.bias is None else rows.bias * scale + shift
        return replace(rows, scale=scale if rows.scale is None else rows.scale * scale, bias=bias)

    def plus(self, other: "Rows") -> "Rows":
        if self.relu and not other.relu:
            self, other = other, self
        residual = other.values
        return replace(self._open(self.relu or self.residual is not None), residual=residual)

    def rectified(self) -> "Rows":
        return replace(self._open(False), relu=True)
