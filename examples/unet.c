/* Labels LiDAR points with the U-Net of python/train_unet.py, on threads of its own and in fixed memory.
 *     python python/train_unet.py SCAN --weights unet.safetensors
 *     cc -O2 -pthread unet.c $(pkg-config --cflags --libs lanewise) -o unet
 *     ./unet unet.safetensors SCAN.bin...
 * A scan is float32 rows of x, y, z and one more value, as KITTI's. SCAN.bin.labels gets an int8 for each point: its
 * class, or -1 if it is out of range. A scan past MAX_POINTS or MAX_SITES is skipped.
 *
 * run() is called once at start-up with the largest counts, and then only asks for sizes. Nothing is allocated later.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <lanewise/lanewise.h>

enum { THREADS = 2, COLUMNS = 4, LEVELS = 4, MAX_POINTS = 250000, NAME_BYTES = 4096 };
static const int64_t MAX_SITES[LEVELS] = {120000, 60000, 25000, 10000}, GRID[] = {64, 512, 512};
static const float VOXEL_SIZE = 0.2F, LOW[] = {-51.2F, -51.2F, -6.4F};

#define TRY(call)                         \
    do {                                  \
        const lw_status outcome = (call); \
        if (outcome != LW_OK)             \
            return outcome;               \
    } while (0)

static void require(bool condition, const char *subject, const char *fault)
{
    if (!condition) {
        fprintf(stderr, "unet: %s: %s\n", subject, fault);
        exit(2);
    }
}

/* ---- The thread pool. The caller takes tasks too. ---- */

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    lw_task_fn task;
    void *data;
    size_t waiting, unfinished;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

/* With the lock held. */
static void work_or_wait(void)
{
    if (!pool.waiting) {
        pthread_cond_wait(&pool.changed, &pool.lock);
        return;
    }
    const size_t index = --pool.waiting;
    pthread_mutex_unlock(&pool.lock);
    pool.task(pool.data, index);
    pthread_mutex_lock(&pool.lock);
    if (!--pool.unfinished)
        pthread_cond_broadcast(&pool.changed);
}

static void *worker(void *unused)
{
    for (pthread_mutex_lock(&pool.lock);;)
        work_or_wait();
    return unused;
}

static void parallel_for(void *unused, lw_task_fn task, void *data, size_t count)
{
    (void)unused;
    pthread_mutex_lock(&pool.lock);
    pool.task = task;
    pool.data = data;
    pool.waiting = pool.unfinished = count;
    pthread_cond_broadcast(&pool.changed);
    while (pool.unfinished)
        work_or_wait();
    pthread_mutex_unlock(&pool.lock);
}

/* ---- Memory ---- */

static lw_context *context;
static bool is_sizing = true;
static int64_t workspace_bytes, total_bytes;
static void *workspace;

/* Written to, so that the system hands the pages over now. */
static void *allocate(int64_t bytes)
{
    bytes = (bytes / 64 + 1) * 64;
    void *data = aligned_alloc(64, bytes);
    require(data, "start-up", "out of memory");
    total_bytes += bytes;
    return memset(data, 1, bytes);
}

static lw_status make_room(lw_status status, const int64_t *bytes)
{
    workspace_bytes = *bytes > workspace_bytes ? *bytes : workspace_bytes;
    return status;
}

#define CALL(function, args)                                                                                        \
    (is_sizing                                                                                                      \
         ? make_room(function##_workspace_size(context, &(args), &(args).workspace_bytes), &(args).workspace_bytes) \
         : ((args).workspace = workspace, (args).workspace_bytes = workspace_bytes, function(context, &(args))))

/* ---- Weights. A safetensors file is the length of a JSON header, that header, and the arrays. ---- */

static struct {
    char *header;
    const char *arrays;
    int64_t bytes;
} file;

typedef struct layer {
    lw_pack_weight_args shape;
    const float *scale, *bias;
} layer;

static void open_weights(const char *path)
{
    struct stat about = {0};
    const int descriptor = open(path, O_RDONLY);
    require(descriptor >= 0 && fstat(descriptor, &about) == 0, path, "it can't be opened");
    const uint64_t *length = mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    require(length != MAP_FAILED && about.st_size > 8 && *length < (uint64_t)about.st_size - 8 && *length % 4 == 0,
            path, "it is not a safetensors file");
    close(descriptor);
    file.header = memcpy(allocate((int64_t)*length + 1), length + 1, *length);
    file.header[*length] = 0;
    file.arrays = (const char *)(length + 1) + *length;
    file.bytes = about.st_size - 8 - (int64_t)*length;
}

/* Reads the list of numbers after `key`, and returns how many there were. */
static int read_list(const char *entry, const char *key, int64_t *values, int most)
{
    char *next = strstr(entry, key);
    int count = 0;
    for (next = next ? strchr(next, '[') : NULL; next && *next && *next != ']' && count < most; count++)
        values[count] = strtoll(next + 1, &next, 10);
    return count;
}

static const float *find_array(const char *name, const char *part, int64_t *shape, int rank)
{
    char key[NAME_BYTES];
    const int length = snprintf(key, sizeof key, "\"%s.%s\":{\"dtype\":\"F32\"", name, part);
    const char *entry = length < NAME_BYTES ? strstr(file.header, key) : NULL;
    int64_t range[2], bytes = sizeof(float);
    require(entry && read_list(entry, "\"shape\"", shape, rank) == rank, name, "the weights lack this float32 layer");
    for (int axis = 0; axis < rank; axis++)
        bytes = shape[axis] > 0 && shape[axis] <= file.bytes / bytes ? bytes * shape[axis] : INT64_MAX;
    require(read_list(entry, "\"data_offsets\"", range, 2) == 2 && range[0] >= 0 && range[0] % 4 == 0 &&
                range[0] <= file.bytes - bytes,
            name, "the weights are cut short");
    return (const float *)(file.arrays + range[0]);
}

/* With `out_channels` 0, it may have any. */
static layer load_layer(const char *prefix, const char *suffix, int64_t in_channels, int64_t out_channels)
{
    char name[256];
    int64_t shape[5], scales, biases;
    snprintf(name, sizeof name, "%.200s%s", prefix, suffix);
    const float *weight = find_array(name, "weight", shape, 5);
    layer l = {{sizeof l.shape, shape[4], shape[0], {shape[1], shape[2], shape[3]}, .weight = weight},
               find_array(name, "scale", &scales, 1),
               find_array(name, "bias", &biases, 1)};
    require(shape[4] == in_channels && (!out_channels || shape[0] == out_channels) && scales == shape[0] &&
                biases == shape[0],
            name, "its channels do not fit the network");
    require(lw_pack_weight_size(context, &l.shape, &l.shape.packed_weight_bytes) == LW_OK, name, lw_last_error());
    l.shape.packed_weight = allocate(l.shape.packed_weight_bytes);
    require(lw_pack_weight(context, &l.shape) == LW_OK, name, lw_last_error());
    return l;
}

/* ---- The network ---- */

typedef struct map {
    void *data;
    int64_t bytes;
    lw_conv_map_info info;
} map;

/* Rows that are `stride` floats apart. */
typedef struct rows {
    float *data;
    int64_t stride;
} rows;

static struct level {
    layer first, second, down, up, merge;
    map near, coarser;
    rows x, hidden, joined; /* the last has the block's result beside that of the coarser levels */
} levels[LEVELS];

static layer stem, head;
static map alone;
static rows inputs, logits;
static float *points;
static int32_t *sites, *voxel_of;
static int8_t *labels;

static rows new_rows(int64_t count, int64_t channels)
{
    return (rows){allocate(count * channels * (int64_t)sizeof(float)), channels};
}

static void load_network(void)
{
    char prefix[200];
    char *end = prefix + sprintf(prefix, "layers.1");
    stem = load_layer("layers.0.0", "", 4, 0);
    int64_t width = stem.shape.out_channels;
    head = load_layer("layers.2", "", width, 0);
    for (int depth = 0; depth < LEVELS; depth++, end += sprintf(end, ".coarser.1")) {
        struct level *at = &levels[depth];
        at->first = load_layer(prefix, ".block.first.0", width, width);
        at->second = load_layer(prefix, ".block.second.0", width, width);
        at->x = new_rows(MAX_SITES[depth], width);
        at->hidden = new_rows(MAX_SITES[depth], width);
        if (depth == LEVELS - 1)
            break;
        at->joined = new_rows(MAX_SITES[depth], 2 * width);
        at->merge = load_layer(prefix, ".merge.0", 2 * width, width);
        at->down = load_layer(prefix, ".coarser.0.0", width, 0);
        at->up = load_layer(prefix, ".coarser.2.0", at->down.shape.out_channels, width);
        width = at->down.shape.out_channels;
    }
    points = new_rows(MAX_POINTS, COLUMNS).data;
    inputs = new_rows(MAX_POINTS, 4);
    logits = new_rows(MAX_SITES[0], head.shape.out_channels);
    sites = allocate(sizeof(int32_t[MAX_POINTS][4]));
    voxel_of = allocate(sizeof(int32_t[MAX_POINTS]));
    labels = allocate(MAX_POINTS);
}

/* A kernel of 2 leads to the next level, and an odd one stays. */
static lw_status build_map(map *m, int depth, int64_t kernel, const int32_t *indices, int64_t count)
{
    lw_conv_map_args args = {.size = sizeof args,
                             .num_inputs = count,
                             .ndim = 3,
                             .batch_size = 1,
                             .spatial_shape = {GRID[0] >> depth, GRID[1] >> depth, GRID[2] >> depth},
                             .kernel_size = {kernel, kernel, kernel},
                             .stride = {2, 2, 2},
                             .indices = indices,
                             .map = m->data,
                             .map_bytes = m->bytes,
                             .kind = kernel == 2 ? LW_CONV_REGULAR : LW_CONV_SUBMANIFOLD,
                             .max_outputs = MAX_SITES[depth + (kernel == 2)]};
    TRY(CALL(lw_conv_map, args));
    m->info = (lw_conv_map_info){.size = sizeof m->info, .num_inputs = count, .num_outputs = args.max_outputs};
    if (!is_sizing)
        return lw_conv_map_get_info(m->data, m->bytes, &m->info);
    TRY(lw_conv_map_size(&args, &m->bytes));
    m->data = allocate(m->bytes);
    return LW_OK;
}

enum { RELU = 1, INVERSE = 2 };

static lw_status convolve(const layer *l, const map *m, rows in, rows residual, rows out, int flags)
{
    lw_sparse_conv_args args = {.size = sizeof args,
                                .num_inputs = flags & INVERSE ? m->info.num_outputs : m->info.num_inputs,
                                .num_outputs = flags & INVERSE ? m->info.num_inputs : m->info.num_outputs,
                                .in_channels = l->shape.in_channels,
                                .out_channels = l->shape.out_channels,
                                .map = is_sizing ? NULL : m->data,
                                .map_bytes = m->bytes,
                                .features = in.data,
                                .packed_weight = l->shape.packed_weight,
                                .packed_weight_bytes = l->shape.packed_weight_bytes,
                                .out = out.data,
                                .scale = l->scale,
                                .bias = l->bias,
                                .residual = residual.data,
                                .features_stride = in.stride,
                                .residual_stride = residual.stride,
                                .out_stride = out.stride,
                                .relu = (flags & RELU) != 0,
                                .inverse = (flags & INVERSE) != 0};
    memcpy(args.kernel_size, l->shape.kernel_size, sizeof args.kernel_size);
    return CALL(lw_sparse_conv, args);
}

/* A voxel's features are the place of its points' mean within it, and a 1. */
static lw_status voxelize(int64_t num_points, int64_t *num_voxels)
{
    lw_voxelize_args args = {.size = sizeof args,
                             .num_points = num_points,
                             .channels = COLUMNS,
                             .voxel_size = {VOXEL_SIZE, VOXEL_SIZE, VOXEL_SIZE},
                             .point_range = {LOW[0], LOW[1], LOW[2], -LOW[0], -LOW[1], -LOW[2]},
                             .max_points = MAX_POINTS,
                             .max_voxels = MAX_POINTS,
                             .points = points,
                             .means = inputs.data,
                             .coors = sites + 1,
                             .num_voxels = num_voxels,
                             .coors_stride = 4,
                             .rows = voxel_of};
    *num_voxels = MAX_SITES[0];
    TRY(CALL(lw_voxelize, args));
    for (int64_t i = 0; !is_sizing && i < 4 * *num_voxels; i += 4) {
        for (int axis = 0; axis < 3; axis++)
            inputs.data[i + axis] =
                (inputs.data[i + axis] - LOW[axis]) / VOXEL_SIZE - (float)sites[i + 3 - axis] - 0.5F;
        inputs.data[i + 3] = 1;
        sites[i] = 0;
    }
    return LW_OK;
}

static lw_status run(int64_t num_points)
{
    const rows none = {0};
    const int32_t *indices = sites;
    int64_t count;
    TRY(voxelize(num_points, &count));
    TRY(build_map(&alone, 0, 1, indices, count));
    for (int depth = 0; depth < LEVELS; depth++) {
        struct level *at = &levels[depth];
        TRY(build_map(&at->near, depth, 3, indices, count));
        if (depth == 0)
            TRY(convolve(&stem, &at->near, inputs, none, at->x, RELU));
        TRY(convolve(&at->first, &at->near, at->x, none, at->hidden, RELU));
        TRY(convolve(&at->second, &at->near, at->hidden, at->x, depth < LEVELS - 1 ? at->joined : at->x, RELU));
        if (depth == LEVELS - 1)
            break;
        TRY(build_map(&at->coarser, depth, 2, indices, count));
        TRY(convolve(&at->down, &at->coarser, at->joined, none, at[1].x, RELU));
        indices = at->coarser.info.out_indices;
        count = at->coarser.info.num_outputs;
    }
    for (int depth = LEVELS - 2; depth >= 0; depth--) {
        const struct level *at = &levels[depth];
        const rows second_half = {at->joined.data + at->x.stride, at->joined.stride};
        TRY(convolve(&at->up, &at->coarser, at[1].x, none, second_half, RELU | INVERSE));
        TRY(convolve(&at->merge, &at->near, at->joined, none, at->x, RELU));
    }
    return convolve(&head, &alone, levels[0].x, none, logits, 0);
}

/* ---- Scans. stdio would allocate. ---- */

static int64_t read_scan(const char *path)
{
    struct stat about = {0};
    const int descriptor = open(path, O_RDONLY);
    require(descriptor >= 0 && fstat(descriptor, &about) == 0 && S_ISREG(about.st_mode), path, "it is not a file");
    const int64_t row_bytes = sizeof(float[COLUMNS]), count = about.st_size / row_bytes;
    require(about.st_size % row_bytes == 0, path, "a scan is rows of COLUMNS float32 values");
    require(count > MAX_POINTS || read(descriptor, points, about.st_size) == about.st_size, path, "it can't be read");
    close(descriptor);
    return count;
}

static void write_labels(const char *scan, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int best = voxel_of[i] < 0 ? -1 : 0;
        for (int label = 1; best >= 0 && label < logits.stride; label++) {
            const float *row = logits.data + voxel_of[i] * logits.stride;
            best = row[label] > row[best] ? label : best;
        }
        labels[i] = (int8_t)best;
    }
    char path[NAME_BYTES];
    require(snprintf(path, sizeof path, "%s.labels", scan) < NAME_BYTES, scan, "its name is too long");
    const int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    require(descriptor >= 0 && write(descriptor, labels, count) == count && close(descriptor) == 0, path,
            "it can't be written");
}

int main(int argc, char **argv)
{
    require(argc >= 2, "usage", "unet WEIGHTS.safetensors SCAN.bin...");
    const lw_context_args args = {.size = sizeof args, .threads = THREADS, .parallel_for = parallel_for};
    require(lw_context_create(&args, &context) == LW_OK, "start-up", lw_last_error());
    pthread_t thread;
    for (int i = 1; i < THREADS; i++)
        require(pthread_create(&thread, NULL, worker, NULL) == 0, "start-up", "a thread can't be started");
    open_weights(argv[1]);
    load_network();
    require(run(MAX_POINTS) == LW_OK, "start-up", lw_last_error());
    workspace = allocate(workspace_bytes);
    is_sizing = false;
    printf("%.0f MB, for up to %d points\n", (double)total_bytes / 1e6, MAX_POINTS);

    int skipped = 0;
    for (int i = 2; i < argc; i++) {
        const int64_t count = read_scan(argv[i]);
        const lw_status status = count > MAX_POINTS ? LW_ERROR_CAPACITY : run(count);
        require(status == LW_OK || status == LW_ERROR_CAPACITY, argv[i], lw_last_error());
        if (status == LW_OK)
            write_labels(argv[i], count);
        else
            printf("%s is skipped: %s\n", argv[i], count > MAX_POINTS ? "it has too many points" : lw_last_error());
        skipped |= status != LW_OK;
    }
    return skipped;
}
