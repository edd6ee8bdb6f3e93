#include "ops/conv/weights.h"

const lw_multiplier *lw_weight_multiplier(const lw_call *call, lw_weight_shape shape)
{
    return lw_pick_multiplier(call, shape.dtype, shape.transposed ? shape.out_channels : shape.in_channels);
}

typedef struct packing {
    lw_pack_fn *kernel;
    lw_pack_job matrix; /* the first tap's */
    lw_weight_shape shape;
    int64_t tap_words;
    float *packed;
} packing;

static packing plan_taps(const lw_call *call, lw_weight_shape shape, const void *weight, float *packed)
{
    const lw_multiplier *multiplier = lw_weight_multiplier(call, shape);
    const int64_t out_stride = shape.taps * shape.in_channels;
    lw_pack_job matrix = shape.transposed ? (lw_pack_job){weight, shape.out_channels, shape.in_channels, out_stride, 1}
                                          : (lw_pack_job){weight, shape.in_channels, shape.out_channels, 1, out_stride};
    const int64_t words = lw_tap_words(multiplier, matrix.depth, matrix.columns);
    return (packing){multiplier->pack, matrix, shape, words, packed};
}

int64_t lw_packed_words(const lw_call *call, lw_weight_shape shape)
{
    return (shape.taps + (shape.winograd ? LW_WINOGRAD_POINTS : 0)) * plan_taps(call, shape, NULL, NULL).tap_words;
}

/* With one channel fewer, bf16 may have to be widened. Taking that room always keeps the size from falling. */
float *lw_take_packed(lw_call *call, lw_weight_shape shape)
{
    lw_weight_shape wide = shape;
    wide.dtype = shape.dtype == LW_BFLOAT16 ? LW_FLOAT32 : shape.dtype;
    return lw_take(call, lw_max(lw_packed_words(call, shape), lw_packed_words(call, wide)), sizeof(float));
}

static void pack_range(const void *shared, int64_t first, int64_t count)
{
    const packing *job = shared;
    lw_pack_job matrix = job->matrix;
    for (int64_t tap = first; tap < first + count; tap++) {
        matrix.weights = lw_at(job->matrix.weights, tap * job->shape.in_channels, job->shape.dtype);
        job->kernel(job->packed + tap * job->tap_words, &matrix);
    }
}

void lw_pack_taps(const lw_call *call, lw_weight_shape shape, const void *weight, float *packed)
{
    /* Weights of no channels may be NULL, to which C lets nothing be added. */
    const packing job = plan_taps(call, shape, weight ? weight : packed, packed);
    lw_run_ranges(call, shape.taps, job.tap_words * 8, pack_range, &job);
    if (shape.winograd)
        LW_PICK(lw_conv_table, call, LW_FLOAT32)
            ->winograd_weights(packed + shape.taps * job.tap_words, packed, job.tap_words);
}
