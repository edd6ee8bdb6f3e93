"""The C cases and limits of bridge.h. Peers read their inputs out of these jobs, so both sides get the same."""

import math
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

import cffi
import numpy as np
import torch
from torch import Tensor

import lanewise

from .timing import Loop

BUILD = Path(os.environ["LANEWISE_BUILD_DIR"]) / "bench"
DTYPES = ("fp32", "fp16", "bf16")

ffi = cffi.FFI()
# cffi takes declarations only.
ffi.cdef(re.sub(r"^static inline .*?^}", "", (BUILD / "bridge.i").read_text(), flags=re.M | re.S))
bridge: Any = ffi.dlopen(str(BUILD / "libbridge.so"))


def text(pointer: Any) -> str:
    return ffi.string(pointer).decode()


def view(pointer: Any, *shape: int, dtype: type = np.float32) -> Tensor:
    """C memory, which lives as long as the process."""
    memory = ffi.buffer(pointer, math.prod(shape) * np.dtype(dtype).itemsize)
    return torch.from_numpy(np.frombuffer(memory, dtype).reshape(shape))


@cache
def context(isa: str | None = None, threads: int = 1) -> Any:
    return bridge.create_context(getattr(bridge, f"LW_ISA_{(isa or lanewise.info()['isa']).upper()}"), threads)


def peak(isa: str | None = None, threads: int = 1) -> Loop:
    return Loop(lambda calls: bridge.limit_peak(context(isa, threads), calls))


def peak_flops(isa: str | None = None) -> int:
    """In one call of `peak(isa)`."""
    return bridge.limit_peak(context(isa), 0)


def copy(size: int) -> Loop:
    source, out = (ffi.from_buffer(torch.ones(size, dtype=torch.uint8).numpy()) for _ in range(2))
    return Loop(lambda calls: bridge.bridge_copy(out, source, size, calls))


class Job:
    """A C call with its arguments built and its outputs allocated."""

    def __init__(self, name: str, pointer: Any) -> None:
        self.name, self.c = name, pointer

    @property
    def args(self) -> Any:
        return ffi.cast(f"lw_{self.name.split('/')[0]}_args *", self.c.args)

    def workspace_bytes(self) -> int:
        return bridge.bridge_workspace_bytes(self.c, context())

    def run(self, isa: str | None = None, threads: int = 1) -> Loop:
        where = context(isa, threads)
        return Loop(lambda calls: bridge.bridge_run(self.c, where, calls))

    def plain(self) -> Loop:
        return Loop(lambda calls: bridge.bridge_plain(self.c, calls))

    def sger(self, address: int) -> Loop:
        function = ffi.cast("blas_sger *", address)
        return Loop(lambda calls: bridge.bridge_sger(self.c, function, calls))

    def read(self) -> Loop:
        return Loop(lambda calls: bridge.bridge_read(self.c, calls))

    def copy(self) -> Loop:
        return Loop(lambda calls: bridge.bridge_copy(self.c.output, self.c.input, self.c.input_bytes, calls))

    def fill(self) -> Loop:
        return Loop(lambda calls: bridge.bridge_fill(self.c.output, self.c.output_bytes, calls))

    def result(self, loop: Loop) -> Tensor:
        """The flat fp32 output of one call. It starts as NaN, so that a call that writes nothing is caught."""
        in_place = self.name.startswith("ger/")
        out = view(self.c.input if in_place else self.c.output, self.c.output_bytes // 4)
        out.fill_(0 if in_place else torch.nan)
        loop.repeat(1)
        return out.clone()


@cache
def job(name: str, dtype: str = "fp32") -> Job:
    return Job(name, bridge.bridge_job(name.encode(), DTYPES.index(dtype)))


def encoder_working_bytes(work: Job, model: Any, scan: Any) -> int:
    """What the C encoder holds after a frame."""
    net, report = ffi.new("encoder **"), ffi.new("encoder_report *")
    bridge.require(bridge.encoder_create(context(), model, work.c.args, net))
    bridge.require(bridge.encoder_run(context(), net[0], scan.points, scan.num_points, work.c.output, report))
    bridge.encoder_destroy(net[0])
    return report.working_bytes
