#include "options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "support.h"

static const char usage[] = "usage: lanewise-demo [SCAN.bin] [--columns N] [--threads N]\n";

static const char help[] =
    "\nTimes six operators and an encoder on a LiDAR scan with each instruction set, and checks their results.\n\n"
    "  SCAN.bin     float32 rows of x, y, z, ... in metres, with no header (default: a generated scan)\n"
    "  --columns N  values in a row (default: 4, or 5 for a .pcd.bin)\n"
    "  --threads N  threads for the library; plain C always has one (default: 1)\n\n"
    "Exit status: 0 fine, 1 a result differs from the reference, 2 bad input.\n";

static int32_t parse_count(const char *flag, const char *text, int32_t least, int32_t most)
{
    char *end = NULL;
    const long value = strtol(text, &end, 10);
    if (*end || value < least || value > most)
        fail("%s is '%s', but must be a whole number from %d to %d", flag, text, least, most);
    return (int32_t)value;
}

options parse_options(int argc, char **argv)
{
    static const struct option flags[] = {
        {"columns", required_argument, NULL, 'c'},
        {"threads", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    options chosen = {.threads = 1};
    for (int flag = 0; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        switch (flag) {
        case 'c':
            chosen.columns = parse_count("--columns", optarg, 3, LW_MAX_CHANNELS);
            break;
        case 't':
            chosen.threads = parse_count("--threads", optarg, 1, LW_MAX_THREADS);
            break;
        case 'h':
            printf("%s%s", usage, help);
            exit(EXIT_SUCCESS);
        default:
            fputs(usage, stderr);
            exit(EXIT_BAD_INPUT);
        }
    }
    if (argc - optind > 1)
        fail("%d scans were given, but it reads one", argc - optind);
    chosen.scan_path = argv[optind];
    if (chosen.columns && !chosen.scan_path)
        fail("--columns describes a scan file, but none was given");
    return chosen;
}
