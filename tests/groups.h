/* The test groups, each an array that ends with {0}. */
#ifndef LANEWISE_TEST_GROUPS_H
#define LANEWISE_TEST_GROUPS_H

#include "harness/harness.h"

extern const test_case reference_tests[], context_tests[], startup_tests[], ger_tests[], softmax_tests[],
    group_points_tests[], scatter_tests[], aggregation_tests[], im2col_tests[], dynamic_voxelize_tests[],
    voxelize_tests[], conv_map_tests[], conv_tests[], conv_backward_tests[], pool_tests[], dense_tests[];

/* Linked only into a program that has the companion library. */
extern const test_case openmp_tests[] __attribute__((weak));

/* The startup tests run this program again with PROBE_FLAG, and main() then returns probe_startup(). */
#define PROBE_FLAG "--probe-startup"
int probe_startup(void);

#endif
