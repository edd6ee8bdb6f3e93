/* What a call wrote. Its results are set aside and the arrays restored, so that the reference reads the inputs of a
 * call in place too. Each result that is judged right is then undone, and any difference that is left is a stray write.
 */
#include "internal.h"

/* The first array from `a` on whose bytes matter, or NULL. */
static array *watched(array *a)
{
    for (; a < trial.arrays + trial.num_arrays; a++)
        if (!(a->flags & SCRATCH))
            return a;
    return NULL;
}

void save_arrays(void)
{
    for (array *a = watched(trial.arrays); a; a = watched(a + 1))
        a->before = duplicate(a->memory, a->bytes);
}

void set_results_aside(void)
{
    for (array *a = watched(trial.arrays); a; a = watched(a + 1)) {
        a->after = duplicate(a->memory, a->bytes);
        memcpy(a->memory, a->before, (size_t)a->bytes);
    }
}

static void assert_same(const array *a, const char *problem)
{
    if (memcmp(a->memory, a->after, (size_t)a->bytes) == 0)
        return;
    int64_t i = 0;
    while (a->memory[i] == a->after[i])
        i++;
    finding("%s: byte %td of array %td", problem, a->memory + i - a->data, a - trial.arrays);
}

void assert_results_repeat(void)
{
    for (array *a = watched(trial.arrays); a; a = watched(a + 1)) {
        if (!a->opaque)
            assert_same(a, "one thread gives another result");
        memcpy(a->memory, a->before, (size_t)a->bytes);
    }
}

void assert_nothing_else_written(void)
{
    for (array *a = watched(trial.arrays); a; a = watched(a + 1))
        assert_same(a, "a write to what should stay untouched");
}

const void *after_call(const void *address)
{
    const array *a = array_at(address);
    return a->after + ((const char *)address - a->memory);
}

void allow(const void *address, int64_t bytes)
{
    memcpy((void *)after_call(address), address, (size_t)bytes);
}

void compare_values(const char *name, const void *got, int64_t stride, ref_array want)
{
    const ref_error error = ref_compare(&want, got, stride);
    if (error.share > 1)
        finding("%s[%lld,%lld] is %.9g, not %.9g: %.3g times the bound", name, (long long)error.row,
                (long long)error.col, error.got, error.want, error.share);
    ref_free(&want);
}

void compare(const char *name, const void *got, int64_t stride, ref_array want)
{
    if (!got || !want.rows || !want.cols) {
        ref_free(&want);
        return;
    }
    compare_values(name, after_call(got), stride, want);
    const int64_t item = ref_dtype_bytes(want.dtype);
    for (int64_t row = 0; row < want.rows; row++)
        allow((const char *)got + row * (stride ? stride : want.cols) * item, want.cols * item);
}

void compare_count(const char *name, const int64_t *got, int64_t want)
{
    const int64_t count = *(const int64_t *)after_call(got);
    if (count != want)
        finding("%s is %lld, not %lld", name, (long long)count, (long long)want);
    allow(got, sizeof *got);
}
