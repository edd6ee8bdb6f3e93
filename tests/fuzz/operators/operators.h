/* Every call that is fuzzed. An input's first byte counts along this list, so a new one goes at the end. */
#ifndef LANEWISE_FUZZ_OPERATORS_H
#define LANEWISE_FUZZ_OPERATORS_H

#include "../fuzz.h"

// clang-format off
#define FUZZ_OPERATORS(X)                                                                                  \
    X(context) X(ger) X(softmax) X(softmax_backward) X(group_points) X(scatter) X(scatter_backward)        \
    X(aggregation) X(aggregation_backward) X(im2col) X(conv_map) X(map_info) X(map_export) X(pack_weight)  \
    X(conv) X(conv_backward) X(pool) X(pool_backward) X(dense) X(dense_backward) X(dynamic_voxelize)       \
    X(voxelize)
// clang-format on

#define DECLARE_OPERATOR(name) extern const fuzz_operator fuzz_##name;
FUZZ_OPERATORS(DECLARE_OPERATOR)

#endif
