/* Buffers between guard pages. A stray access past a flush end faults; one past another end is caught if it writes.
 * Mappings are reused, because making them would take most of the run. The fuzzer has AddressSanitizer for a guard, so
 * each of its buffers ends where an allocation does. */
#include "internal.h"

#include <sys/mman.h>

enum {
    GUARD_BYTES = 1 << 16, /* a whole number of pages on every target */
    MARGIN_BYTES = 256,    /* one repeat, watched on each side of a buffer */
    MARGIN_FILL = 0xc3,
    LINE_BYTES = 64,
    MAX_BLOCKS = 512,
};

typedef enum block_use { UNUSED, WATCHED, SCRATCH_SPACE } block_use;

typedef struct block {
    char *base, *data;
    int64_t capacity, bytes;
    char *saved;
    block_use use;
    bool wide; /* one of two neighbours in `blocks` that are WIDE_BYTES apart */
} block;

static block blocks[MAX_BLOCKS];
static int num_blocks;

void *allocate(int64_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, LINE_BYTES, (size_t)bytes) != 0)
        abort();
    return memory;
}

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

static void *place(block *b, int64_t offset, int content)
{
    b->data = b->base + offset;
    memset(b->data - margin_before(b), MARGIN_FILL, (size_t)margin_before(b));
    memset(b->data, content, (size_t)b->bytes);
    memset(b->data + b->bytes, MARGIN_FILL, (size_t)margin_after(b));
    return b->data;
}

/* Scratch mostly starts just past a line, where aligning it loses the most. */
static void *place_on_heap(int64_t bytes, block_use use, int64_t alignment, int content)
{
    const int64_t lead = alignment * (one_in(2) ? use == SCRATCH_SPACE : random_int(0, 7));
    assert_true(num_blocks < MAX_BLOCKS);
    blocks[num_blocks] = (block){.base = allocate(lead + bytes), .capacity = lead + bytes, .bytes = bytes, .use = use};
    return place(&blocks[num_blocks++], lead, content);
}

/* Flush against either guard, or an odd number of elements off a vector's alignment. */
static void *place_at_random(int64_t bytes, block_use use, int64_t alignment, int content)
{
    if (fuzzing())
        return place_on_heap(bytes, use, alignment, content);
    block *b = take_block(bytes, use, false);
    const int64_t last = (b->capacity - bytes) / alignment * alignment;
    const int64_t offsets[] = {0, last, last, alignment * (2 * random_int(0, 7) + 1)};
    return place(b, offsets[random_int(0, COUNT(offsets) - 1)], content);
}

void *new_buffer(int64_t bytes, int64_t alignment, int content)
{
    return place_at_random(bytes, WATCHED, alignment, content);
}

void *new_wide_rows(int64_t row_bytes, int content)
{
    void *first = place(take_block(row_bytes, WATCHED, true), 0, content);
    place(take_block(row_bytes, WATCHED, true), 0, content);
    return first;
}

void *new_scratch(int64_t bytes)
{
    for (block *b = blocks; b < blocks + num_blocks; b++)
        if (b->use == SCRATCH_SPACE)
            b->use = UNUSED;
    const int content = one_in(2) ? 0xff : (int)random_int(1, 0xfe);
    return place_at_random(bytes, SCRATCH_SPACE, 1, content);
}

extent buffer_around(const void *address)
{
    for (const block *b = blocks; b < blocks + num_blocks; b++)
        if (b->use == WATCHED && (uintptr_t)address - (uintptr_t)b->data < (uintptr_t)b->bytes)
            return (extent){b->data, b->bytes};
    return (extent){0};
}

void save_buffers(void)
{
    for (block *b = blocks; b < blocks + num_blocks; b++) {
        if (b->use != WATCHED)
            continue;
        free(b->saved);
        b->saved = memcpy(allocate(b->bytes), b->data, (size_t)b->bytes);
    }
}

void swap_with_saved(void)
{
    for (block *b = blocks; b < blocks + num_blocks; b++) {
        if (!b->saved)
            continue;
        char *present = memcpy(allocate(b->bytes), b->data, (size_t)b->bytes);
        memcpy(b->data, b->saved, (size_t)b->bytes);
        free(b->saved);
        b->saved = present;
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
            finding("a write outside %s of %lld bytes", b->use == WATCHED ? "an array" : "the workspace",
                    (long long)b->bytes);
        if (b->saved && memcmp(b->data, b->saved, (size_t)b->bytes) != 0)
            finding("a write to what should stay untouched, in an array of %lld bytes", (long long)b->bytes);
    }
}

void release_buffers(void)
{
    for (block *b = blocks; b < blocks + num_blocks; b++) {
        free(b->saved);
        b->saved = NULL;
        b->use = UNUSED;
    }
    while (fuzzing() && num_blocks > 0)
        free(blocks[--num_blocks].base);
}
