/* Makes a call from its description. */
#include "internal.h"

/* The fuzzer's time for one call. */
enum { SMALL_STEPS = 1 << 18, LARGE_STEPS = 1 << 24 };

struct current_call current;

bool fuzzing(void)
{
    return current.variant.layout == FUZZED;
}

bool vary(int64_t chances)
{
    return current.variant.layout != CONTIGUOUS && draw(1, chances) == chances;
}

bool mistake(int64_t chances)
{
    return fuzzing() && !current.large && vary(chances);
}

int64_t times(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

bool afford(int64_t steps)
{
    current.too_large |= fuzzing() && steps > (current.large ? LARGE_STEPS : SMALL_STEPS);
    return !current.too_large;
}

bool arrays_are_real(void)
{
    return !current.too_large && !current.overflowed;
}

void require(bool condition)
{
    if (!condition)
        current.verdict = MUST_REFUSE;
}

const lw_context *call_context(void)
{
    return current.context;
}

void finding(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_error("%s on %s, %d threads: ", current.op->name, lw_isa_name(lw_context_isa(current.context)),
                lw_context_threads(current.context));
    vprint_error(format, values);
    va_end(values);
    print_error("\n");
    if (current.disturbance)
        print_error("  disturbance: %s\n", current.disturbance);
    for (const field *f = current.op->fields; f && f->name; f++)
        if (get_field(f))
            print_error("  %s = %lld\n", member_name(f->name), (long long)get_field(f));
    for (array *a = current.arrays; a->name; a++)
        print_error("  %s: [%lld,%lld] at %p, stride %lld\n", a->name, (long long)a->rows, (long long)a->cols,
                    (void *)pointer_of(a), a->stride ? (long long)*a->stride : 0);
    fail();
    abort();
}

void succeed(lw_status status)
{
    if (status != LW_OK)
        finding("a valid call was refused with status %d: %s", status, lw_last_error());
}

variant random_variant(lw_dtype dtype)
{
    variant v = {.dtype = dtype, .layout = STRIDED};
    v.index_type = one_in(2) ? LW_INDEX_INT32 : LW_INDEX_INT64;
    v.specials = one_in(4);
    return v;
}

variant any_variant(void)
{
    return random_variant((lw_dtype)random_int(LW_FLOAT32, LW_BFLOAT16));
}

void step(void (*function)(void))
{
    if (function)
        function();
}

void draw_call(const test_operator *op, variant v, shape sizes)
{
    current.op = op;
    current.args = memset(op->args, 0, op->args_bytes);
    current.variant = v;
    current.num_optional = 0;
    memset(current.arrays, 0, sizeof current.arrays);
    *(uint64_t *)op->args = op->args_bytes;
    draw_fields(op->fields, sizes);
    step(op->relate);
}

void build_call(void)
{
    step(current.op->build);
}

void make(const test_operator *op, variant v, shape sizes)
{
    draw_call(op, v, sizes);
    build_call();
}

void set_workspace(void *args, void *workspace, int64_t bytes)
{
    char *members = (char *)args + current.op->workspace_offset;
    memcpy(members, &workspace, sizeof workspace);
    memcpy(members + sizeof workspace, &bytes, sizeof bytes);
}

void add_workspace(int64_t bytes)
{
    void **workspace = (void **)((char *)current.args + current.op->workspace_offset);
    add_opaque(ARRAY(*workspace, OPAQUE | WRITTEN | SCRATCH, REF_UINT8, 1, bytes), NULL);
    if (!bytes)
        *workspace = NULL;
}

int64_t give_workspace(void)
{
    int64_t bytes = 0;
    if (current.op->workspace_size) {
        succeed(current.op->workspace_size(current.context, current.args, &bytes));
        add_workspace(bytes);
    }
    return bytes;
}

void run(void)
{
    give_workspace();
    succeed(current.op->call(NULL, current.args));
}

void reset_case(void)
{
    forget_expectations();
    release_buffers();
    memset(&current, 0, sizeof current);
}
