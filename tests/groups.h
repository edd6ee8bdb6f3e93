/* The test groups, each an array that ends with {0}. */
#ifndef LANEWISE_TEST_GROUPS_H
#define LANEWISE_TEST_GROUPS_H

#include "harness/harness.h"
#include "operator_groups.h" /* OPERATOR_GROUPS(X), from the list in meson.build */

#define DECLARE_GROUP(name) extern const test_case name##_tests[];
OPERATOR_GROUPS(DECLARE_GROUP)

extern const test_case reference_tests[], context_tests[], startup_tests[];

/* Linked only into a program that has the companion library. */
extern const test_case openmp_tests[] __attribute__((weak));

/* The startup tests run this program again with PROBE_FLAG, and main() then returns probe_startup(). */
#define PROBE_FLAG "--probe-startup"
int probe_startup(void);

#endif
