#include "files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "support.h"

file_contents read_file(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        fail("%s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        fail("%s: this is %s, not a file", path, S_ISDIR(status.st_mode) ? "a directory" : "a pipe or a device");
    if (status.st_size == 0)
        fail("%s: the file is empty", path);
    if (status.st_size > MAX_FILE_BYTES)
        fail("%s: the file has %" PRId64 " bytes, but the limit is %d MiB", path, (int64_t)status.st_size,
             MAX_FILE_BYTES >> 20);

    FILE *file = fopen(path, "rb");
    if (!file)
        fail("%s: %s", path, strerror(errno));
    char *data = allocate(status.st_size + 1, 1);
    if (fread(data, status.st_size, 1, file) != 1)
        fail("%s: %s", path, ferror(file) ? strerror(errno) : "the file ended before its stated size");
    fclose(file);
    return (file_contents){data, status.st_size};
}

npy_matrix read_npy(const char *path, const char *descr)
{
    /* The magic, the version and the header's 16-bit length come before the header, a Python dict. */
    enum { PREAMBLE_BYTES = 10, ELEMENT_BYTES = 4 };
    static const char magic[] = "\x93NUMPY\x01";
    const file_contents file = read_file(path);
    if (file.bytes < PREAMBLE_BYTES || memcmp(file.data, magic, strlen(magic)) != 0)
        fail("%s: this is not a .npy file of version 1", path);

    const char *header = file.data + PREAMBLE_BYTES;
    const char *expected = format_text("{'descr': '%s', 'fortran_order': False, 'shape': (", descr);
    if (strncmp(header, expected, strlen(expected)) != 0)
        fail("%s: the array must have the type '%s' and be in C order", path, descr);

    char *end = NULL;
    const int64_t rows = strtoll(header + strlen(expected), &end, 10);
    const int64_t cols = *end == ',' ? strtoll(end + 1, &end, 10) : 0;
    if (*end != ')' || rows < 1 || cols < 1)
        fail("%s: the array must have two axes, neither of them empty", path);

    const int64_t offset = PREAMBLE_BYTES + (uint8_t)file.data[8] + 256 * (uint8_t)file.data[9];
    if (offset <= end - file.data || offset > file.bytes || file.data[offset - 1] != '\n')
        fail("%s: the header does not end at its stated length", path);
    const int64_t data_bytes = file.bytes - offset;
    if (data_bytes / ELEMENT_BYTES / cols != rows || rows * cols * ELEMENT_BYTES != data_bytes)
        fail("%s: the shape is (%" PRId64 ", %" PRId64 "), but %" PRId64 " bytes follow the header", path, rows, cols,
             data_bytes);
    return (npy_matrix){duplicate(file.data + offset, data_bytes), rows, cols};
}
