/* Edges, as graph softmax sees them: only the node that each one belongs to matters. */
#ifndef SUPPORT_INPUTS_GRAPH_H
#define SUPPORT_INPUTS_GRAPH_H

#include <stdint.h>

typedef struct graph {
    int64_t num_edges;
    int64_t num_nodes;
    const int32_t *index; /* [num_edges] */
    const int32_t *ptr;   /* [num_nodes + 1]; NULL unless the edges are sorted */
} graph;

graph random_graph(int64_t num_edges, int64_t num_nodes);

/* The same edges in order of node, with both index and ptr. */
graph sort_graph(graph edges);

#endif
