#include "ops/conv/packed_weight.h"

#include "ops/conv/axes.h"
#include "ops/conv/int8.h"

/* "lwwgt" and the layout's version. */
static const uint64_t MAGIC = 0x020000746777776C;

typedef struct packed_header {
    uint64_t checksum; /* of the rest */
    uint64_t magic;
    int64_t in_channels, out_channels;
    int32_t kernel_size[LW_MAX_DIMS];
    lw_isa isa;
    int8_t dtype, part;
    uint8_t layout;
    bool winograd;
    int64_t bytes;
} packed_header;

_Static_assert(sizeof(packed_header) == LW_CACHE_LINE, "the body is as aligned as the buffer");

static uint64_t header_checksum(const packed_header *header)
{
    return lw_checksum(&header->magic, sizeof *header - sizeof header->checksum);
}

static int64_t packed_bytes(const lw_call *call, lw_weight_shape shape)
{
    return (int64_t)sizeof(packed_header) + lw_packed_words(call, shape) * 4;
}

static lw_status check_packed_match(const lw_call *call, const char *what, int64_t packed, int64_t given)
{
    if (packed != given)
        return lw_fail(call, LW_ERROR_ARGUMENT, "%s is %" PRId64 ", but packed_weight was packed for %" PRId64, what,
                       given, packed);
    return LW_OK;
}

static lw_status check_shape(const lw_call *call, lw_weight_shape shape, const int64_t *kernel_size)
{
    enum { MAX_CHANNELS = 2048 }; /* Winograd's products are summed in one piece, and a longer one would drift */
    if (shape.winograd && (shape.taps != 9 || kernel_size[0] != 3 || kernel_size[1] != 3 || shape.dtype != LW_FLOAT32 ||
                           lw_max(shape.in_channels, shape.out_channels) > MAX_CHANNELS))
        return lw_fail(call, LW_ERROR_ARGUMENT,
                       "winograd is 1, but needs a kernel_size of 3x3, fp32 and at most %d channels", MAX_CHANNELS);
    return shape.dtype == LW_INT8
               ? lw_check_int8_terms(call, "the volume of kernel_size", shape.taps, shape.in_channels)
               : LW_OK;
}

static lw_status check_header(const lw_call *call, lw_weight_shape shape, const int64_t *kernel_size,
                              const void *buffer, int64_t bytes)
{
    static const char *const axes[LW_MAX_DIMS] = {"kernel_size[0]", "kernel_size[1]", "kernel_size[2]",
                                                  "kernel_size[3]"};
    const packed_header *header = buffer;
    if ((uintptr_t)buffer % _Alignof(packed_header))
        return lw_fail(call, LW_ERROR_ARGUMENT, "packed_weight is not aligned to 8 bytes");
    if (bytes < (int64_t)sizeof *header)
        return lw_fail(call, LW_ERROR_ARGUMENT,
                       "packed_weight_bytes is %" PRId64 ", which is too small for any weights", bytes);
    if (header->magic != MAGIC || header->checksum != header_checksum(header))
        return lw_fail(call, LW_ERROR_ARGUMENT,
                       "packed_weight was not made by lw_pack_weight() of this version, or is damaged");
    if (bytes < header->bytes)
        return lw_fail(call, LW_ERROR_ARGUMENT, "packed_weight_bytes is %" PRId64 ", but the weights take %" PRId64,
                       bytes, header->bytes);
    if (header->isa != lw_context_isa(call->context))
        return lw_fail(call, LW_ERROR_ARGUMENT, "the context's ISA is %s, but packed_weight was packed for %s",
                       lw_isa_name(lw_context_isa(call->context)), lw_isa_name(header->isa));
    LW_TRY(check_packed_match(call, "dtype", header->dtype, shape.dtype));
    LW_TRY(check_packed_match(call, "winograd", header->winograd, shape.winograd));
    LW_TRY(check_packed_match(call, "in_channels", header->in_channels, shape.in_channels));
    LW_TRY(check_packed_match(call, "out_channels", header->out_channels, shape.out_channels));
    for (int axis = 0; axis < LW_MAX_DIMS; axis++)
        LW_TRY(check_packed_match(call, axes[axis], header->kernel_size[axis], kernel_size[axis]));
    const lw_multiplier *multiplier = lw_weight_multiplier(call, shape);
    if (header->layout != multiplier->layout || header->part != multiplier->part)
        return lw_fail(call, LW_ERROR_ARGUMENT,
                       "packed_weight was packed on another kind of CPU, or with other features disabled");
    return LW_OK;
}

lw_status lw_plan_weights(lw_call *call, lw_weights *w, const int64_t kernel_size[LW_MAX_DIMS])
{
    if (w->plain && w->packed)
        return lw_fail(call, LW_ERROR_ARGUMENT, "weight and packed_weight are both given, but only one may be");
    LW_TRY(check_shape(call, w->shape, kernel_size));
    if (w->packed) {
        LW_TRY(check_header(call, w->shape, kernel_size, w->packed, w->packed_bytes));
        w->taps = (const float *)((const packed_header *)w->packed + 1);
        w->array = (lw_array){"packed_weight", w->packed, 1, packed_bytes(call, w->shape), 0, 1, LW_IN};
    } else {
        w->taps = lw_take_packed(call, w->shape);
        w->array = lw_weight_array(w->plain ? "weight" : "weight (or packed_weight)", w->plain, w->shape, LW_IN);
    }
    return LW_OK;
}

void lw_fill_weights(const lw_call *call, const lw_weights *w)
{
    if (!w->packed)
        lw_pack_taps(call, w->shape, w->plain, (float *)w->taps);
}

static lw_status plan_packing(const lw_call *call, const lw_pack_weight_args *user, lw_pack_weight_args *args,
                              lw_weight_shape *shape, packed_header *header)
{
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(LW_CHECK_COUNT(call, args, in_channels, LW_MAX_CHANNELS));
    LW_TRY(LW_CHECK_COUNT(call, args, out_channels, LW_MAX_CHANNELS));
    LW_TRY(lw_check_conv_dtype(call, args->dtype));
    LW_TRY(lw_check_reserved(call, args->reserved));
    LW_TRY(LW_CHECK_COUNT(call, args, winograd, 1));
    *shape = (lw_weight_shape){args->in_channels, args->out_channels, 1, args->dtype, false, args->winograd};
    const lw_multiplier *multiplier = lw_weight_multiplier(call, *shape);
    *header = (packed_header){.magic = MAGIC,
                              .in_channels = args->in_channels,
                              .out_channels = args->out_channels,
                              .isa = lw_context_isa(call->context),
                              .dtype = (int8_t)args->dtype,
                              .part = (int8_t)multiplier->part,
                              .layout = (uint8_t)multiplier->layout,
                              .winograd = args->winograd};

    LW_TRY(lw_check_weight_kernel(call, args->kernel_size, &shape->taps));
    for (int axis = 0; axis < LW_MAX_DIMS; axis++)
        header->kernel_size[axis] = (int32_t)args->kernel_size[axis];
    LW_TRY(check_shape(call, *shape, args->kernel_size));
    header->bytes = packed_bytes(call, *shape);
    header->checksum = header_checksum(header);
    return LW_OK;
}

lw_status lw_pack_weight_size(const lw_context *context, const lw_pack_weight_args *user, int64_t *bytes)
{
    const lw_call call = {.op = "pack_weight", .context = context};
    lw_pack_weight_args args;
    lw_weight_shape shape;
    packed_header header;
    LW_TRY(plan_packing(&call, user, &args, &shape, &header));
    LW_TRY(lw_check_pointer(&call, "bytes", bytes));
    *bytes = header.bytes;
    return LW_OK;
}

lw_status lw_pack_weight(const lw_context *context, const lw_pack_weight_args *user)
{
    const lw_call call = {.op = "pack_weight", .context = context};
    lw_pack_weight_args args;
    lw_weight_shape shape;
    packed_header header;
    LW_TRY(plan_packing(&call, user, &args, &shape, &header));
    LW_TRY(lw_check_pointer(&call, "packed_weight", args.packed_weight));
    if (args.packed_weight_bytes < header.bytes)
        return lw_fail(&call, LW_ERROR_ARGUMENT, "packed_weight_bytes is %" PRId64 ", but packing needs %" PRId64,
                       args.packed_weight_bytes, header.bytes);
    const lw_array arrays[] = {
        lw_weight_array("weight", args.weight, shape, LW_IN),
        {"packed_weight", args.packed_weight, 1, header.bytes / 8, 0, 8, LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));

    packed_header *packed = args.packed_weight;
    *packed = header;
    lw_pack_taps(&call, shape, args.weight, (float *)(packed + 1));
    return LW_OK;
}
