/* Reads arrays that come through Arrow's C data interface. */
#ifndef ARROW_IMPORT_H
#define ARROW_IMPORT_H

#include "encoder.h"

/* The layout of these two is Arrow's ABI. */
struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, n_children;
  struct ArrowSchema **children, *dictionary;
  void (*release)(struct ArrowSchema *);
  void *private_data;
};

struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void **buffers;
  struct ArrowArray **children, *dictionary;
  void (*release)(struct ArrowArray *);
  void *private_data;
};

/* Points a zeroed `column` at the array's buffers. False if the encoder does not take its type. */
bool import_column(const struct ArrowSchema *schema, const struct ArrowArray *array,
                   bool is_feature_list, Column *column);

#endif
