/* Runs a sparse encoder, from a scan to a dense bird's-eye map. Its buffers only grow, so it allocates nothing once it
 * has seen its largest frame. A failure is LW_ERROR_MEMORY, or is explained by lw_last_error(). */
#ifndef ENCODER_ENCODER_H
#define ENCODER_ENCODER_H

#include "model.h"

typedef struct encoder encoder;

/* What a frame took. A stage ends at each layer that changes the grid. */
typedef struct encoder_report {
    int num_stages;
    int64_t voxels[ENCODER_MAX_LAYERS + 1]; /* in each stage */
    int64_t pairs;                          /* over all layers */
    int64_t flops;
    int64_t working_bytes; /* held between frames, parameters aside */
} encoder_report;

/* Packs the weights for the context's ISA. The model and the parameters are copied. */
lw_status encoder_create(const lw_context *context, const encoder_model *model, const encoder_parameters *parameters,
                         encoder **result);
void encoder_destroy(encoder *net);

/* The dense map's (channels * z, y, x). */
void encoder_output_shape(const encoder *net, int64_t shape[3]);

/* `points` is [num_points, the model's columns]. The context must have the ISA that the weights were packed for. */
lw_status encoder_run(const lw_context *context, encoder *net, const float *points, int64_t num_points, float *dense,
                      encoder_report *report);

#endif
