/* The methods that log text, tables and images. */
#ifndef EXT_REDUCER_MEDIA_H
#define EXT_REDUCER_MEDIA_H

#include "module.h"

struct ext_logging;

/* With a NULL `self`, as a static method has, each logs nothing and gives the packed bytes. */
typedef PyObject *ext_media_method(struct ext_logging *, PyObject *args, PyObject *keywords);
ext_media_method ext_reducer_log_text, ext_reducer_log_table, ext_reducer_log_image,
    ext_reducer_log_buckets;

/* Takes what a _Reducer's take_attachments gave. */
PyObject *ext_reducer_attach(struct ext_logging *self, PyObject *packed);

#endif
