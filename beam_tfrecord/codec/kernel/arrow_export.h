/* Builds flat columns, and hands them to Arrow through its C data interface. */
#ifndef ARROW_EXPORT_H
#define ARROW_EXPORT_H

#include "arrow_import.h"

/* Every buffer has this much to spare, so that short values can be copied in whole words. */
enum { SPARE_BYTES = 16 };

typedef struct {
  uint8_t *validity; /* Starts as zeros. */
  uint8_t *slots;    /* The values or, of text, the offsets. */
  uint8_t *text;     /* NULL unless the column is text. */
  int64_t text_bytes, text_room;
  int64_t nulls;
  bool keeps_validity; /* Even if nothing is null. */
} FlatColumn;

/* `text_room` is a first guess, or negative if the column is not text. False if memory runs out. */
bool flat_open(FlatColumn *column, int64_t rows, int slot_bytes, int64_t text_room);

bool flat_grow(FlatColumn *column, int64_t more_bytes);

static inline bool flat_reserve(FlatColumn *column, int64_t more_bytes) {
  return column->text_bytes + more_bytes <= column->text_room || flat_grow(column, more_bytes);
}

/* Copies a value to where there are SPARE_BYTES more than it needs. `limit` ends its source. */
static inline void copy_spilling(uint8_t *to, const uint8_t *from, size_t bytes,
                                 const uint8_t *limit) {
  if (RARELY(bytes > SPARE_BYTES || limit - from < SPARE_BYTES)) {
    memcpy(to, from, bytes);
  } else {
    memcpy(to, from, SPARE_BYTES);
  }
}

void flat_free(FlatColumn *column);

/* Moves the columns' buffers into `batch`, a struct array. False if memory runs out. */
bool export_columns(FlatColumn *columns, int64_t count, int64_t rows, struct ArrowArray *batch);

#endif
