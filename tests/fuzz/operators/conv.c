#include "geometry.h"

enum { PACKED_HEADER_BYTES = 64 };

static lw_pack_weight_args packing;
static lw_sparse_conv_args args;
static lw_sparse_conv_backward_args backward;
static int64_t packed_bytes;
static const void *plain_weight; /* for the reference, if the call has it packed */

static int64_t packed_taps(void)
{
    int64_t ndim = LW_MAX_DIMS;
    while (ndim > 1 && !packing.kernel_size[ndim - 1])
        ndim--;
    return kernel_taps(packing.kernel_size, ndim);
}

static void relate_packing(void)
{
    for (int64_t axis = draw(0, LW_MAX_DIMS - 1); axis >= 0; axis--)
        packing.kernel_size[axis] = draw(1, 3);
}

static void build_packing(void)
{
    require(packed_taps() > 0);
    packing.weight = input(packing.dtype, packing.out_channels * packed_taps(), packing.in_channels, 0, 0);
    packed_bytes = PACKED_HEADER_BYTES;
    (void)lw_pack_weight_size(trial_context(), &packing, &packed_bytes);
    packing.packed_weight = opaque_output(packed_bytes);
    packing.packed_weight_bytes = packed_bytes;
}

/* What is packed is judged by the convolutions that use it. */
static void judge_packing(void)
{
    allow(packing.packed_weight, packed_bytes);
}

const fuzz_operator fuzz_pack_weight = {
    CALL(pack_weight, packing),
    .fields = FIELDS(CHANNELS(packing.in_channels), CHANNELS(packing.out_channels), AXES(packing.kernel_size),
                     DTYPE(packing.dtype), RESERVED(packing.reserved)),
    .relate = relate_packing,
    .build = build_packing,
    .judge = judge_packing,
};

static void relate_layer(int64_t *num_inputs, int64_t *num_outputs, int64_t *kernel_size, bool inverse)
{
    draw_layer();
    *(inverse ? num_outputs : num_inputs) = layer.info.num_inputs;
    *(inverse ? num_inputs : num_outputs) = layer.info.num_outputs;
    memcpy(kernel_size, layer.info.kernel_size, sizeof layer.info.kernel_size);
}

static void require_kernel(const int64_t *kernel_size)
{
    require(memcmp(kernel_size, layer.info.kernel_size, sizeof layer.info.kernel_size) == 0);
}

static void relate(void)
{
    relate_layer(&args.num_inputs, &args.num_outputs, args.kernel_size, args.inverse);
    args.features_stride = draw_stride(args.in_channels);
    args.residual_stride = draw_stride(args.out_channels);
    args.out_stride = draw_stride(args.out_channels);
}

/* Now and then for another layer or ISA than the call's. */
static void pack(int flags)
{
    packing = (lw_pack_weight_args){.size = sizeof packing,
                                    .in_channels = args.in_channels,
                                    .out_channels = args.out_channels,
                                    .weight = plain_weight,
                                    .dtype = args.dtype};
    memcpy(packing.kernel_size, layer.info.kernel_size, sizeof packing.kernel_size);
    const lw_pack_weight_args right = packing;
    const int64_t mistake = draw(0, 31);
    if (mistake == 1) {
        packing.in_channels = right.out_channels;
        packing.out_channels = right.in_channels;
    } else if (mistake == 2) {
        packing.kernel_size[0] = 1;
    } else if (mistake == 3 && right.dtype != LW_FLOAT32) {
        packing.dtype = right.dtype == LW_FLOAT16 ? LW_BFLOAT16 : LW_FLOAT16;
    }
    const lw_context *context = mistake == 4 ? NULL : trial_context();
    require(memcmp(&packing, &right, sizeof right) == 0 && lw_context_isa(context) == lw_context_isa(trial_context()));

    succeed(lw_pack_weight_size(context, &packing, &packing.packed_weight_bytes));
    if (!afford(packing.packed_weight_bytes / 4))
        return;
    packing.packed_weight = allocate(packing.packed_weight_bytes);
    succeed(lw_pack_weight(context, &packing));
    args.packed_weight = opaque_input(packing.packed_weight, packing.packed_weight_bytes, PACKED_HEADER_BYTES, flags);
    args.packed_weight_bytes = packing.packed_weight_bytes;
    free(packing.packed_weight);
}

static void build(void)
{
    const int64_t in = args.in_channels, out = args.out_channels, form = draw(0, 31);
    require_rows(args.num_inputs, args.num_outputs, args.inverse);
    require_kernel(args.kernel_size);
    afford(times(layer.info.num_pairs, in * out));
    args.map = layer.map;
    args.map_bytes = layer.info.map_bytes;
    args.features = input(args.dtype, args.num_inputs, in, args.features_stride, 0);
    plain_weight = input(args.dtype, out * layer.info.taps, in, 0, form == 31 ? OPTIONAL : 0);
    if (form >= 16 && arrays_are_real())
        pack(form == 31 || !in || !out ? OPTIONAL : 0);
    if (form < 16 || form == 31)
        args.weight = plain_weight;
    require(!args.weight || !args.packed_weight);
    if (draw(0, 1))
        args.scale = input(LW_FLOAT32, 1, out, 0, OPTIONAL);
    if (draw(0, 1))
        args.bias = input(LW_FLOAT32, 1, out, 0, OPTIONAL);
    if (draw(0, 1))
        args.residual = input(args.dtype, args.num_outputs, out, args.residual_stride, OPTIONAL | IN_PLACE);
    args.out = output(args.dtype, args.num_outputs, out, args.out_stride, IN_PLACE);
}

static void judge(void)
{
    lw_sparse_conv_args plain = args;
    plain.weight = args.weight ? args.weight : plain_weight;
    compare("out", args.out, args.out_stride, ref_sparse_conv(&geometry, &plain));
}

#define LAYER_FIELDS(a)                                                                                 \
    ROWS((a).num_inputs), ROWS((a).num_outputs), CHANNELS((a).in_channels), CHANNELS((a).out_channels), \
        AXES((a).kernel_size), DTYPE((a).dtype), CHOICE((a).inverse, 1), FREE((a).features_stride)

const fuzz_operator fuzz_conv = {
    CALL_WITH_WORKSPACE(sparse_conv, args),
    .fields = FIELDS(LAYER_FIELDS(args), FREE(args.residual_stride), FREE(args.out_stride), CHOICE(args.relu, 1),
                     RESERVED(args.reserved)),
    .relate = relate,
    .build = build,
    .judge = judge,
};

static void relate_backward(void)
{
    relate_layer(&backward.num_inputs, &backward.num_outputs, backward.kernel_size, backward.inverse);
    backward.grad_out_stride = draw_stride(backward.out_channels);
    backward.features_stride = draw_stride(backward.in_channels);
    backward.grad_features_stride = draw_stride(backward.in_channels);
}

static void build_backward(void)
{
    const int64_t in = backward.in_channels, out = backward.out_channels, weights = out * layer.info.taps;
    const lw_dtype dtype = backward.dtype;
    require_rows(backward.num_inputs, backward.num_outputs, backward.inverse);
    require_kernel(backward.kernel_size);
    afford(times(layer.info.num_pairs, 2 * in * out));
    backward.map = layer.map;
    backward.map_bytes = layer.info.map_bytes;
    backward.grad_out = input(dtype, backward.num_outputs, out, backward.grad_out_stride, 0);
    if (draw(0, 3)) {
        backward.weight = input(dtype, weights, in, 0, 0);
        backward.grad_features = output(dtype, backward.num_inputs, in, backward.grad_features_stride, OPTIONAL);
    }
    if (draw(0, 3)) {
        backward.features = input(dtype, backward.num_inputs, in, backward.features_stride, 0);
        backward.grad_weight = output(dtype, weights, in, 0, OPTIONAL);
    }
    if (draw(0, 1))
        backward.grad_bias = output(LW_FLOAT32, 1, out, 0, OPTIONAL);
}

static void judge_backward(void)
{
    const ref_conv_gradients want = ref_sparse_conv_backward(&geometry, &backward);
    compare("grad_features", backward.grad_features, backward.grad_features_stride, want.features);
    compare("grad_weight", backward.grad_weight, 0, want.weight);
    compare("grad_bias", backward.grad_bias, 0, want.bias);
}

const fuzz_operator fuzz_conv_backward = {
    CALL_WITH_WORKSPACE(sparse_conv_backward, backward),
    .fields = FIELDS(LAYER_FIELDS(backward), FREE(backward.grad_out_stride), FREE(backward.grad_features_stride)),
    .relate = relate_backward,
    .build = build_backward,
    .judge = judge_backward,
};
