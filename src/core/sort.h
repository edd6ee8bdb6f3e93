/* A stable sort of rows by 64-bit keys, in linear time whatever the keys are. */
#ifndef LW_CORE_SORT_H
#define LW_CORE_SORT_H

#include "core/workspace.h"

/* Spare keys past the last, for a search that wants sentinels. */
enum { LW_SORT_SPARE_KEYS = 8 };

typedef struct lw_sort {
    int64_t *keys;  /* filled by the caller; ascending afterwards */
    int32_t *order; /* the position that each sorted key came from */
    uint64_t *words[2];
    const lw_call *call; /* whose pool shares the work; NULL for a sort inside a task */
} lw_sort;

lw_sort lw_take_sort(lw_call *call, int64_t capacity);

/* Keys are from 0 to `max_key`. */
void lw_sort_keys(const lw_sort *sort, int64_t count, int64_t max_key);

#endif
