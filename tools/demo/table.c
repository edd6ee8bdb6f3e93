#include "table.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_RUNS = 15, NAME_WIDTH = 24, CELL_WIDTH = 10 };

/* No further run starts after this long, which keeps the demo short under an emulator. */
static const double budget_ms = 60;

static double now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec * 1e-6;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* With no context, the plain loop. Of an even count of runs it takes the faster middle one, since the first is cold. */
static double median_ms(const job *work, const lw_context *context)
{
    double times[MAX_RUNS];
    int runs = 0;
    for (double spent = 0; runs < MAX_RUNS && spent < budget_ms; spent += times[runs++]) {
        const double start = now_ms();
        if (context)
            work->run(context, work->args);
        else
            work->run_plain(work->args);
        times[runs] = now_ms() - start;
    }
    qsort(times, runs, sizeof *times, compare_times);
    return times[(runs - 1) / 2];
}

/* So that a variant cannot pass on what the one before it wrote. */
static void spoil_outputs(const stage *row)
{
    memset(row->work.output, 0xff, row->work.output_bytes);
    if (row->mask)
        memset(row->mask, 0xff, row->expected_mask.rows * row->expected_mask.cols);
}

static double check_output(const stage *row, const char *variant, const char *output, const ref_array *want,
                           const void *got)
{
    const ref_error error = ref_compare(want, got, 0);
    if (error.share > 1)
        fprintf(stderr, "%s, %s: %s[%" PRId64 ",%" PRId64 "] is %.9g, but the reference has %.9g\n", row->name, variant,
                output, error.row, error.col, error.got, error.want);
    return error.share;
}

static double check_outputs(const stage *row, const char *variant)
{
    const double share = check_output(row, variant, "out", &row->expected, row->work.output);
    return row->mask ? fmax(share, check_output(row, variant, "mask", &row->expected_mask, row->mask)) : share;
}

void print_heading(lw_context *const *contexts)
{
    printf("\n%-*s%*s", NAME_WIDTH, "median time in ms", CELL_WIDTH, "plain C");
    for (; *contexts; contexts++)
        printf("%*s", CELL_WIDTH, lw_isa_name(lw_context_isa(*contexts)));
    printf("%*s%*s\n", CELL_WIDTH, "speed-up", CELL_WIDTH, "error");
}

bool print_row(const stage *row, lw_context *const *contexts)
{
    spoil_outputs(row);
    const double plain_ms = median_ms(&row->work, NULL);
    const bool plain_is_right = check_outputs(row, "plain C") <= 1;
    printf("%-*s%*.3f", NAME_WIDTH, row->name, CELL_WIDTH, plain_ms);

    double library_ms = 0;
    double worst = 0;
    for (; *contexts; contexts++) {
        spoil_outputs(row);
        library_ms = median_ms(&row->work, *contexts);
        worst = fmax(worst, check_outputs(row, lw_isa_name(lw_context_isa(*contexts))));
        printf("%*.3f", CELL_WIDTH, library_ms);
    }
    printf("%*.1fx", CELL_WIDTH - 1, plain_ms / library_ms);

    const bool right = plain_is_right && worst <= 1;
    if (right && worst > 0)
        printf("%*.1f%%\n", CELL_WIDTH - 1, 100 * worst);
    else
        printf("%*s\n", CELL_WIDTH, right ? "exact" : "MISMATCH");
    fflush(stdout);
    return right;
}
