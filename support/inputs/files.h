/* Readers of input files. Each fails with a message that names the file and the cause. */
#ifndef SUPPORT_INPUTS_FILES_H
#define SUPPORT_INPUTS_FILES_H

#include <stdint.h>

/* Millions of points. A larger file is more likely a whole recording, and is refused before it fills the memory. */
enum { MAX_FILE_BYTES = 128 << 20 };

typedef struct file_contents {
    const char *data; /* followed by a zero byte */
    int64_t bytes;    /* at least 1 */
} file_contents;

file_contents read_file(const char *path);

typedef struct npy_matrix {
    const void *data;
    int64_t rows, cols;
} npy_matrix;

/* A row-major matrix of 4-byte elements, whose NumPy type must be `descr`, such as "<f4". */
npy_matrix read_npy(const char *path, const char *descr);

#endif
