#include "geometry.h"

static lw_sparse_max_pool_args args;
static lw_sparse_max_pool_backward_args backward;

static void relate(void)
{
    draw_layer();
    args.num_inputs = layer.info.num_inputs;
    args.num_outputs = layer.info.num_outputs;
    args.features_stride = draw_stride(args.channels);
    args.out_stride = draw_stride(args.channels);
}

static void build(void)
{
    require_rows(args.num_inputs, args.num_outputs, false);
    afford(2 * layer.info.num_pairs * args.channels);
    args.map = layer.map;
    args.map_bytes = layer.info.map_bytes;
    args.features = input(args.dtype, args.num_inputs, args.channels, args.features_stride, 0);
    args.out = output(args.dtype, args.num_outputs, args.channels, args.out_stride, 0);
}

static void judge(void)
{
    compare("out", args.out, args.out_stride, ref_sparse_max_pool(&geometry, &args));
}

#define POOL_FIELDS(a)                                                                                                \
    ROWS((a).num_inputs), ROWS((a).num_outputs), CHANNELS((a).channels), FREE((a).features_stride), DTYPE((a).dtype), \
        RESERVED((a).reserved)

const fuzz_operator fuzz_pool = {
    CALL_WITH_WORKSPACE(sparse_max_pool, args),
    .fields = FIELDS(POOL_FIELDS(args), FREE(args.out_stride)),
    .relate = relate,
    .build = build,
    .judge = judge,
};

static void relate_backward(void)
{
    draw_layer();
    backward.num_inputs = layer.info.num_inputs;
    backward.num_outputs = layer.info.num_outputs;
    backward.grad_out_stride = draw_stride(backward.channels);
    backward.features_stride = draw_stride(backward.channels);
    backward.grad_features_stride = draw_stride(backward.channels);
}

static void build_backward(void)
{
    const int64_t inputs = backward.num_inputs, channels = backward.channels;
    require_rows(inputs, backward.num_outputs, false);
    afford(2 * layer.info.num_pairs * channels);
    backward.map = layer.map;
    backward.map_bytes = layer.info.map_bytes;
    backward.grad_out = input(backward.dtype, backward.num_outputs, channels, backward.grad_out_stride, 0);
    backward.features = input(backward.dtype, inputs, channels, backward.features_stride, 0);
    backward.grad_features = output(backward.dtype, inputs, channels, backward.grad_features_stride, 0);
}

static void judge_backward(void)
{
    compare("grad_features", backward.grad_features, backward.grad_features_stride,
            ref_sparse_max_pool_backward(&geometry, &backward));
}

const fuzz_operator fuzz_pool_backward = {
    CALL_WITH_WORKSPACE(sparse_max_pool_backward, backward),
    .fields = FIELDS(POOL_FIELDS(backward), FREE(backward.grad_out_stride), FREE(backward.grad_features_stride)),
    .relate = relate_backward,
    .build = build_backward,
    .judge = judge_backward,
};
