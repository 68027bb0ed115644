/* CUDA says which cards are in use, and NVML how full they are. NVML numbers the cards otherwise
 * and ignores CUDA_VISIBLE_DEVICES, so the two meet at a card's UUID. CUDA's own memory query would
 * need a context on each card, which itself takes hundreds of MiB. */
#include "system/gpus.h"

#include <math.h>
#include <stdio.h>

#include "base/crc32c.h"
#include "base/library.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const char *const cuda_files[] = {"libcuda.so.1", NULL};
static const tally_symbol cuda_symbols[] = {
    {"cuDeviceGetCount", offsetof(tally_cuda, device_count)},
    {"cuDeviceGet", offsetof(tally_cuda, device_at)},
    {"cuDevicePrimaryCtxGetState", offsetof(tally_cuda, primary_context_state)},
    {"cuCtxGetDevice", offsetof(tally_cuda, current_device)},
    {"cuDeviceGetUuid_v2", offsetof(tally_cuda, uuid_of)},
};

static const char *const nvml_files[] = {"libnvidia-ml.so.1", NULL};
static const tally_symbol nvml_symbols[] = {
    {"nvmlInit_v2", offsetof(tally_nvml, start)},
    {"nvmlShutdown", offsetof(tally_nvml, stop)},
    {"nvmlErrorString", offsetof(tally_nvml, error_text)},
    {"nvmlDeviceGetHandleByUUID", offsetof(tally_nvml, device_with_uuid)},
    {"nvmlDeviceGetMemoryInfo", offsetof(tally_nvml, memory)},
};
/* Of two names for one call, the later wins. */
static const tally_symbol optional_symbols[] = {
    {"nvmlDeviceGetMemoryInfo_v2", offsetof(tally_nvml, memory_v2)},
    {"nvmlDeviceGetUtilizationRates", offsetof(tally_nvml, utilization)},
    {"nvmlDeviceGetPowerUsage", offsetof(tally_nvml, power)},
    {"nvmlDeviceGetTemperature", offsetof(tally_nvml, temperature)},
    {"nvmlDeviceGetCurrentClocksThrottleReasons", offsetof(tally_nvml, clock_reasons)},
    {"nvmlDeviceGetCurrentClocksEventReasons", offsetof(tally_nvml, clock_reasons)},
};

static tally_status load(const char *const *files, const tally_symbol *symbols, size_t count,
                         void *functions, tally_error *error) {
    const tally_library library = {files, "of NVIDIA's driver", symbols, count};
    return tally_library_load(&library, "reading it", functions, error);
}

static tally_status start(tally_gpus *gpus, tally_error *error) {
    TALLY_TRY(load(cuda_files, cuda_symbols, COUNT(cuda_symbols), &gpus->cuda, error));
    TALLY_TRY(load(nvml_files, nvml_symbols, COUNT(nvml_symbols), &gpus->nvml, error));
    for (size_t i = 0; i < COUNT(optional_symbols); i++)
        load(nvml_files, &optional_symbols[i], 1, &gpus->nvml, NULL);
    int result = gpus->nvml.start();
    if (result)
        return tally_fail(error, TALLY_UNSUPPORTED, "NVML does not start (%s); try nvidia-smi",
                          gpus->nvml.error_text(result));
    return TALLY_OK;
}

/* Frameworks use a card's primary context. A program of its own may have made another. */
static bool is_in_use(const tally_cuda *cuda, int device) {
    unsigned flags;
    int active, current;
    return (!cuda->primary_context_state(device, &flags, &active) && active) ||
           (!cuda->current_device(&current) && current == device);
}

/* A whole card is "GPU-" and a slice of one is "MIG-", and CUDA does not say which it has. */
static int find(const tally_nvml *nvml, const tally_cuda_uuid *uuid, tally_nvml_device **device) {
    static const char *const kinds[] = {"GPU", "MIG"};
    int result = 0;
    for (size_t kind = 0; kind < COUNT(kinds); kind++) {
        char text[sizeof "GPU-00000000-0000-0000-0000-000000000000"];
        size_t length = (size_t)snprintf(text, sizeof text, "%s", kinds[kind]);
        for (int i = 0; i < TALLY_UUID_BYTES; i++) {
            bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
            length += (size_t)snprintf(text + length, sizeof text - length, "%s%02x",
                                       starts_group ? "-" : "", uuid->bytes[i]);
        }
        result = nvml->device_with_uuid(text, device);
        if (!result)
            return 0;
    }
    *device = NULL;
    return result;
}

static int read_memory(const tally_nvml *nvml, tally_gpu *card) {
    tally_nvml_memory_v2 newer = {.version = TALLY_NVML_MEMORY_V2};
    if (nvml->memory_v2 && !nvml->memory_v2(card->device, &newer)) {
        card->used_bytes = newer.used;
        return 0;
    }
    tally_nvml_memory older = {0};
    int result = nvml->memory(card->device, &older);
    card->used_bytes = older.used;
    return result;
}

static tally_status read_card(tally_gpus *gpus, int number, int device, tally_error *error) {
    tally_gpu *card = &gpus->cards[number];
    int result = 0;
    if (!card->device) {
        tally_cuda_uuid uuid;
        if (gpus->cuda.uuid_of(&uuid, device))
            return tally_fail(error, TALLY_UNSUPPORTED, "CUDA gives no UUID for GPU %d", number);
        card->machine = tally_crc32c(0, uuid.bytes, sizeof uuid.bytes);
        result = find(&gpus->nvml, &uuid, &card->device);
    }
    if (!result)
        result = read_memory(&gpus->nvml, card);
    if (result)
        return tally_fail(error, TALLY_UNSUPPORTED, "NVML cannot read GPU %d (%s); try nvidia-smi",
                          number, gpus->nvml.error_text(result));
    card->was_read = true;
    return TALLY_OK;
}

tally_status tally_gpus_read(tally_gpus *gpus, tally_error *error) {
    if (!gpus->started && gpus->absence.status == TALLY_OK)
        gpus->started = start(gpus, &gpus->absence) == TALLY_OK;
    if (!gpus->started)
        return tally_fail(error, TALLY_UNSUPPORTED, "%s", gpus->absence.message);

    int count, device;
    if (gpus->cuda.device_count(&count))
        count = 0;
    bool read_all = true;
    gpus->uses_any = false;
    for (int number = 0; number < TALLY_MAX_GPUS; number++) {
        gpus->cards[number].was_read = false;
        if (number >= count || gpus->cuda.device_at(&device, number) ||
            !is_in_use(&gpus->cuda, device))
            continue;
        gpus->uses_any = true;
        read_all &= read_card(gpus, number, device, error) == TALLY_OK;
    }
    if (!gpus->uses_any)
        return tally_fail(error, TALLY_UNSUPPORTED, "this process has not used a GPU so far");
    return read_all ? TALLY_OK : TALLY_UNSUPPORTED;
}

void tally_gpu_activity(const tally_gpus *gpus, int number, double *activity) {
    const tally_nvml *nvml = &gpus->nvml;
    tally_nvml_device *device = gpus->cards[number].device;
    tally_nvml_utilization percent;
    unsigned milliwatts, celsius;
    unsigned long long reasons;
    for (int i = 0; i < TALLY_ACTIVITY_COUNT; i++)
        activity[i] = NAN;
    if (nvml->utilization && !nvml->utilization(device, &percent))
        activity[TALLY_GPU_BUSY_PERCENT] = percent.gpu;
    if (nvml->power && !nvml->power(device, &milliwatts))
        activity[TALLY_GPU_WATTS] = milliwatts / 1000.0;
    if (nvml->temperature && !nvml->temperature(device, TALLY_NVML_CHIP_SENSOR, &celsius))
        activity[TALLY_GPU_CELSIUS] = celsius;
    if (nvml->clock_reasons && !nvml->clock_reasons(device, &reasons))
        activity[TALLY_GPU_THROTTLED] = (reasons & TALLY_NVML_THROTTLING) != 0;
}

void tally_gpus_stop(tally_gpus *gpus) {
    if (gpus->started)
        gpus->nvml.stop();
    gpus->started = false;
}
