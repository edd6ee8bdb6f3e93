/* A palette image's pixels, copied into a frame of -1. Every tap is then a constant offset from its window's origin. */
#ifndef LW_OPS_CONV_FRAME_H
#define LW_OPS_CONV_FRAME_H

#include "core/driver.h"
#include "lanewise/palette.h"

typedef struct lw_frame {
    /* As the caller states them. */
    int64_t batch_size;
    const int64_t *shape, *kernel_size, *padding;
    int64_t *stride, *dilation;
    const int32_t *given;

    /* Set by lw_plan_frame(). */
    int64_t height, width, out_height, out_width, in_pixels, out_pixels, taps;
    int32_t *pixels;  /* [batch_size, height, width] */
    int32_t *offsets; /* [taps] */
} lw_frame;

#define LW_FRAME_OF(args)                                                                                        \
    ((lw_frame){(args)->batch_size, (args)->spatial_shape, (args)->kernel_size, (args)->padding, (args)->stride, \
                (args)->dilation, .given = (args)->pixels})

/* Checks the geometry, fills in its defaults, and takes the room. */
lw_status lw_plan_frame(lw_call *call, lw_frame *frame);

/* Checks the pixels, and fills the frame. */
lw_status lw_fill_frame(const lw_call *call, const lw_frame *frame, lw_index_rule rule);

/* Where in the frame the window of an output pixel begins. */
LW_INLINE int32_t lw_window_origin(const lw_frame *frame, int64_t item, int64_t y, int64_t x)
{
    return (int32_t)((item * frame->height + y * frame->stride[0]) * frame->width + x * frame->stride[1]);
}

#endif
