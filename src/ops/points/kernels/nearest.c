/* The nearest points of a packet of queries, which walk the tree together. Each query has a lane, so keeping its best
 * points in order takes only minima and maxima, and no branch. A ball query is the same search, in which a point's
 * distance counts as 0 inside the ball and as infinite outside. */
#include "ops/points/kernels/distance.h"

/* Inserting takes k steps for a whole vector of keys. Past this k, a heap for each query is quicker. */
enum { MAX_SORTED = 32 * VEC_LANES };

LW_INLINE vec load_keys(const uint64_t *from)
{
    return vec_load_bytes(from, VEC_BYTES);
}

LW_INLINE bool any_below(vec keys, vec limits)
{
    return vec_mask_to_bits(vec_int_equal(vec_key_min(keys, limits), limits)) != (1U << VEC_LANES) - 1;
}

/* Row 0 of `best` is the worst key that each query keeps: the k rows descend, and two of zeros follow; or they are
 * a heap. */
typedef struct search {
    const lw_packet *packet;
    uint64_t (*best)[LW_FAN];
    lw_goal goal;
    float low[3], high[3]; /* around the queries */
    uint64_t reach;        /* the worst key of all */
} search;

/* Two keys at a time: the j-th worst is then the least of three candidates. */
LW_INLINE void insert_sorted(uint64_t (*best)[LW_FAN], int64_t k, int lane, const vec *keys, int count)
{
    for (int i = 0; i < count; i += 2) {
        const vec far = vec_key_max(keys[i], keys[i + 1]), near = vec_key_min(keys[i], keys[i + 1]);
        vec here = load_keys(&best[0][lane]), next = load_keys(&best[1][lane]);
        for (int64_t j = 0; j < k; j++) {
            const vec after = load_keys(&best[j + 2][lane]);
            const vec pushed = vec_key_min(vec_key_max(next, near), vec_key_max(after, far));
            vec_store_bytes(&best[j][lane], vec_key_min(here, pushed), VEC_BYTES);
            here = next;
            next = after;
        }
    }
}

/* Puts `key` in the place of the worst, in a heap of `size`. */
static void replace_worst(uint64_t (*heap)[LW_FAN], int64_t size, int lane, uint64_t key)
{
    int64_t at = 0;
    for (int64_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && heap[child + 1][lane] > heap[child][lane];
        if (heap[child][lane] <= key)
            break;
        heap[at][lane] = heap[child][lane];
    }
    heap[at][lane] = key;
}

LW_INLINE void insert_heaped(uint64_t (*best)[LW_FAN], int64_t k, int lane, const vec *vecs, int count)
{
    uint64_t keys[LW_FAN][VEC_KEYS];
    memcpy(keys, vecs, sizeof *vecs * (size_t)count);
    for (int i = 0; i < count; i++)
        for (int l = 0; l < VEC_KEYS; l++)
            if (keys[i][l] < best[0][lane + l])
                replace_worst(best, k, lane + l, keys[i][l]);
}

LW_INLINE void load_queries(vec queries[3], const search *s, int lane)
{
    FOR_UNROLLED(axis, 3)
        queries[axis] = vec_load(&s->packet->at[axis][lane], VEC_LANES);
}

/* For points whose distances are from `near` to `far`, the least that they may count as. */
LW_INLINE vec ball_rank(const lw_goal *goal, vec near, vec far)
{
    const vec outside = vec_set(INFINITY);
    const vec unless_in_hole = vec_select(vec_less(far, vec_set(goal->min_square)), outside, vec_zero());
    return vec_select(vec_less(near, vec_set(goal->max_square)), unless_in_hole, outside);
}

/* Whether the child may hold a better point for one of a vector of queries. */
LW_INLINE bool promises(const search *s, int lane, const lw_node *node, int child)
{
    vec queries[3], d[3], keys[2];
    load_queries(queries, s, lane);
    FOR_UNROLLED(axis, 3)
        d[axis] = gap(queries[axis], queries[axis], node->low[axis][child], node->high[axis][child]);
    vec rank = squared_length(d);
    if (s->goal.in_ball) {
        FOR_UNROLLED(axis, 3)
            d[axis] = gap(queries[axis], queries[axis], node->high[axis][child], node->low[axis][child]);
        rank = ball_rank(&s->goal, rank, squared_length(d));
    }
    make_keys(keys, rank, vec_load_broadcast(&node->row[child]));
    const bool low = any_below(keys[0], load_keys(&s->best[0][lane]));
    const bool high = any_below(keys[1], load_keys(&s->best[0][lane + VEC_KEYS]));
    return low | high;
}

LW_INLINE void visit_block(const search *s, int lane, const lw_block *block)
{
    const vec worst[2] = {load_keys(&s->best[0][lane]), load_keys(&s->best[0][lane + VEC_KEYS])};
    vec queries[3], better[2][LW_FAN + 1];
    int count[2] = {0, 0};
    load_queries(queries, s, lane);
    for (int i = 0; i < LW_FAN; i++) {
        vec d[3], keys[2];
        FOR_UNROLLED(axis, 3)
            d[axis] = vec_sub(queries[axis], vec_set(block->at[axis][i]));
        const vec distances = squared_length(d);
        make_keys(keys, s->goal.in_ball ? ball_rank(&s->goal, distances, distances) : distances,
                  vec_load_broadcast(&block->row[i]));
        FOR_UNROLLED(half, 2) {
            better[half][count[half]] = keys[half];
            count[half] += any_below(keys[half], worst[half]);
        }
    }
    FOR_UNROLLED(half, 2) {
        better[half][count[half]] = worst[half]; /* completes a pair, and changes nothing */
        if (s->goal.k <= MAX_SORTED)
            insert_sorted(s->best, s->goal.k, lane + half * VEC_KEYS, better[half], count[half]);
        else
            insert_heaped(s->best, s->goal.k, lane + half * VEC_KEYS, better[half], count[half]);
    }
}

LW_INLINE uint32_t within(const float distances[LW_FAN], float limit)
{
    uint32_t beyond = 0;
    FOR_UNROLLED(v, FAN_VECS)
        beyond |= vec_mask_to_bits(vec_less(vec_set(limit), vec_load(distances + v * VEC_LANES, VEC_LANES)))
                  << v * VEC_LANES;
    return ~beyond;
}

/* Children come in the order that the packet's middle query would take them, which narrows the search soonest. */
// NOLINTNEXTLINE(misc-no-recursion): LW_MAX_LEVELS deep
static void visit_node(search *s, const lw_tree *tree, int level, int64_t index)
{
    const lw_node *node = &tree->levels[level][index];
    const float middle[3] = {s->packet->at[0][LW_FAN / 2], s->packet->at[1][LW_FAN / 2], s->packet->at[2][LW_FAN / 2]};
    _Alignas(LW_CACHE_LINE) float from_packet[LW_FAN], from_middle[LW_FAN];
    measure_children(from_packet, node, s->low, s->high);
    measure_children(from_middle, node, middle, middle);
    if (s->goal.in_ball)
        memset(from_middle, 0, sizeof from_middle);

    for (uint32_t left = (1U << LW_FAN) - 1;
         (left &= within(from_packet, s->goal.in_ball ? s->goal.max_square : key_distance(s->reach)));) {
        uint64_t nearest = UINT64_MAX;
        int child = 0;
        for (uint32_t bits = left; bits; bits &= bits - 1) {
            const int i = __builtin_ctz(bits);
            const uint64_t key = make_key(from_middle[i], node->row[i]);
            child = key < nearest ? i : child;
            nearest = key < nearest ? key : nearest;
        }
        left &= ~(1U << child);
        for (int lane = 0; lane < LW_FAN; lane += VEC_LANES) {
            if (!promises(s, lane, node, child))
                continue;
            if (level) {
                visit_node(s, tree, level - 1, index * LW_FAN + child);
                break;
            }
            visit_block(s, lane, &tree->blocks[index * LW_FAN + child]);
            s->reach = 0;
            for (int i = 0; i < LW_FAN; i++)
                s->reach = s->reach > s->best[0][i] ? s->reach : s->best[0][i];
        }
    }
}

void KERNEL(nearest)(const lw_tree *tree, const lw_packet *packet, const lw_goal *goal, void *room)
{
    const int64_t k = goal->k;
    search s = {packet, room, *goal, .reach = make_key(goal->in_ball ? 0 : INFINITY, LW_NO_ROW)};
    for (int axis = 0; axis < 3; axis++) {
        s.low[axis] = s.high[axis] = packet->at[axis][0];
        for (int i = 1; i < LW_FAN; i++) {
            s.low[axis] = s.low[axis] < packet->at[axis][i] ? s.low[axis] : packet->at[axis][i];
            s.high[axis] = s.high[axis] > packet->at[axis][i] ? s.high[axis] : packet->at[axis][i];
        }
    }
    for (int64_t j = 0; j < k + 2; j++)
        for (int lane = 0; lane < LW_FAN; lane += VEC_KEYS)
            vec_store_bytes(&s.best[j][lane], vec_key_set(j < k ? s.reach : 0), VEC_BYTES);

    visit_node(&s, tree, tree->top, 0);

    for (int lane = 0; lane < packet->count; lane++) {
        int32_t *rows = packet->rows[lane];
        float *distances = packet->distances[lane];
        for (int64_t place = k - 1; place >= 0; place--) {
            const uint64_t key = s.best[k <= MAX_SORTED ? k - 1 - place : 0][lane];
            if (k > MAX_SORTED)
                replace_worst(s.best, place, lane, s.best[place][lane]);
            rows[place] = (int32_t)key == LW_NO_ROW ? -1 : (int32_t)key;
            if (distances)
                distances[place] = key_distance(key);
        }
    }
}
