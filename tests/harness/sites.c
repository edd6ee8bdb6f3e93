/* Sites on a grid, and the rules for both. */
#include "layers.h"

static lw_conv_map_args drawn;

/* On a long axis, sites keep near its ends, where keys wrap if they are going to, and to multiples of the layer's
 * steps, where they have neighbours. */
static int64_t coordinate(int64_t row, int64_t col)
{
    (void)row;
    const int64_t size = col ? drawn.spatial_shape[col - 1] : drawn.batch_size ? drawn.batch_size : 3;
    if (size < 1 || size > INT32_MAX)
        return 0;
    if (size < 1000)
        return random_int(0, size - 1);
    const int64_t step = col ? (one_in(2) ? drawn.dilation : drawn.stride)[col - 1] % size : 0;
    return (3 * size + step * random_int(-1, 1) + random_int(-3, 2)) % size;
}

void add_sites(const void **indices, int64_t *stride, lw_conv_map_args grid)
{
    drawn = grid;
    INDICES(*indices, grid.index_type, grid.num_inputs, 1 + grid.ndim, stride, .index = coordinate);
}

bool sites_are_valid(lw_conv_map_args grid, int64_t *batches)
{
    const int64_t stride = grid.indices_stride ? grid.indices_stride : 1 + grid.ndim;
    *batches = 0;
    for (int64_t row = 0; row < grid.num_inputs; row++) {
        for (int64_t col = 0; col <= grid.ndim; col++) {
            const int64_t value = ref_load_index(grid.indices, grid.index_type, row * stride + col);
            if (value < 0 || value >= (col ? grid.spatial_shape[col - 1] : LW_MAX_ROWS))
                return false;
            if (col == 0 && value >= *batches)
                *batches = value + 1;
        }
    }
    return true;
}

bool axes_are_valid(const int64_t *values, int64_t ndim, int64_t min)
{
    for (int64_t axis = 0; axis < ndim; axis++)
        if (values[axis] < min || values[axis] > INT32_MAX)
            return false;
    return true;
}

int64_t volume(int64_t count, const int64_t *sides, int64_t ndim)
{
    for (int64_t axis = 0; axis < ndim; axis++)
        count = times(count, sides[axis]);
    return count;
}

bool grid_is_valid(int64_t batch_size, const int64_t *sides, int64_t ndim, int64_t min_side)
{
    return axes_are_valid(sides, ndim, min_side) && volume(batch_size ? batch_size : 1, sides, ndim) < INT64_MAX;
}

int64_t kernel_taps(const int64_t *kernel_size, int64_t ndim)
{
    const int64_t taps = volume(1, kernel_size, ndim);
    return axes_are_valid(kernel_size, ndim, 1) && taps <= LW_MAX_TAPS ? taps : 0;
}
