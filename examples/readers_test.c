/* readers-test [FIRST_SEED [SEEDS]]: gives each file reader valid files, damaged ones and arbitrary bytes. It must read
 * what the file says, or exit with a message that names the file. Each read runs in a child, which shows a crash, a
 * hang or a large allocation for what it is. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "encoder/points.h"
#include "inputs/files.h"
#include "inputs/random.h"
#include "inputs/rig.h"
#include "inputs/scan.h"
#include "support.h"

enum { DEFAULT_SEEDS = 120, ROOM_BYTES = 8192, HANG_SECONDS = 20, MOST_GROWTH_KIB = 64 << 10, WRONG_READ = 3 };

static const char path[] = "readers-test.input";

typedef struct sample {
    char data[ROOM_BYTES];
    int bytes;
    bool intact; /* so it must be read, as what follows */
    int rows, cols;
    rig cameras;
} sample;

#define APPEND(file, ...) ((file)->bytes += sprintf((file)->data + (file)->bytes, __VA_ARGS__))

static int draw(rng *generator, int bound)
{
    return (int)random_below(generator, (uint32_t)bound);
}

static void append_floats(rng *generator, sample *file, int cols)
{
    file->rows = 1 + draw(generator, 40);
    file->cols = cols;
    for (int i = 0; i < file->rows * cols; i++, file->bytes += sizeof(float)) {
        /* A 0 keeps a short scan from passing for text. */
        const float value = i == 2 ? 0 : random_uniform(generator, -80, 80);
        memcpy(file->data + file->bytes, &value, sizeof value);
    }
}

/* Whether a matrix is all of the file past `offset`. */
static bool is_rest(const sample *file, int offset, const void *data, int64_t rows, int64_t cols)
{
    return rows * cols * 4 == file->bytes - offset && memcmp(data, file->data + offset, file->bytes - offset) == 0 &&
           (!file->intact || (rows == file->rows && cols == file->cols));
}

static void write_scan(rng *generator, sample *file)
{
    append_floats(generator, file, 3 + draw(generator, 4));
}

static bool check_scan(const sample *file)
{
    const scan cloud = read_scan(path, file->cols);
    return is_rest(file, 0, cloud.points, cloud.num_points, cloud.columns);
}

static void write_points(rng *generator, sample *file)
{
    append_floats(generator, file, 4);
}

static bool check_points(const sample *file)
{
    float *points = NULL;
    int64_t count = 0;
    const char *error = read_points(path, &points, &count);
    if (error)
        fail("%s: %s", path, error);
    const bool right = is_rest(file, 0, points, count, 4);
    free(points);
    return right;
}

static void write_npy(rng *generator, sample *file)
{
    const int header_bytes = file->bytes = 128 + 64 * draw(generator, 4);
    append_floats(generator, file, 1 + draw(generator, 6));
    memset(file->data, ' ', header_bytes);
    const int end =
        sprintf(file->data, "\x93NUMPY\1%c%c%c{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }", 0,
                (header_bytes - 10) % 256, (header_bytes - 10) / 256, file->rows, file->cols);
    file->data[end] = ' ';
    file->data[header_bytes - 1] = '\n';
}

static bool check_npy(const sample *file)
{
    const npy_matrix matrix = read_npy(path, "<f4");
    const int offset = 10 + (uint8_t)file->data[8] + 256 * (uint8_t)file->data[9];
    return is_rest(file, offset, matrix.data, matrix.rows, matrix.cols) && file->data[offset - 1] == '\n';
}

#ifdef HAVE_CJSON
/* Multiples of a quarter, whose products and sums are exact. */
static void append_matrix(rng *generator, sample *file, const char *opening, int side, double matrix[4][4])
{
    APPEND(file, "%s", opening);
    for (int i = 0; i < side * side; i++) {
        matrix[i / side][i % side] = (draw(generator, 8000) - 4000) / 4.0;
        APPEND(file, "%s%g", i == 0 ? "[[" : i % side ? "," : "],[", matrix[i / side][i % side]);
    }
    APPEND(file, "]]");
}

static void write_rig(rng *generator, sample *file)
{
    for (int camera = 0; camera < RIG_CAMERAS; camera++) {
        double cam2img[4][4], lidar2cam[4][4];
        APPEND(file, "%s\"%d\":", camera ? "}," : "{\"cameras\":{", camera);
        append_matrix(generator, file, "{\"cam2img\":", 3, cam2img);
        append_matrix(generator, file, ",\"lidar2cam\":", 4, lidar2cam);
        for (int i = 0; i < 3 * 4 * 3; i++)
            file->cameras.projection[camera][i / 12][i / 3 % 4] += cam2img[i / 12][i % 3] * lidar2cam[i % 3][i / 3 % 4];
    }
    APPEND(file, "}}}");
}

/* Damage that changes a digit leaves a valid file, so only its finiteness is known. */
static bool check_rig(const sample *file)
{
    const rig cameras = read_rig(path);
    for (int i = 0; i < RIG_CAMERAS * 12; i++) {
        const double got = cameras.projection[i / 12][i / 4 % 3][i % 4];
        if (file->intact ? got != file->cameras.projection[i / 12][i / 4 % 3][i % 4] : !isfinite(got))
            return false;
    }
    return true;
}
#endif

static const struct reader {
    const char *name;
    void (*write)(rng *generator, sample *file);
    bool (*check)(const sample *file); /* reads it, and says whether the result is right */
} readers[] = {
    {"read_scan", write_scan, check_scan},
    {"read_points", write_points, check_points},
    {"read_npy", write_npy, check_npy},
#ifdef HAVE_CJSON
    {"read_rig", write_rig, check_rig},
#endif
};

/* Headers come first, so early places are likelier. */
static void damage(rng *generator, sample *file)
{
    static const char *const tokens[] = {"0", "-", ",", "[", "]", "e999", "99999999", "99999999999999999999", "LASF"};
    const char *token = tokens[draw(generator, COUNT_OF(tokens))];
    const int at = draw(generator, 1 + draw(generator, file->bytes + 1)), length = (int)strlen(token);
    file->intact = false;
    switch (draw(generator, 5)) {
    case 0:
        file->bytes = draw(generator, file->bytes + 1);
        break;
    case 1:
        file->data[at] = (char)draw(generator, 256);
        break;
    case 2:
        memmove(file->data + at + length, file->data + at, file->bytes - at);
        file->bytes += length;
        /* fall through */
    case 3:
        memcpy(file->data + at, token, length);
        break;
    default:
        for (int i = draw(generator, 2) * at; i < file->bytes; i++)
            file->data[i] = (char)draw(generator, 256);
    }
}

/* A sanitizer's search for leaks at each child's exit would take most of the test's time. */
static void leave_at_once(int status, void *unused)
{
    (void)unused;
    _exit(status);
}

/* Zeros that take no disk follow the sample, up to `bytes`. Returns what went wrong, or NULL. */
static const char *try_file(const struct reader *reader, const sample *file, int64_t bytes)
{
    FILE *out = fopen(path, "wb");
    int messages[2];
    if (!out || fwrite(file->data, 1, file->bytes, out) != (size_t)file->bytes || fclose(out) != 0 ||
        truncate(path, bytes) != 0 || pipe(messages) != 0)
        fail("%s can't be written", path);

    const pid_t child = fork();
    if (child == 0) {
        dup2(messages[1], STDERR_FILENO);
        alarm(HANG_SECONDS);
        on_exit(leave_at_once, NULL);
        _exit(reader->check(file) ? EXIT_SUCCESS : WRONG_READ);
    }
    close(messages[1]);
    int status = 0;
    struct rusage usage, own;
    char message[ROOM_BYTES] = "";
    if (wait4(child, &status, 0, &usage) != child || read(messages[0], message, sizeof message - 1) < 0)
        fail("the child was lost");
    close(messages[0]);
    getrusage(RUSAGE_SELF, &own);

    if (usage.ru_maxrss > own.ru_maxrss + MOST_GROWTH_KIB)
        return "it took too much memory";
    if (WIFSIGNALED(status))
        return strsignal(WTERMSIG(status));
    if (WEXITSTATUS(status) == EXIT_SUCCESS)
        return NULL;
    if (WEXITSTATUS(status) == WRONG_READ)
        return "the result is not what the file says";
    const bool fair = !file->intact && WEXITSTATUS(status) == EXIT_BAD_INPUT && strstr(message, path);
    return fair ? NULL : format_text("exit status %d: %s", WEXITSTATUS(status), message);
}

int main(int argc, char **argv)
{
    const long first = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    const long seeds = argc > 2 ? strtol(argv[2], NULL, 10) : DEFAULT_SEEDS;
    for (long seed = first; seed < first + seeds; seed++) {
        for (const struct reader *reader = readers; reader < readers + COUNT_OF(readers); reader++) {
            rng generator = {(uint64_t)seed * 0x9e3779b97f4a7c15}; /* or close seeds would start alike */
            sample file = {.intact = true};
            reader->write(&generator, &file);
            for (long i = 0; i < seed % 4; i++)
                damage(&generator, &file);
            /* Twice the limit, and a whole number of rows of any of these widths. */
            const int64_t bytes = seed % 64 == 1 ? 2 * MAX_FILE_BYTES / 240 * 240 : file.bytes;
            const char *fault = try_file(reader, &file, bytes);
            if (fault)
                fail("%s, seed %ld, on %s: %s", reader->name, seed, path, fault);
        }
    }
    remove(path);
#ifndef HAVE_CJSON
    puts("read_rig is skipped: this build has no cJSON.");
#endif
    return EXIT_SUCCESS;
}
