/* The refusals that follow from a description: each field and each array, wrong in each way. */
#include "internal.h"

#include <stdio.h>

static member member_at(const char *name, void *address, size_t bytes)
{
    return (member){current.op, current.args, name, address, bytes};
}

static member pointer_member(const array *a)
{
    return member_at(a->name, a->member, sizeof(void *));
}

static void refuse_field(const field *f)
{
    if (f->kind == FIELD_FREE || f->kind == FIELD_KNOB)
        return;
    const member m = member_at(member_name(f->name), f->address, f->bytes);
    refuse_value(m, -1, LW_ERROR_ARGUMENT);
    refuse_value(m, f->min - 1, LW_ERROR_ARGUMENT);
    if (f->kind != FIELD_SIZE)
        refuse_value(m, f->max + 1, LW_ERROR_ARGUMENT);
    else if (f->max < INT64_MAX)
        refuse_count(m, f->max);
}

/* A message about `x_stride` may name the array, `x`. */
static void refuse_strides(const array *a)
{
    const member m = member_at(a->name, a->stride, sizeof *a->stride);
    refuse_value(m, INT64_MAX, LW_ERROR_LIMIT);
    refuse_value(m, INT64_MIN, LW_ERROR_LIMIT);
    refuse_value(m, INT64_C(1) << 62, LW_ERROR_LIMIT);
    if (a->flags & WRITTEN && a->cols > 1) {
        refuse_value(m, a->cols - 1, LW_ERROR_ARGUMENT);
        refuse_value(m, 1 - a->cols, LW_ERROR_ARGUMENT);
    }
}

/* `guest` starts at the first element of `host`, at its second, in its second row and in its last. */
static void refuse_overlaps(const array *guest, const array *host)
{
    const bool in_place = guest->flags & host->flags & IN_PLACE;
    const int64_t offsets[] = {0, host->alignment, host->step_bytes, (host->rows - 1) * host->step_bytes};
    for (size_t i = 0; i < COUNT(offsets); i++)
        if (offsets[i] < extent_bytes(host) && (offsets[i] || !in_place))
            refuse_pointer(pointer_member(guest), host->data + offsets[i]);
    if (in_place) {
        point(guest, host->data);
        refuse_value(member_at(host->name, guest->stride, sizeof(int64_t)), guest->cols + 1, LW_ERROR_ARGUMENT);
        point(guest, guest->data);
    }
}

/* Cut short, and with a bit flipped in each byte of its header. */
static void refuse_damage(const array *a)
{
    char name[64];
    (void)snprintf(name, sizeof name, "%s_bytes", a->name);
    const member size = member_at(name, (char *)a->member + sizeof(void *), sizeof(int64_t));
    refuse_value(size, a->row_bytes - 1, LW_ERROR_ARGUMENT);
    refuse_value(size, 8, LW_ERROR_ARGUMENT);
    unsigned char *header = (unsigned char *)a->data;
    for (int64_t i = 0; i < a->header_bytes; i++) {
        const unsigned char bit = (unsigned char)(1 << random_int(0, 7));
        header[i] ^= bit;
        refuse(LW_ERROR_ARGUMENT, a->name);
        header[i] ^= bit;
    }
}

static void refuse_element(const array *list, int64_t i, int64_t value)
{
    char place[64];
    (void)snprintf(place, sizeof place, "%s[%lld]", list->name, (long long)i);
    refuse_index(list->member, i, value, place);
}

/* Where a rising list is too high before its end, the fall that follows may be reported instead. */
static void refuse_elements(const array *list)
{
    const lw_index_type type = index_type_of(list);
    const int64_t last = list->rows - 1, places[] = {0, last - 1, last};
    for (size_t p = 0; p < COUNT(places); p++) {
        const int64_t i = places[p];
        refuse_element(list, i, -1);
        if (list->high >= INT32_MAX || (list->flags & RISING && i < last))
            continue;
        refuse_element(list, i, list->high + 1);
        if (type == LW_INDEX_INT64) /* right in its low half */
            refuse_element(list, i, ref_load_index(list->data, type, i) + (INT64_C(1) << 32));
    }
    if (list->flags & RISING)
        refuse_element(list, last - 1, ref_load_index(list->data, type, last - 2) - 1);
    if (list->flags & SPANNING) {
        refuse_element(list, 0, 1);
        refuse_element(list, last, list->high - 1);
    }
    if (list->flags & PERMUTATION)
        refuse_element(list, last - 1, ref_load_index(list->data, type, 0));
}

void refuse_array(void *any)
{
    const array *a = array_at(any);
    if (!(a->flags & NULLABLE))
        refuse_pointer(pointer_member(a), NULL);
    for (int64_t off = 1; off < a->alignment; off *= 2)
        refuse_pointer(pointer_member(a), a->data + off);
    if (a->stride)
        refuse_strides(a);
    if (a->flags & OPAQUE)
        refuse_damage(a);
    if (a->flags & BOUNDED)
        refuse_elements(a);
    for (array *other = current.arrays; other->name; other++)
        if (other != a && is_passed(other) && (a->flags | other->flags) & WRITTEN && !(other->flags & SCRATCH))
            refuse_overlaps(other, a);
}

void every_refusal(const test_operator *op, shape sizes)
{
    for (lw_index_type type = LW_INDEX_INT32; type <= LW_INDEX_INT64; type++) {
        make(op, (variant){.index_type = type}, sizes);
        for (const field *f = op->fields; f->name; f++)
            refuse_field(f);
        for (array *a = current.arrays; a->name; a++)
            if (is_passed(a) && !(a->flags & SCRATCH))
                refuse_array(a->member);
        check_conventions(op, op->args);
    }
}
