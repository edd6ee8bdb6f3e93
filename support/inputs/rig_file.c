#include "rig.h"

#include <cJSON.h>
#include <math.h>
#include <stdbool.h>

#include "files.h"
#include "support.h"

static void read_matrix(const char *path, const cJSON *camera, const char *name, int side, double matrix[4][4])
{
    const cJSON *rows = cJSON_GetObjectItem(camera, name);
    for (int row = 0; row < side; row++) {
        const cJSON *entries = cJSON_GetArrayItem(rows, row);
        if (cJSON_GetArraySize(rows) != side || cJSON_GetArraySize(entries) != side)
            fail("%s: %s of a camera is missing or not %dx%d", path, name, side, side);
        for (int col = 0; col < side; col++) {
            matrix[row][col] = cJSON_GetNumberValue(cJSON_GetArrayItem(entries, col)); /* NaN if it is no number */
            if (!isfinite((float)matrix[row][col]))
                fail("%s: %s[%d][%d] of a camera is not a finite number", path, name, row, col);
        }
    }
}

rig read_rig(const char *path)
{
    const file_contents file = read_file(path);
    cJSON *root = cJSON_ParseWithLengthOpts(file.data, file.bytes + 1, NULL, true);
    if (!root)
        fail("%s: this is not valid JSON", path);
    const cJSON *cameras = cJSON_GetObjectItem(root, "cameras");
    if (cJSON_GetArraySize(cameras) != RIG_CAMERAS)
        fail("%s: \"cameras\" has %d entries, but must have %d", path, cJSON_GetArraySize(cameras), RIG_CAMERAS);

    rig result = {0};
    for (int i = 0; i < RIG_CAMERAS; i++) {
        double cam2img[4][4], lidar2cam[4][4];
        read_matrix(path, cJSON_GetArrayItem(cameras, i), "cam2img", 3, cam2img);
        read_matrix(path, cJSON_GetArrayItem(cameras, i), "lidar2cam", 4, lidar2cam);
        for (int row = 0; row < 3; row++)
            for (int col = 0; col < 4; col++)
                for (int k = 0; k < 3; k++)
                    result.projection[i][row][col] += cam2img[row][k] * lidar2cam[k][col];
    }
    cJSON_Delete(root);
    return result;
}
