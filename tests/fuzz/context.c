/* lw_context_create(), described as an operator is. */
#include "fuzz.h"

static lw_context_args args;

static void unused_pool(void *pool, lw_task_fn task, void *data, size_t count)
{
    (void)pool, (void)task, (void)data;
    finding("creating a context started %zu tasks", count);
}

static void build(void)
{
    args.parallel_for = draw(0, 3) ? unused_pool : NULL;
    require(args.threads <= 1 || args.parallel_for);
}

static lw_status create(const lw_context *unused, const void *given)
{
    (void)unused;
    lw_context *context = NULL;
    const lw_status status = lw_context_create(given, &context);
    if ((status == LW_OK) != (context != NULL))
        finding("the status is %d, but the context is %p", status, (void *)context);
    if (!context)
        return status;

    lw_isa best = args.isa ? args.isa : LAST_ISA;
    while (!lw_isa_available(best))
        best--;
    if (lw_context_isa(context) != best || lw_context_threads(context) != (args.threads ? args.threads : 1))
        finding("the context has ISA %d and %d threads", lw_context_isa(context), lw_context_threads(context));
    lw_context_destroy(context);
    return status;
}

const test_operator context_create = {
    .name = "context_create",
    .call = create,
    .args = &args,
    .args_bytes = sizeof args,
    .fields = FIELDS(CHOICE(args.isa, LAST_ISA), SIZE(args.threads, 0, LW_MAX_THREADS, 4)),
    .build = build,
};
