/* A stand-in for the CUDA driver and for NVML, on a machine with three cards and a slice of a
 * fourth. It shares no declaration with the library, and has no call that could make a context.
 *
 * It reads the environment at each call. Cards are given by NVML's numbers, as digits:
 *   FAKE_VISIBLE  the cards in CUDA's order; unset, CUDA has not been started
 *   FAKE_ACTIVE   those whose primary context is active
 *   FAKE_CURRENT  the one on which the thread has a context of its own
 *   FAKE_LOST     those that have fallen off the bus
 *   FAKE_DRIVER   "old" lacks the second version of the memory query, and "stale" does not start
 * Card n uses 1000 (n + 1) + 1/4 MiB, and its driver reserves 300 more. It is 10 (n + 1) percent
 * busy, draws 100 (n + 1) + 1/2 W, and is at 60 + n degrees. Card 0 idles, card 1 is too hot and
 * card 2 is at its power cap. The slice tells none of these. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)

enum { CARDS = 4, FIRST_HANDLE = 70, MIB = 1 << 20 };

static const char *const uuids[CARDS] = {
    "GPU-00f1e2d3-c4b5-a697-8879-6a5b4c3d2e0f", "GPU-01f1e2d3-c4b5-a697-8879-6a5b4c3d2e0f",
    "GPU-02f1e2d3-c4b5-a697-8879-6a5b4c3d2e0f", "MIG-03f1e2d3-c4b5-a697-8879-6a5b4c3d2e0f"};

static bool has(const char *variable, int card) {
    const char *cards = getenv(variable);
    return cards && strchr(cards, '0' + card);
}

static bool driver_is(const char *kind) {
    const char *driver = getenv("FAKE_DRIVER");
    return driver && !strcmp(driver, kind);
}

int cuDeviceGetCount(int *count) {
    const char *visible = getenv("FAKE_VISIBLE");
    if (visible)
        *count = (int)strlen(visible);
    return visible ? 0 : 3;
}

int cuDeviceGet(int *device, int ordinal) {
    const char *visible = getenv("FAKE_VISIBLE");
    if (!visible || (size_t)ordinal >= strlen(visible))
        return 101;
    *device = FIRST_HANDLE + visible[ordinal] - '0';
    return 0;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *flags = 0;
    *active = has("FAKE_ACTIVE", device - FIRST_HANDLE);
    return 0;
}

int cuCtxGetDevice(int *device) {
    const char *current = getenv("FAKE_CURRENT");
    if (current)
        *device = FIRST_HANDLE + *current - '0';
    return current ? 0 : 201;
}

int cuDeviceGetUuid_v2(uint8_t *uuid, int device) {
    memcpy(uuid, (uint8_t[]){device - FIRST_HANDLE, 0xf1, 0xe2, 0xd3, 0xc4, 0xb5, 0xa6, 0x97}, 8);
    memcpy(uuid + 8, (uint8_t[]){0x88, 0x79, 0x6a, 0x5b, 0x4c, 0x3d, 0x2e, 0x0f}, 8);
    return 0;
}

int fake_nvml_users;

int nvmlInit_v2(void) {
    if (driver_is("stale"))
        return 18;
    fake_nvml_users++;
    return 0;
}

int nvmlShutdown(void) {
    fake_nvml_users--;
    return 0;
}

const char *nvmlErrorString(int result) {
    return result == 15 ? "GPU is lost" : result == 18 ? "version mismatch" : "other";
}

int nvmlDeviceGetHandleByUUID(const char *uuid, const char *const **device) {
    for (*device = uuids; fake_nvml_users && *device < uuids + CARDS; ++*device)
        if (!strcmp(**device, uuid))
            return 0;
    return 6;
}

static uint64_t used_on(const char *const *device) {
    return (uint64_t)(device - uuids + 1) * 1000 * MIB + MIB / 4;
}

int nvmlDeviceGetMemoryInfo(const char *const *device, uint64_t *total_free_used) {
    total_free_used[0] = total_free_used[1] = 1;
    total_free_used[2] = used_on(device) + (uint64_t)300 * MIB;
    return has("FAKE_LOST", (int)(device - uuids)) ? 15 : 0;
}

int nvmlDeviceGetMemoryInfo_v2(const char *const *device, void *memory) {
    uint32_t version;
    memcpy(&version, memory, sizeof version);
    if (driver_is("old") || version != 0x02000028)
        return 25;
    memcpy((char *)memory + 8, (uint64_t[]){1, (uint64_t)300 * MIB, 1, used_on(device)}, 32);
    return has("FAKE_LOST", (int)(device - uuids)) ? 15 : 0;
}

static int answer_for(const char *const *device) { return device - uuids == 3 ? 3 : 0; }

int nvmlDeviceGetUtilizationRates(const char *const *device, uint32_t *gpu_memory) {
    gpu_memory[0] = 10 * (uint32_t)(device - uuids + 1);
    gpu_memory[1] = 99;
    return answer_for(device);
}

int nvmlDeviceGetPowerUsage(const char *const *device, uint32_t *milliwatts) {
    *milliwatts = 100000 * (uint32_t)(device - uuids + 1) + 500;
    return answer_for(device);
}

int nvmlDeviceGetTemperature(const char *const *device, int sensor, uint32_t *celsius) {
    *celsius = 60 + (uint32_t)(device - uuids);
    return sensor ? 2 : answer_for(device);
}

/* Under its name before driver 535, which later ones have too. */
int nvmlDeviceGetCurrentClocksThrottleReasons(const char *const *device, uint64_t *reasons) {
    *reasons = (uint64_t[CARDS]){0x1, 0x20, 0x4}[device - uuids];
    return answer_for(device);
}

#pragma GCC visibility pop
