#include "points.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROW_BYTES = 4 * sizeof(float), MAX_BYTES = 128 << 20 };

static const char *read_rows(FILE *file, float **points, int64_t *num_points)
{
    /* A directory opens, and fails only when it is read. */
    if ((fgetc(file) == EOF && ferror(file)) || fseek(file, 0, SEEK_END) != 0)
        return strerror(errno);
    const long bytes = ftell(file);
    if (bytes <= 0 || bytes > MAX_BYTES || bytes % ROW_BYTES != 0)
        return "a scan is one or more rows of four float32 values, and at most 128 MiB";
    *points = malloc(bytes);
    if (!*points)
        return "out of memory";
    if (fseek(file, 0, SEEK_SET) != 0 || fread(*points, bytes, 1, file) != 1)
        return "could not be read to its end";
    *num_points = bytes / ROW_BYTES;
    return NULL;
}

const char *read_points(const char *path, float **points, int64_t *num_points)
{
    *points = NULL;
    FILE *file = fopen(path, "rb");
    if (!file)
        return strerror(errno);
    const char *error = read_rows(file, points, num_points);
    fclose(file);
    return error;
}
