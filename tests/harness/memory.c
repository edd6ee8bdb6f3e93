/* Buffers between guard pages. A stray access past a flush end faults; one past another end is caught if it writes.
 * Mappings are reused, because making them would take most of the run. */
#include "internal.h"

#include <sys/mman.h>

enum {
    GUARD_BYTES = 1 << 16, /* a whole number of pages on every target */
    MARGIN_BYTES = 256,    /* one repeat, watched on each side of a buffer */
    MARGIN_FILL = 0xc3,
    MAX_BLOCKS = 256,
};

typedef enum block_use { UNUSED, ARRAY, SCRATCH } block_use;

typedef struct block {
    char *base, *data;
    int64_t capacity, bytes;
    char *saved;
    block_use use;
    bool wide; /* one of two neighbours in `blocks` that are WIDE_BYTES apart */
} block;

static block blocks[MAX_BLOCKS];
static int num_blocks;

static void map_blocks(int64_t capacity, bool wide)
{
    const int64_t count = wide ? 2 : 1, span = (count - 1) * WIDE_BYTES + GUARD_BYTES + capacity + GUARD_BYTES;
    assert_true(num_blocks + count <= MAX_BLOCKS);
    char *area = mmap(NULL, (size_t)span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(area != MAP_FAILED);
    for (int64_t i = 0; i < count; i++) {
        char *base = area + GUARD_BYTES + i * WIDE_BYTES;
        assert_int_equal(mprotect(base, (size_t)capacity, PROT_READ | PROT_WRITE), 0);
        blocks[num_blocks++] = (block){.base = base, .capacity = capacity, .wide = wide};
    }
}

static block *take_block(int64_t bytes, block_use use, bool wide)
{
    int64_t capacity = GUARD_BYTES;
    while (capacity < bytes + MARGIN_BYTES)
        capacity *= 2;
    block *b = blocks;
    while (b < blocks + num_blocks && (b->use != UNUSED || b->capacity != capacity || b->wide != wide))
        b++;
    if (b == blocks + num_blocks)
        map_blocks(capacity, wide);
    b->use = use;
    b->bytes = bytes;
    return b;
}

static int64_t margin(int64_t room)
{
    return room < MARGIN_BYTES ? room : MARGIN_BYTES;
}

static int64_t margin_before(const block *b)
{
    return margin(b->data - b->base);
}

static int64_t margin_after(const block *b)
{
    return margin(b->base + b->capacity - (b->data + b->bytes));
}

static void *place(block *b, int64_t offset, int fill)
{
    b->data = b->base + offset;
    memset(b->data - margin_before(b), MARGIN_FILL, (size_t)margin_before(b));
    memset(b->data, fill, (size_t)b->bytes);
    memset(b->data + b->bytes, MARGIN_FILL, (size_t)margin_after(b));
    return b->data;
}

/* Flush against either guard, or an odd number of elements off a vector's alignment. */
static void *place_at_random(block *b, int64_t alignment, int fill)
{
    const int64_t last = (b->capacity - b->bytes) / alignment * alignment;
    const int64_t offsets[] = {0, last, last, alignment * (2 * random_int(0, 7) + 1)};
    return place(b, offsets[random_int(0, COUNT(offsets) - 1)], fill);
}

void *new_buffer(int64_t bytes, int64_t alignment, int fill)
{
    return place_at_random(take_block(bytes, ARRAY, false), alignment, fill);
}

void *new_wide_rows(int64_t row_bytes, int fill)
{
    void *first = place(take_block(row_bytes, ARRAY, true), 0, fill);
    place(take_block(row_bytes, ARRAY, true), 0, fill);
    return first;
}

void *new_scratch(int64_t bytes)
{
    for (block *b = blocks; b < blocks + num_blocks; b++)
        if (b->use == SCRATCH)
            b->use = UNUSED;
    const int fill = one_in(2) ? 0xff : (int)random_int(1, 0xfe);
    return place_at_random(take_block(bytes, SCRATCH, false), 1, fill);
}

extent array_around(const void *address)
{
    for (const block *b = blocks; b < blocks + num_blocks; b++)
        if (b->use == ARRAY && (uintptr_t)address - (uintptr_t)b->data < (uintptr_t)b->bytes)
            return (extent){b->data, b->bytes};
    return (extent){0};
}

void save_buffers(void)
{
    for (block *b = blocks; b < blocks + num_blocks; b++) {
        if (b->use != ARRAY)
            continue;
        free(b->saved);
        b->saved = malloc((size_t)b->bytes + 1);
        if (!b->saved)
            abort();
        memcpy(b->saved, b->data, (size_t)b->bytes);
    }
}

void restore_bytes(void *address, int64_t bytes)
{
    for (const block *b = blocks; b < blocks + num_blocks; b++) {
        const uintptr_t offset = (uintptr_t)address - (uintptr_t)b->data;
        if (b->saved && offset < (uintptr_t)b->bytes) {
            memcpy(address, b->saved + offset, (size_t)bytes);
            return;
        }
    }
    assert_int_equal(bytes, 0);
}

void assert_buffers_unchanged(void)
{
    char intact[MARGIN_BYTES];
    memset(intact, MARGIN_FILL, sizeof intact);
    for (const block *b = blocks; b < blocks + num_blocks; b++) {
        if (b->use == UNUSED)
            continue;
        if (memcmp(b->data - margin_before(b), intact, (size_t)margin_before(b)) != 0 ||
            memcmp(b->data + b->bytes, intact, (size_t)margin_after(b)) != 0)
            fail_msg("a write outside %s of %lld bytes", b->use == ARRAY ? "an array" : "the workspace",
                     (long long)b->bytes);
        if (b->saved && memcmp(b->data, b->saved, (size_t)b->bytes) != 0)
            fail_msg("a write to what should stay untouched, in an array of %lld bytes", (long long)b->bytes);
    }
}

void release_buffers(void)
{
    for (block *b = blocks; b < blocks + num_blocks; b++) {
        free(b->saved);
        b->saved = NULL;
        b->use = UNUSED;
    }
}
