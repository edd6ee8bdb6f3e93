/* Prints which bf16 convolution this CPU gets. The dot product keeps its weights as bf16; the other widens them. */
#include <lanewise/lanewise.h>

#include <stdio.h>
#include <stdlib.h>

static int64_t packed_bytes(lw_dtype dtype)
{
    const lw_pack_weight_args args = {
        .size = sizeof args, .in_channels = 64, .out_channels = 64, .kernel_size = {3, 3, 3}, .dtype = dtype};
    int64_t bytes = 0;
    if (lw_pack_weight_size(NULL, &args, &bytes) != LW_OK) {
        fprintf(stderr, "%s\n", lw_last_error());
        exit(EXIT_FAILURE);
    }
    return bytes;
}

int main(void)
{
    printf("%s %s\n", lw_isa_name(lw_context_isa(NULL)),
           packed_bytes(LW_BFLOAT16) < packed_bytes(LW_FLOAT32) ? "dot" : "widened");
    return 0;
}
