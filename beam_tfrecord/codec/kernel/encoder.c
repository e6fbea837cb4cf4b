/* Both passes go a column at a time, so that each inner loop has one type and one key. The second
 * keeps a cursor a row, and takes rows in tiles whose output stays in the cache until summed. */
#include "encoder.h"

#include "framing.h"

#if defined(__GNUC__)
#define SPECIALIZED static inline __attribute__((always_inline))
#else
#define SPECIALIZED static inline
#endif

enum { TILE_BYTES = 32 << 10, MIN_TILE_ROWS = 24, MAX_TILE_ROWS = 192 };

/* What a short entry has beside its key and its value: five tags, each with a one-byte length. */
enum { SHORT_OVERHEAD_BYTES = 10 };

typedef struct {
  int64_t start, end;
} Range;

static inline bool is_valid(const Level *level, int64_t slot) {
  slot += level->first;
  return !level->validity || level->validity[slot >> 3] >> (slot & 7) & 1;
}

static inline Range range_at(const Level *level, int64_t slot) {
  slot += level->first;
  if (level->offset_bytes == 4) {
    const int32_t *offsets = level->offsets;
    return (Range){offsets[slot], offsets[slot + 1]};
  }
  if (level->offset_bytes == 8) {
    const int64_t *offsets = level->offsets;
    return (Range){offsets[slot], offsets[slot + 1]};
  }
  return (Range){slot * level->fixed_size, (slot + 1) * level->fixed_size};
}

/* Values */

static inline uint64_t int_at(const Column *column, int64_t slot) {
  return load64(column->data + 8 * (column->values.first + slot));
}

/* The index under a null can be anything, so it reads as 0. */
static inline int64_t index_at(const Column *column, int64_t slot) {
  return column->indices[column->values.first + slot] & -(int32_t)is_valid(&column->values, slot);
}

static inline Range text_at(const Column *column, int64_t slot) {
  if (column->indices) return range_at(&column->words, index_at(column, slot));
  return range_at(&column->values, slot);
}

static inline bool has_value(const Column *column, int64_t slot) {
  bool valid = is_valid(&column->values, slot);
  if (column->words.validity) return valid & is_valid(&column->words, index_at(column, slot));
  return valid;
}

/* The size of the values in a BytesList, or in the packed field of a FloatList or Int64List. */
static int64_t values_bytes(const Column *column, Range slots) {
  int64_t bytes = 0;
  if (column->kind == KIND_FLOAT) return 4 * (slots.end - slots.start);
  if (column->kind == KIND_INT64) {
    uint64_t bits = 0;
    for (int64_t i = slots.start; i < slots.end; i++) bits |= int_at(column, i);
    if (bits < 0x80) return slots.end - slots.start;
    for (int64_t i = slots.start; i < slots.end; i++) bytes += varint_bytes(int_at(column, i));
    return bytes;
  }
  for (int64_t i = slots.start; i < slots.end; i++) {
    Range text = text_at(column, i);
    bytes += field_bytes(text.end - text.start);
  }
  return bytes;
}

static inline int64_t list_bytes(const Column *column, int64_t content_bytes) {
  return column->kind == KIND_BYTES || !content_bytes ? content_bytes : field_bytes(content_bytes);
}

static inline int64_t feature_bytes(const Column *column, int64_t content_bytes) {
  return field_bytes(list_bytes(column, content_bytes));
}

static uint8_t *put_feature(uint8_t *to, const Column *column, Range slots, int64_t content_bytes) {
  to = open_field(to, column->kind, list_bytes(column, content_bytes));
  if (!content_bytes) return to;
  if (column->kind == KIND_BYTES) {
    for (int64_t i = slots.start; i < slots.end; i++) {
      Range text = text_at(column, i);
      to = open_field(to, 1, text.end - text.start);
      memcpy(to, column->data + text.start, (size_t)(text.end - text.start));
      to += text.end - text.start;
    }
    return to;
  }
  to = open_field(to, 1, content_bytes);
  const int64_t first = column->values.first + slots.start, count = slots.end - slots.start;
  if (column->kind == KIND_FLOAT) {
    memcpy(to, column->data + 4 * first, (size_t)content_bytes);
    return to + content_bytes;
  }
  const uint8_t *ints = column->data + 8 * first;
  for (int64_t i = 0; i < count; i++) to = put_varint(to, load64(ints + 8 * i));
  return to;
}

/* The values of a Feature: a row of a feature at `level` 0, a step of a feature list at 1. */
static inline bool feature_at(const Column *column, int level, int64_t slot, Range *slots) {
  bool is_list = column->depth > level;
  bool present = is_list ? is_valid(&column->lists[level], slot) : has_value(column, slot);
  if (!present) {
    *slots = (Range){0, 0};
  } else {
    *slots = is_list ? range_at(&column->lists[level], slot) : (Range){slot, slot + 1};
  }
  return present;
}

static bool has_null(const Column *column, Range slots) {
  if (!column->values.validity && !column->words.validity) return false;
  for (int64_t i = slots.start; i < slots.end; i++) {
    if (!has_value(column, i)) return true;
  }
  return false;
}

/* Map entries */

static inline int64_t entry_bytes(const Column *column, int64_t value_bytes) {
  return field_bytes(field_bytes(column->key_bytes) + field_bytes(value_bytes));
}

static uint8_t *open_entry(uint8_t *to, const Column *column, int64_t value_bytes) {
  to = open_field(to, 1, field_bytes(column->key_bytes) + field_bytes(value_bytes));
  to = open_field(to, 1, column->key_bytes);
  memcpy(to, column->key, (size_t)column->key_bytes);
  return open_field(to + column->key_bytes, 2, value_bytes);
}

/* The size of a row's entry in Features, or -1 for a null inside its list. */
static int64_t measure_entry(const Column *column, int64_t row) {
  Range slots;
  if (!feature_at(column, 0, row, &slots)) return 0;
  if (has_null(column, slots)) return -1;
  return entry_bytes(column, feature_bytes(column, values_bytes(column, slots)));
}

static uint8_t *put_entry(uint8_t *to, const Column *column, int64_t row) {
  Range slots;
  if (!feature_at(column, 0, row, &slots)) return to;
  int64_t content_bytes = values_bytes(column, slots);
  to = open_entry(to, column, feature_bytes(column, content_bytes));
  return put_feature(to, column, slots, content_bytes);
}

/* Scalars. Nearly all make a short entry, in which every length is one byte. Those are written
 * with no branch on the data: in whole words, which may spill into the part of the record that
 * comes later, and also for a null, which then does not move the cursor. */

SPECIALIZED int64_t scalar_bytes(const Column *column, Kind kind, int64_t row) {
  if (kind == KIND_FLOAT) return 4;
  if (kind == KIND_INT64) return varint_bytes(int_at(column, row));
  Range text = text_at(column, row);
  return text.end - text.start;
}

SPECIALIZED void measure_scalars(const Column *column, Kind kind, int64_t rows,
                                 int64_t *restrict sizes) {
  const int64_t overhead = column->key_bytes + SHORT_OVERHEAD_BYTES;
  for (int64_t row = 0; row < rows; row++) {
    int64_t bytes = overhead + scalar_bytes(column, kind, row);
    if (bytes > SHORT_ENTRY_BYTES) {
      sizes[row] += measure_entry(column, row);
    } else {
      sizes[row] += bytes & -(int64_t)has_value(column, row);
    }
  }
}

/* A varint of at most 8 bytes, as a word. */
static inline uint64_t varint_word(uint64_t value, int64_t bytes) {
  value = (value & 0x000000000FFFFFFF) | (value & 0x00FFFFFFF0000000) << 4;
  value = (value & 0x00003FFF00003FFF) | (value & 0x0FFFC0000FFFC000) << 2;
  value = (value & 0x007F007F007F007F) | (value & 0x3F803F803F803F80) << 1;
  return value | UINT64_C(0x0080808080808080) >> (64 - 8 * bytes);
}

SPECIALIZED void put_scalar(uint8_t *to, const Column *column, Kind kind, int64_t row,
                            int64_t bytes) {
  if (kind == KIND_FLOAT) {
    memcpy(to, column->data + 4 * (column->values.first + row), 4);
  } else if (kind == KIND_INT64) {
    if (bytes <= 8) {
      store64(to, varint_word(int_at(column, row), bytes));
    } else {
      put_varint(to, int_at(column, row));
    }
  } else {
    int64_t start = text_at(column, row).start;
    if (bytes <= CHUNK_BYTES && start + CHUNK_BYTES <= column->data_bytes) {
      memcpy(to, column->data + start, CHUNK_BYTES);
    } else {
      memcpy(to, column->data + start, (size_t)bytes);
    }
  }
}

SPECIALIZED void put_scalars(const Column *restrict column, Kind kind, Range rows,
                             uint8_t **restrict cursors, uint8_t *const *restrict ends) {
  const int64_t head_bytes = 4 + column->key_bytes;
  /* The tags and lengths of Feature, list and value, were the value empty. */
  const uint64_t tail = TAG(2) | 4 << 8 | (uint64_t)TAG(kind) << 16 | 2 << 24 | (uint64_t)TAG(1) << 32;
  for (int64_t i = 0, row = rows.start; row < rows.end; i++, row++) {
    uint8_t *to = cursors[i];
    int64_t bytes = scalar_bytes(column, kind, row), total = head_bytes + 6 + bytes;
    if (total > SHORT_ENTRY_BYTES || total + CHUNK_BYTES > ends[i] - to) {
      cursors[i] = put_entry(to, column, row);
      continue;
    }
    memcpy(to, column->head, CHUNK_BYTES);
    if (head_bytes > CHUNK_BYTES) {
      for (int64_t at = CHUNK_BYTES; at < head_bytes; at += CHUNK_BYTES) {
        memcpy(to + at, column->head + at, CHUNK_BYTES);
      }
    }
    to[1] = (uint8_t)(total - 2);
    store64(to + head_bytes, tail + (uint64_t)bytes * 0x010001000100);
    put_scalar(to + head_bytes + 6, column, kind, row, bytes);
    cursors[i] = to + (total & -(int64_t)has_value(column, row));
  }
}

/* Features */

static bool measure_feature(Column *column, int64_t rows, int64_t *sizes) {
  if (column->kind == KIND_NONE) return true;
  if (column->depth) {
    for (int64_t row = 0; row < rows; row++) {
      int64_t bytes = measure_entry(column, row);
      if (bytes < 0) return false;
      sizes[row] += bytes;
    }
    return true;
  }
  if (column->key_bytes + SHORT_OVERHEAD_BYTES <= SHORT_ENTRY_BYTES) open_entry(column->head, column, 0);
  if (column->kind == KIND_INT64) measure_scalars(column, KIND_INT64, rows, sizes);
  if (column->kind == KIND_FLOAT) measure_scalars(column, KIND_FLOAT, rows, sizes);
  if (column->kind == KIND_BYTES) measure_scalars(column, KIND_BYTES, rows, sizes);
  return true;
}

static void put_features(const Column *column, Range rows, uint8_t **cursors, uint8_t **ends) {
  if (column->kind == KIND_NONE) return;
  if (column->depth) {
    for (int64_t row = rows.start; row < rows.end; row++, cursors++) {
      *cursors = put_entry(*cursors, column, row);
    }
    return;
  }
  if (column->kind == KIND_INT64) put_scalars(column, KIND_INT64, rows, cursors, ends);
  if (column->kind == KIND_FLOAT) put_scalars(column, KIND_FLOAT, rows, cursors, ends);
  if (column->kind == KIND_BYTES) put_scalars(column, KIND_BYTES, rows, cursors, ends);
}

/* Feature lists */

static Range steps_at(const Column *column, int64_t row) {
  bool present = column->kind != KIND_NONE && is_valid(&column->lists[0], row);
  return present ? range_at(&column->lists[0], row) : (Range){0, 0};
}

/* The size of a FeatureList, or -1 for a null inside a step. */
static int64_t steps_bytes(const Column *column, Range steps) {
  int64_t bytes = 0;
  for (int64_t step = steps.start; step < steps.end; step++) {
    Range slots;
    feature_at(column, 1, step, &slots);
    if (has_null(column, slots)) return -1;
    bytes += field_bytes(feature_bytes(column, values_bytes(column, slots)));
  }
  return bytes;
}

static bool measure_feature_list(const Column *column, int64_t rows, int64_t *sizes) {
  for (int64_t row = 0; row < rows; row++) {
    int64_t bytes = steps_bytes(column, steps_at(column, row));
    if (bytes < 0) return false;
    sizes[row] += entry_bytes(column, bytes);
  }
  return true;
}

static uint8_t *put_feature_list(uint8_t *to, const Column *column, int64_t row) {
  Range steps = steps_at(column, row);
  to = open_entry(to, column, steps_bytes(column, steps));
  for (int64_t step = steps.start; step < steps.end; step++) {
    Range slots;
    feature_at(column, 1, step, &slots);
    int64_t content_bytes = values_bytes(column, slots);
    to = open_field(to, 1, feature_bytes(column, content_bytes));
    to = put_feature(to, column, slots, content_bytes);
  }
  return to;
}

/* Records */

static bool has_stray_index(const Column *column, int64_t rows) {
  bool stray = false;
  if (!column->indices || column->kind == KIND_NONE) return false;
  for (int64_t row = 0; row < rows; row++) {
    stray |= (uint64_t)index_at(column, row) >= (uint64_t)column->word_count;
  }
  return stray;
}

const Column *measure_records(Batch *batch, int64_t *starts) {
  for (int64_t i = 0; i < batch->features + batch->feature_lists; i++) {
    Column *column = &batch->columns[i];
    if (has_stray_index(column, batch->rows)) return column;
    bool fits = i < batch->features ? measure_feature(column, batch->rows, batch->feature_bytes)
                                    : measure_feature_list(column, batch->rows, batch->list_bytes);
    if (!fits) return column;
  }
  starts[0] = 0;
  for (int64_t row = 0; row < batch->rows; row++) {
    int64_t lists = batch->is_sequence ? field_bytes(batch->list_bytes[row]) : 0;
    starts[row + 1] = starts[row] + FRAMING_BYTES + field_bytes(batch->feature_bytes[row]) + lists;
  }
  return NULL;
}

static void write_tile(const Batch *batch, const int64_t *starts, uint8_t *out, Range rows) {
  uint8_t *cursors[MAX_TILE_ROWS], *ends[MAX_TILE_ROWS];
  for (int64_t i = 0, row = rows.start; row < rows.end; i++, row++) {
    cursors[i] = open_field(out + starts[row] + HEADER_BYTES, 1, batch->feature_bytes[row]);
    /* The next record's header is free too, until it is sealed. */
    ends[i] = out + starts[row + 1] + (row + 1 < batch->rows ? HEADER_BYTES : 0);
  }
  for (int64_t i = 0; i < batch->features; i++) put_features(&batch->columns[i], rows, cursors, ends);
  for (int64_t row = rows.start; batch->is_sequence && row < rows.end; row++) {
    uint8_t *to = open_field(cursors[row - rows.start], 2, batch->list_bytes[row]);
    for (int64_t i = 0; i < batch->feature_lists; i++) {
      to = put_feature_list(to, &batch->columns[batch->features + i], row);
    }
  }
  seal_records(out, starts + rows.start, rows.end - rows.start);
}

void write_records(const Batch *batch, const int64_t *starts, uint8_t *out) {
  if (!batch->rows) return;
  int64_t tile_rows = TILE_BYTES / (starts[batch->rows] / batch->rows) / 3 * 3;
  if (tile_rows < MIN_TILE_ROWS) tile_rows = MIN_TILE_ROWS;
  if (tile_rows > MAX_TILE_ROWS) tile_rows = MAX_TILE_ROWS;
  for (int64_t row = 0; row < batch->rows; row += tile_rows) {
    int64_t end = row + tile_rows < batch->rows ? row + tile_rows : batch->rows;
    write_tile(batch, starts, out, (Range){row, end});
  }
}
