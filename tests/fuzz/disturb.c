/* Ways to disturb a call. No buffer becomes smaller than its size says, unless a limit is broken. */
#include "fuzz.h"

/* One of the call's arrays that is not empty and has these flags, or NULL. */
static array *draw_array(int flags)
{
    array *found[COUNT(current.arrays)];
    int count = 0;
    for (array *a = current.arrays; a->name; a++)
        if ((a->flags & flags) == flags && is_passed(a))
            found[count++] = a;
    return count ? found[draw(0, count - 1)] : NULL;
}

static void in_place(void)
{
    current.variant.in_place = true;
}

static void illegal_field(void)
{
    const field *f = draw_argument(current.op->fields);
    const int64_t before = get_field(f);
    set_field(f, draw(0, 1) ? draw_extreme() : (int64_t)(draw(0, 1) ? (uint64_t)f->min - 1 : (uint64_t)f->max + 1));
    current.bad_field = get_field(f) != clamped(f, get_field(f)) && (f->kind != FIELD_DTYPE || get_field(f) != LW_INT8);
    require(!current.bad_field);
    if (!current.bad_field)
        set_field(f, before);
}

/* The operator's rules then decide whether the value is legal. */
static void other_index(void)
{
    const array *a = draw_array(INDEXES);
    if (!a)
        return;
    const int64_t row = one_in(4) ? a->rows - 1 : random_int(0, a->rows - 1), col = random_int(0, a->cols - 1);
    const char *values = a->data + row * a->step_bytes;
    const uint64_t base = draw(0, 1) ? (uint64_t)ref_load_index(values, index_type_of(a), col) : 0;
    set_index(values, index_type_of(a), col, (int64_t)(base + (uint64_t)(draw(0, 1) ? draw_extreme() : draw(-2, 5))));
}

static void null_pointer(void)
{
    const array *a = draw_array(0);
    if (!a)
        return;
    point(a, NULL);
    /* Without an optional array, what was wrong with it may be gone too. */
    current.verdict = a->flags & NULLABLE ? MAY_REFUSE : MUST_REFUSE;
}

static void misaligned_pointer(void)
{
    const array *a = draw_array(0);
    if (!a || a->alignment == 1)
        return;
    point(a, a->data + draw(1, a->alignment - 1));
    require(false);
}

static char *lowest_byte(const array *a)
{
    return a->step_bytes < 0 ? a->data + (a->rows - 1) * a->step_bytes : a->data;
}

/* Whether a byte of `guest`, which lies within the extent of `host`, is in one of its rows. */
static bool share_bytes(const array *guest, const array *host)
{
    const char *lowest = lowest_byte(host);
    char *taken = memset(allocate(extent_bytes(host)), 0, (size_t)extent_bytes(host));
    for (int64_t row = 0; row < host->rows; row++)
        memset(taken + (host->data - lowest) + row * host->step_bytes, 1, (size_t)host->row_bytes);
    bool shared = false;
    for (int64_t row = 0; row < guest->rows && !shared; row++)
        shared = memchr(taken + (guest->data - lowest) + row * guest->step_bytes, 1, (size_t)guest->row_bytes);
    free(taken);
    return shared;
}

/* Moves one array into a larger one: to its start, to its end, just past its first row, or anywhere. */
static void aliased_pointer(void)
{
    const array *a = draw_array(0), *b = draw_array(0);
    if (!a || !b || a == b)
        return;
    const array *guest = extent_bytes(a) <= extent_bytes(b) ? a : b, *host = guest == a ? b : a;
    const bool written = (a->flags | b->flags) & WRITTEN;
    /* Two inputs may share memory, but only alike ones leave the values ordinary. */
    if (!written && (a->element != b->element || (a->flags | b->flags) & (OPAQUE | INDEXES) || a->dtype != b->dtype))
        return;

    const int64_t room = extent_bytes(host) - extent_bytes(guest);
    const int64_t offsets[] = {0, room, host->row_bytes, random_int(0, room)}, offset = DRAW_FROM(offsets);
    char *lowest = lowest_byte(host) + (offset < room ? offset : room);
    lowest -= (uintptr_t)lowest % (uintptr_t)guest->alignment;
    if (lowest < lowest_byte(host))
        return;
    array moved = *guest;
    moved.data = lowest + (guest->data - lowest_byte(guest));
    point(guest, moved.data);
    if (!written)
        return;

    for (int64_t row = 0; row < guest->rows && !(guest->flags & WRITTEN); row++)
        memcpy(moved.data + row * guest->step_bytes, guest->data + row * guest->step_bytes, (size_t)guest->row_bytes);
    if (moved.data == host->data && a->flags & b->flags & IN_PLACE && a->step_bytes == b->step_bytes)
        return;
    if (current.verdict == MUST_ACCEPT)
        current.verdict = MAY_REFUSE;
    require(!share_bytes(&moved, host));
}

static void other_buffer_size(void)
{
    const array *a = draw_array(OPAQUE);
    if (!a)
        return;
    const int64_t sizes[] = {a->row_bytes - 1, a->row_bytes + draw(1, 99), random_int(0, a->row_bytes), draw(-2, 253),
                             INT64_MIN};
    const int64_t bytes = DRAW_FROM(sizes), real = bytes < 0 ? 0 : bytes;
    void *other = a->flags & SCRATCH ? new_scratch(real) : new_bytes(real);
    point(a, memcpy(other, a->data, (size_t)(real < a->row_bytes ? real : a->row_bytes)));
    memcpy((char *)a->member + sizeof other, &bytes, sizeof bytes);
    require(bytes >= a->row_bytes);
}

static void damaged_header(void)
{
    const array *a = draw_array(OPAQUE);
    if (!a || !a->header_bytes)
        return;
    unsigned char *byte = (unsigned char *)a->data + draw(0, a->header_bytes - 1);
    *byte ^= (unsigned char)draw(1, UINT8_MAX);
    require(false);
}

/* The members that an older caller lacks are zero, so the arrays are built for that. */
static void cut_struct(void)
{
    const size_t bytes = current.op->args_bytes;
    current.cut = 8 * (size_t)draw(0, draw(0, (int64_t)bytes / 8 - 2));
    memset((char *)current.args + bytes - current.cut, 0, current.cut);
    for (const field *f = current.op->fields; f->name; f++)
        if (f->kind != FIELD_KNOB)
            set_field(f, clamped(f, get_field(f)));
}

static void *with_size(uint64_t size, size_t bytes)
{
    uint64_t *copy = memset(allocate((int64_t)bytes), 0, bytes);
    memcpy(copy, current.args, bytes < current.op->args_bytes ? bytes : current.op->args_bytes);
    copy[0] = size;
    return copy;
}

/* All of it, unless it was cut. The arrays that are cut off may have been needed. */
static void *leading_members(void)
{
    const size_t kept = current.op->args_bytes - current.cut;
    char *members = current.args;
    for (size_t i = kept; i < current.op->args_bytes; i++) {
        if (members[i])
            current.verdict = MAY_REFUSE;
        members[i] = 0;
    }
    return with_size(kept, kept);
}

static void *longer_struct(void)
{
    const size_t extra = 8 * (size_t)draw(1, 8), size = current.op->args_bytes + extra;
    char *copy = with_size(size, size);
    if (draw(0, 1)) {
        copy[size - (size_t)draw(1, (int64_t)extra)] = 1;
        require(false);
    }
    return copy;
}

static void *no_struct(void)
{
    const size_t bytes = current.op->args_bytes;
    const uint64_t sizes[] = {0, 1, sizeof(void *), bytes - 1, bytes + 4, bytes + (UINT64_C(1) << 32), -bytes};
    require(false);
    return draw(0, 7) ? with_size(DRAW_FROM(sizes), bytes) : NULL;
}

const disturbance *draw_disturbance(bool has_struct)
{
    enum { OF_THE_STRUCT = 3 }; /* the last ones */
    static const disturbance none = {"none", .pass_args = leading_members};
    static const disturbance all[] = {
        {"in place", .before_build = in_place, .pass_args = leading_members},
        {"illegal field", .before_call = illegal_field, .pass_args = leading_members},
        {"other index", .before_rules = other_index, .pass_args = leading_members},
        {"NULL pointer", .before_call = null_pointer, .pass_args = leading_members},
        {"misaligned pointer", .before_call = misaligned_pointer, .pass_args = leading_members},
        {"aliased pointer", .before_call = aliased_pointer, .pass_args = leading_members},
        {"other buffer size", .before_call = other_buffer_size, .pass_args = leading_members},
        {"damaged header", .before_call = damaged_header, .pass_args = leading_members},
        {"shorter struct", .before_build = cut_struct, .pass_args = leading_members},
        {"longer struct", .pass_args = longer_struct},
        {"no struct", .pass_args = no_struct},
    };
    return !current.large && draw(0, 2) ? &all[draw(0, COUNT(all) - 1 - (has_struct ? 0 : OF_THE_STRUCT))] : &none;
}
