/* The operators as a careful programmer would write them in plain C: sensible loop orders, one thread, built at -O2.
 * They take the library's arguments, which must be valid, contiguous, finite, fp32 and int32. */
#ifndef SUPPORT_PLAIN_H
#define SUPPORT_PLAIN_H

#include <lanewise/lanewise.h>

#include "inputs/voxels.h"

/* Needs `a`. */
void plain_ger(const lw_ger_args *args);

/* Needs num_nodes, and scratch [2, num_nodes, heads]. */
void plain_graph_softmax(const lw_graph_softmax_args *args, float *scratch);

/* Needs scratch [channels] for the mask. */
void plain_dynamic_scatter(const lw_dynamic_scatter_args *args, int32_t *scratch);

void plain_deformable_aggregation(const lw_deformable_aggregation_args *args);
void plain_subm_conv_grad_im2col(const lw_subm_conv_grad_im2col_args *args);

/* Reads `pairs` in place of the map. Needs `weight`, and scratch of its size. */
void plain_sparse_conv(const lw_sparse_conv_args *args, const neighbours *pairs, float *scratch);

#endif
