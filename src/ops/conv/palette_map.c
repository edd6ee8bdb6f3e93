/* Numbers the distinct windows of a palette image through a hash table. Most repeat the one to their left, which is
 * seen for a whole line at once, and need no lookup. */
#include "ops/conv/frame.h"

typedef struct map_plan {
    lw_palette_map_args args;
    lw_frame frame;
    int table_bits;
    int32_t *table;   /* rows, or -1; at most half full */
    int32_t *origins; /* of each row's window */
    int32_t *changes; /* [out_width] not 0 where the window is not the one before */
    uint32_t *starts; /* [out_width] for those, where in the table the search begins */
} map_plan;

static lw_status plan_map(lw_call *call, const lw_palette_map_args *user, map_plan *plan)
{
    lw_palette_map_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->frame = LW_FRAME_OF(args);
    LW_TRY(lw_plan_frame(call, &plan->frame));
    plan->table_bits = lw_bit_width((uint64_t)plan->frame.out_pixels) + 1;
    plan->table = lw_take(call, INT64_C(1) << plan->table_bits, sizeof(int32_t));
    plan->origins = lw_take(call, plan->frame.out_pixels, sizeof(int32_t));
    plan->changes = lw_take(call, plan->frame.out_width, sizeof(int32_t));
    plan->starts = lw_take(call, plan->frame.out_width, sizeof(uint32_t));
    return LW_OK;
}

static void find_changes(const lw_frame *frame, const int32_t *line, int32_t *restrict changes)
{
    const int64_t width = frame->out_width, step = frame->stride[1];
    memset(changes, 0, (size_t)width * sizeof *changes);
    changes[0] = 1;
    for (int64_t tap = 0; tap < frame->taps; tap++) {
        const int32_t *rows = line + frame->offsets[tap];
        for (int64_t x = 1; x < width; x++)
            changes[x] |= rows[x * step] ^ rows[(x - 1) * step];
    }
}

static bool same_windows(const lw_frame *frame, int32_t a, int32_t b)
{
    for (int64_t tap = 0; tap < frame->taps; tap++)
        if (frame->pixels[a + frame->offsets[tap]] != frame->pixels[b + frame->offsets[tap]])
            return false;
    return true;
}

/* A line is hashed before it is looked up, so that the table's misses overlap. */
static void hash_line(const map_plan *plan, const int32_t *line)
{
    const lw_frame *frame = &plan->frame;
    for (int64_t x = 0; x < frame->out_width; x++) {
        if (!plan->changes[x])
            continue;
        uint64_t hash = 0;
        for (int64_t tap = 0; tap < frame->taps; tap++)
            hash = (hash + (uint32_t)line[x * frame->stride[1] + frame->offsets[tap]]) * LW_GOLDEN_RATIO;
        plan->starts[x] = (uint32_t)((hash ^ hash >> 32) * LW_GOLDEN_RATIO >> (64 - plan->table_bits));
        __builtin_prefetch(plan->table + plan->starts[x]);
    }
}

/* The entry from `at` on that holds this window's row, or the free one that is to. */
static int32_t *find_entry(const map_plan *plan, int32_t origin, uint64_t at)
{
    const uint64_t mask = (UINT64_C(1) << plan->table_bits) - 1;
    while (plan->table[at] >= 0 && !same_windows(&plan->frame, plan->origins[plan->table[at]], origin))
        at = (at + 1) & mask;
    return plan->table + at;
}

static int32_t number_windows(const map_plan *plan)
{
    const lw_frame *frame = &plan->frame;
    int32_t rows = 0, row = 0, pixel = 0;
    memset(plan->table, -1, sizeof(int32_t) << plan->table_bits);
    for (int64_t item = 0; item < frame->batch_size; item++) {
        for (int64_t y = 0; y < frame->out_height; y++) {
            const int32_t *line = frame->pixels + lw_window_origin(frame, item, y, 0);
            find_changes(frame, line, plan->changes);
            hash_line(plan, line);
            for (int64_t x = 0; x < frame->out_width; x++, pixel++) {
                if (plan->changes[x]) {
                    const int32_t origin = lw_window_origin(frame, item, y, x);
                    int32_t *entry = find_entry(plan, origin, plan->starts[x]);
                    if (*entry < 0) {
                        plan->origins[rows] = origin;
                        plan->args.firsts[rows] = pixel;
                        *entry = rows++;
                    }
                    row = *entry;
                }
                plan->args.out_pixels[pixel] = row;
            }
        }
    }
    return rows;
}

lw_status lw_palette_map_workspace_size(const lw_context *context, const lw_palette_map_args *args, int64_t *bytes)
{
    lw_call call = {.op = "palette_map", .context = context};
    map_plan plan;
    LW_TRY(plan_map(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_palette_map(const lw_context *context, const lw_palette_map_args *user)
{
    lw_call call = {.op = "palette_map", .context = context};
    map_plan plan;
    LW_TRY(plan_map(&call, user, &plan));

    const lw_palette_map_args *args = &plan.args;
    const lw_array arrays[] = {
        {"pixels", args->pixels, 1, plan.frame.in_pixels, 0, sizeof(int32_t), LW_IN},
        {"out_pixels", args->out_pixels, 1, plan.frame.out_pixels, 0, sizeof(int32_t), LW_OUT},
        {"firsts", args->firsts, 1, plan.frame.out_pixels, 0, sizeof(int32_t), LW_OUT},
        {"num_outputs", args->num_outputs, 1, 1, 0, sizeof(int64_t), LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    LW_TRY(lw_fill_frame(&call, &plan.frame, (lw_index_rule){.name = "pixels", .max = INT32_MAX}));

    *args->num_outputs = number_windows(&plan);
    return LW_OK;
}
