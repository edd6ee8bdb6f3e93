/* Keeps the library that this is linked into loaded, where the linker has no flag for that. */
#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

static char inside_the_library;

__attribute__((constructor)) static void stay_loaded(void)
{
#ifdef _WIN32
    HMODULE self;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, &inside_the_library,
                       &self);
#else
    /* A reference that is never given back. */
    Dl_info self;
    if (dladdr(&inside_the_library, &self))
        (void)dlopen(self.dli_fname, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
#endif
}
