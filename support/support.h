/* What the benchmark and the demo both need. They are short-lived programs, so any failure ends the process and memory
 * lives until it exits. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <lanewise/lanewise.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { EXIT_BAD_INPUT = 2, ISA_SLOTS = 8 /* for an array indexed by lw_isa */ };

extern const char *program_name;

/* Prints the message after the program's name and exits with EXIT_BAD_INPUT. */
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);

/* Fails with the library's message unless the status is LW_OK. */
void require(lw_status status);

/* Zeroed, aligned to a cache line and already paged in. */
void *allocate(int64_t count, int64_t element_bytes);
void *duplicate(const void *data, int64_t bytes);
__attribute__((format(printf, 1, 2))) const char *format_text(const char *format, ...);

/* One buffer for all calls. It only grows, so a call that has run once allocates nothing. */
void *shared_workspace(int64_t bytes);

#define CALL_WITH_WORKSPACE(function, context, args)                          \
    do {                                                                      \
        int64_t needed_bytes = 0;                                             \
        require(function##_workspace_size((context), (args), &needed_bytes)); \
        (args)->workspace = shared_workspace(needed_bytes);                   \
        (args)->workspace_bytes = needed_bytes;                               \
        require(function((context), (args)));                                 \
    } while (0)

/* With `threads` 0, one for each usable CPU. A build without OpenMP gives one thread whatever is asked. */
lw_context *create_context(lw_isa isa, int32_t threads);

/* Calls visit() with a short-lived context for each available ISA. */
void for_each_isa(void (*visit)(const lw_context *context, void *data), void *data);

#endif
