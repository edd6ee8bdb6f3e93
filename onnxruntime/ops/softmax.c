#include "call.h"

enum { SRC, INDEX, PTR };
enum { NUM_NODES };

static OrtStatus *compute(call *run)
{
    const tensor *src = &run->inputs[SRC], *index = &run->inputs[INDEX], *ptr = &run->inputs[PTR];
    if (index->given == ptr->given)
        return refuse(run->op, "give either index or ptr");
    int64_t num_nodes = run->node->attributes[NUM_NODES].integer;
    if (ptr->given) {
        if (!ptr->count || (num_nodes && ptr->shape[0] != num_nodes + 1))
            return refuse(run->op, "ptr has %zu entries, but num_nodes + 1 is %" PRId64, ptr->count, num_nodes + 1);
        num_nodes = ptr->shape[0] - 1;
    }

    lw_graph_softmax_args args = {
        .size = sizeof args,
        .num_edges = src->shape[0],
        .heads = src->count ? (int64_t)src->count / src->shape[0] : 0,
        .num_nodes = num_nodes,
        .src = src->data,
        .index = index->data,
        .ptr = ptr->data,
        .dtype = src->dtype,
        .index_type = (ptr->given ? ptr : index)->index_type,
    };
    TRY(take_output(run, 0, src->shape, src->rank, &args.out));
    TRY_WITH_WORKSPACE(lw_graph_softmax, run, args);
    return NULL;
}

const schema graph_softmax_schema = {
    .name = "GraphSoftmax",
    .inputs =
        {
            [SRC] = {"src", ANY_FLOAT, .shape = "E*"},
            [INDEX] = {"index", INDICES, .shape = "E", .optional = true},
            [PTR] = {"ptr", INDICES, .shape = "P", .optional = true},
        },
    .outputs = {{"out", .kind = VALUES}},
    .attributes = {[NUM_NODES] = {"num_nodes", INTEGER, .optional = true}},
    .compute = compute,
};
