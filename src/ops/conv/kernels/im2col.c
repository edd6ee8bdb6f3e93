/* Clears a range of the output's voxels, and then copies in the rows of the pairs that lead there. Most places stay
 * zero, so this is less work than asking of each place which row it holds. It moves bytes, so one kernel serves every
 * storage type. An output that outgrows the cache is streamed past it, which saves reading each line first. */
#include "core/indices.h"
#include "ops/conv/table.h"
#include "vector/template.h"

/* A run's rows are prefetched while it is listed. */
enum { RUN_PAIRS = 64 };

/* Side by side, GCC would work out the two addresses in one vector, at twice the cost. */
typedef struct row_moves {
    const char *from[RUN_PAIRS];
    char *to[RUN_PAIRS];
} row_moves;

LW_INLINE void move_span(const row_moves *moves, int count, bool stream, span s)
{
    for (int i = 0; i < count; i++) {
        const char *from = moves->from[i];
        char *to = moves->to[i];
        FOR_EACH_VEC(v, s) {
            const vec value = vec_load_bytes(from + span_col(s, v) * 4, span_left(s, v) * 4);
            if (stream && span_left(s, v) >= VEC_LANES)
                vec_stream(to + span_col(s, v) * 4, value);
            else
                vec_store_bytes(to + span_col(s, v) * 4, value, span_left(s, v) * 4);
        }
    }
}

LW_INLINE void place_rows(const lw_im2col_job job, int64_t first_voxel, int64_t voxels, bool stream)
{
    const lw_indices inputs = {job.inputs, job.index_type}, places = {job.places, job.index_type};
    const double per_tap = 1 / (double)job.taps;
    for (int64_t m = 0; m < job.num_pairs;) {
        row_moves moves;
        int count = 0;
        for (; m < job.num_pairs && count < RUN_PAIRS; m++) {
            const int64_t voxel = lw_index(inputs, m);
            if ((uint64_t)(voxel - first_voxel) >= (uint64_t)voxels)
                continue;
            /* place / taps, without the slow division. The half keeps rounding from crossing a whole number. */
            const int64_t place = lw_index(places, m), row = (int64_t)(((double)place + 0.5) * per_tap);
            moves.from[count] = (const char *)job.from + row * job.from_step_bytes;
            moves.to[count] = (char *)job.to + ((voxel - row) * job.taps + place) * job.row_bytes;
            lw_prefetch(stream ? moves.from[count] : moves.to[count], 0);
            count++;
        }
        /* Span by span, a later pair still overwrites all of an earlier one. */
        FOR_EACH_SPAN(job.row_bytes / 4, move_span, &moves, count, stream);
        for (int i = 0; job.row_bytes & 2 && i < count; i++)
            memcpy(moves.to[i] + job.row_bytes - 2, moves.from[i] + job.row_bytes - 2, 2);
    }
}

void KERNEL(im2col)(const lw_im2col_job *job, int64_t first_voxel, int64_t voxels)
{
    char *to = (char *)job->to + first_voxel * job->taps * job->row_bytes;
    const int64_t bytes = voxels * job->taps * job->row_bytes;
    if (job->stream && ((uintptr_t)to | (uintptr_t)job->row_bytes) % LW_CACHE_LINE == 0) {
        for (int64_t i = 0; i < bytes; i += LW_CACHE_LINE)
            FOR_UNROLLED(v, LW_CACHE_LINE / VEC_BYTES)
                vec_stream(to + i + (int64_t)v * VEC_BYTES, vec_zero());
        place_rows(*job, first_voxel, voxels, true);
        vec_stream_fence();
    } else {
        memset(to, 0, (size_t)bytes);
        place_rows(*job, first_voxel, voxels, false);
    }
}
