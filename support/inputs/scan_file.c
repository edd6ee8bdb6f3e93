#include "scan.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "files.h"
#include "support.h"

/* A scan has no header to recognise, so the best help is to recognise what people bring in its place. */
static const struct {
    const char *magic;
    const char *format;
} other_formats[] = {
    {"\x93NUMPY", "a NumPy .npy file; convert it with numpy.load(path).astype('<f4').tofile('scan.bin')"},
    {"# .PCD", "a PCD file"},
    {"VERSION ", "a PCD file"},
    {"ply\n", "a PLY file"},
    {"ply\r", "a PLY file"},
    {"LASF", "a LAS file"},
    {"#ROSBAG", "a ROS bag"},
    {"PK\x03\x04", "a zip or .npz archive"},
    {"\x1f\x8b\x08\x08", "a gzip archive"},
    {"version https://git-lfs", "a Git LFS pointer; fetch the scan with git lfs pull"},
};

static bool is_text(file_contents file)
{
    enum { SAMPLE_BYTES = 256 };
    const int64_t start = strncmp(file.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; /* a byte-order mark */
    for (int64_t i = start; i < file.bytes && i < SAMPLE_BYTES; i++)
        if (!isprint((unsigned char)file.data[i]) && !isspace((unsigned char)file.data[i]))
            return false;
    return true;
}

static const char *other_format(file_contents file)
{
    for (size_t i = 0; i < COUNT_OF(other_formats); i++)
        if (strncmp(file.data, other_formats[i].magic, strlen(other_formats[i].magic)) == 0)
            return other_formats[i].format;
    return is_text(file) ? "a text file" : NULL;
}

static bool ends_with(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) && strcasecmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

scan read_scan(const char *path, int64_t columns)
{
    const file_contents file = read_file(path);
    const char *format = other_format(file);
    if (format)
        fail("%s: a scan is float32 rows of x, y, z, ... with no header, but this is %s", path, format);

    if (columns == 0)
        columns = ends_with(path, ".pcd.bin") ? 5 : 4;
    const int64_t row_bytes = columns * (int64_t)sizeof(float);
    if (file.bytes % row_bytes != 0)
        fail("%s: %" PRId64 " bytes is no whole number of %" PRId64 "-byte points: the file is truncated, or does not "
             "have %" PRId64 " float32 columns",
             path, file.bytes, row_bytes, columns);
    return (scan){(const float *)(const void *)file.data, file.bytes / row_bytes, columns};
}
