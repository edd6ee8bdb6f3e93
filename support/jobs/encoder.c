#include "jobs.h"

#include <inttypes.h>
#include <stdlib.h>

#include "encoder/encoder.h"
#include "support.h"

typedef struct frame {
    encoder_parameters parameters[ENCODER_MAX_LAYERS]; /* first, since it is what the job's `args` promises */
    float *checkpoint;
    encoder_model model;
    encoder *nets[ISA_SLOTS];
    scan cloud;
    float *dense;
    encoder_report report;
} frame;

static void require_of_encoder(lw_status status)
{
    if (status == LW_ERROR_MEMORY)
        fail("the encoder is out of memory");
    require(status);
}

static void run(const lw_context *context, void *data)
{
    frame *work = data;
    require_of_encoder(encoder_run(context, work->nets[lw_context_isa(context)], work->cloud.points,
                                   work->cloud.num_points, work->dense, &work->report));
}

static void create(const lw_context *context, void *data)
{
    frame *work = data;
    require_of_encoder(encoder_create(context, &work->model, work->parameters, &work->nets[lw_context_isa(context)]));
}

job encoder_job(scan cloud, const encoder_model *model)
{
    frame *work = duplicate(&(frame){.model = *model, .cloud = cloud}, sizeof *work);
    work->checkpoint = encoder_seed_parameters(model, work->parameters);
    require_of_encoder(work->checkpoint ? LW_OK : LW_ERROR_MEMORY);
    for_each_isa(create, work);
    int64_t shape[3];
    encoder_output_shape(work->nets[LW_ISA_GENERIC], shape);
    const int64_t bytes = shape[0] * shape[1] * shape[2] * (int64_t)sizeof(float);
    work->dense = allocate(bytes, 1);

    run(NULL, work);
    const encoder_report *report = &work->report;
    const char *voxels = "";
    for (int stage = 0; stage < report->num_stages; stage++)
        voxels = format_text("%s%" PRId64 " ", voxels, report->voxels[stage]);
    return (job){
        .args = work,
        .run = run,
        .sizes = format_text("%svoxels, %" PRId64 " pairs, %.2f GFLOP, into [%" PRId64 ",%" PRId64 ",%" PRId64 "]",
                             voxels, report->pairs, (double)report->flops / 1e9, shape[0], shape[1], shape[2]),
        .output = work->dense,
        .output_bytes = bytes,
        .flops = report->flops,
    };
}
