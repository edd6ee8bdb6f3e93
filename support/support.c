#include "support.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef HAVE_LANEWISE_OPENMP
#include <lanewise/openmp.h>
#endif

enum { CACHE_LINE_BYTES = 64, TEXT_BYTES = 4096 };

/* Each block begins with a link to the one before, so a leak checker sees that all are still owned. */
static void *newest_block;

const char *program_name = "lanewise";

void fail(const char *format, ...)
{
    fflush(stdout);
    fprintf(stderr, "%s: ", program_name);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(EXIT_BAD_INPUT);
}

void require(lw_status status)
{
    if (status != LW_OK)
        fail("%s", lw_last_error());
}

void *allocate(int64_t count, int64_t element_bytes)
{
    size_t bytes = 0;
    const bool fits = !__builtin_mul_overflow(count, element_bytes, &bytes) && bytes <= PTRDIFF_MAX;
    char *block = fits ? malloc(CACHE_LINE_BYTES + bytes) : NULL;
    if (!block)
        fail("out of memory: %.0f bytes were needed", (double)count * (double)element_bytes);
    *(void **)block = newest_block;
    newest_block = block;
    return memset(block + CACHE_LINE_BYTES - (uintptr_t)block % CACHE_LINE_BYTES, 0, bytes);
}

void *duplicate(const void *data, int64_t bytes)
{
    return memcpy(allocate(bytes, 1), data, bytes);
}

const char *format_text(const char *format, ...)
{
    char text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return duplicate(text, (int64_t)strlen(text) + 1);
}

void *shared_workspace(int64_t bytes)
{
    static void *workspace;
    static int64_t capacity;
    if (bytes > capacity) {
        capacity = bytes > 2 * capacity ? bytes : 2 * capacity;
        workspace = allocate(capacity, 1);
    }
    return workspace;
}

lw_context *create_context(lw_isa isa, int32_t threads)
{
    lw_context *context = NULL;
#ifdef HAVE_LANEWISE_OPENMP
    require(lw_openmp_context_create(isa, threads, &context));
#else
    (void)threads;
    const lw_context_args args = {.size = sizeof args, .isa = isa};
    require(lw_context_create(&args, &context));
#endif
    return context;
}

void for_each_isa(void (*visit)(const lw_context *context, void *data), void *data)
{
    for (lw_isa isa = LW_ISA_GENERIC; lw_isa_name(isa); isa++) {
        if (!lw_isa_available(isa))
            continue;
        lw_context *context = create_context(isa, 1);
        visit(context, data);
        lw_context_destroy(context);
    }
}
