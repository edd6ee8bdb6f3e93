"""The C cases and limits of bridge.h. Peers read their inputs out of these jobs, so both sides get the same."""

import ctypes
import os
from ctypes import POINTER, Structure, c_bool, c_char_p, c_float, c_int32, c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import lanewise
from lanewise import _structs
from lanewise._library import check, lib

from .timing import Loop

MAX_LAYERS = 32
DTYPES = ("fp32", "fp16", "bf16")


class _Job(Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("args", "run", "run_plain", "sizes", "input")),
        ("input_bytes", c_int64),
        ("output", c_void_p),
        ("output_bytes", c_int64),
        ("rows", c_void_p),
        *((name, c_int64) for name in ("num_rows", "row_bytes", "rate_bytes", "flops")),
    )


class Scan(Structure):
    _fields_ = (("points", c_void_p), ("num_points", c_int64), ("columns", c_int64))


class Sites(Structure):
    _fields_ = (
        ("count", c_int64),
        ("shape", c_int64 * 3),
        ("indices", c_void_p),
        ("means", c_void_p),
        ("last_batch", c_int64),
    )


class Window(Structure):
    _fields_ = (("kind", c_int32), *((name, c_int64 * 3) for name in ("kernel_size", "stride", "padding")))


class Layer(Structure):
    _fields_ = (("window", POINTER(Window)), ("channels", c_int64), ("residual", c_bool))


class Model(Structure):
    _fields_ = (
        ("voxel_size", c_float * 3),
        ("point_range", c_float * 6),
        *((name, c_int64) for name in ("max_points", "max_voxels", "columns")),
        ("layers", Layer * (MAX_LAYERS + 1)),
    )


class Parameters(Structure):
    _fields_ = tuple((name, c_void_p) for name in ("weight", "scale", "bias"))


class _Report(Structure):
    _fields_ = (
        ("num_stages", c_int32),
        ("voxels", c_int64 * (MAX_LAYERS + 1)),
        *((name, c_int64) for name in ("pairs", "flops", "working_bytes")),
    )


bridge = ctypes.CDLL(str(Path(os.environ["LANEWISE_BUILD_DIR"]) / "bench" / "libbridge.so"))
for _name, _result, *_arguments in (
    ("bridge_job", POINTER(_Job), c_char_p, c_int32),
    ("bridge_workspace_bytes", c_int64, c_void_p, c_void_p),
    ("bridge_run", None, c_void_p, c_void_p, c_int64),
    ("bridge_plain", None, c_void_p, c_int64),
    ("bridge_sger", None, c_void_p, c_void_p, c_int64),
    ("bridge_read", None, c_void_p, c_int64),
    ("bridge_copy", None, c_void_p, c_void_p, c_int64, c_int64),
    ("bridge_fill", None, c_void_p, c_int64, c_int64),
    ("scaled_operator_name", c_char_p, c_int32),
    ("scaled_input_name", c_char_p, c_int32, c_int32),
    ("scaled_job", POINTER(_Job), c_int32, c_int32, c_int32),
    ("scaled_backward_job", POINTER(_Job), c_int32, c_void_p),
    ("limit_peak", c_int64, c_void_p, c_int64),
    ("create_context", c_void_p, c_int32, c_int32),
    ("dataset_origin", c_char_p),
    ("kitti_scan", Scan),
    ("nuscenes_scan", Scan),
    ("level_sites", Sites, c_int32),
    ("pillar_points", _structs.group_points_args),
    ("encoder_create", c_int32, c_void_p, c_void_p, c_void_p, c_void_p),
    ("encoder_run", c_int32, c_void_p, c_void_p, c_void_p, c_int64, c_void_p, c_void_p),
    ("encoder_destroy", None, c_void_p),
):
    getattr(bridge, _name).restype = _result
    getattr(bridge, _name).argtypes = _arguments


def view(address: int, *shape: int, dtype: type = np.float32) -> Tensor:
    """C memory, which lives as long as the process."""
    memory = (ctypes.c_char * (int(np.prod(shape)) * np.dtype(dtype).itemsize)).from_address(address)
    return torch.from_numpy(np.frombuffer(memory, dtype).reshape(shape))


@cache
def context(isa: str | None = None, threads: int = 1) -> int:
    name = (isa or lanewise.info()["isa"]).encode()
    return bridge.create_context(next(n for n in range(1, 8) if lib.lw_isa_name(n) == name), threads)


def peak(isa: str | None = None, threads: int = 1) -> Loop:
    return Loop(lambda calls: bridge.limit_peak(context(isa, threads), calls))


def peak_flops(isa: str | None = None) -> int:
    """In one call of `peak(isa)`."""
    return bridge.limit_peak(context(isa), 0)


def copy(size: int) -> Loop:
    source, out = torch.ones(size, dtype=torch.uint8), torch.ones(size, dtype=torch.uint8)
    return Loop(lambda calls: bridge.bridge_copy(out.data_ptr(), source.data_ptr(), size, calls))


class Job:
    """A C call with its arguments built and its outputs allocated."""

    def __init__(self, name: str, pointer: Any) -> None:
        self.name = name
        self._pointer = pointer
        self.c = self._pointer.contents

    @property
    def args(self) -> Any:
        return getattr(_structs, self.name.split("/")[0] + "_args").from_address(self.c.args)

    def workspace_bytes(self) -> int:
        return bridge.bridge_workspace_bytes(self._pointer, context())

    def run(self, isa: str | None = None, threads: int = 1) -> Loop:
        where = context(isa, threads)
        return Loop(lambda calls: bridge.bridge_run(self._pointer, where, calls))

    def plain(self) -> Loop:
        return Loop(lambda calls: bridge.bridge_plain(self._pointer, calls))

    def sger(self, function: Any) -> Loop:
        return Loop(lambda calls: bridge.bridge_sger(self._pointer, function, calls))

    def read(self) -> Loop:
        return Loop(lambda calls: bridge.bridge_read(self._pointer, calls))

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


def encoder_working_bytes(work: Job, model: Model, scan: Scan) -> int:
    """What the C example holds after a frame."""
    net, report = c_void_p(), _Report()
    check(bridge.encoder_create(context(), ctypes.byref(model), work.c.args, ctypes.byref(net)))
    status = bridge.encoder_run(context(), net, scan.points, scan.num_points, work.c.output, ctypes.byref(report))
    bridge.encoder_destroy(net)
    check(status)
    return report.working_bytes
