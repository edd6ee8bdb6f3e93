/* Sites on a grid, and kernel maps, for the operators that take them. */
#ifndef LANEWISE_HARNESS_LAYERS_H
#define LANEWISE_HARNESS_LAYERS_H

#include "harness.h"

/* ---- Sites (sites.c). These read only the members of `grid` that describe the input. ---- */

/* Rows in any order, some repeated. */
void add_sites(const void **indices, int64_t *stride, lw_conv_map_args grid);
bool sites_are_valid(lw_conv_map_args grid, int64_t *batches); /* which is 1 + the largest batch index */

bool axes_are_valid(const int64_t *values, int64_t ndim, int64_t min);
int64_t volume(int64_t count, const int64_t *sides, int64_t ndim);
bool grid_is_valid(int64_t batch_size, const int64_t *sides, int64_t ndim, int64_t min_side);
int64_t kernel_taps(const int64_t *kernel_size, int64_t ndim); /* 0 if the kernel is not valid */

/* ---- Geometries (geometry.c): the arguments of lw_conv_map(), and the steps that make them ---- */

extern lw_conv_map_args geometry;

/* A shape gives num_inputs, kind, ndim, a side and batch_size. A side makes a cube, with a kernel of 3, stride 2 and
 * padding 1, which a submanifold layer ignores. With a side of 0 each axis is drawn. */
extern const field geometry_fields[];

void relate_geometry(void);
void build_geometry(void);
bool geometry_is_valid(void);

/* ---- Layers (layers.c): a finished map, for an operator that reads one ---- */

extern struct layer {
    int64_t rows, kind, ndim, side; /* as in a geometry's shape */
    lw_conv_map_info info;
} layer;

#define LAYER_KNOBS                                                                                             \
    KNOB(layer.rows, 0, USUAL_ROWS), KNOB(layer.kind, 0, LW_CONV_TRANSPOSED), KNOB(layer.ndim, 1, LW_MAX_DIMS), \
        KNOB(layer.side, 0, 0)

/* Shapes for those knobs: few taps and many neighbours, and two inputs and two outputs. */
#define SMALL_LAYER(rows) rows, ANY, UP_TO(2), 4
#define TWO_ROW_LAYER 2, LW_CONV_SUBMANIFOLD, 1, 2

/* A count that must be the map's. */
#define LAYER_ROWS(member) FIELD(member, FIELD_CHOICE, 0, LW_MAX_ROWS, 0)

void draw_layer(void); /* sets `geometry` and its sites, which a test may then change */
void drop_repeated_sites(void);

/* The map is a copy of the leading bytes of the buffer that it was built in, which is gone. */
void add_map(const void **map);

/* Sets the members, unless the fuzzer has, to what the map requires. `kernel_size` may be NULL. */
void fit_layer(int64_t *num_inputs, int64_t *num_outputs, int64_t *kernel_size, bool inverse);
void refuse_other_rows(member num_inputs, member num_outputs);

/* The pairs of a map, as lw_conv_map_export() lists them. */
lw_conv_map_export_args export_pairs(const void *map, const lw_conv_map_info *info, lw_index_type type);

/* Compares the first `bytes` of `got`. */
void assert_info(const lw_conv_map_info *got, size_t bytes, const ref_map *want);

/* A convolution's optional arrays, as a variant's `absent`. */
enum { WITHOUT_SCALE = 1, WITHOUT_BIAS = 2, WITHOUT_RESIDUAL = 4, WITHOUT_EPILOGUE = 7 };

enum { MAX_INT8_TERMS = 131071 };

/* For int8 layers, whose scales must be finite: these bring sums of `terms` to about the range of int8. */
void draw_int8_output(lw_dtype *out_dtype, float *residual_scale, int64_t terms);
double int8_value(int64_t row, int64_t col);
double int8_scale(int64_t row, int64_t col);

#endif
