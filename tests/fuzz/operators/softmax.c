#include "operators.h"

static lw_graph_softmax_args args;
static lw_graph_softmax_backward_args backward;

/* The groups of either pass. */
static struct graph {
    int64_t num_edges, num_nodes;
    lw_index_type index_type;
    const void *index, *ptr;
    int64_t ids, id_step; /* how many ids are used, and how far apart */
    bool sorted;
    int64_t offset; /* the last one given out */
} graph;

static double node_id(int64_t edge, int64_t col)
{
    (void)col;
    return (double)((graph.sorted ? edge * graph.ids / graph.num_edges : random_int(0, graph.ids - 1)) * graph.id_step);
}

static double node_offset(int64_t node, int64_t col)
{
    (void)col;
    const int64_t rest = graph.num_edges - graph.offset, most = 2 * rest / (graph.num_nodes - node + 1) + 1;
    if (node > 0)
        graph.offset += node == graph.num_nodes ? rest : random_int(0, most < rest ? most : rest);
    return (double)graph.offset;
}

static void build_graph(int64_t num_edges, int64_t num_nodes, lw_index_type type)
{
    graph = (struct graph){.num_edges = num_edges, .num_nodes = num_nodes, .index_type = type};
    const int64_t widest = type == LW_INDEX_INT64 ? INT64_C(1) << 62 : INT32_MAX, form = draw(0, 31);
    const int64_t bound = num_nodes && num_nodes < widest ? num_nodes : widest;
    const int64_t ids = draw(1, INT64_C(1) << draw(0, 12));
    graph.ids = ids < bound ? ids : bound;
    graph.id_step = draw(0, 1) ? bound / graph.ids : 1;
    graph.sorted = draw(0, 1);

    /* Now and then there are both, or neither. */
    const int flags = INDICES | (form == 19 || !num_edges ? OPTIONAL : 0);
    const int64_t offsets = num_nodes < INT64_MAX ? num_nodes + 1 : num_nodes;
    if (form < 20)
        graph.index = input_of(node_id, ref_index_dtype(type), num_edges, 1, 0, flags);
    if (form > 18 && form < 31)
        graph.ptr = input_of(node_offset, ref_index_dtype(type), offsets, 1, 0, flags);
}

static void rules(void)
{
    const lw_index_type type = graph.index_type;
    require(graph.index ? !graph.ptr : graph.ptr || !graph.num_edges);
    if (graph.index)
        require_indices(graph.index, type, graph.num_edges, 0, graph.num_nodes ? graph.num_nodes - 1 : INT64_MAX);
    if (graph.ptr) {
        require_offsets(graph.ptr, type, graph.num_nodes + 1, graph.num_edges);
        require(ref_load_index(graph.ptr, type, 0) == 0);
        require(ref_load_index(graph.ptr, type, graph.num_nodes) == graph.num_edges);
    }
}

static void relate(void)
{
    args.src_stride = draw_stride(args.heads);
    args.out_stride = draw_stride(args.heads);
}

static void build(void)
{
    build_graph(args.num_edges, args.num_nodes, args.index_type);
    args.index = graph.index;
    args.ptr = graph.ptr;
    args.src = input(args.dtype, args.num_edges, args.heads, args.src_stride, IN_PLACE);
    args.out = output(args.dtype, args.num_edges, args.heads, args.out_stride, IN_PLACE);
}

static void judge(void)
{
    compare("out", args.out, args.out_stride, ref_graph_softmax(&args));
}

#define GRAPH_FIELDS(a)                                                                                         \
    ROWS((a).num_edges), CHANNELS((a).heads), FIELD((a).num_nodes, 0, INT64_MAX, USUAL_ROWS), DTYPE((a).dtype), \
        INDEX_TYPE((a).index_type)

const fuzz_operator fuzz_softmax = {
    CALL_WITH_WORKSPACE(graph_softmax, args),
    .fields = FIELDS(GRAPH_FIELDS(args), FREE(args.src_stride), FREE(args.out_stride)),
    .relate = relate,
    .build = build,
    .rules = rules,
    .judge = judge,
};

static void relate_backward(void)
{
    backward.grad_out_stride = draw_stride(backward.heads);
    backward.output_stride = draw_stride(backward.heads);
    backward.grad_src_stride = draw_stride(backward.heads);
}

static void build_backward(void)
{
    const int64_t edges = backward.num_edges, heads = backward.heads;
    build_graph(edges, backward.num_nodes, backward.index_type);
    backward.index = graph.index;
    backward.ptr = graph.ptr;
    backward.grad_out = input(backward.dtype, edges, heads, backward.grad_out_stride, IN_PLACE);
    backward.output = input(backward.dtype, edges, heads, backward.output_stride, IN_PLACE);
    backward.grad_src = output(backward.dtype, edges, heads, backward.grad_src_stride, IN_PLACE);
}

static void judge_backward(void)
{
    compare("grad_src", backward.grad_src, backward.grad_src_stride, ref_graph_softmax_backward(&backward));
}

const fuzz_operator fuzz_softmax_backward = {
    CALL_WITH_WORKSPACE(graph_softmax_backward, backward),
    .fields = FIELDS(GRAPH_FIELDS(backward), FREE(backward.grad_out_stride), FREE(backward.output_stride),
                     FREE(backward.grad_src_stride)),
    .relate = relate_backward,
    .build = build_backward,
    .rules = rules,
    .judge = judge_backward,
};
