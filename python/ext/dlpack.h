/* The part of the DLPack 1.x ABI that lends a tensor's memory, declared from its specification. */
#ifndef EXT_DLPACK_H
#define EXT_DLPACK_H

#include <stdint.h>

enum { DLPACK_MAJOR = 1, DLPACK_CPU = 1 };
enum { DLPACK_INT = 0, DLPACK_UINT = 1, DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4, DLPACK_BOOL = 6 };

typedef struct dlpack_tensor {
    const char *data;
    int32_t device_type;
    int32_t device_id;
    int32_t ndim;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides; /* In elements. NULL means contiguous. */
    uint64_t byte_offset;
} dlpack_tensor;

/* The table in a tensor type's __dlpack_c_exchange_api__. */
typedef struct dlpack_exchange {
    uint32_t major;
    uint32_t minor;
    const void *older;
    void (*unused[3])(void);
    /* Optional. Returns 0, or -1 with a Python exception set. It synchronises no stream. */
    int (*borrow)(void *object, dlpack_tensor *tensor);
} dlpack_exchange;

#endif
