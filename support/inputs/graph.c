#include "graph.h"

#include "random.h"
#include "support.h"

graph random_graph(int64_t num_edges, int64_t num_nodes)
{
    rng generator = {3};
    int32_t *index = allocate(num_edges, sizeof *index);
    for (int64_t edge = 0; edge < num_edges; edge++)
        index[edge] = (int32_t)random_below(&generator, (uint32_t)num_nodes);
    return (graph){num_edges, num_nodes, index, NULL};
}

graph sort_graph(graph edges)
{
    int32_t *index = allocate(edges.num_edges, sizeof *index);
    int32_t *ptr = allocate(edges.num_nodes + 1, sizeof *ptr);
    for (int64_t edge = 0; edge < edges.num_edges; edge++)
        ptr[edges.index[edge] + 1]++;
    for (int32_t node = 0; node < edges.num_nodes; node++) {
        ptr[node + 1] += ptr[node];
        for (int32_t edge = ptr[node]; edge < ptr[node + 1]; edge++)
            index[edge] = node;
    }
    return (graph){edges.num_edges, edges.num_nodes, index, ptr};
}
