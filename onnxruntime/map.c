#include "map.h"

/* Independent chains, to hide the multiplication's latency. */
enum { CHAINS = 4 };

static uint64_t key[CHAINS + 1];

OrtStatus *draw_seal_key(void)
{
    return draw_random(key, sizeof key) ? NULL : refuse("lanewise", "the system gave no random bytes");
}

static uint64_t mix(uint64_t a, uint64_t b)
{
    __extension__ const unsigned __int128 product = (unsigned __int128)(a ^ key[CHAINS]) * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

typedef struct block {
    uint64_t words[CHAINS][2];
} block;

static void absorb(uint64_t *chains, const char *data, size_t bytes)
{
    block next = {0};
    memcpy(&next, data, bytes);
    for (int i = 0; i < CHAINS; i++)
        chains[i] = mix(next.words[i][0], next.words[i][1] ^ chains[i]);
}

/* Every layer pays for this, so it is a fast hash and not a cryptographic one. */
static uint64_t seal_of(const char *map, size_t bytes)
{
    uint64_t chains[CHAINS], seal = bytes;
    memcpy(chains, key, sizeof chains);
    for (; bytes >= sizeof(block); bytes -= sizeof(block), map += sizeof(block))
        absorb(chains, map, sizeof(block));
    absorb(chains, map, bytes);
    for (int i = 0; i < CHAINS; i++)
        seal = mix(seal, chains[i]);
    return seal;
}

OrtStatus *output_map(call *run, size_t index, const void *map, int64_t map_bytes)
{
    const uint64_t seal = seal_of(map, map_bytes);
    void *out = NULL;
    TRY(take_output(run, index, SHAPE(map_bytes + (int64_t)sizeof seal), &out));
    if (out) {
        memcpy(out, map, map_bytes);
        memcpy((char *)out + map_bytes, &seal, sizeof seal);
    }
    return NULL;
}

static bool is_sealed(const char *data, size_t bytes)
{
    uint64_t seal;
    if (bytes < sizeof seal)
        return false;
    memcpy(&seal, data + bytes - sizeof seal, sizeof seal);
    return seal == seal_of(data, bytes - sizeof seal);
}

OrtStatus *open_map(const call *run, const tensor *map, lw_conv_map_info *info)
{
    if (!is_sealed(map->data, map->count))
        return refuse(run->op, "map is not the unchanged output of a ConvMap node in this process");
    *info = (lw_conv_map_info){.size = sizeof *info};
    return checked(lw_conv_map_get_info(map->data, (int64_t)map->count, info));
}
