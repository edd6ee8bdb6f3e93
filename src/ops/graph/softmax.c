#include "ops/graph/edges.h"

static lw_status plan_forward(lw_call *call, const lw_graph_softmax_args *user, lw_edge_plan *plan)
{
    lw_graph_softmax_args args;
    LW_TRY(lw_read_args(call, user, &args, sizeof args));
    lw_set_workspace(call, args.workspace, args.workspace_bytes);
    *plan = (lw_edge_plan){
        .num_edges = args.num_edges,
        .num_nodes = args.num_nodes,
        .index = args.index,
        .ptr = args.ptr,
        .index_type = args.index_type,
        .dtype = args.dtype,
        .arrays = {.src = args.src,
                   .grad = args.src,
                   .out = args.out,
                   .src_stride = args.src_stride,
                   .grad_stride = args.src_stride,
                   .out_stride = args.out_stride,
                   .heads = args.heads},
    };
    return lw_plan_edges(call, plan);
}

lw_status lw_graph_softmax_workspace_size(const lw_context *context, const lw_graph_softmax_args *args, int64_t *bytes)
{
    lw_call call = {.op = "graph_softmax", .context = context};
    lw_edge_plan plan;
    LW_TRY(plan_forward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_graph_softmax(const lw_context *context, const lw_graph_softmax_args *args)
{
    lw_call call = {.op = "graph_softmax", .context = context};
    lw_edge_plan plan;
    LW_TRY(plan_forward(&call, args, &plan));

    const lw_edge_job *job = &plan.arrays;
    const int32_t bytes = lw_dtype_bytes(plan.dtype);
    const lw_array arrays[] = {
        {"src", job->src, plan.num_edges, job->heads, job->src_stride, bytes, LW_IN | LW_IN_PLACE},
        lw_edge_groups_array(&plan),
        {"out", job->out, plan.num_edges, job->heads, job->out_stride, bytes, LW_OUT | LW_IN_PLACE},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    return lw_run_edges(&call, &plan);
}

static lw_status plan_backward(lw_call *call, const lw_graph_softmax_backward_args *user, lw_edge_plan *plan)
{
    lw_graph_softmax_backward_args args;
    LW_TRY(lw_read_args(call, user, &args, sizeof args));
    lw_set_workspace(call, args.workspace, args.workspace_bytes);
    *plan = (lw_edge_plan){
        .num_edges = args.num_edges,
        .num_nodes = args.num_nodes,
        .index = args.index,
        .ptr = args.ptr,
        .index_type = args.index_type,
        .dtype = args.dtype,
        .backward = true,
        .arrays = {.src = args.output,
                   .grad = args.grad_out,
                   .out = args.grad_src,
                   .src_stride = args.output_stride,
                   .grad_stride = args.grad_out_stride,
                   .out_stride = args.grad_src_stride,
                   .heads = args.heads},
    };
    return lw_plan_edges(call, plan);
}

lw_status lw_graph_softmax_backward_workspace_size(const lw_context *context,
                                                   const lw_graph_softmax_backward_args *args, int64_t *bytes)
{
    lw_call call = {.op = "graph_softmax_backward", .context = context};
    lw_edge_plan plan;
    LW_TRY(plan_backward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_graph_softmax_backward(const lw_context *context, const lw_graph_softmax_backward_args *args)
{
    lw_call call = {.op = "graph_softmax_backward", .context = context};
    lw_edge_plan plan;
    LW_TRY(plan_backward(&call, args, &plan));

    const lw_edge_job *job = &plan.arrays;
    const int32_t bytes = lw_dtype_bytes(plan.dtype);
    const lw_array arrays[] = {
        {"grad_out", job->grad, plan.num_edges, job->heads, job->grad_stride, bytes, LW_IN | LW_IN_PLACE},
        {"output", job->src, plan.num_edges, job->heads, job->src_stride, bytes, LW_IN | LW_IN_PLACE},
        lw_edge_groups_array(&plan),
        {"grad_src", job->out, plan.num_edges, job->heads, job->out_stride, bytes, LW_OUT | LW_IN_PLACE},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    return lw_run_edges(&call, &plan);
}
