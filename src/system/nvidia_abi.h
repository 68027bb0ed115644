/* The few calls of the CUDA driver and of NVML that reading a card needs, declared from
 * NVIDIA's API references. Each returns 0 on success. */
#ifndef TALLY_SYSTEM_NVIDIA_ABI_H
#define TALLY_SYSTEM_NVIDIA_ABI_H

enum { TALLY_UUID_BYTES = 16 };

typedef struct tally_cuda_uuid {
    unsigned char bytes[TALLY_UUID_BYTES];
} tally_cuda_uuid;

/* None of these starts the driver or makes a context. They fail until the process has started it.
 */
typedef struct tally_cuda {
    int (*device_count)(int *count);
    int (*device_at)(int *device, int ordinal);
    int (*primary_context_state)(int device, unsigned *flags, int *active);
    int (*current_device)(int *device); /* Of the calling thread's context. */
    int (*uuid_of)(tally_cuda_uuid *uuid, int device);
} tally_cuda;

typedef struct tally_nvml_device tally_nvml_device;

/* In bytes. `used` includes what the driver reserves. */
typedef struct tally_nvml_memory {
    unsigned long long total, free, used;
} tally_nvml_memory;

/* In bytes. `used` is what nvidia-smi shows. */
typedef struct tally_nvml_memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
} tally_nvml_memory_v2;

#define TALLY_NVML_MEMORY_V2 ((unsigned)sizeof(tally_nvml_memory_v2) | 2U << 24)

typedef struct tally_nvml_utilization {
    unsigned gpu, memory;
} tally_nvml_utilization;

enum {
    TALLY_NVML_CHIP_SENSOR = 0,
    /* Of the reasons for a low clock: the power cap, the hardware's own slowdown, heat as the
     * driver and as the hardware see it, and the power brake. The others are idling and settings.
     */
    TALLY_NVML_THROTTLING = 0x4 | 0x8 | 0x20 | 0x40 | 0x80
};

typedef struct tally_nvml {
    int (*start)(void); /* Counted: each success needs a `stop`. */
    int (*stop)(void);
    const char *(*error_text)(int result);
    int (*device_with_uuid)(const char *uuid, tally_nvml_device **device);
    int (*memory)(tally_nvml_device *device, tally_nvml_memory *memory);
    int (*memory_v2)(tally_nvml_device *device, tally_nvml_memory_v2 *memory); /* Driver 510 on. */
    /* Each of these may be NULL too. */
    int (*utilization)(tally_nvml_device *device, tally_nvml_utilization *percent);
    int (*power)(tally_nvml_device *device, unsigned *milliwatts);
    int (*temperature)(tally_nvml_device *device, int sensor, unsigned *celsius);
    int (*clock_reasons)(tally_nvml_device *device, unsigned long long *reasons);
} tally_nvml;

#endif
