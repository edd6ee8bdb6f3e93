/* Attention over three edges, of which the first two share a node. Prints 0.269 0.731 1.000.
 *     cc softmax.c $(pkg-config --cflags --libs lanewise) */
#include <lanewise/lanewise.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    float scores[] = {1, 2, 5};
    const int32_t node[] = {0, 0, 1};
    lw_graph_softmax_args args = {
        .size = sizeof args, .num_edges = 3, .heads = 1, .src = scores, .index = node, .out = scores};
    int64_t bytes = 0;
    lw_graph_softmax_workspace_size(NULL, &args, &bytes);
    args.workspace = malloc(bytes);
    args.workspace_bytes = bytes;
    const lw_status status = lw_graph_softmax(NULL, &args);
    free(args.workspace);
    if (status == LW_OK)
        printf("%.3f %.3f %.3f\n", scores[0], scores[1], scores[2]);
    else
        fprintf(stderr, "%s\n", lw_last_error());
    return status;
}
