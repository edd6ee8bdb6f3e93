/* Farthest point sampling. Each entry of the tree knows its own farthest point, and a newly taken point need only visit
 * the entries whose bounds are nearer to it than that. */
#include "ops/points/kernels/distance.h"

typedef struct walk {
    const lw_farthest_job *job;
    float taken[3];
} walk;

/* The greatest distance, and of equals the lowest row. Rows are kept inverted, so that this is the greatest key. */
LW_INLINE uint64_t farthest_of(const lw_farthest *entries)
{
    vec greatest = vec_zero();
    FOR_UNROLLED(v, FAN_VECS) {
        vec keys[2];
        make_keys(keys, vec_load(entries->distance + v * VEC_LANES, VEC_LANES),
                  vec_load_bytes(entries->inverted_row + v * VEC_LANES, VEC_BYTES));
        greatest = vec_key_max(greatest, vec_key_max(keys[0], keys[1]));
    }
    uint64_t keys[VEC_KEYS], key = 0;
    memcpy(keys, &greatest, sizeof keys);
    FOR_UNROLLED(i, VEC_KEYS)
        key = key > keys[i] ? key : keys[i];
    return key;
}

LW_INLINE uint64_t update_block(const walk *w, int64_t index)
{
    const lw_block *block = &w->job->tree->blocks[index];
    lw_farthest *points = &w->job->of_blocks[index];
    FOR_UNROLLED(v, FAN_VECS) {
        vec d[3];
        FOR_UNROLLED(axis, 3)
            d[axis] = vec_sub(vec_load(&block->at[axis][v * VEC_LANES], VEC_LANES), vec_set(w->taken[axis]));
        const vec now = squared_length(d), before = vec_load(points->distance + v * VEC_LANES, VEC_LANES);
        vec_store(points->distance + v * VEC_LANES, vec_select(vec_less(now, before), now, before), VEC_LANES);
    }
    return farthest_of(points);
}

LW_INLINE lw_farthest *entries_of(const lw_farthest_job *job, const lw_node *node)
{
    return &job->of_nodes[node - job->tree->levels[0]];
}

LW_INLINE void prefetch_lines(const void *from, int bytes)
{
    FOR_UNROLLED(line, bytes / LW_CACHE_LINE)
        lw_prefetch(from, (uint64_t)line * LW_CACHE_LINE);
}

/* Level -1 is the blocks'. */
LW_INLINE void prefetch_entry(const lw_farthest_job *job, int level, int64_t index)
{
    if (level < 0) {
        prefetch_lines(&job->tree->blocks[index], offsetof(lw_block, row));
        prefetch_lines(&job->of_blocks[index], sizeof(lw_farthest));
    } else {
        prefetch_lines(&job->tree->levels[level][index], offsetof(lw_node, row));
        prefetch_lines(entries_of(job, &job->tree->levels[level][index]), sizeof(lw_farthest));
    }
}

// NOLINTNEXTLINE(misc-no-recursion): LW_MAX_LEVELS deep
static uint64_t update_node(const walk *w, int level, int64_t index)
{
    const lw_node *node = &w->job->tree->levels[level][index];
    lw_farthest *children = entries_of(w->job, node);
    _Alignas(LW_CACHE_LINE) float gaps[LW_FAN];
    measure_children(gaps, node, w->taken, w->taken);
    uint32_t reached = 0;
    FOR_UNROLLED(v, FAN_VECS)
        reached |= vec_mask_to_bits(vec_less(vec_load(gaps + v * VEC_LANES, VEC_LANES),
                                             vec_load(children->distance + v * VEC_LANES, VEC_LANES)))
                   << v * VEC_LANES;

    /* Samples jump all over the cloud, so in a large one each child is a miss. These overlap. */
    for (uint32_t bits = reached; bits; bits &= bits - 1)
        prefetch_entry(w->job, level - 1, index * LW_FAN + __builtin_ctz(bits));
    for (; reached; reached &= reached - 1) {
        const int child = __builtin_ctz(reached);
        const int64_t below = index * LW_FAN + child;
        const uint64_t key = level ? update_node(w, level - 1, below) : update_block(w, below);
        children->distance[child] = key_distance(key);
        children->inverted_row[child] = (int32_t)key;
    }
    return farthest_of(children);
}

/* Before any point is taken, all are infinitely far, and so the lowest row is the farthest. */
static void start_entries(lw_farthest *entries, const int32_t rows[LW_FAN])
{
    for (int i = 0; i < LW_FAN; i++) {
        entries->distance[i] = rows[i] == LW_NO_ROW ? 0 : INFINITY;
        entries->inverted_row[i] = LW_NO_ROW - rows[i];
    }
}

void KERNEL(farthest)(const lw_farthest_job *job)
{
    const lw_tree *tree = job->tree;
    const lw_node *root = tree->levels[tree->top];
    for (const lw_node *node = tree->levels[0]; node <= root; node++)
        start_entries(entries_of(job, node), node->row);
    for (int64_t i = 0; i < tree->num_blocks; i++)
        start_entries(&job->of_blocks[i], tree->blocks[i].row);

    walk w = {.job = job};
    uint64_t key = farthest_of(entries_of(job, root));
    for (int64_t i = 0; i < job->count; i++) {
        const int32_t row = LW_NO_ROW - (int32_t)key;
        job->rows[i] = row == LW_NO_ROW ? -1 : row;
        if (row != LW_NO_ROW) {
            memcpy(w.taken, job->points + row * job->points_stride, sizeof w.taken);
            key = update_node(&w, tree->top, 0);
        }
    }
}
