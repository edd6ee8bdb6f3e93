/* Runs the SECOND encoder that examples/python/export_second.py wrote, in ONNX Runtime, on one thread.
 *     cc -O2 second.c -I$ORT/include -L$ORT/lib -Wl,-rpath,$ORT/lib -lonnxruntime -o second-onnx
 *     ./second-onnx /path/to/liblanewise-onnxruntime.so second.onnx SCAN.bin
 * The scan is KITTI's: float32 rows of x, y, z, intensity. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include <onnxruntime_c_api.h>

enum { API_VERSION = 17, COLUMNS = 4, FRAMES = 5, MAX_RANK = 8 };

static const OrtApi *ort;

static void require(int condition, const char *message)
{
    if (!condition) {
        fprintf(stderr, "second-onnx: %s\n", message);
        exit(2);
    }
}

static void check(OrtStatus *status)
{
    if (status)
        require(0, ort->GetErrorMessage(status));
}

static OrtSession *open_session(const OrtEnv *env, const char *operators, const char *model)
{
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    check(ort->CreateSessionOptions(&options));
    check(ort->SetIntraOpNumThreads(options, 1));
    check(ort->RegisterCustomOpsLibrary_V2(options, operators));
    check(ort->CreateSession(env, model, options, &session));
    ort->ReleaseSessionOptions(options);
    return session;
}

static OrtValue *read_scan(OrtAllocator *allocator, const char *path)
{
    const int64_t row_bytes = sizeof(float[COLUMNS]);
    struct stat about = {0};
    require(stat(path, &about) == 0 && S_ISREG(about.st_mode), "the scan is not a file");
    require(about.st_size % row_bytes == 0, "a scan is rows of four float32 values");

    const int64_t shape[] = {about.st_size / row_bytes, COLUMNS};
    OrtValue *points = NULL;
    void *data = NULL;
    check(ort->CreateTensorAsOrtValue(allocator, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &points));
    check(ort->GetTensorMutableData(points, &data));
    FILE *file = fopen(path, "rb");
    require(file && (!shape[0] || fread(data, about.st_size, 1, file) == 1), "the scan could not be read");
    fclose(file);
    return points;
}

static void describe(OrtValue *dense)
{
    OrtTensorTypeAndShapeInfo *layout = NULL;
    ONNXTensorElementDataType type;
    int64_t shape[MAX_RANK];
    size_t rank = 0, count = 0;
    check(ort->GetTensorTypeAndShape(dense, &layout));
    check(ort->GetTensorElementType(layout, &type));
    check(ort->GetDimensionsCount(layout, &rank));
    require(type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT && rank <= MAX_RANK, "the output is not a float32 map");
    check(ort->GetDimensions(layout, shape, rank));
    check(ort->GetTensorShapeElementCount(layout, &count));
    ort->ReleaseTensorTypeAndShapeInfo(layout);

    void *data = NULL;
    check(ort->GetTensorMutableData(dense, &data));
    const float *values = data;
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = values[i] > largest ? values[i] : largest;
    printf("dense map: [");
    for (size_t axis = 0; axis < rank; axis++)
        printf("%s%" PRId64, axis ? "," : "", shape[axis]);
    printf("], largest value %.3g\n", largest);
}

int main(int argc, char **argv)
{
    require(argc == 4, "usage: second-onnx OPERATORS.so MODEL.onnx SCAN.bin");
    ort = OrtGetApiBase()->GetApi(API_VERSION);
    require(ort != NULL, "ONNX Runtime 1.17 or later is needed");

    OrtEnv *env = NULL;
    OrtAllocator *allocator = NULL;
    char *input_name = NULL, *output_name = NULL;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "second", &env));
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    OrtSession *session = open_session(env, argv[1], argv[2]);
    check(ort->SessionGetInputName(session, 0, allocator, &input_name));
    check(ort->SessionGetOutputName(session, 0, allocator, &output_name));

    /* The first run allocates the output, and the others reuse it. */
    OrtValue *points = read_scan(allocator, argv[3]), *dense = NULL;
    double best_ms = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        struct timespec start, end;
        timespec_get(&start, TIME_UTC);
        check(ort->Run(session, NULL, (const char *[]){input_name}, (const OrtValue *[]){points}, 1,
                       (const char *[]){output_name}, 1, &dense));
        timespec_get(&end, TIME_UTC);
        const double ms = (double)(end.tv_sec - start.tv_sec) * 1e3 + (double)(end.tv_nsec - start.tv_nsec) * 1e-6;
        best_ms = frame == 0 || ms < best_ms ? ms : best_ms;
    }
    describe(dense);
    printf("%.1f ms a frame (ONNX Runtime %s, best of %d)\n", best_ms, OrtGetApiBase()->GetVersionString(), FRAMES);

    ort->ReleaseValue(dense);
    ort->ReleaseValue(points);
    check(ort->AllocatorFree(allocator, output_name));
    check(ort->AllocatorFree(allocator, input_name));
    ort->ReleaseSession(session);
    ort->ReleaseEnv(env);
    return 0;
}
