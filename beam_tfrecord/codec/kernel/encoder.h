/* Arrow columns to framed Example and SequenceExample records. */
#ifndef ENCODER_H
#define ENCODER_H

#include "wire.h"

/* One level of an Arrow array: which slots are null, and the range that each covers below. */
typedef struct {
  const uint8_t *validity; /* NULL if no slot is null. */
  int64_t first;           /* The array's offset into its buffers. */
  const void *offsets;
  int offset_bytes; /* 4 or 8; 0 if every range is `fixed_size` long. */
  int64_t fixed_size;
} Level;

enum { SHORT_ENTRY_BYTES = 127, CHUNK_BYTES = 16 };

typedef struct {
  const uint8_t *key;
  int64_t key_bytes;
  Kind kind; /* KIND_NONE if every row is null. */
  int depth; /* How many of `lists` lie above the values, outermost first. */
  Level lists[2];
  Level values;
  const uint8_t *data;
  int64_t data_bytes;     /* Of text and binary. */
  const int32_t *indices; /* Of a dictionary, whose own level is `words`. */
  Level words;
  int64_t word_count;
  /* The encoder's own: */
  bool is_small;                                 /* No integer takes more than two bytes. */
  uint8_t head[SHORT_ENTRY_BYTES + CHUNK_BYTES]; /* A short entry, up to its value. */
} Column;

typedef struct {
  int64_t rows;
  Column *columns; /* The features, then the feature lists, each in the order to write. */
  int64_t features;
  int64_t feature_lists;
  bool is_sequence;
  int64_t *feature_bytes; /* The size of each row's Features, */
  int64_t *list_bytes;    /* and of its FeatureLists. Both start as zeros. */
} Batch;

/* Fills `starts` with rows + 1 offsets. Returns NULL, or a column that has a null inside a list
 * or an index outside its dictionary. */
const Column *measure_records(Batch *batch, int64_t *starts);

/* Writes a measured batch into `out`, which holds starts[rows] bytes. */
void write_records(const Batch *batch, const int64_t *starts, uint8_t *out);

#endif
