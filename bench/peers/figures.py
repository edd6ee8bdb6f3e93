"""A line of the table, and the two comparisons that most lines come from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

import lanewise

from . import native
from .timing import Side, agree, medians


@dataclass
class Figure:
    work: str
    measure: str
    value: float | None  # None: unmeasured, and `note` says why
    unit: str = "x"
    at_least: float | None = None
    at_most: float | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    peer: str | None = None  # the fastest, if `value` is a speed-up over it
    note: str = ""

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "unmeasured"
        if self.at_least is not None:
            return "met" if self.value >= self.at_least else "missed"
        if self.at_most is not None:
            return "met" if self.value <= self.at_most else "missed"
        return "reported"


def speed_up(work: str, seconds: dict[str, float], target: float | None) -> Figure:
    """Of the side "lanewise" over the fastest of the others."""
    peer = min(seconds.keys() - {"lanewise"}, key=seconds.__getitem__, default=None)
    if peer is None:
        return Figure(work, "speed-up", None, at_least=target, note="no peer is installed")
    value = seconds[peer] / seconds["lanewise"]
    return Figure(work, f"speed-up over {peer}", value, at_least=target, seconds=seconds, peer=peer)


def over_fp32(work: str, narrow: Side, wide: Side, targets: Mapping[str, float] | None = None) -> Figure:
    """`targets` are by multiplier."""
    seconds, multiplier = medians({"int8": narrow, "fp32": wide}), lanewise.info()["multipliers"]["int8"]
    value, target = seconds["fp32"] / seconds["int8"], (targets or {}).get(multiplier)
    return Figure(work, "int8's speed-up over fp32", value, at_least=target, seconds=seconds, note=f"by `{multiplier}`")


def tenfold(work: str, usual: Callable[[], Any], larger: Callable[[], Any]) -> Figure:
    seconds = medians({"tenfold": larger, "usual": usual})
    value = seconds["tenfold"] / seconds["usual"] / 10
    return Figure(f"{work}, ten times the size", "time per item", value, at_most=2, seconds=seconds)


@cache
def _noise(shape: torch.Size) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def gradients(function: Callable[..., Tensor], *inputs: Tensor) -> Callable[[], Any]:
    """Runs the forward pass, and returns the backward one."""
    inputs = tuple(each.detach().requires_grad_(each.is_floating_point()) for each in inputs)
    out = function(*inputs)
    grad_out = _noise(out.shape)
    return partial(
        torch.autograd.grad, out, [each for each in inputs if each.requires_grad], grad_out, retain_graph=True
    )


def against_peers(
    work: str,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    target: float | None,
    tolerance: float = 1e-4,
) -> Figure:
    expected = ours()
    for name, peer in peers.items():
        agree(f"{work}: {name}", expected, peer(), tolerance)
    del expected
    return speed_up(work, medians({"lanewise": ours, **peers}), target)


def against_limit(work: str, job: native.Job, limit: str, target: float | None) -> Figure:
    """`limit` is "copy", "read" or "fill"."""
    seconds = medians({"lanewise": job.run(), limit: getattr(job, limit)()})
    note = f"{limit} at {job.c.rate_bytes / seconds[limit] / 1e9:.0f} GB/s"
    value = seconds["lanewise"] / seconds[limit]
    return Figure(work, f"time over a {limit}", value, at_most=target, seconds=seconds, note=note)


def against_peak(work: str, job: native.Job, target: float | None, isa: str | None = None) -> Figure:
    seconds = medians({"lanewise": job.run(isa), "peak": native.peak(isa)})
    rate, limit = job.c.flops / seconds["lanewise"], native.peak_flops(isa) / seconds["peak"]
    note = f"{rate / 1e9:.0f} of {limit / 1e9:.0f} GFLOP/s"
    own = {"lanewise": seconds["lanewise"]}
    return Figure(work, "share of peak", 100 * rate / limit, "%", at_least=target, seconds=own, note=note)
