#include "rig.h"

#include <cJSON.h>

#include "files.h"
#include "support.h"

static double matrix_entry(const char *path, const cJSON *camera, const char *name, int row, int col)
{
    const cJSON *entry = cJSON_GetArrayItem(cJSON_GetArrayItem(cJSON_GetObjectItem(camera, name), row), col);
    if (!cJSON_IsNumber(entry))
        fail("%s: %s[%d][%d] of a camera is missing or not a number", path, name, row, col);
    return cJSON_GetNumberValue(entry);
}

rig read_rig(const char *path)
{
    cJSON *root = cJSON_Parse(read_file(path).data);
    if (!root)
        fail("%s: this is not valid JSON", path);
    const cJSON *cameras = cJSON_GetObjectItem(root, "cameras");
    if (cJSON_GetArraySize(cameras) != RIG_CAMERAS)
        fail("%s: \"cameras\" has %d entries, but must have %d", path, cJSON_GetArraySize(cameras), RIG_CAMERAS);

    rig result = {0};
    for (int i = 0; i < RIG_CAMERAS; i++) {
        const cJSON *camera = cJSON_GetArrayItem(cameras, i);
        for (int row = 0; row < 3; row++)
            for (int col = 0; col < 4; col++)
                for (int k = 0; k < 3; k++)
                    result.projection[i][row][col] +=
                        matrix_entry(path, camera, "cam2img", row, k) * matrix_entry(path, camera, "lidar2cam", k, col);
    }
    cJSON_Delete(root);
    return result;
}
