/* lanewise-demo: times the stages of stages.c on one LiDAR scan and each ISA, and checks them against the reference. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "machine.h"
#include "options.h"
#include "support.h"
#include "table.h"

/* 64-bit FNV-1a. */
static const uint64_t empty_checksum = 0xcbf29ce484222325;

static uint64_t add_to_checksum(uint64_t checksum, const void *data, int64_t bytes)
{
    for (int64_t i = 0; i < bytes; i++)
        checksum = (checksum ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    return checksum;
}

static scene load_scene(const options *chosen)
{
    const char *path = chosen->scan_path;
    scene input = {.cloud = path ? read_scan(path, chosen->columns) : generate_scan(&lidar_32_beams)};
    input.voxels = find_sites(input.cloud, &surround_grid);
    if (input.voxels.count == 0) {
        const float *range = surround_grid.point_range;
        fail("%s: no point lies between (%g, %g, %g) and (%g, %g, %g); a scan is little-endian float32, in metres from "
             "the sensor",
             path, range[0], range[1], range[2], range[3], range[4], range[5]);
    }
    input.map = build_map(input.voxels, &submanifold_window);
    input.pairs = list_pairs(input.map);
    return input;
}

static bool run_stages(const scene *input, lw_context *const *contexts)
{
    const int64_t site_bytes = SITE_COLUMNS * sizeof(int32_t);
    const uint64_t coordinates =
        add_to_checksum(empty_checksum, input->voxels.indices, input->voxels.count * site_bytes);
    uint64_t masks = empty_checksum;
    const char *legend = "";
    bool all_right = true;

    print_heading(contexts);
    for (const stage_maker *make = stage_makers; *make; make++) {
        stage row = (*make)(input);
        all_right &= print_row(&row, contexts);
        legend = format_text("%s%-24s%s (%s)\n", legend, row.name, row.purpose, row.work.sizes);
        ref_free(&row.expected);
        if (row.mask) {
            masks = add_to_checksum(masks, row.mask, row.expected_mask.rows * row.expected_mask.cols);
            ref_free(&row.expected_mask);
        }
    }
    printf("\nSpeed-up: %s over plain C at -O2 on one thread.\n", lw_isa_name(lw_context_isa(NULL)));
    printf("Error:    the worst of any ISA against a double-precision reference, as a share of the tolerance.\n");
    printf("\n%s\n", legend);
    printf("Checksum: voxel coordinates %016" PRIx64 ", masks %016" PRIx64 "\n", coordinates, masks);
    puts(all_right ? "Every result matches the reference." : "Some results differ from the reference.");
    return all_right;
}

int main(int argc, char **argv)
{
    program_name = "lanewise-demo";
    const options chosen = parse_options(argc, argv);
    const scene input = load_scene(&chosen);

    lw_context *contexts[ISA_SLOTS + 1] = {0};
    int count = 0;
    for (lw_isa isa = LW_ISA_GENERIC; lw_isa_name(isa); isa++)
        if (lw_isa_available(isa))
            contexts[count++] = create_context(isa, chosen.threads);

    print_machine();
    const int32_t threads = lw_context_threads(contexts[0]);
    printf("Threads:  %d%s\n", threads, threads < chosen.threads ? " (this build has no OpenMP)" : "");
    printf("Scan:     %s, %" PRId64 " points of %" PRId64 " columns, %" PRId64 " voxels\n",
           chosen.scan_path ? chosen.scan_path : "generated", input.cloud.num_points, input.cloud.columns,
           input.voxels.count);
    const bool all_right = run_stages(&input, contexts);

    for (int i = 0; i < count; i++)
        lw_context_destroy(contexts[i]);
    return all_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
