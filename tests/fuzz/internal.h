/* What the parts of the fuzzer's core need of each other. */
#ifndef LANEWISE_FUZZ_INTERNAL_H
#define LANEWISE_FUZZ_INTERNAL_H

#include "fuzz.h"

typedef enum verdict { MUST_ACCEPT, MAY_REFUSE, MUST_REFUSE } verdict;

typedef struct array {
    char *memory; /* the allocation */
    int64_t bytes;
    char *before, *after; /* copies of it from either side of the call */
    char *data;           /* logical element 0 */
    int64_t rows, row_bytes, step_bytes;
    int64_t alignment;
    lw_dtype dtype;
    int flags;
    element_fn *element;  /* of an input */
    bool opaque;          /* its size is the next member */
    int64_t header_bytes; /* of an opaque input */
} array;

extern struct trial {
    const fuzz_operator *op;
    const lw_context *context;
    bool large;    /* has the sizes and the time for a call that is split into tasks */
    bool specials; /* values are small integers, so that they tie, and now and then NaN or infinite */
    verdict verdict;
    bool too_large;  /* to be run */
    bool overflowed; /* an array's size passes 64 bits */
    bool bad_field;  /* so the size query must refuse too */
    array arrays[16];
    int num_arrays;
    size_t cut; /* the members from this offset on are not passed */
} trial;

/* input.c */
void start_input(const uint8_t *data, size_t size);
void drop_input(void); /* the generator makes all further choices */

/* fields.c */
void clamp_fields(const field *fields);
bool break_field(const field *fields); /* false if the one it picked has no illegal value */
void print_fields(const field *fields);

/* arrays.c */
void *duplicate(const void *from, int64_t bytes);
void *new_opaque(int64_t bytes, int flags);
array *array_at(const void *address); /* the one whose allocation holds it */
char *lowest_byte(const array *a);
int64_t extent_bytes(const array *a);
void release_arrays(void);

/* outputs.c */
void save_arrays(void);
void set_results_aside(void);
void assert_results_repeat(void);
void assert_nothing_else_written(void);

/* disturb.c. One way to disturb a call, which acts at one or two of these points. */
typedef struct disturbance {
    const char *name;
    void (*before_build)(void);
    void (*before_rules)(void);
    void (*before_call)(void);
    void *(*pass_args)(void); /* an allocated copy of the struct, as the call gets it */
} disturbance;

const disturbance *draw_disturbance(void);

#endif
