/* The start of a stand-in for libcuda. Every function fails with the code in DRIVER_CODE, or else as a toolkit's stub. */
#include <stdlib.h>

enum { INVALID_VALUE = 1, STUB_LIBRARY = 34 };

static int code(void) {
    const char *chosen = getenv("DRIVER_CODE");
    return chosen ? atoi(chosen) : STUB_LIBRARY;
}

/* These two take what does not travel in an integer's register, and check that it came through. */
int cuTexRefSetMipmapLevelClamp(size_t texture, float least, float most) {
    return texture == 1 && least == 2 && most == 3 ? code() : INVALID_VALUE;
}

struct Handle { char bytes[64]; };

int cuIpcOpenMemHandle_v2(size_t address, struct Handle handle, unsigned flags) {
    return address == 1 && handle.bytes[1] == 1 && handle.bytes[63] == 63 && flags == 2 ? code() : INVALID_VALUE;
}

/* cust declares neither of these. */
int cuCtxGetId(void) { return code(); }
int cuYetToCome(void) { return code(); }
