/* Kernel maps: which input row each output row of a sparse layer reads at each tap.
 *
 * A map is built once and serves every layer with that geometry. It lives in a buffer that the caller owns, holds no
 * pointers and suits every ISA and dtype, so it may be copied and shared between threads. Its header is checked on each
 * use and its body is trusted. It is not a storage format: another version of the library may refuse it.
 *
 * Taps are in row-major order, and input position = output position * stride - padding + tap * dilation. For a
 * transposed layer, input and output change places in that formula. */
#ifndef LANEWISE_CONV_MAP_H
#define LANEWISE_CONV_MAP_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t lw_conv_kind;
enum {
    /* The outputs are the input rows, in their order. The kernel is odd and centred; stride and padding are ignored.
     * Of rows with the same coordinates, each is its own centre, and the first stands for the site as a neighbour. */
    LW_CONV_SUBMANIFOLD = 0,
    /* The outputs are the sites whose window holds an input, ascending. Every input row takes part.
     * An axis of n becomes floor((n + 2 padding - dilation (kernel - 1) - 1) / stride) + 1. */
    LW_CONV_REGULAR = 1,
    /* The outputs are the sites that an input reaches, ascending. Every input row takes part.
     * An axis of n becomes (n - 1) stride - 2 padding + dilation (kernel - 1) + 1 + output_padding. */
    LW_CONV_TRANSPOSED = 2,
};

/* Of each per-axis array the first ndim entries count, and none may be above INT32_MAX. The input grids of a batch
 * must have fewer than 2^63 - 1 sites, a submanifold kernel's reach past the edge included; so must the outputs'. */
typedef struct lw_conv_map_args {
    uint64_t size;                       /* sizeof(lw_conv_map_args) */
    int64_t num_inputs;                  /* times the taps that one row can reach, at most LW_MAX_ROWS */
    int64_t ndim;                        /* 1 to LW_MAX_DIMS */
    int64_t batch_size;                  /* at most LW_MAX_ROWS; 0: one more than the largest batch index */
    int64_t spatial_shape[LW_MAX_DIMS];  /* of the input; at least 1 */
    int64_t kernel_size[LW_MAX_DIMS];    /* at least 1; their product is at most LW_MAX_TAPS */
    int64_t stride[LW_MAX_DIMS];         /* 0: 1 */
    int64_t padding[LW_MAX_DIMS];        /* on both sides */
    int64_t dilation[LW_MAX_DIMS];       /* 0: 1 */
    int64_t output_padding[LW_MAX_DIMS]; /* for a transposed layer; otherwise 0 */
    const void *indices;                 /* [num_inputs, 1 + ndim] as (batch, z, y, x), in any row order */
    void *map;                           /* the result; aligned to 8 bytes */
    int64_t map_bytes;                   /* its size; see lw_conv_map_size() */
    void *workspace;                     /* see lw_conv_map_workspace_size() */
    int64_t workspace_bytes;             /* its size */
    int64_t indices_stride;              /* 0: 1 + ndim */
    lw_conv_kind kind;                   /* 0: submanifold */
    lw_index_type index_type;            /* of indices; 0: int32 */
    int64_t max_outputs;                 /* more are refused with LW_ERROR_CAPACITY; 0: no cap */
} lw_conv_map_args;

/* Builds a map. Time and memory follow the rows, never the grid. */
LW_API lw_status lw_conv_map(const lw_context *context, const lw_conv_map_args *args);
LW_API lw_status lw_conv_map_workspace_size(const lw_context *context, const lw_conv_map_args *args, int64_t *bytes);

/* The room that building needs, from the sizes alone: about 8 bytes for each tap that each row can reach, and for each
 * possible output, up to max_outputs, its coordinates and half a bit a tap. The finished map takes only the first
 * lw_conv_map_info.map_bytes of it. */
LW_API lw_status lw_conv_map_size(const lw_conv_map_args *args, int64_t *bytes);

/* The output grid's first ndim sizes, without building a map. */
LW_API lw_status lw_conv_out_shape(const lw_conv_map_args *args, int64_t out_shape[LW_MAX_DIMS]);

typedef struct lw_conv_map_info {
    uint64_t size;                    /* set to sizeof(lw_conv_map_info) before the call */
    int64_t map_bytes;                /* the leading bytes of the buffer that hold the map; the rest is free */
    int64_t num_inputs;               /* rows */
    int64_t num_outputs;              /* rows */
    int64_t num_pairs;                /* (input, output, tap) triples; a layer costs 2 * pairs * Cin * Cout flops */
    int64_t num_duplicates;           /* input rows that repeat an earlier row's coordinates */
    int64_t taps;                     /* the kernel's volume */
    int64_t ndim;                     /* as given */
    int64_t batch_size;               /* as given, or as found */
    int64_t kernel_size[LW_MAX_DIMS]; /* as given; 0 past ndim */
    int64_t out_shape[LW_MAX_DIMS];   /* 0 past ndim */
    const int32_t *out_indices;       /* [num_outputs, 1 + ndim]; points into the map */
    lw_conv_kind kind;                /* as given */
    int32_t reserved;                 /* set to 0 */
} lw_conv_map_info;

LW_API lw_status lw_conv_map_get_info(const void *map, int64_t map_bytes, lw_conv_map_info *info);

/* A map's pairs as the two lists that lw_subm_conv_grad_im2col() takes, ascending by output row, tap and input row. */
typedef struct lw_conv_map_export_args {
    uint64_t size;            /* sizeof(lw_conv_map_export_args) */
    const void *map;          /* from lw_conv_map() */
    int64_t map_bytes;        /* its size */
    void *outidx_offset;      /* [num_pairs] the input row of each pair */
    void *valid_indices;      /* [num_pairs] output row * taps + tap */
    void *workspace;          /* see lw_conv_map_export_workspace_size() */
    int64_t workspace_bytes;  /* its size */
    lw_index_type index_type; /* of both lists; int32 is refused if num_outputs * taps is above INT32_MAX; 0: int32 */
    int32_t reserved;         /* must be 0 */
    int64_t max_pairs;        /* for a size query with no map; its inputs times its taps are always enough */
} lw_conv_map_export_args;

LW_API lw_status lw_conv_map_export(const lw_context *context, const lw_conv_map_export_args *args);
LW_API lw_status lw_conv_map_export_workspace_size(const lw_context *context, const lw_conv_map_export_args *args,
                                                   int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
