/* Prints the boxes that a file from lanewise.onnx.export_detector finds in a scan, in ONNX Runtime, on one thread.
 *     cc -O2 detect.c -I$ORT/include -L$ORT/lib -Wl,-rpath,$ORT/lib -lonnxruntime -o detect-onnx
 *     ./detect-onnx /path/to/liblanewise-onnxruntime.so MODEL.onnx SCAN.bin
 * The scan is rows of float32, with the columns that the model was exported for. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <onnxruntime_c_api.h>

enum { API_VERSION = 17 };
enum { BOXES, SCORES, LABELS, OUTPUTS };

static const OrtApi *ort;

static void require(int condition, const char *message)
{
    if (!condition) {
        fprintf(stderr, "detect-onnx: %s\n", message);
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

static int64_t columns_of_input(const OrtSession *session)
{
    OrtTypeInfo *type = NULL;
    const OrtTensorTypeAndShapeInfo *layout = NULL;
    int64_t shape[2] = {0};
    check(ort->SessionGetInputTypeInfo(session, 0, &type));
    check(ort->CastTypeInfoToTensorInfo(type, &layout));
    require(layout != NULL, "the model's input is not a tensor");
    check(ort->GetDimensions(layout, shape, 2));
    ort->ReleaseTypeInfo(type);
    require(shape[1] > 0, "the model's input is not rows of a fixed length");
    return shape[1];
}

static void *data_of(OrtValue *value)
{
    void *data = NULL;
    check(ort->GetTensorMutableData(value, &data));
    return data;
}

static OrtValue *read_scan(const char *path, int64_t columns)
{
    const int64_t row_bytes = columns * (int64_t)sizeof(float);
    struct stat about = {0};
    require(stat(path, &about) == 0 && S_ISREG(about.st_mode), "the scan is not a file");
    require(about.st_size % row_bytes == 0, "the scan is not whole rows of the model's columns");

    const int64_t shape[] = {about.st_size / row_bytes, columns};
    OrtAllocator *allocator = NULL;
    OrtValue *points = NULL;
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    check(ort->CreateTensorAsOrtValue(allocator, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &points));
    FILE *file = fopen(path, "rb");
    require(file && (!shape[0] || fread(data_of(points), about.st_size, 1, file) == 1), "the scan could not be read");
    fclose(file);
    return points;
}

static void print_boxes(OrtValue *const found[OUTPUTS])
{
    OrtTensorTypeAndShapeInfo *layout = NULL;
    int64_t shape[2] = {0};
    check(ort->GetTensorTypeAndShape(found[BOXES], &layout));
    check(ort->GetDimensions(layout, shape, 2));
    ort->ReleaseTensorTypeAndShapeInfo(layout);

    const float *boxes = data_of(found[BOXES]), *scores = data_of(found[SCORES]);
    const int64_t *labels = data_of(found[LABELS]);
    printf("%" PRId64 " boxes: label, score, x, y, z, dx, dy, dz, heading%s\n", shape[0],
           shape[1] > 7 ? ", vx, vy" : "");
    for (int64_t row = 0; row < shape[0]; row++) {
        printf("%2" PRId64 " %.4f", labels[row], scores[row]);
        for (int64_t column = 0; column < shape[1]; column++)
            printf(" %9.4f", boxes[row * shape[1] + column]);
        putchar('\n');
    }
}

int main(int argc, char **argv)
{
    require(argc == 4, "usage: detect-onnx OPERATORS.so MODEL.onnx SCAN.bin");
    ort = OrtGetApiBase()->GetApi(API_VERSION);
    require(ort != NULL, "ONNX Runtime 1.17 or later is needed");

    OrtEnv *env = NULL;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "detect", &env));
    OrtSession *session = open_session(env, argv[1], argv[2]);
    OrtValue *points = read_scan(argv[3], columns_of_input(session)), *found[OUTPUTS] = {0};
    check(ort->Run(session, NULL, (const char *[]){"points"}, (const OrtValue *[]){points}, 1,
                   (const char *[]){"boxes", "scores", "labels"}, OUTPUTS, found));
    print_boxes(found);

    for (int i = 0; i < OUTPUTS; i++)
        ort->ReleaseValue(found[i]);
    ort->ReleaseValue(points);
    ort->ReleaseSession(session);
    ort->ReleaseEnv(env);
    return 0;
}
