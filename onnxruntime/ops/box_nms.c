#include "call.h"

enum { BOXES, SCORES, LABELS };
enum { THRESHOLD, MAX_KEEP };

static OrtStatus *compute(call *run)
{
    const tensor *in = run->inputs;
    int64_t num_kept = 0;
    void *keep = NULL;
    TRY(take_scratch(run, in[BOXES].shape[0], sizeof(int32_t), &keep));
    lw_box_nms_args args = {
        .size = sizeof args,
        .num_boxes = in[BOXES].shape[0],
        .columns = in[BOXES].shape[1],
        .max_keep = run->node->attributes[MAX_KEEP].integer,
        .boxes = in[BOXES].data,
        .scores = in[SCORES].data,
        .labels = in[LABELS].data,
        .keep = keep,
        .num_kept = &num_kept,
        .threshold = run->node->attributes[THRESHOLD].real,
        .index_type = in[LABELS].index_type,
    };
    TRY_WITH_WORKSPACE(lw_box_nms, run, args);
    return copy_output(run, 0, SHAPE(num_kept), keep, sizeof(int32_t));
}

const schema box_nms_schema = {
    .name = "BoxNms",
    .inputs =
        {
            [BOXES] = {"boxes", FLOAT32, .shape = "NC"},
            [SCORES] = {"scores", FLOAT32, .shape = "N"},
            [LABELS] = {"labels", INDICES, .shape = "N", .optional = true},
        },
    .outputs = {{"keep", .kind = INDICES}},
    .attributes =
        {
            [THRESHOLD] = {"threshold", .kind = REAL},
            [MAX_KEEP] = {"max_keep", INTEGER, .optional = true, .minimum = 1},
        },
    .compute = compute,
};
