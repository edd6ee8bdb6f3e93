/* What a run leaves out. */
#include "internal.h"

int skipped_tests;

const char *only_isa(void)
{
    const char *name = getenv("LANEWISE_TEST_ISA");
    return name && *name ? name : NULL;
}

bool isa_under_test(lw_isa isa)
{
    const char *only = only_isa();
    return lw_isa_available(isa) && (!only || strcmp(only, lw_isa_name(isa)) == 0);
}

void skip_because(const char *reason)
{
    print_message("skipped: %s\n", reason);
    skipped_tests++;
    skip();
}
