#include "internal.h"

static ref_site *edges_by_node(const lw_graph_softmax_args *args)
{
    if (args->index) {
        ref_site *edges = ref_load_sites(args->index, args->index_type, args->num_edges, 1, 0);
        ref_sort_sites(edges, args->num_edges);
        return edges;
    }
    ref_site *edges = ref_alloc(args->num_edges, sizeof *edges);
    int64_t node = 0;
    for (int32_t edge = 0; edge < args->num_edges; edge++) {
        while (ref_load_index(args->ptr, args->index_type, node + 1) <= edge)
            node++;
        edges[edge] = (ref_site){.at = {node}, .row = edge};
    }
    return edges;
}

/* The special values need no cases of their own: NaN, inf - inf and -inf + inf each make the sum NaN. */
static void softmax_group(const lw_graph_softmax_args *args, const ref_site *edges, int64_t count, int64_t head,
                          ref_array *out)
{
    const int64_t stride = ref_or(args->src_stride, args->heads);
    double max = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        max = fmax(max, ref_load(args->src, args->dtype, edges[i].row * stride + head));
    ref_sum sum = {0};
    for (int64_t i = 0; i < count; i++)
        ref_add(&sum, exp(ref_load(args->src, args->dtype, edges[i].row * stride + head) - max));
    const double relative = 1e-5 + ref_sum_bound(&sum) / sum.value;
    for (int64_t i = 0; i < count; i++) {
        const double src = ref_load(args->src, args->dtype, edges[i].row * stride + head);
        const double value = exp(src - max) / (sum.value + 1e-16);
        ref_set(out, edges[i].row * args->heads + head, value, isinf(src) ? 0 : value * relative + 1e-30);
    }
}

ref_array ref_graph_softmax(const lw_graph_softmax_args *args)
{
    ref_array out = ref_inexact(args->num_edges, args->heads, args->dtype);
    ref_site *edges = edges_by_node(args);
    for (int64_t begin = 0, end; begin < args->num_edges; begin = end) {
        end = ref_run_end(edges, args->num_edges, begin);
        for (int64_t head = 0; head < args->heads; head++)
            softmax_group(args, edges + begin, end - begin, head, &out);
    }
    free(edges);
    return out;
}

ref_array ref_graph_softmax_backward(const lw_graph_softmax_backward_args *args)
{
    const int64_t count = args->num_edges, heads = args->heads;
    const lw_graph_softmax_args forward = {
        .num_edges = count, .index = args->index, .ptr = args->ptr, .index_type = args->index_type};
    ref_site *edges = edges_by_node(&forward);
    double *output = ref_load_rows(args->output, args->dtype, count, heads, args->output_stride);
    double *grad_out = ref_load_rows(args->grad_out, args->dtype, count, heads, args->grad_out_stride);
    ref_array grad = ref_inexact(count, heads, args->dtype);
    for (int64_t begin = 0, end; begin < count; begin = end) {
        end = ref_run_end(edges, count, begin);
        for (int64_t head = 0; head < heads; head++) {
            ref_sum group = {0};
            for (int64_t i = begin; i < end; i++)
                ref_add(&group, -output[edges[i].row * heads + head] * grad_out[edges[i].row * heads + head]);
            for (int64_t i = begin; i < end; i++) {
                const int64_t at = edges[i].row * heads + head;
                ref_sum sum = group;
                ref_add(&sum, grad_out[at]);
                ref_set(&grad, at, output[at] * sum.value, fabs(output[at]) * ref_sum_bound(&sum));
            }
        }
    }
    free(grad_out);
    free(output);
    free(edges);
    return grad;
}
