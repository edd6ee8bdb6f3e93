#include "geometry.h"

static lw_to_dense_args args;
static lw_to_dense_backward_args backward;
static lw_conv_map_args sites; /* of either pass */

#define SITES_OF(a)                                           \
    ((lw_conv_map_args){.num_inputs = (a).num_voxels,         \
                        .ndim = (a).ndim,                     \
                        .batch_size = (a).batch_size,         \
                        .indices_stride = (a).indices_stride, \
                        .index_type = (a).index_type})

static void draw_shape(int64_t *shape, int64_t ndim, int64_t num_voxels)
{
    for (int64_t axis = 0; axis < ndim; axis++)
        shape[axis] = draw(num_voxels > 0, ((num_voxels > USUAL_ROWS ? 256 : 32) >> ndim) + 1);
}

/* Returns the cells of the whole batch, or 0 if the grid is not valid. */
static int64_t build_grid(lw_conv_map_args given, const int64_t *shape)
{
    sites = given;
    memcpy(sites.spatial_shape, shape, sizeof sites.spatial_shape);
    build_sites(&sites);
    int64_t cells = sites.batch_size;
    for (int64_t axis = 0; axis < sites.ndim; axis++)
        cells = times(cells, shape[axis]);
    const bool valid = grid_is_valid(sites.batch_size, shape, sites.ndim, 0);
    require(valid);
    return valid ? cells : 0;
}

static void rules(void)
{
    int64_t batches;
    require(sites_are_valid(&sites, &batches) && batches <= sites.batch_size);
}

static void relate(void)
{
    draw_shape(args.spatial_shape, args.ndim, args.num_voxels);
    args.features_stride = draw_stride(args.channels);
    args.indices_stride = draw_stride(1 + args.ndim);
}

static void build(void)
{
    args.out = output(args.dtype, build_grid(SITES_OF(args), args.spatial_shape), args.channels, 0, 0);
    args.indices = sites.indices;
    args.features = input(args.dtype, args.num_voxels, args.channels, args.features_stride, 0);
}

static void judge(void)
{
    compare("out", args.out, 0, ref_to_dense(&args));
}

#define DENSE_FIELDS(a)                                                                                     \
    ROWS((a).num_voxels), CHANNELS((a).channels), NDIM((a).ndim), FIELD((a).batch_size, 0, LW_MAX_ROWS, 4), \
        AXES((a).spatial_shape), FREE((a).indices_stride), DTYPE((a).dtype), INDEX_TYPE((a).index_type),    \
        CHOICE((a).channels_last, 1), RESERVED((a).reserved)

const fuzz_operator fuzz_dense = {
    CALL_WITH_WORKSPACE(to_dense, args),
    .fields = FIELDS(DENSE_FIELDS(args), FREE(args.features_stride)),
    .relate = relate,
    .build = build,
    .rules = rules,
    .judge = judge,
};

static void relate_backward(void)
{
    draw_shape(backward.spatial_shape, backward.ndim, backward.num_voxels);
    backward.grad_features_stride = draw_stride(backward.channels);
    backward.indices_stride = draw_stride(1 + backward.ndim);
}

static void build_backward(void)
{
    const int64_t cells = build_grid(SITES_OF(backward), backward.spatial_shape), channels = backward.channels;
    backward.indices = sites.indices;
    backward.grad_out = input(backward.dtype, cells, channels, 0, 0);
    backward.grad_features = output(backward.dtype, backward.num_voxels, channels, backward.grad_features_stride, 0);
}

static void judge_backward(void)
{
    compare("grad_features", backward.grad_features, backward.grad_features_stride, ref_to_dense_backward(&backward));
}

const fuzz_operator fuzz_dense_backward = {
    CALL_WITH_WORKSPACE(to_dense_backward, backward),
    .fields = FIELDS(DENSE_FIELDS(backward), FREE(backward.grad_features_stride)),
    .relate = relate_backward,
    .build = build_backward,
    .rules = rules,
    .judge = judge_backward,
};
