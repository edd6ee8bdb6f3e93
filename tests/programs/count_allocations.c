/* Preloaded, it prints how often the process allocated, the C library's own calls included. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_int allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-*): glibc's names */
#define COUNT_CALLS(name, real, parameters, arguments) \
    void *__libc_##real parameters;                    \
    void *name parameters                              \
    {                                                  \
        allocations++;                                 \
        return __libc_##real arguments;                \
    }
COUNT_CALLS(malloc, malloc, (size_t bytes), (bytes))
COUNT_CALLS(calloc, calloc, (size_t count, size_t bytes), (count, bytes))
COUNT_CALLS(realloc, realloc, (void *block, size_t bytes), (block, bytes))
COUNT_CALLS(aligned_alloc, memalign, (size_t alignment, size_t bytes), (alignment, bytes))
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-*) */

__attribute__((destructor)) static void report(void)
{
    (void)fprintf(stderr, "%d allocations\n", allocations);
}
