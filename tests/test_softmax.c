#include "groups.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_graph_softmax(context, args);
}

static lw_status workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_graph_softmax_workspace_size(context, args, bytes);
}

static void expect_reference(const void *opaque)
{
    const lw_graph_softmax_args *args = opaque;
    expect("out", args->out, args->out_stride, ref_graph_softmax(args));
}

static const test_operator op = {"graph_softmax", call, expect_reference, workspace_size,
                                 offsetof(lw_graph_softmax_args, workspace)};

typedef enum grouping { BY_PTR, SORTED_IDS, SHUFFLED_IDS, SPARSE_IDS } grouping;

static void *new_ids(variant v, int64_t edges, int64_t nodes, grouping groups)
{
    void *ids = groups == SORTED_IDS ? new_offsets(v, edges, 0, nodes - 1) : new_indices(v, edges, 1, 0, 0, nodes - 1);
    if (groups == SPARSE_IDS) {
        /* Some steps are powers of two, so that ids differ in their high bits alone. */
        const int64_t widest = (v.index_type == LW_INDEX_INT64 ? INT64_MAX : INT32_MAX) / nodes;
        const int64_t step = one_in(2) ? widest : INT64_C(1) << (ilogb((double)widest) - 1);
        for (int64_t i = 0; i < edges; i++)
            set_index(ids, v.index_type, i, ref_load_index(ids, v.index_type, i) * step);
    }
    return ids;
}

static lw_graph_softmax_args make(variant v, int64_t edges, int64_t heads, int64_t nodes, grouping groups)
{
    lw_graph_softmax_args args = {
        .size = sizeof args, .num_edges = edges, .heads = heads, .dtype = v.dtype, .index_type = v.index_type};
    const bool in_place = v.layout == STRIDED && one_in(3);
    args.src_stride = pick_stride(v, heads);
    args.out_stride = in_place ? args.src_stride : pick_stride(v, heads);
    args.src = new_input(v, edges, heads, args.src_stride);
    args.out = in_place ? (void *)args.src : new_output(v.dtype, edges, heads, args.out_stride);
    if (groups == BY_PTR) {
        args.num_nodes = nodes;
        args.ptr = new_offsets(v, nodes + 1, 0, edges);
        set_index(args.ptr, v.index_type, 0, 0);
        set_index(args.ptr, v.index_type, nodes, edges);
    } else {
        args.num_nodes = groups != SPARSE_IDS && one_in(2) ? nodes : 0;
        args.index = new_ids(v, edges, nodes, groups);
    }
    return args;
}

static void every_width(void)
{
    for (int64_t heads = 0; heads <= MAX_WIDTH; heads++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++) {
            for (grouping groups = BY_PTR; groups <= SPARSE_IDS; groups++) {
                lw_graph_softmax_args args =
                    make(random_variant(dtype), random_int(1, 14), heads, random_int(1, 5), groups);
                check(&op, &args);
            }
        }
    }
}

/* With few heads the vectors run along the edges, so a group's length is the width that matters. */
static void every_group_length(void)
{
    for (int64_t edges = 0; edges <= MAX_WIDTH; edges++) {
        for (int64_t heads = 1; heads <= 8; heads *= 2) {
            for (grouping groups = BY_PTR; groups <= SPARSE_IDS; groups++) {
                lw_graph_softmax_args args =
                    make(any_variant(), edges, heads, one_in(2) ? 1 : random_int(2, 40), groups);
                check(&op, &args);
            }
        }
    }
}

static void no_edges_and_no_groups(void)
{
    lw_graph_softmax_args args = {.size = sizeof args, .heads = 8};
    check(&op, &args);
    args.ptr = array_of(LW_INT32, VALUES(0));
    check(&op, &args);
}

/* Each known case holds two groups, the first of `split` edges. */
static void check_known(value_list src, int64_t split, value_list out)
{
    for (int by_ptr = 0; by_ptr < 2; by_ptr++) {
        lw_graph_softmax_args args = make(PLAIN, src.count, 1, 3, by_ptr ? BY_PTR : SORTED_IDS);
        args.src = array_of(LW_FLOAT32, src);
        if (by_ptr)
            args.ptr = array_of(LW_INT32, VALUES(0, 0, (double)split, (double)src.count));
        for (int64_t i = 0; i < src.count && !by_ptr; i++)
            set_index(args.index, LW_INDEX_INT32, i, i < split ? 1 : 2);
        expect_values(args.out, LW_FLOAT32, out, 1e-6);
        check(&op, &args);
    }
}

static void known_values(void)
{
    check_known(VALUES(1, -1, -INFINITY, 50), 2, VALUES(0.880797, 0.119203, 0, 1));
    check_known(VALUES(1000, 1001), 2, VALUES(0.268941, 0.731059));
    check_known(VALUES(-1001, -1000, 3e38, -3e38), 2, VALUES(0.268941, 0.731059, 1, 0));
    check_known(VALUES(-INFINITY, -INFINITY, 0, 0), 2, VALUES(NAN, NAN, 0.5, 0.5));
    check_known(VALUES(1, NAN, -INFINITY, 7), 3, VALUES(NAN, NAN, NAN, 1));
    check_known(VALUES(7, 1, INFINITY, -INFINITY), 1, VALUES(1, NAN, NAN, NAN));
}

static void whole_range_of_exp(void)
{
    for (int64_t heads = 1; heads <= 8; heads += 7) {
        lw_graph_softmax_args args = make(PLAIN, 4000, heads, 1000, BY_PTR);
        for (int64_t i = 0; i < args.num_edges * heads; i++)
            set_value(args.src, LW_FLOAT32, i, random_real(-60, 60));
        check(&op, &args);
    }
}

static void workspace_follows_the_edges(void)
{
    lw_graph_softmax_args args = make(PLAIN, 1000, 8, 1500000, SHUFFLED_IDS);
    args.num_nodes = 1500000;
    int64_t bytes = 0;
    assert_int_equal(workspace_size(NULL, &args, &bytes), LW_OK);
    assert_in_range(bytes, 0, args.num_nodes / 2);
    check(&op, &args);
}

static void one_huge_group(void)
{
    for (grouping groups = BY_PTR; groups <= SHUFFLED_IDS; groups += SHUFFLED_IDS) {
        for (int64_t heads = 1; heads <= 3; heads += 2) {
            lw_graph_softmax_args args = make(PLAIN, 100000 / heads, heads, heads, groups);
            check(&op, &args);
        }
    }
}

static void offsets_past_int32(void)
{
    for (grouping groups = BY_PTR; groups <= SPARSE_IDS; groups++) {
        lw_graph_softmax_args args = make((variant){.layout = WIDE}, 2, 9, 2, groups);
        check(&op, &args);
    }
}

static void threads(void)
{
    for (grouping groups = BY_PTR; groups <= SPARSE_IDS; groups++) {
        lw_graph_softmax_args args = make(any_variant(), 40009, 8, groups == SORTED_IDS ? 11 : 6007, groups);
        check_threaded(&op, &args);
    }
    lw_graph_softmax_args args = make(PLAIN, 250007, 1, 40009, BY_PTR);
    check_threaded(&op, &args);
}

static void bad_indices(void)
{
    for (lw_index_type type = LW_INDEX_INT32; type <= LW_INDEX_INT64; type++) {
        lw_graph_softmax_args args = make((variant){.index_type = type}, 20, 8, 32, SHUFFLED_IDS);
        args.num_nodes = 0;
        refuse_index(MEMBER(args, index), type, 19, -1, "index[19]");
        args.num_nodes = 32;
        refuse_index(MEMBER(args, index), type, 17, 40, "index[17]");
        refuse_index(MEMBER(args, index), type, 0, 32, "index[0]");
        if (type == LW_INDEX_INT64)
            refuse_index(MEMBER(args, index), type, 3, (INT64_C(1) << 32) + 1, "index[3]");

        args.index = NULL;
        args.num_nodes = 4;
        args.ptr = array_of(ref_index_dtype(type), VALUES(0, 5, 9, 12, 20));
        refuse_index(MEMBER(args, ptr), type, 0, 1, "ptr[0]");
        refuse_index(MEMBER(args, ptr), type, 2, 4, "ptr[2]");
        refuse_index(MEMBER(args, ptr), type, 4, 19, "ptr[4]");
        refuse_index(MEMBER(args, ptr), type, 4, 21, "ptr[4]");
        if (type == LW_INDEX_INT64)
            refuse_index(MEMBER(args, ptr), type, 4, (INT64_C(1) << 32) + 20, "ptr[4]");
        refuse_array(MEMBER(args, ptr));
        refuse_count(MEMBER(args, num_nodes), LW_MAX_ROWS);
        check_conventions(&op, &args);
    }
}

static void refusals(void)
{
    lw_graph_softmax_args args = make(PLAIN, 20, 8, 5, SHUFFLED_IDS);
    refuse_count(MEMBER(args, num_edges), LW_MAX_ROWS);
    refuse_count(MEMBER(args, heads), LW_MAX_CHANNELS);
    refuse_value(MEMBER(args, num_nodes), -1, LW_ERROR_ARGUMENT);
    refuse_enum(MEMBER(args, dtype), LW_INT32);
    refuse_enum(MEMBER(args, index_type), LW_INDEX_INT64 + 1);
    refuse_array(MEMBER(args, src));
    refuse_array(MEMBER(args, index));
    refuse_array(MEMBER(args, out));
    refuse_pointer(MEMBER(args, ptr), args.index);
    refuse_pointer(MEMBER(args, out), (const float *)args.src + 8);
    refuse_pointer(MEMBER(args, index), args.out);
    refuse_stride(MEMBER(args, src_stride));
    refuse_output_stride(MEMBER(args, out_stride), args.heads);
    check_conventions(&op, &args);
}

/* The kernel skips the maximum while scores are within 40 of zero, so groups on both sides of that meet in one call. */
static void large_scores_in_some_groups(void)
{
    static const double shifts[] = {0, 0, 0, 36, -36, 38, -42, 85, -100, 1000, -1000};
    static const int64_t heads[] = {1, 2, 3, 8, 21}, lengths[] = {3, 40, 700};
    enum { NODES = 9 };
    for (size_t i = 0; i < COUNT(heads) * COUNT(lengths) * 6; i++) {
        const grouping groups = (grouping)(i % 3);
        const int64_t width = heads[i / 6 % COUNT(heads)], edges = NODES * lengths[i / 6 / COUNT(heads)];
        lw_graph_softmax_args args = make(PLAIN, edges, width, NODES, groups);
        double shift[NODES];
        for (int node = 0; node < NODES; node++)
            shift[node] = shifts[random_int(0, COUNT(shifts) - 1)];
        /* Either one head of whole groups moves, or a few single scores do. */
        const int64_t head = random_int(0, width - 1);
        for (int64_t edge = 0, node = 0; edge < edges; edge++) {
            if (args.index)
                node = ref_load_index(args.index, args.index_type, edge);
            while (args.ptr && ref_load_index(args.ptr, args.index_type, node + 1) <= edge)
                node++;
            if (i % 2 || one_in(edges / NODES))
                set_value(args.src, LW_FLOAT32, edge * width + head, shift[node] + random_real(-4, 4));
        }
        check(&op, &args);
    }
}

static void long_sums_stay_accurate(void)
{
    for (grouping groups = BY_PTR; groups <= SHUFFLED_IDS; groups++) {
        for (int64_t heads = 1; heads <= 8; heads += 7) {
            lw_graph_softmax_args args = make(PLAIN, 100100, heads, 1, groups);
            args.num_nodes = groups == BY_PTR;
            for (int64_t i = 0; i < 100 && groups == SHUFFLED_IDS; i++)
                set_index(args.index, args.index_type, i * 1000, 1 + i % 7);
            for (int64_t i = 0; i < args.num_edges * heads; i++)
                set_value(args.src, LW_FLOAT32, i, random_real(-10, 10));
            check(&op, &args);
        }
    }
}

static lw_status backward_call(const lw_context *context, const void *args)
{
    return lw_graph_softmax_backward(context, args);
}

static lw_status backward_workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_graph_softmax_backward_workspace_size(context, args, bytes);
}

static void expect_gradients(const void *opaque)
{
    const lw_graph_softmax_backward_args *args = opaque;
    expect("grad_src", args->grad_src, args->grad_src_stride, ref_graph_softmax_backward(args));
}

static const test_operator backward_op = {"graph_softmax_backward", backward_call, expect_gradients,
                                          backward_workspace_size, offsetof(lw_graph_softmax_backward_args, workspace)};

/* The formula holds for any `output`, so the scores stand in for it. Where the forward call is in place, so is this. */
static lw_graph_softmax_backward_args make_backward(variant v, lw_graph_softmax_args forward)
{
    lw_graph_softmax_backward_args args = {.size = sizeof args,
                                           .num_edges = forward.num_edges,
                                           .heads = forward.heads,
                                           .num_nodes = forward.num_nodes,
                                           .output = forward.src,
                                           .index = forward.index,
                                           .ptr = forward.ptr,
                                           .grad_src = forward.out,
                                           .output_stride = forward.src_stride,
                                           .grad_src_stride = forward.out_stride,
                                           .dtype = v.dtype,
                                           .index_type = v.index_type};
    args.grad_out_stride = pick_stride(v, args.heads);
    args.grad_out = new_input(v, args.num_edges, args.heads, args.grad_out_stride);
    if (v.layout == STRIDED && one_in(4)) {
        args.grad_src = (void *)args.grad_out;
        args.grad_src_stride = args.grad_out_stride;
    }
    return args;
}

static void check_backward(variant v, int64_t edges, int64_t heads, int64_t nodes, grouping groups)
{
    lw_graph_softmax_backward_args args = make_backward(v, make(v, edges, heads, nodes, groups));
    check(&backward_op, &args);
}

static void backward_every_shape(void)
{
    for (int64_t width = 0; width <= MAX_WIDTH; width++) {
        for (grouping groups = BY_PTR; groups <= SPARSE_IDS; groups++) {
            check_backward(random_variant((lw_dtype)((width + groups) % 3)), random_int(1, 14), width, random_int(1, 5),
                           groups);
            check_backward(any_variant(), width, INT64_C(1) << random_int(0, 3), one_in(2) ? 1 : random_int(2, 40),
                           groups);
        }
    }
    for (grouping groups = BY_PTR; groups <= SPARSE_IDS; groups++) {
        check_backward(PLAIN, 20011, random_int(1, 3), 2, groups);
        check_backward((variant){.layout = WIDE}, 2, 9, 2, groups);
    }
}

static ref_array forward_reference(const void *args)
{
    return ref_graph_softmax(args);
}

static void backward_finite_differences(void)
{
    for (grouping groups = BY_PTR; groups <= SPARSE_IDS; groups++) {
        lw_graph_softmax_args forward = make(PLAIN, 20, 3, 4, groups);
        run(&op, &forward);
        lw_graph_softmax_backward_args args = make_backward(PLAIN, forward);
        args.output = forward.out;
        assert_gradient((differentiable){forward_reference, &forward, args.grad_out}, "src", forward.src,
                        ref_graph_softmax_backward(&args));
        check(&backward_op, &args);
    }
}

static void backward_threads(void)
{
    for (grouping groups = BY_PTR; groups <= SHUFFLED_IDS; groups++) {
        const variant v = any_variant();
        lw_graph_softmax_backward_args args =
            make_backward(v, make(v, 40009, 8, groups == SORTED_IDS ? 11 : 6007, groups));
        check_threaded(&backward_op, &args);
    }
}

static void backward_refusals(void)
{
    lw_graph_softmax_backward_args args = make_backward(PLAIN, make(PLAIN, 20, 8, 5, SHUFFLED_IDS));
    args.num_nodes = 5;
    refuse_index(BACKWARD(args, index), args.index_type, 17, 5, "index[17]");
    refuse_count(BACKWARD(args, num_edges), LW_MAX_ROWS);
    refuse_count(BACKWARD(args, heads), LW_MAX_CHANNELS);
    refuse_enum(BACKWARD(args, dtype), LW_INT32);
    refuse_enum(BACKWARD(args, index_type), LW_INDEX_INT64 + 1);
    refuse_array(BACKWARD(args, grad_out));
    refuse_array(BACKWARD(args, output));
    refuse_array(BACKWARD(args, index));
    refuse_array(BACKWARD(args, grad_src));
    refuse_pointer(BACKWARD(args, ptr), args.index);
    refuse_pointer(BACKWARD(args, grad_src), (const float *)args.grad_out + 8);
    refuse_pointer(BACKWARD(args, grad_src), (const float *)args.output + 8);
    refuse_stride(BACKWARD(args, grad_out_stride));
    refuse_stride(BACKWARD(args, output_stride));
    refuse_output_stride(BACKWARD(args, grad_src_stride), args.heads);
    check_conventions(&backward_op, &args);
}

const test_case softmax_tests[] = {
    TEST(every_width),
    TEST(every_group_length),
    TEST(no_edges_and_no_groups),
    TEST(known_values),
    TEST(whole_range_of_exp),
    TEST(workspace_follows_the_edges),
    TEST(one_huge_group),
    TEST(offsets_past_int32),
    TEST(threads),
    TEST(bad_indices),
    TEST(refusals),
    TEST(large_scores_in_some_groups),
    TEST(long_sums_stay_accurate),
    TEST(backward_every_shape),
    TEST(backward_finite_differences),
    TEST(backward_threads),
    TEST(backward_refusals),
    {0},
};
