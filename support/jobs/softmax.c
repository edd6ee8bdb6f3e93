#include "jobs.h"

#include <inttypes.h>

#include "inputs/random.h"
#include "plain/plain.h"
#include "support.h"

static void run(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_graph_softmax, context, (lw_graph_softmax_args *)args);
}

static void run_plain(const void *data)
{
    const lw_graph_softmax_args *args = data;
    plain_graph_softmax(args, shared_workspace(2 * args->num_nodes * args->heads * (int64_t)sizeof(float)));
}

job softmax_job(graph edges, const void *src, int64_t heads, lw_dtype dtype)
{
    const int64_t bytes = edges.num_edges * heads * float_bytes(dtype);
    const lw_graph_softmax_args args = {
        .size = sizeof args,
        .num_edges = edges.num_edges,
        .heads = heads,
        .num_nodes = edges.num_nodes,
        .src = src,
        .index = edges.ptr ? NULL : edges.index,
        .ptr = edges.ptr,
        .out = allocate(bytes, 1),
        .dtype = dtype,
    };
    return (job){
        .args = duplicate(&args, sizeof args),
        .run = run,
        .run_plain = run_plain,
        .sizes =
            format_text("%" PRId64 " edges x %" PRId64 ", %" PRId64 " nodes", edges.num_edges, heads, edges.num_nodes),
        .input = src,
        .input_bytes = bytes,
        .output = args.out,
        .output_bytes = bytes,
        .rate_bytes = bytes,
    };
}

static void run_backward(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_graph_softmax_backward, context, (lw_graph_softmax_backward_args *)args);
}

job softmax_backward_job(job forward)
{
    run(NULL, forward.args);
    const lw_graph_softmax_args *call = forward.args;
    const lw_graph_softmax_backward_args args = {
        .size = sizeof args,
        .num_edges = call->num_edges,
        .heads = call->heads,
        .num_nodes = call->num_nodes,
        .grad_out = call->src, /* as good as any other values */
        .output = call->out,
        .index = call->index,
        .ptr = call->ptr,
        .grad_src = allocate(forward.output_bytes, 1),
        .dtype = call->dtype,
    };
    job result = with_call(forward, run_backward, duplicate(&args, sizeof args));
    result.output = args.grad_src;
    return result;
}
