"""The NPU's kernels, by their operator type, with the names that their definitions give to arguments and results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import lanewise as lw

from . import _convolution as conv


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., object]
    arguments: str  # THEIRS, or THEIRS=OURS where the function has another name for it
    results: str
    unused: str = ""  # inputs that change no result
    sizes: Mapping[str, tuple[str, int | slice]] = field(default_factory=dict)  # attributes that repeat an input's axes

    @property
    def names(self) -> dict[str, str]:
        """Our name for each of its arguments."""
        words = [*self.arguments.split(), *self.unused.split(), *self.sizes]
        return {word.split("=")[0]: word.split("=")[-1] for word in words}


_AGGREGATION = "mc_ms_feat=features spatial_shape scale_start_index sampling_location weights"
_AGGREGATION_AXES = {
    "features": ("batch_size", "num_feat", "num_embeds"),
    "weights": ("batch_size", "num_anchors", "num_pts", "num_cams", "num_scale", "num_groups"),
}

KERNELS = {
    "GerV2": Kernel(lw.ger, "x y A=a alpha", "z"),
    "GraphSoftmax": Kernel(lw.graph_softmax, "src index N=num_nodes", "softmax_result"),
    "GraphSoftmaxGrad": Kernel(
        lw.graph_softmax_backward,
        "index softmax_output=output grad_output=grad_out node_num=num_nodes",
        "src_grad",
        unused="reduce_sum",
    ),
    "DynamicScatter": Kernel(
        lw.reduce_groups,
        "feats prefix_sum_point_per_voxel=prefix_sum argsort_coor=argsort reduce_type=reduce",
        "voxel_feats compare_mask",
    ),
    # Despite its name, the second input is launched with the forward call's prefix sums.
    "DynamicScatterGrad": Kernel(
        lw.reduce_groups_backward,
        "grad_voxel_feats=grad_out num_point_per_voxel=prefix_sum argsort_coor=argsort compare_mask reduce_type=reduce",
        "grad_feats",
    ),
    "DeformableAggregation": Kernel(
        lw.deformable_aggregation,
        _AGGREGATION,
        "out",
        sizes={size: (name, axis) for name, sizes in _AGGREGATION_AXES.items() for axis, size in enumerate(sizes)},
    ),
    "DeformableAggregationGrad": Kernel(
        lw.deformable_aggregation_backward,
        f"{_AGGREGATION} grad_output=grad_out",
        "grad_mc_ms_feat grad_sampling_location grad_weights",
    ),
    "MultiScaleDeformableAttn": Kernel(
        lw.deformable_attention,
        "value value_spatial_shapes=spatial_shapes value_level_start_index=level_start_index "
        "sampling_locations attention_weights",
        "output",
    ),
    "MultiScaleDeformableAttnGrad": Kernel(
        lw.deformable_attention_backward,
        "value spatial_shapes level_start_index sampling_loc=sampling_locations attn_weight=attention_weights "
        "grad_output=grad_out",
        "grad_value grad_sampling_loc grad_attn_weight",
    ),
    "SubmSparseConv3dGrad": Kernel(
        lw.subm_conv_grad_im2col,
        "outidx_offset valid_indices grad_out_features=grad_out kernel_size",
        "grad_out_features_iml2col",
        sizes={"in_channel": ("grad_out", 1)},
    ),
    "SubmSparseConv3dV3": Kernel(
        conv.SubmSparseConv3dV3,
        "feature=features weight indices indices_offset out_spatial_shape batch_size with_key",
        "feature_out out_indices_offset",
        unused="map1 map2",
        sizes={"kernel_size": ("weight", slice(3)), "in_channels": ("weight", 3), "out_channels": ("weight", 4)},
    ),
    "SubmSparseConv3dGradV2": Kernel(
        conv.SubmSparseConv3dGradV2,
        "features weight grad_out_features=grad_out indices_offset",
        "features_grad weight_grad",
    ),
    "SparseConv3d": Kernel(
        conv.SparseConv3d, "indices kernel_size out_spatial_shape stride padding", "indices_out indices_pair"
    ),
    # Its second output, sparse_indices, is never written.
    "SparseMatmul": Kernel(
        conv.SparseMatmul,
        "features weight unique_indices_offset former_sorted_indices",
        "sparse_value",
        unused="indices",
    ),
    "SparseConv3dGrad": Kernel(
        conv.SparseConv3dGrad,
        "features weight grad_out_features=grad_out former_sorted_indices indices_offset start_offset end_offset",
        "features_grad weight_grad",
    ),
    "SparseInverseConv3d": Kernel(
        conv.SparseInverseConv3d,
        "features indices unique_indices_offset sorted_idx_to_former_indices kernel_size",
        "output_img2col",
        sizes={"in_channels": ("features", 1)},
    ),
}
