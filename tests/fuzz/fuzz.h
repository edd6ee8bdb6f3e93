/* A trial makes a call from an operator's description, and may disturb it in one way. The call is either refused, with
 * a message and no byte written, or it writes what the reference gives and nothing else. Where the headers say which of
 * the two is right, the other is a failure. */
#ifndef LANEWISE_FUZZ_H
#define LANEWISE_FUZZ_H

#include "harness/internal.h"

/* Calls that are no operators. The `args` of map_info only stand for its parameters. */
extern const test_operator context_create, map_info;

/* One way to disturb a call, which acts at one or two of these points. */
typedef struct disturbance {
    const char *name;
    void (*before_build)(void);
    void (*before_rules)(void);
    void (*before_call)(void);
    void *(*pass_args)(void); /* an allocated copy of the struct, as the call gets it */
} disturbance;

const disturbance *draw_disturbance(bool has_struct);

#endif
