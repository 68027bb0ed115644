/* An attachment as Python sees it. */
#ifndef EXT_ATTACHMENTS_H
#define EXT_ATTACHMENTS_H

#include "module.h"

/* A new dict of the row's step, epoch and wall_time, and the fields of the attachment's kind. */
PyObject *ext_attachment_dict(const tally_row *row, const tally_attachment *attachment);

#endif
