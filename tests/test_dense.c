#include "groups.h"
#include "harness/layers.h"

static lw_to_dense_args args;
static lw_to_dense_backward_args backward;

static int64_t side;
static lw_conv_map_args grid; /* of either pass */

#define GRID_OF(a)       \
    ((lw_conv_map_args){ \
        .num_inputs = (a).num_voxels, .ndim = (a).ndim, .batch_size = (a).batch_size, .index_type = (a).index_type})

/* A test's axes differ in length, from `side` up. */
static void draw_sides(int64_t *sides, int64_t ndim, int64_t num_voxels)
{
    const int64_t longest = ((num_voxels > USUAL_ROWS ? 256 : 32) >> ndim) + 1;
    for (int64_t axis = 0; axis < ndim; axis++)
        sides[axis] = side ? side + draw(0, 2) : draw(num_voxels > 0, longest);
}

/* Returns the cells of the whole batch, or 0 if the grid is not valid. */
static int64_t add_grid(const void **indices, int64_t *stride, lw_conv_map_args sizes, const int64_t *sides)
{
    grid = sizes;
    memcpy(grid.spatial_shape, sides, sizeof grid.spatial_shape);
    add_sites(indices, stride, grid);
    grid.indices = *indices;
    grid.indices_stride = *stride;
    const bool valid = grid_is_valid(grid.batch_size, sides, grid.ndim, 0);
    require(valid);
    return valid ? volume(grid.batch_size, sides, grid.ndim) : 0;
}

static void rules(void)
{
    int64_t batches;
    require(sites_are_valid(grid, &batches) && batches <= grid.batch_size);
}

#define DENSE_FIELDS(a)                                                                                            \
    FIELDS(ROWS((a).num_voxels), CHANNELS((a).channels), SIZE((a).batch_size, 0, LW_MAX_ROWS, 4), NDIM((a).ndim),  \
           KNOB(side, 0, 0), CHOICE((a).channels_last, 1), AXES((a).spatial_shape), DTYPE((a).dtype, LW_BFLOAT16), \
           INDEX_TYPE((a).index_type), RESERVED((a).reserved))

static const shape_lists shapes = {
    .checked =
        SHAPES(SHAPE(UP_TO(12), EVERY, UP_TO(3), UP_TO(2), 1, EVERY), SHAPE(EVERY, UP_TO(5), UP_TO(3), ANY, 2, EVERY),
               SHAPE(EVERY, UP_TO(5), UP_TO(3), 1, UP_TO(MAX_WIDTH), ANY), SHAPE(0, 8, EVERY, 3, 4, EVERY)),
    .small = SHAPES(SHAPE(20, 5, 3, 3, 2, EVERY)),
    .wide = SHAPES(SHAPE(2, 70, 2, 2, 2, EVERY)),
    .large = SHAPES(SHAPE(8009, 67, UP_TO(3), 2, 100, EVERY)),
};

static void relate(void)
{
    draw_sides(args.spatial_shape, args.ndim, args.num_voxels);
}

static void build(void)
{
    const int64_t cells = add_grid(&args.indices, &args.indices_stride, GRID_OF(args), args.spatial_shape);
    INPUT(args.features, args.dtype, args.num_voxels, args.channels, &args.features_stride);
    OUTPUT(args.out, args.dtype, cells, args.channels);
}

static void reference(const void *call)
{
    expect(&args.out, ref_to_dense(call));
}

static const test_operator op = {
    CALL_WITH_WORKSPACE(to_dense, args),
    .fields = DENSE_FIELDS(args),
    .relate = relate,
    .build = build,
    .rules = rules,
    .expect = reference,
    .shapes = &shapes,
};

static void relate_backward(void)
{
    draw_sides(backward.spatial_shape, backward.ndim, backward.num_voxels);
}

static void build_backward(void)
{
    const int64_t cells =
        add_grid(&backward.indices, &backward.indices_stride, GRID_OF(backward), backward.spatial_shape);
    INPUT(backward.grad_out, backward.dtype, cells, backward.channels);
    OUTPUT(backward.grad_features, backward.dtype, backward.num_voxels, backward.channels,
           &backward.grad_features_stride);
}

static void backward_reference(const void *call)
{
    expect(&backward.grad_features, ref_to_dense_backward(call));
}

static const test_operator backward_op = {
    CALL_WITH_WORKSPACE(to_dense_backward, backward),
    .fields = DENSE_FIELDS(backward),
    .relate = relate_backward,
    .build = build_backward,
    .rules = rules,
    .expect = backward_reference,
    .shapes = &shapes,
};

static void empty_axis(void)
{
    make(&op, PLAIN, SHAPE(0, 8, 3, 3, 4));
    args.spatial_shape[1] = 0;
    check();
}

static void first_of_repeated_rows(void)
{
    for (int channels_last = 0; channels_last < 2; channels_last++) {
        make(&op, PLAIN, SHAPE(3, 2, 1, 1, 3, channels_last));
        args.spatial_shape[0] = 3;
        give(&args.indices, VALUES(0, 2, 0, 0, 0, 2));
        give(&args.features, VALUES(1, 2, 3, 4, 5, 6));
        expect_values(&args.out, channels_last ? VALUES(3, 4, 0, 0, 1, 2) : VALUES(3, 0, 1, 4, 0, 2), 0);
        check();
    }
}

static void refuse_coordinates(const test_operator *pass, const void **indices)
{
    make(pass, (variant){.index_type = LW_INDEX_INT64}, SHAPE(20, 5, 3, 3, 2, ANY));
    refuse_index(indices, 0, -1, "indices[0");
    refuse_index(indices, 68, grid.batch_size, "indices[17");
    refuse_index(indices, 69, -1, "indices[17");
    refuse_index(indices, 79, grid.spatial_shape[2], "indices[19");
    refuse_index(indices, 22, (INT64_C(1) << 32) + 1, "indices[5");
}

static void bad_grids(void)
{
    refuse_coordinates(&backward_op, &backward.indices);
    refuse_coordinates(&op, &args.indices);
    refuse_count(MEMBER(args, spatial_shape[1]), INT32_MAX);
    args.spatial_shape[0] = args.spatial_shape[1] = args.spatial_shape[2] = 1 << 21;
    refuse(LW_ERROR_LIMIT, "");
}

static ref_array forward(void)
{
    return ref_to_dense(&args);
}

static void backward_finite_differences(void)
{
    for (int i = 0; i < 2 * LW_MAX_DIMS; i++) {
        make(&op, PLAIN, SHAPE(14, 3, UP_TO(3), 1 + i / 2, 1, i % 2));
        draw_call(&backward_op, PLAIN, SHAPE(14, 3, args.batch_size, args.ndim, 1, args.channels_last));
        memcpy(backward.spatial_shape, args.spatial_shape, sizeof args.spatial_shape);
        build_call();
        backward.indices = args.indices;
        assert_gradient(forward, backward.grad_out, args.features, ref_to_dense_backward(&backward));
        check();
    }
}

const test_case dense_tests[] = {
    DERIVED("", op),
    TEST(empty_axis),
    TEST(first_of_repeated_rows),
    TEST(bad_grids),
    DERIVED("backward_", backward_op),
    TEST(backward_finite_differences),
    {0},
};
