"""The NPU's gradients, attention and convolutions: in their own names and layouts, and rounded as they round."""

import itertools

import numpy as np
import pytest
from command import dumped, lanewise, refusal, report, saved

from lanewise.cli._kernels import KERNELS

# Each model gives a kernel's arguments and results. `draw` gives values in the type that the kernel computes in, and
# `small` scales one factor of every term. A `fault` leaves out one "map" or tap, or what one "core" adds to the sums.


def softmax_grad(draw, small, fault):
    index, output, grad = np.arange(600, dtype=np.int32) % 3, np.abs(draw(600, 8)) / 100, draw(600, 8, scale=small)
    sums, kept = np.zeros((3, 8), np.float32), np.s_[150 * bool(fault) :]
    np.add.at(sums, index[kept], (output * grad)[kept])
    arguments = {"index": index, "softmax_output": output, "grad_output": grad, "reduce_sum": 0 * sums, "node_num": 3}
    return arguments, {"src_grad": output * grad - sums[index] * output}


def scatter_grad(draw, small, fault):
    """The mask has garbage in its padding bits, and in the 4 rows that belong to no voxel."""
    grad, order = draw(20, 11, scale=small), np.arange(64, dtype=np.int32)[::-1]
    bits = np.ones((64, 16), bool)
    bits[order[4:], :11] = (np.arange(60)[:, None] + np.arange(11)) % 3 == 0
    out = np.zeros((64, 11), grad.dtype)
    out[order[4:]] = grad.repeat(3, axis=0) * (bits[order[4:], :11] | bool(fault))
    groups = {"num_point_per_voxel": np.arange(4, 64, 3), "argsort_coor": order, "reduce_type": "max"}
    mask = np.packbits(bits, axis=1, bitorder="little")
    return {"grad_voxel_feats": grad, **groups, "compare_mask": mask}, {"grad_feats": out}


SHAPES, STARTS = np.array([[9, 117], [4, 11], [2, 3]], np.int32), np.array([0, 1053, 1097], np.int32)
QUERIES, POINTS, HEADS, WIDTH = 40, 4, 2, 8


def sampled(value, location, weights, grad, fault):
    """The output and the gradients of one batch of attention."""
    kind = value.dtype.type
    out, grads = np.zeros_like(grad), [np.zeros(array.shape, kind) for array in (value, location, weights)]
    heads = np.arange(HEADS)
    for level, point, dy, dx in itertools.product(range(3 - (fault == "map")), range(POINTS), (0, 1), (0, 1)):
        at, sides = np.s_[:, :, level, point], SHAPES[level, ::-1].astype(np.float32)
        position = location[at].astype(np.float32) * sides - np.float32(0.5) + np.float32(1)
        corner = np.floor(position) + np.float32([dx, dy])
        shares, (x, y) = 1 - np.abs(position - corner), np.moveaxis(corner.astype(int) - 1, -1, 0)
        on_map = ((corner >= 1) & (corner <= sides)).all(-1, keepdims=True)
        if fault == "core":
            on_map[-QUERIES // 4 :] = False
        rows = (STARTS[level] + y * SHAPES[level, 1] + x).clip(0, len(value) - 1)
        pixels, share = value[rows, heads] * on_map, kind(shares.prod(-1, keepdims=True)) * on_map
        top = weights[at][..., None] * grad
        out += share * pixels * weights[at][..., None]
        np.add.at(grads[0], (rows, heads), top * share)
        slopes = kind(shares[..., ::-1] * (2 * dx - 1, 2 * dy - 1))
        grads[1][at] += (pixels[..., None, :] * slopes[..., None] * top[..., None, :] * kind(sides)[:, None]).sum(-1)
        grads[2][at] += (share * pixels * grad).sum(-1)
    return out, grads


def samples(draw, small, low):
    """Every other query looks at the centres of pixels, where the slope jumps."""
    location = np.random.default_rng(1).uniform(low, 1 - low, (QUERIES, HEADS, 3, POINTS, 2))
    location[::2] = (np.floor(location[::2] * (117, 9)) + 0.5) / (117, 9)
    value, weights = draw(1103, HEADS, WIDTH), draw(QUERIES, HEADS, 3, POINTS, scale=small)
    return value, location.astype(value.dtype), weights, draw(QUERIES, HEADS, WIDTH)


def attention(draw, small, fault):
    value, location, weights, grad = samples(draw, small, -0.02)
    maps = {"value_spatial_shapes": SHAPES, "value_level_start_index": STARTS}
    arguments = {"value": value[None], **maps, "sampling_locations": location[None], "attention_weights": weights[None]}
    return arguments, {"output": sampled(value, location, weights, grad, fault)[0].reshape(1, QUERIES, -1)}


def attention_grad(draw, small, fault):
    value, location, weights, grad = samples(draw, small, -0.02)
    arguments = {"value": value[None], "spatial_shapes": SHAPES, "level_start_index": STARTS}
    arguments |= {"sampling_loc": location[None], "attn_weight": weights[None]}
    arguments["grad_output"] = grad.reshape(1, QUERIES, -1)
    grads = (array[None] for array in sampled(value, location, weights, grad, fault)[1])
    return arguments, dict(zip(("grad_value", "grad_sampling_loc", "grad_attn_weight"), grads, strict=True))


def aggregation_grad(draw, small, fault):
    """Attention with one camera, whose heads and levels share their locations."""
    value, location, weights, grad = samples(draw, small, 0.01)
    location[:] = location[:, :1, :1]
    grads = sampled(value, location, weights, grad, fault)[1]

    def by_point(array):
        return array.transpose(0, 3, 2, 1)[None, :, :, None]

    arguments = {"mc_ms_feat": value.reshape(1, 1103, -1), "spatial_shape": SHAPES[None]}
    arguments |= {"scale_start_index": STARTS[None], "sampling_location": location[None, :, 0, 0, :, None]}
    return arguments | {"weights": by_point(weights), "grad_output": grad.reshape(1, QUERIES, -1)}, {
        "grad_mc_ms_feat": grads[0].reshape(1, 1103, -1),
        "grad_sampling_location": grads[1].sum(axis=(1, 2))[None, :, :, None],
        "grad_weights": by_point(grads[2]),
    }


KERNEL, IN, OUT = (3, 3, 5), 16, 24
TAPS = list(np.ndindex(KERNEL))
SITES = np.random.default_rng(2).permutation(list(np.ndindex(2, 4, 5, 6)))[:200].astype(np.int32)
ROWS = {tuple(site): row for row, site in enumerate(SITES.tolist())}
TABLE = np.int32([ROWS.get((b, z + i - 1, y + j - 1, x + k - 2), -1) for i, j, k in TAPS for b, z, y, x in ROWS])
# A layer of stride (2, 2, 1) and padding (1, 0, 1) onto a grid of 2 x 2 x 4.
REACHED = [(b, (z + 1 - i) / 2, (y - j) / 2, x + 1 - k) for b, z, y, x in ROWS for i, j, k in TAPS]
CELLS = {cell: number for number, cell in enumerate(np.ndindex(2, 2, 2, 4))}
TARGETS = np.int32([CELLS.get(cell, -1) for cell in REACHED])
PLACES = TARGETS.argsort().astype(np.int32)
OFFSETS = np.searchsorted(TARGETS[PLACES], range(len(CELLS) + 1)).astype(np.int32)


def layer(draw, small, fault, subm):
    """The operands, and the output and gradients, to which the taps' rounded products are added one by one."""
    features, weight = draw(len(SITES), IN, scale=small), draw(*KERNEL, IN, OUT)
    grad = draw(len(SITES) if subm else len(CELLS), OUT, scale=small**0.5)
    out, grad_features, grad_weight = np.zeros_like(grad), np.zeros_like(features), np.zeros(weight.shape, np.float32)
    for number, tap in enumerate(TAPS[: -1 if fault == "map" else None]):
        others = TABLE.reshape(len(TAPS), -1)[number] if subm else TARGETS[number :: len(TAPS)]
        rows = np.flatnonzero(others[: 150 if fault == "core" and number != len(TAPS) // 2 else None] >= 0)
        inputs, outputs = (others[rows], rows) if subm else (rows, others[rows])
        x, w, g = np.float32(features[inputs]), np.float32(weight[tap]), np.float32(grad[outputs])
        out[outputs] += (x @ w).astype(out.dtype)
        grad_features[inputs] += (g @ w.T).astype(out.dtype)
        grad_weight[tap] = x.T @ g
    operands = {"features": features, "weight": weight, "grad_out_features": grad}
    return operands, out, {"features_grad": grad_features, "weight_grad": grad_weight}


def subm(draw, small, fault, with_key=0):
    operands, out, _ = layer(draw, small, fault, True)
    none = TABLE[:0]
    arguments = {"feature": operands["features"], "weight": operands["weight"], "indices": SITES, "with_key": with_key}
    arguments |= {"indices_offset": TABLE if with_key else none, "map1": none, "map2": none, "batch_size": 2}
    arguments |= {"kernel_size": KERNEL, "in_channels": IN, "out_channels": OUT, "out_spatial_shape": (6, 7, 10)}
    return arguments, {"feature_out": out} | ({} if with_key else {"out_indices_offset": TABLE})


def subm_grad(draw, small, fault):
    operands, _, grads = layer(draw, small, fault, True)
    return operands | {"indices_offset": TABLE}, grads


def matmul(draw, small, fault):
    """One product over all taps, rounded once."""
    operands, out, _ = layer(lambda *shape, **scale: np.float32(draw(*shape, **scale)), small, fault, False)
    dtype = draw(1).dtype
    arguments = {name: operands[name].astype(dtype) for name in ("features", "weight")}
    arguments |= {"unique_indices_offset": OFFSETS, "former_sorted_indices": PLACES, "indices": SITES}
    return arguments, {"sparse_value": out.astype(dtype)}


def conv_grad(draw, small, fault):
    operands, _, grads = layer(draw, small, fault, False)
    lists = {"former_sorted_indices": PLACES, "indices_offset": OFFSETS}
    return operands | lists | {"start_offset": OFFSETS[0], "end_offset": OFFSETS[-1]}, grads


def conv_pairs(_draw, _small, fault):
    arguments = {"indices": SITES, "kernel_size": KERNEL, "out_spatial_shape": (2, 2, 2, 4, OUT)}
    sites = np.int32(REACHED) * (TARGETS >= 0)[:, None]
    results = {"indices_out": np.roll(TARGETS, bool(fault)), "indices_pair": np.roll(sites, bool(fault))}
    return arguments | {"stride": (2, 2, 1), "padding": (1, 0, 1)}, results


def inverse(draw, small, fault):
    features = draw(len(CELLS), 8, scale=small)
    out = features[TARGETS] * (TARGETS[:, None] >= bool(fault))
    arguments = {"features": features, "indices": SITES, "kernel_size": KERNEL, "in_channels": 8}
    arguments |= {"unique_indices_offset": OFFSETS, "sorted_idx_to_former_indices": PLACES}
    return arguments, {"output_img2col": out.reshape(len(SITES), -1)}


SINGLE, BOTH = ["float32"], ["float32", "float16"]
MODELS = {
    "GraphSoftmaxGrad": (softmax_grad, SINGLE),
    "DynamicScatterGrad": (scatter_grad, SINGLE),
    "DeformableAggregationGrad": (aggregation_grad, BOTH),
    "MultiScaleDeformableAttn": (attention, SINGLE),
    "MultiScaleDeformableAttnGrad": (attention_grad, SINGLE),
    "SubmSparseConv3dV3": (subm, BOTH),
    "SubmSparseConv3dV3 with_key": (lambda *model: subm(*model, with_key=1), BOTH),
    "SubmSparseConv3dGradV2": (subm_grad, BOTH),
    "SparseConv3d": (conv_pairs, SINGLE),
    "SparseMatmul": (matmul, BOTH),
    "SparseConv3dGrad": (conv_grad, BOTH),
    "SparseInverseConv3d": (inverse, SINGLE),
}


def device(name, dtype="float32", low=-1, small=1, fault=None):
    rng = np.random.default_rng(0)
    return MODELS[name][0](lambda *shape, scale=1: (rng.uniform(low, 1, shape) * scale).astype(dtype), small, fault)


@pytest.mark.parametrize(("low", "small"), [(0, 1), (-1, 1), (-1, 1e-4)], ids=["positive", "signed", "small"])
@pytest.mark.parametrize(("name", "dtype"), [(name, dtype) for name, (_, types) in MODELS.items() for dtype in types])
def test_a_right_dump_passes_and_each_fault_shows_in_each_result(tmp_path, name, dtype, low, small):
    arguments, right = device(name, dtype, low, small)
    words = ["check", name.split()[0], *saved(tmp_path, **arguments)]
    assert report(*words, *dumped(tmp_path, **right))["passed"]

    floats = {key: array for key, array in right.items() if array.dtype.kind == "f"} or right
    dumps = {fault: device(name, dtype, low, small, fault)[1] for fault in ("map", "core")}
    for fault in ("all", "tail", "tile"):
        dumps[fault] = {key: array.copy() for key, array in floats.items()}
        for array in dumps[fault].values():
            rows = array.reshape(-1, array.shape[-1] if array.shape[-1] > 4 and array.ndim > 1 else 8)
            written = np.flatnonzero(rows[:, 4:8].any(axis=1))
            tile = written[len(written) // 2 :][:2]
            rows[{"all": np.s_[:], "tail": np.s_[:, -1], "tile": np.s_[tile, 4:8]}[fault]] = 0
    for fault, dump in dumps.items():
        results = report(*words, *dumped(tmp_path, **{key: dump[key] for key in floats}), status=1)["results"]
        assert not any(result["passed"] for result in results), fault


def test_at_a_pixels_centre_the_slope_of_either_side_passes(tmp_path):
    arguments, dumps = device("MultiScaleDeformableAttnGrad")
    arguments["sampling_loc"] = np.nextafter(arguments["sampling_loc"], np.float32(-1))
    words = ["check", "MultiScaleDeformableAttnGrad", *saved(tmp_path, **arguments), *dumped(tmp_path, **dumps)]
    assert report(*words)["results"][1]["max_abs_error"] > 1


@pytest.mark.parametrize("name", MODELS)
def test_run_writes_the_kernels_layouts(tmp_path, name):
    arguments, right = device(name)
    assert arguments.keys() == KERNELS[name.split()[0]].names.keys()
    written = report("run", name.split()[0], *saved(tmp_path, **arguments), "--out", tmp_path)["results"]
    assert [(row["dtype"], row["shape"]) for row in written] == [(a.dtype.name, list(a.shape)) for a in right.values()]
    assert len(right) == 1 or [row["name"] for row in written] == list(right)


ONES, ZERO = np.ones((1, 1), np.float32), np.zeros(1, np.int32)
ONE_SAMPLE = {
    "mc_ms_feat": ONES[None],
    "spatial_shape": np.ones((1, 1, 2), np.int32),
    "scale_start_index": ZERO[None],
    "sampling_location": np.full((1, 1, 1, 1, 2), 0.5, np.float32),
    "weights": np.ones((1,) * 6, np.float32),
}
SIZES = ("batch_size", "num_feat", "num_embeds", "num_anchors", "num_pts", "num_cams", "num_scale", "num_groups")


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("GerV2", {"x": ONES[0], "y": ONES[0], "A": 0 * ONES}, "z"),
        ("GraphSoftmax", {"src": ONES, "index": ZERO, "N": 1}, "softmax_result"),
        ("DeformableAggregation", ONE_SAMPLE | dict.fromkeys(SIZES, 1), "out"),
        (
            "SubmSparseConv3dGrad",
            {"outidx_offset": ZERO, "valid_indices": ZERO, "grad_out_features": ONES, "in_channel": 1},
            "grad_out_features_iml2col",
        ),
    ],
)
def test_the_forward_kernels_take_their_own_names(tmp_path, name, arguments, result):
    words = saved(tmp_path, **arguments)
    assert lanewise("check", name, *words, *dumped(tmp_path, **{result: ONES})).exit_code == 0


def test_a_kernel_takes_our_names_too(tmp_path):
    arguments = ONE_SAMPLE | {"grad_out": ONES[None], "features": ONES[None], "mc_ms_feat": None}
    words = ["check", "DeformableAggregationGrad", *saved(tmp_path, **arguments)]
    assert report(*words, *dumped(tmp_path, grad_features=ONES[None]))["passed"]
    assert "gives grad_mc_ms_feat, grad_sampling" in refusal(*words, *dumped(tmp_path, out=ONES))


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("GraphSoftmaxGrad", {"softmax_output": None}, "needs softmax_output"),
        ("GraphSoftmaxGrad", {"grad_output": ONES}, "grad_output has shape [1, 1]"),
        ("GraphSoftmaxGrad", {"node_num": 2}, "but node_num is 2"),
        ("GraphSoftmaxGrad", {"N": 3}, "N is given twice, once as node_num"),
        ("GraphSoftmaxGrad", {"map1": ZERO}, "no argument 'map1'. It takes index, softmax_output"),
        ("SubmSparseConv3dV3", {"kernel_size": 3}, "kernel_size is 3, but weight has shape [3, 3, 5, 16, 24]"),
        ("SubmSparseConv3dV3", {"in_channels": 24}, "in_channels is 24, but weight"),
        ("SubmSparseConv3dV3", {"out_channels": ZERO}, "--set out_channels=VALUE"),
        ("SubmSparseConv3dV3", {"weight": np.ones((OUT, *KERNEL, IN), np.float32)}, "feature has shape [200, 16]"),
        ("SubmSparseConv3dV3", {"indices": SITES // 2}, "indices repeats"),
        ("SubmSparseConv3dV3", {"indices": None}, "give indices"),
        ("SubmSparseConv3dV3", {"with_key": 1}, "indices_offset has shape [0], but must be [9000]"),
        ("SubmSparseConv3dV3", {"with_key": "no"}, "with_key is 'no'"),
        ("SubmSparseConv3dGradV2", {"indices_offset": TABLE + 1}, "is 200, but must be -1 or a row below 200"),
        ("SubmSparseConv3dGradV2", {"indices_offset": TABLE.reshape(45, -1).T}, "[taps, voxels]"),
        ("SparseConv3d", {"stride": 0}, "stride is 0"),
        ("SparseConv3d", {"out_spatial_shape": 2000}, "more cells than int32"),
        ("SparseConv3d", {"indices": -SITES}, "indices holds -5"),
        ("SparseMatmul", {"unique_indices_offset": OFFSETS[::-1]}, "unique_indices_offset[1] is"),
        ("SparseMatmul", {"unique_indices_offset": ZERO[:0]}, "unique_indices_offset is empty"),
        ("SparseMatmul", {"former_sorted_indices": PLACES + 9000}, f"former_sorted_indices[{OFFSETS[0]}] is"),
        ("SparseMatmul", {"former_sorted_indices": 0 * PLACES}, "two inputs at the same tap"),
        ("SparseConv3dGrad", {"end_offset": 7}, "end_offset is 7, but indices_offset[-1] is 9000"),
        ("SparseInverseConv3d", {"features": ONES}, "features has shape [1, 1], but must be [32, channels]"),
    ],
)
def test_bad_input_is_named_as_the_kernel_names_it(tmp_path, name, changes, cause):
    assert cause in refusal("run", name, *saved(tmp_path, **device(name)[0] | changes), "--out", tmp_path)
