/* A task has one head of a batch item to itself, and so adds to its pixels' gradient in order, with no atomics. */
#include "ops/sampling/heads.h"

/* A pixel's sum is long where many queries look at it, so a piece is set aside after this many visits. */
enum { PIECE_VISITS = LW_MIN_PIECE };

typedef struct task {
    const lw_heads *plan;
    float *room;            /* for a row's gradient as fp32 */
    float *pixel_sums;      /* from pixel -1, which takes what falls off the map */
    uint32_t *pixel_visits; /* likewise */
} task;

static void count_visits(const task *t, const lw_samples *run)
{
    const int64_t channels = t->plan->args.channels, count = run->count;
    uint32_t *visits = t->pixel_visits;
    for (int k = 0; k < 4; k++)
        for (int64_t i = 0; i < count; i++) {
            const int64_t pixel = run->pixels[k][i];
            if (++visits[pixel] % PIECE_VISITS)
                continue;
            float *piece = t->pixel_sums + pixel * channels, *earlier = piece + (1 + t->plan->args.pixels) * channels;
            lw_end_piece(piece, earlier, visits[pixel] > PIECE_VISITS, channels);
        }
}

static void differentiate_run(void *state, const lw_samples *run)
{
    const task *t = state;
    const lw_heads *plan = t->plan;
    const lw_deformable_attention_args *args = &plan->args;
    const lw_sampler *sampler = &plan->sampler;
    for (lw_segment s = {0}; s.end < run->count;) {
        s = lw_segment_at(plan, run, s.end);
        const float *grad =
            lw_load_floats(sampler, args->out, args->dtype, s.row * args->channels, args->channels, t->room);
        float weights[LW_SAMPLE_RUN], locations[2 * LW_SAMPLE_RUN];
        if (plan->grad_value)
            sampler->kernels->spread(t->pixel_sums, grad, run, s.first, s.end, args->channels);
        if (plan->grad_locations || plan->grad_weights)
            sampler->kernels->sample_gradients(weights, locations, grad, run, s.first, s.end,
                                               (lw_grouping){1, args->channels});
        const int64_t index = run->index[s.first], count = s.end - s.first;
        for (int64_t i = 0; i < count; i++)
            if (run->weights[s.first + i] == (uintptr_t)sampler->zeros)
                weights[i] = locations[2 * i] = locations[2 * i + 1] = 0;
        if (plan->grad_weights)
            lw_store_floats(sampler, plan->grad_weights, args->weights_dtype, index, weights, count);
        if (plan->grad_locations)
            lw_store_floats(sampler, plan->grad_locations, args->location_dtype, 2 * index, locations, 2 * count);
    }
    if (plan->grad_value)
        count_visits(t, run);
}

static void differentiate_head(const void *shared, int64_t tile, int32_t slot)
{
    const lw_heads *plan = shared;
    const lw_deformable_attention_args *args = &plan->args;
    const int64_t batch = tile / args->heads, head = tile % args->heads, channels = args->channels;
    const int64_t pixels = 1 + args->pixels;
    task t = {plan, .room = lw_scratch_of(plan->sums, slot)};
    if (plan->grad_value) {
        t.pixel_sums =
            (float *)memset(lw_scratch_of(plan->pixel_sums, slot), 0, (size_t)(pixels * channels) * sizeof(float)) +
            channels;
        t.pixel_visits =
            (uint32_t *)memset(lw_scratch_of(plan->pixel_visits, slot), 0, (size_t)pixels * sizeof(uint32_t)) + 1;
    }
    lw_walk_head(plan, tile, slot, differentiate_run, &t);
    for (int64_t pixel = 0; plan->grad_value && pixel < args->pixels; pixel++) {
        float *piece = t.pixel_sums + pixel * channels, *earlier = piece + pixels * channels;
        const bool is_long = t.pixel_visits[pixel] >= PIECE_VISITS;
        if (is_long)
            lw_end_piece(piece, earlier, true, channels);
        lw_store_floats(&plan->sampler, plan->grad_value, args->dtype,
                        ((batch * args->pixels + pixel) * args->heads + head) * channels, is_long ? earlier : piece,
                        channels);
    }
}

_Static_assert(offsetof(lw_deformable_attention_backward_args, grad_value) == sizeof(lw_deformable_attention_args),
               "the backward call's struct begins as the forward call's");

static lw_status plan_backward(lw_call *call, const lw_deformable_attention_backward_args *user, lw_heads *plan)
{
    lw_deformable_attention_backward_args args;
    LW_TRY(lw_read_args(call, user, &args, sizeof args));
    *plan = (lw_heads){
        .grad_value = args.grad_value, .grad_locations = args.grad_locations, .grad_weights = args.grad_weights};
    memcpy(&plan->args, &args, sizeof plan->args);
    return lw_plan_heads(call, plan, true);
}

lw_status lw_deformable_attention_backward_workspace_size(const lw_context *context,
                                                          const lw_deformable_attention_backward_args *args,
                                                          int64_t *bytes)
{
    lw_call call = {.op = "deformable_attention_backward", .context = context};
    lw_heads plan;
    LW_TRY(plan_backward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_deformable_attention_backward(const lw_context *context, const lw_deformable_attention_backward_args *user)
{
    lw_call call = {.op = "deformable_attention_backward", .context = context};
    lw_heads plan;
    LW_TRY(plan_backward(&call, user, &plan));
    LW_TRY(lw_check_heads(&call, &plan, true));

    const lw_deformable_attention_args *args = &plan.args;
    const int64_t samples = plan.rows * plan.row_samples;
    if (samples && args->channels) {
        lw_run_tiles(&call, plan.sampler.slots, args->batch_size * args->heads, differentiate_head, &plan);
    } else {
        lw_clear(plan.grad_value, args->batch_size * args->pixels * (args->heads * args->channels), args->dtype);
        lw_clear(plan.grad_locations, 2 * samples, args->location_dtype);
        lw_clear(plan.grad_weights, samples, args->weights_dtype);
    }
    return LW_OK;
}
