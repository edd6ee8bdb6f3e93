#include "core/context.h"

#include <stdlib.h>

#include "core/dispatch.h"

lw_status lw_context_create(const lw_context_args *user, lw_context **context)
{
    lw_call call = {.op = "context_create"};
    lw_context_args args;
    LW_TRY(lw_read_args(&call, user, &args, sizeof args));
    LW_TRY(lw_check_pointer(&call, "context", context));
    LW_TRY(LW_CHECK_COUNT(&call, &args, threads, LW_MAX_THREADS));
    if (!lw_isa_name(args.isa))
        return lw_fail(&call, LW_ERROR_ARGUMENT, "isa is %d, which is no lw_isa", args.isa);
    if (args.threads > 1 && !args.parallel_for)
        return lw_fail(&call, LW_ERROR_ARGUMENT, "parallel_for is NULL, but threads is %d", args.threads);

    lw_context *created = malloc(sizeof *created);
    if (!created)
        return lw_fail(&call, LW_ERROR_MEMORY, "out of memory");
    const lw_isa isa = lw_best_isa(args.isa);
    *created = (lw_context){isa, args.threads ? args.threads : 1, lw_isa_features(isa) & ~args.disabled_features,
                            args.parallel_for, args.pool};
    *context = created;
    return LW_OK;
}

void lw_context_destroy(lw_context *context)
{
    free(context);
}

lw_isa lw_context_isa(const lw_context *context)
{
    return context ? context->isa : lw_best_isa(LW_ISA_BEST);
}

lw_features lw_context_features(const lw_context *context)
{
    return context ? context->features : lw_isa_features(lw_best_isa(LW_ISA_BEST));
}

int32_t lw_context_threads(const lw_context *context)
{
    return context ? context->threads : 1;
}
