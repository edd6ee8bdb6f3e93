/* A ready thread pool for callers that have none. It lives in the companion library, lanewise-openmp, so that the core
 * stays free of OpenMP; lanewise.h does not include this header. */
#ifndef LANEWISE_OPENMP_H
#define LANEWISE_OPENMP_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A context that runs on OpenMP's threads, which it shares with the rest of the process. `isa` is a cap, as in
 * lw_context_args. With `threads` 0 it asks OpenMP: OMP_NUM_THREADS, or else the CPUs that the process may use. In a
 * forked child, where OpenMP would hang, it runs on the calling thread. Free it with lw_context_destroy().
 * On macOS the threads are those of Grand Central Dispatch. */
LW_API lw_status lw_openmp_context_create(lw_isa isa, int32_t threads, lw_context **context);

#ifdef __cplusplus
}
#endif

#endif
