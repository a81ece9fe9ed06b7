/* The part of NVML that inferbook calls. STANDIN_GPUS has a letter for each card: B is large, s a display card. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { unsigned long long total, free, used; } Memory;

static const char *cards(void) { return getenv("STANDIN_GPUS") ? getenv("STANDIN_GPUS") : ""; }
static long index_of(void *device) { return (long)device - 1; }
static int large(void *device) { return cards()[index_of(device)] == 'B'; }

int nvmlInitWithFlags(unsigned flags) { return getenv("STANDIN_NVML_ERROR") ? atoi(getenv("STANDIN_NVML_ERROR")) : 0; }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return "stand-in error"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "580.0"); return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = strlen(cards()); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { *device = (void *)(long)(index + 1); return 0; }

int nvmlDeviceGetUUID(void *device, char *text, unsigned size) {
    snprintf(text, size, "GPU-%ldabc-0000", index_of(device));
    return 0;
}

int nvmlDeviceGetName(void *device, char *text, unsigned size) {
    snprintf(text, size, large(device) ? "Stand-in GPU" : "Stand-in display");
    return 0;
}

int nvmlDeviceGetMemoryInfo(void *device, Memory *memory) {
    memory->total = memory->free = (large(device) ? 97887ULL : 4096ULL) << 20;
    memory->used = 0;
    return 0;
}

int nvmlDeviceGetPowerManagementLimit(void *device, unsigned *milliwatts) {
    *milliwatts = 1000 * (getenv("STANDIN_CAP_W") ? atoi(getenv("STANDIN_CAP_W")) : 600);
    return large(device) ? 0 : 3; /* 3: not supported */
}
