"""Graph softmax and dynamic scatter."""

import inspect
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

import lanewise.torch

from . import installed, native
from .figures import Figure, against_limit, against_peers


def softmax_by_index() -> Iterator[Figure]:
    for case, label, target in (
        ("large-unsorted", "unsorted", None),
        ("large-sorted", "sorted index", None),
        ("pubmed-1", "PubMed, 1 head", 1),
        ("pubmed-8", "PubMed, 8 heads", 1),
    ):
        args = native.job(f"graph_softmax/{case}").args
        src = native.view(args.src, args.num_edges, args.heads)
        index = native.view(args.index, args.num_edges, dtype=np.int32).long()
        peers = {}
        if installed.pyg:
            peers["PyG"] = partial(inspect.unwrap(installed.pyg.softmax), src, index, num_nodes=args.num_nodes)
        if installed.torch_scatter:
            peers["torch_scatter"] = partial(installed.torch_scatter.scatter_softmax, src, index, 0, args.num_nodes)
        ours = partial(lanewise.torch.softmax, src, index, num_nodes=args.num_nodes)
        yield against_peers(f"graph softmax, {label}", ours, peers, target)


def softmax_by_ptr() -> Iterator[Figure]:
    yield against_limit("graph softmax by `ptr`", native.job("graph_softmax/large-ptr"), "copy", 1.5)
    for case, label, target in (
        ("large-ptr", "", None),
        ("pubmed-ptr-1", ", PubMed, 1 head", 1),
        ("pubmed-ptr-8", ", PubMed, 8 heads", 1),
    ):
        args = native.job(f"graph_softmax/{case}").args
        src = native.view(args.src, args.num_edges, args.heads)
        ptr = native.view(args.ptr, args.num_nodes + 1, dtype=np.int32).long()
        peers = {"pyg-lib": partial(installed.pyg_lib.softmax_csr, src, ptr, 0)} if installed.pyg_lib else {}
        ours = partial(lanewise.torch.softmax, src, ptr=ptr)
        yield against_peers(f"graph softmax by `ptr`{label}", ours, peers, target)


def _by_unique(feats: Tensor, coors: Tensor) -> tuple[Tensor, Tensor]:
    width = int(coors[:, 1].max()) + 1
    keys, voxel = torch.unique(coors[:, 0].long() * width + coors[:, 1], return_inverse=True)
    out = feats.new_full((len(keys), feats.shape[1]), -torch.inf)
    out.scatter_reduce_(0, voxel[:, None].expand_as(feats), feats, "amax")
    return out, torch.stack([keys // width, keys % width], 1).int()


def _read_by_group(job: native.Job) -> native.Job:
    """The same job, whose limit reads the rows in the order that the groups list them."""
    copy = native.ffi.new("job *", job.c[0])
    copy.rows, copy.num_rows, copy.row_bytes = job.args.argsort, job.args.num_points, 4 * job.args.channels
    return native.Job(job.name, copy)


def scatter() -> Iterator[Figure]:
    points = native.bridge.pillar_points()
    coors = native.view(points.coors, points.num_points, points.ndim, dtype=np.int32)
    for channels, target in ((64, 4), (4, 1)):
        work, job = f"dynamic scatter max, {channels} channels", native.job(f"dynamic_scatter/max-{channels}")
        yield against_limit(f"{work}, reduce step", job, "read", None)
        if channels == 64:  # the limit reads whole cache lines
            yield against_limit(f"{work}, reduce step, rows read by pillar", _read_by_group(job), "read", None)
        feats = native.view(job.args.feats, len(coors), channels)
        ours = partial(lanewise.torch.dynamic_scatter, feats, coors, "max")
        yield against_peers(work, ours, {"PyTorch": partial(_by_unique, feats, coors)}, target)
