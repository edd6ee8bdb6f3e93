/* A node's attributes, read and checked against its schema. */
#include "schema.h"

static bool succeeded(OrtStatus *status)
{
    const bool ok = !status;
    ort->ReleaseStatus(status);
    return ok;
}

/* The runtime fails alike on an absent attribute and on one of another type, which must not pass for the default. */
static bool is_present(const OrtKernelInfo *info, const char *name)
{
    attribute_value value;
    size_t length = 0;
    return succeeded(ort->KernelInfoGetAttribute_int64(info, name, &value.integer)) ||
           succeeded(ort->KernelInfoGetAttribute_float(info, name, &value.real)) ||
           succeeded(ort->KernelInfoGetAttribute_string(info, name, NULL, &length)) ||
           succeeded(ort->KernelInfoGetAttributeArray_int64(info, name, NULL, &length)) ||
           succeeded(ort->KernelInfoGetAttributeArray_float(info, name, NULL, &length));
}

static OrtStatus *check_range(const char *op, const attribute *rule, int64_t value)
{
    const int64_t maximum = rule->kind == FLAG ? 1 : INT32_MAX;
    if (value < rule->minimum || value > maximum)
        return refuse(op, "%s %s %" PRId64 ", but must be from %" PRId64 " to %" PRId64, rule->name,
                      rule->kind == AXES ? "holds" : "is", value, rule->minimum, maximum);
    return NULL;
}

static OrtStatus *read_axes(kernel *node, const OrtKernelInfo *info, const attribute *rule, int64_t *axes)
{
    const char *op = node->schema->name;
    size_t length = LW_MAX_DIMS;
    if (!succeeded(ort->KernelInfoGetAttributeArray_int64(info, rule->name, axes, &length)) || !length)
        return refuse(op, "%s must be a list of 1 to %d ints", rule->name, LW_MAX_DIMS);
    if (node->ndim && node->ndim != (int64_t)length)
        return refuse(op, "%s has %zu entries, but the grid has %" PRId64 " axes", rule->name, length, node->ndim);
    node->ndim = (int64_t)length;
    for (size_t axis = 0; axis < length; axis++)
        TRY(check_range(op, rule, axes[axis]));
    return NULL;
}

static OrtStatus *read_choice(const char *op, const OrtKernelInfo *info, const attribute *rule, int64_t *choice)
{
    char text[32];
    size_t length = sizeof text;
    const char *const *names = rule->choices;
    if (succeeded(ort->KernelInfoGetAttribute_string(info, rule->name, text, &length)))
        for (*choice = 0; *choice < MAX_CHOICES && names[*choice]; ++*choice)
            if (strcmp(text, names[*choice]) == 0)
                return NULL;
    if (!names[3])
        return refuse(op, "%s must be \"%s\", \"%s\" or \"%s\"", rule->name, names[0], names[1], names[2]);
    return refuse(op, "%s must be \"%s\", \"%s\", \"%s\" or \"%s\"", rule->name, names[0], names[1], names[2],
                  names[3]);
}

static OrtStatus *read_attribute(kernel *node, const OrtKernelInfo *info, const attribute *rule, attribute_value *value)
{
    const char *op = node->schema->name;
    size_t length = rule->length;
    switch (rule->kind) {
    case AXES:
        return read_axes(node, info, rule, value->axes);
    case CHOICE:
        return read_choice(op, info, rule, &value->integer);
    case REAL:
        if (!succeeded(ort->KernelInfoGetAttribute_float(info, rule->name, &value->real)))
            return refuse(op, "%s must be a float", rule->name);
        return NULL;
    case REALS:
        if (!succeeded(ort->KernelInfoGetAttributeArray_float(info, rule->name, value->reals, &length)) ||
            length != rule->length)
            return refuse(op, "%s must be a list of %zu floats", rule->name, rule->length);
        return NULL;
    default:
        if (!succeeded(ort->KernelInfoGetAttribute_int64(info, rule->name, &value->integer)))
            return refuse(op, "%s must be an int", rule->name);
        return check_range(op, rule, value->integer);
    }
}

OrtStatus *read_attributes(kernel *node, const OrtKernelInfo *info)
{
    for (int i = 0; i < MAX_ATTRIBUTES && node->schema->attributes[i].name; i++) {
        const attribute *rule = &node->schema->attributes[i];
        if (is_present(info, rule->name))
            TRY(read_attribute(node, info, rule, &node->attributes[i]));
        else if (!rule->optional)
            return refuse(node->schema->name, "the attribute %s is missing", rule->name);
        else if (rule->kind == REAL)
            node->attributes[i].real = rule->fallback;
    }
    return NULL;
}
