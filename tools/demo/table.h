#ifndef DEMO_TABLE_H
#define DEMO_TABLE_H

#include "stages.h"

/* `contexts` ends with NULL, and has the best ISA last. */
void print_heading(lw_context *const *contexts);

/* Times and checks a stage in plain C and on each context. Returns whether every result is right, and leaves the last
 * context's in the stage's outputs. */
bool print_row(const stage *row, lw_context *const *contexts);

#endif
