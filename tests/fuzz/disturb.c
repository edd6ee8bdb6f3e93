/* Ways to disturb a call once it is built. No buffer becomes smaller than its size says, unless a limit is broken. */
#include "internal.h"

static void allow_refusal(void)
{
    if (trial.verdict == MUST_ACCEPT)
        trial.verdict = MAY_REFUSE;
}

/* The member that points to the array, or NULL if the call is not given it. */
static void **member_of(const array *a)
{
    void **members = trial.op->args;
    for (size_t i = 0; i < trial.op->args_bytes / sizeof *members; i++)
        if (members[i] == a->data)
            return &members[i];
    return NULL;
}

/* One of the call's arrays that is not empty and has these flags, or NULL. */
static array *draw_array(int flags, bool opaque)
{
    array *found[COUNT(trial.arrays)];
    int count = 0;
    for (array *a = trial.arrays; a < trial.arrays + trial.num_arrays; a++)
        if (a->rows && (a->flags & flags) == flags && (a->opaque || !opaque) && member_of(a))
            found[count++] = a;
    return count ? found[draw(0, count - 1)] : NULL;
}

static void illegal_field(void)
{
    trial.bad_field = break_field(trial.op->fields);
    require(!trial.bad_field);
}

/* The operator's rules then decide whether the value is legal. */
static void other_index(void)
{
    const array *a = draw_array(INDICES, false);
    if (!a)
        return;
    const lw_index_type type = a->dtype == REF_INT64 ? LW_INDEX_INT64 : LW_INDEX_INT32;
    const int64_t row = one_in(4) ? a->rows - 1 : random_int(0, a->rows - 1);
    const int64_t col = random_int(0, a->row_bytes / a->alignment - 1);
    const char *values = a->data + row * a->step_bytes;
    const uint64_t base = draw(0, 1) ? (uint64_t)ref_load_index(values, type, col) : 0;
    set_index(values, type, col, (int64_t)(base + (uint64_t)(draw(0, 1) ? draw_extreme() : draw(-2, 5))));
}

static void null_pointer(void)
{
    const array *a = draw_array(0, false);
    if (!a)
        return;
    *member_of(a) = NULL;
    /* Without an optional array, what was wrong with it may be gone too. */
    trial.verdict = a->flags & OPTIONAL ? MAY_REFUSE : MUST_REFUSE;
}

static void misaligned_pointer(void)
{
    const array *a = draw_array(0, false);
    if (!a || a->alignment == 1)
        return;
    *member_of(a) = a->data + draw(1, a->alignment - 1);
    require(false);
}

static bool may_be_in_place(const array *a, const array *b)
{
    return a->flags & b->flags & IN_PLACE && a->step_bytes == b->step_bytes;
}

static void in_place(void)
{
    const array *out = draw_array(IN_PLACE | WRITTEN, false), *in = draw_array(IN_PLACE, false);
    if (out && in && may_be_in_place(out, in))
        *member_of(out) = in->data;
}

/* Whether a byte of `guest`, which lies within the extent of `host`, is in one of its rows. */
static bool share_bytes(const array *guest, const array *host)
{
    char *taken = memset(allocate(host->bytes), 0, (size_t)host->bytes);
    for (int64_t row = 0; row < host->rows; row++)
        memset(taken + (host->data - host->memory) + row * host->step_bytes, 1, (size_t)host->row_bytes);
    bool shared = false;
    for (int64_t row = 0; row < guest->rows && !shared; row++)
        shared = memchr(taken + (guest->data - host->memory) + row * guest->step_bytes, 1, (size_t)guest->row_bytes);
    free(taken);
    return shared;
}

/* Moves one array into a larger one: to its start, to its end, just past its first row, or anywhere. */
static void aliased_pointer(void)
{
    const array *a = draw_array(0, false), *b = draw_array(0, false);
    if (!a || !b || a == b)
        return;
    const array *guest = extent_bytes(a) <= extent_bytes(b) ? a : b, *host = guest == a ? b : a;
    const bool written = (a->flags | b->flags) & WRITTEN;
    /* Two inputs may share memory, but only alike ones leave the values ordinary. */
    if (!written && (a->element != b->element || a->opaque || a->flags & INDICES || a->dtype != b->dtype))
        return;

    const int64_t room = extent_bytes(host) - extent_bytes(guest);
    const int64_t offsets[] = {0, room, host->row_bytes, random_int(0, room)}, offset = DRAW_FROM(offsets);
    char *lowest = lowest_byte(host) + (offset < room ? offset : room);
    lowest -= (lowest - host->memory) % guest->alignment;
    array moved = *guest;
    moved.data = lowest + (guest->data - lowest_byte(guest));
    *member_of(guest) = moved.data;
    if (!written)
        return;

    for (int64_t row = 0; row < guest->rows && !(guest->flags & WRITTEN); row++)
        memcpy(moved.data + row * guest->step_bytes, guest->data + row * guest->step_bytes, (size_t)guest->row_bytes);
    if (moved.data == host->data && may_be_in_place(guest, host))
        return;
    allow_refusal();
    require(!share_bytes(&moved, host));
}

static void other_buffer_size(void)
{
    const array *a = draw_array(0, true);
    if (!a)
        return;
    const int64_t sizes[] = {a->row_bytes - 1, a->row_bytes + draw(1, 99), random_int(0, a->row_bytes), draw(-2, 253),
                             INT64_MIN};
    const int64_t bytes = DRAW_FROM(sizes), real = bytes < 0 ? 0 : bytes;
    void **members = member_of(a);
    members[0] = memcpy(new_opaque(real, a->flags), a->data, (size_t)(real < a->row_bytes ? real : a->row_bytes));
    memcpy(&members[1], &bytes, sizeof bytes);
    require(bytes >= a->row_bytes);
}

static void damaged_header(void)
{
    const array *a = draw_array(0, true);
    if (!a || !a->header_bytes)
        return;
    unsigned char *byte = (unsigned char *)a->data + draw(0, a->header_bytes - 1);
    *byte ^= (unsigned char)draw(1, UINT8_MAX);
    require(false);
}

/* The members that an older caller lacks are zero, so the arrays are built for that. */
static void cut_struct(void)
{
    if (trial.op->loose_args)
        return;
    trial.cut = trial.op->args_bytes - 8 * (size_t)draw(0, draw(0, (int64_t)trial.op->args_bytes / 8 - 2));
    memset((char *)trial.op->args + trial.cut, 0, trial.op->args_bytes - trial.cut);
    clamp_fields(trial.op->fields);
}

static void *with_size(uint64_t size, size_t bytes)
{
    uint64_t *copy = memset(allocate((int64_t)bytes), 0, bytes);
    memcpy(copy, trial.op->args, bytes < trial.op->args_bytes ? bytes : trial.op->args_bytes);
    copy[0] = size;
    return copy;
}

static void *whole_struct(void)
{
    return duplicate(trial.op->args, (int64_t)trial.op->args_bytes);
}

static void *shorter_struct(void)
{
    if (trial.op->loose_args)
        return whole_struct();
    char *members = trial.op->args;
    for (size_t i = trial.cut; i < trial.op->args_bytes; i++) {
        if (members[i])
            trial.verdict = MAY_REFUSE;
        members[i] = 0;
    }
    return with_size(trial.cut, trial.cut);
}

static void *longer_struct(void)
{
    if (trial.op->loose_args)
        return whole_struct();
    const size_t extra = 8 * (size_t)draw(1, 8), size = trial.op->args_bytes + extra;
    char *copy = with_size(size, size);
    if (draw(0, 1)) {
        copy[size - (size_t)draw(1, (int64_t)extra)] = 1;
        require(false);
    }
    return copy;
}

static void *no_struct(void)
{
    if (trial.op->loose_args)
        return whole_struct();
    const size_t bytes = trial.op->args_bytes;
    const uint64_t sizes[] = {0, 1, sizeof(void *), bytes - 1, bytes + 4, bytes + (UINT64_C(1) << 32), -bytes};
    require(false);
    return draw(0, 7) ? with_size(DRAW_FROM(sizes), bytes) : NULL;
}

const disturbance *draw_disturbance(void)
{
    static const disturbance none = {"none", .pass_args = whole_struct};
    static const disturbance all[] = {
        {"in place", .before_call = in_place, .pass_args = whole_struct},
        {"illegal field", .before_call = illegal_field, .pass_args = whole_struct},
        {"other index", .before_rules = other_index, .pass_args = whole_struct},
        {"NULL pointer", .before_call = null_pointer, .pass_args = whole_struct},
        {"misaligned pointer", .before_call = misaligned_pointer, .pass_args = whole_struct},
        {"aliased pointer", .before_call = aliased_pointer, .pass_args = whole_struct},
        {"other buffer size", .before_call = other_buffer_size, .pass_args = whole_struct},
        {"damaged header", .before_call = damaged_header, .pass_args = whole_struct},
        {"shorter struct", .before_build = cut_struct, .pass_args = shorter_struct},
        {"longer struct", .pass_args = longer_struct},
        {"no struct", .pass_args = no_struct},
    };
    return !trial.large && draw(0, 2) ? &DRAW_FROM(all) : &none;
}
