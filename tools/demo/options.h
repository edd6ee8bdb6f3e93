#ifndef DEMO_OPTIONS_H
#define DEMO_OPTIONS_H

#include <stdint.h>

typedef struct options {
    const char *scan_path; /* NULL: generate a scan */
    int32_t columns;       /* 0: by the file's name */
    int32_t threads;
} options;

/* Exits after --help or a mistake. */
options parse_options(int argc, char **argv);

#endif
