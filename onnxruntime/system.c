/* What differs between operating systems. */
#define _CRT_RAND_S /* NOLINT(bugprone-reserved-identifier): it declares rand_s() */
#include "runtime.h"

#include <stdlib.h>

#if defined(_WIN32)
#include <windows.h>

int64_t count_cpus(void)
{
    return GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

bool draw_random(void *to, size_t bytes)
{
    unsigned value;
    for (char *next = to; bytes && rand_s(&value) == 0; bytes--)
        *next++ = (char)value;
    return !bytes;
}

#else
#include <sched.h>
#include <sys/random.h>
#include <unistd.h>

int64_t count_cpus(void)
{
#ifdef __linux__
    /* The process's mask, since the calling thread may be pinned to one CPU. */
    cpu_set_t mask;
    if (sched_getaffinity(getpid(), sizeof mask, &mask) == 0)
        return CPU_COUNT(&mask);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

bool draw_random(void *to, size_t bytes)
{
    return getentropy(to, bytes) == 0;
}
#endif
