/* The work that a perception model would make of a scan: one stage for each row of the demo's table. */
#ifndef DEMO_STAGES_H
#define DEMO_STAGES_H

#include "jobs/jobs.h"
#include "reference/reference.h"

typedef struct scene {
    scan cloud;
    sites voxels;          /* at least one */
    const kernel_map *map; /* 3x3x3 submanifold */
    neighbours pairs;
} scene;

typedef struct stage {
    const char *name;
    const char *purpose;
    job work;
    ref_array expected;
    uint8_t *mask; /* a second output; NULL: none */
    ref_array expected_mask;
} stage;

/* The encoder on a few hundred voxels around `centre`. */
stage cropped_encoder(const char *name, const encoder_model *whole, scan cloud, const float centre[3]);

typedef stage (*stage_maker)(const scene *input);

/* Ends with NULL. */
extern const stage_maker stage_makers[];

#endif
