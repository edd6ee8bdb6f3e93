/* A least-significant-digit radix sort. A key and its row share one 64-bit word, so a pass moves one array. A key too
 * long for that is sorted in two rounds, low bits first. Several threads first deal the words into buckets by their
 * highest digit, and then each sorts whole buckets. */
#include "core/sort.h"

#include "core/tiles.h"

/* 2,048 write positions still stay in the first-level cache. */
enum { MAX_DIGIT_BITS = 11, MIN_DIGIT_BITS = 4 };
/* Enough that the crowded part of a scan fills many. */
enum { BUCKET_BITS = 8, BUCKETS = 1 << BUCKET_BITS };

lw_sort lw_take_sort(lw_call *call, int64_t capacity)
{
    lw_sort sort = {.call = call};
    sort.keys = lw_take(call, capacity ? capacity + LW_SORT_SPARE_KEYS : 0, sizeof *sort.keys);
    sort.order = lw_take(call, capacity, sizeof *sort.order);
    for (int i = 0; i < LW_COUNT(sort.words); i++)
        sort.words[i] = lw_take(call, capacity, sizeof *sort.words[i]);
    return sort;
}

/* Sorts `from` by `bits` bits starting at `shift`, and returns the array that holds the result. */
static uint64_t *sort_words(uint64_t *from, uint64_t *to, int64_t count, int shift, int bits)
{
    /* Short arrays get short digits, or clearing the counters would cost more than the pass. */
    const int widest = (int)lw_min(MAX_DIGIT_BITS, lw_max(MIN_DIGIT_BITS, lw_bit_width((uint64_t)count) - 2));
    const int passes = (int)lw_ceil_div(bits, widest), digit_bits = (int)lw_ceil_div(bits, passes);
    const uint64_t mask = (1U << digit_bits) - 1;
    uint32_t sizes[1 << MAX_DIGIT_BITS], next[1 << MAX_DIGIT_BITS];

    memset(sizes, 0, sizeof *sizes << digit_bits);
    for (int64_t i = 0; i < count; i++)
        sizes[from[i] >> shift & mask]++;

    for (int pass = 1; pass <= passes; pass++, shift += digit_bits) {
        for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
            next[digit] = total;
            total += sizes[digit];
            sizes[digit] = 0;
        }
        for (int64_t i = 0; i < count; i++) {
            const uint64_t word = from[i], digits = word >> shift;
            to[next[digits & mask]++] = word;
            if (pass < passes)
                sizes[digits >> digit_bits & mask]++;
        }
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

static bool ascending(const int64_t *keys, int64_t count)
{
    for (int64_t i = 1; i < count; i++)
        if (keys[i] < keys[i - 1])
            return false;
    return true;
}

static void unpack(const lw_sort *sort, int64_t first, int64_t count, const uint64_t *words, int row_bits)
{
    int64_t *restrict keys = sort->keys + first;
    int32_t *restrict order = sort->order + first;
    for (int64_t i = 0; i < count; i++) {
        order[i] = (int32_t)(words[i] & ((1U << row_bits) - 1));
        keys[i] = (int64_t)(words[i] >> row_bits);
    }
}

/* Until the buckets are sorted, `order` holds the cursors, [pieces, BUCKETS]. */
typedef struct deal {
    const lw_sort *sort;
    int64_t count, pieces;
    int row_bits, low_bits; /* the second are those below a key's bucket */
    const int32_t *starts;  /* [BUCKETS + 1]; NULL while the buckets are counted */
} deal;

static void deal_piece(const void *shared, int64_t piece, int32_t slot)
{
    (void)slot;
    const deal job = *(const deal *)shared;
    const int64_t *keys = job.sort->keys;
    int32_t *cursors = job.sort->order + piece * BUCKETS;
    uint64_t *words = job.sort->words[0];
    for (int64_t i = job.count * piece / job.pieces, end = job.count * (piece + 1) / job.pieces; i < end; i++) {
        const int32_t position = cursors[keys[i] >> job.low_bits]++;
        if (job.starts)
            words[position] = (uint64_t)keys[i] << job.row_bits | (uint64_t)i;
    }
}

static void sort_bucket(const void *shared, int64_t bucket, int32_t slot)
{
    (void)slot;
    const deal *job = shared;
    const int64_t first = job->starts[bucket], count = job->starts[bucket + 1] - first;
    uint64_t *words = job->sort->words[0] + first;
    if (count > 1 && job->low_bits)
        words = sort_words(words, job->sort->words[1] + first, count, job->row_bits, job->low_bits);
    unpack(job->sort, first, count, words, job->row_bits);
}

static void sort_in_buckets(const lw_sort *sort, int64_t count, int32_t slots, int row_bits, int key_bits)
{
    deal job = {sort, count, slots, row_bits, (int)lw_max(0, key_bits - BUCKET_BITS), NULL};
    int32_t starts[BUCKETS + 1], total = starts[0] = 0;
    memset(sort->order, 0, (size_t)slots * BUCKETS * sizeof *sort->order);
    lw_run_tiles(sort->call, slots, slots, deal_piece, &job);
    for (int bucket = 0; bucket < BUCKETS; starts[++bucket] = total) {
        for (int64_t i = bucket; i < job.pieces * BUCKETS; i += BUCKETS) {
            const int32_t size = sort->order[i];
            sort->order[i] = total;
            total += size;
        }
    }
    job.starts = starts;
    lw_run_tiles(sort->call, slots, slots, deal_piece, &job);
    lw_run_tiles(sort->call, slots, BUCKETS, sort_bucket, &job);
}

void lw_sort_keys(const lw_sort *sort, int64_t count, int64_t max_key)
{
    int64_t *keys = sort->keys;
    int32_t *order = sort->order;
    if (ascending(keys, count)) {
        for (int32_t i = 0; i < count; i++)
            order[i] = i;
        return;
    }

    const int row_bits = lw_bit_width((uint64_t)count - 1), key_bits = lw_bit_width((uint64_t)max_key);
    const int low_bits = (int)lw_min(key_bits, 64 - row_bits);
    const int32_t slots = sort->call ? lw_slots(sort->call, count / BUCKETS, count * 32) : 1;
    if (slots > 1 && low_bits == key_bits) {
        sort_in_buckets(sort, count, slots, row_bits, key_bits);
        return;
    }

    const uint64_t row_mask = (1U << row_bits) - 1;
    uint64_t *words = sort->words[0], *spare = sort->words[1];
    for (int64_t i = 0; i < count; i++)
        words[i] = (uint64_t)keys[i] << row_bits | (uint64_t)i;
    const uint64_t *sorted = sort_words(words, spare, count, row_bits, low_bits);

    if (low_bits == key_bits) {
        unpack(sort, 0, count, sorted, row_bits);
        return;
    }

    for (int64_t i = 0; i < count; i++) {
        const uint64_t row = sorted[i] & row_mask;
        words[i] = (uint64_t)keys[row] >> low_bits << row_bits | row;
    }
    sorted = sort_words(words, spare, count, row_bits, key_bits - low_bits);
    for (int64_t i = 0; i < count; i++) {
        order[i] = (int32_t)(sorted[i] & row_mask);
        spare[i] = (uint64_t)keys[order[i]];
    }
    memcpy(keys, spare, (size_t)count * sizeof *keys);
}
