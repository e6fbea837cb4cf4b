/* Both passes go a column at a time, so that each inner loop has one type and one key. The second
 * keeps a cursor a row, and takes rows in tiles whose output stays in the cache until summed. */
#include "encoder.h"

#include "framing.h"

#if defined(__GNUC__)
#define SPECIALIZED static inline __attribute__((always_inline))
#else
#define SPECIALIZED static inline
#endif

/* Measured on 40 and on 785 columns: with fewer rows, starting each column dominates. */
enum { TILE_BYTES = 256 << 10, MIN_TILE_ROWS = 96, MAX_TILE_ROWS = 384 };

/* What a short entry has beside its key and its value: five tags, each with a one-byte length. */
enum { SHORT_OVERHEAD_BYTES = 10 };

typedef struct {
  int64_t start, end;
} Range;

/* Where a record goes on, and up to where it may be scribbled on. */
typedef struct {
  uint8_t *at, *end;
} Cursor;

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

/* A varint of at most 8 bytes, as a word. */
static inline uint64_t varint_word(uint64_t value, int64_t bytes) {
  value = (value & 0x000000000FFFFFFF) | (value & 0x00FFFFFFF0000000) << 4;
  value = (value & 0x00003FFF00003FFF) | (value & 0x0FFFC0000FFFC000) << 2;
  value = (value & 0x007F007F007F007F) | (value & 0x3F803F803F803F80) << 1;
  return value | UINT64_C(0x0080808080808080) >> (64 - 8 * bytes);
}

/* Has no branch on the usual lengths, but needs room for 8 bytes whatever the length. */
static inline void put_spilling_varint(uint8_t *to, uint64_t value, int64_t bytes) {
  if (bytes <= 8) {
    store64(to, varint_word(value, bytes));
  } else {
    put_varint(to, value);
  }
}

static uint8_t *put_ints(uint8_t *to, const uint8_t *ints, int64_t count, int64_t content_bytes) {
  const uint8_t *end = to + content_bytes;
  if (content_bytes == count) {
    for (int64_t i = 0; i < count; i++) to[i] = ints[8 * i];
    return to + count;
  }
  for (; end - to >= 8; ints += 8) {
    uint64_t value = load64(ints);
    int64_t bytes = varint_bytes(value);
    put_spilling_varint(to, value, bytes);
    to += bytes;
  }
  for (; to < end; ints += 8) to = put_varint(to, load64(ints));
  return to;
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
  return put_ints(to, column->data + 8 * first, count, content_bytes);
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

/* The loops over scalars are compiled once for each of these. */
typedef enum { INTS, FLOATS, TEXTS, LARGE_TEXTS, WORDS, OTHER } Layout;

static Layout layout_of(const Column *column) {
  if (column->depth) return OTHER;
  if (column->kind != KIND_BYTES) return column->kind == KIND_INT64 ? INTS : FLOATS;
  if (!column->indices) return column->values.offset_bytes == 4 ? TEXTS : LARGE_TEXTS;
  return column->words.offset_bytes == 4 && !column->words.validity ? WORDS : OTHER;
}

/* What those loops read. As a local it stays in registers, whatever bytes are stored. */
typedef struct {
  Level values;
  const uint8_t *data;
  const int32_t *indices, *word_offsets;
} Scalars;

typedef struct {
  int64_t mask; /* All ones if there is a value, else zero. */
  const uint8_t *from;
  int64_t bytes; /* On the wire. */
} Scalar;

SPECIALIZED Scalars scalars_of(const Column *column, Layout layout) {
  const int32_t *words = column->words.offsets;
  return (Scalars){column->values, column->data, column->indices,
                   layout == WORDS ? words + column->words.first : NULL};
}

SPECIALIZED Scalar scalar_at(const Scalars *in, Layout layout, int64_t row) {
  const int64_t mask = -(int64_t)is_valid(&in->values, row), slot = in->values.first + row;
  if (layout == FLOATS) return (Scalar){mask, in->data + 4 * slot, 4};
  if (layout == INTS) {
    return (Scalar){mask, in->data + 8 * slot, varint_bytes(load64(in->data + 8 * slot))};
  }
  if (layout == LARGE_TEXTS) {
    const int64_t *ends = (const int64_t *)in->values.offsets + slot;
    return (Scalar){mask, in->data + ends[0], ends[1] - ends[0]};
  }
  const int32_t *ends = layout == WORDS ? in->word_offsets + (in->indices[slot] & mask)
                                        : (const int32_t *)in->values.offsets + slot;
  return (Scalar){mask, in->data + ends[0], ends[1] - ends[0]};
}

SPECIALIZED bool measure_scalars(const Column *column, Layout layout, int64_t rows,
                                 int64_t *sizes) {
  const Scalars in = scalars_of(column, layout);
  const int64_t overhead = column->key_bytes + SHORT_OVERHEAD_BYTES;
  for (int64_t row = 0; row < rows; row++) {
    Scalar scalar = scalar_at(&in, layout, row);
    int64_t bytes = overhead + scalar.bytes;
    if (RARELY(bytes > SHORT_ENTRY_BYTES)) bytes = measure_entry(column, row);
    sizes[row] += bytes & scalar.mask;
  }
  return true;
}

SPECIALIZED void put_scalar(uint8_t *to, Layout layout, Scalar scalar, const uint8_t *data_end) {
  if (layout == FLOATS) {
    memcpy(to, scalar.from, 4);
  } else if (layout == INTS) {
    put_spilling_varint(to, load64(scalar.from), scalar.bytes);
  } else if (RARELY(scalar.bytes > CHUNK_BYTES || data_end - scalar.from < CHUNK_BYTES)) {
    memcpy(to, scalar.from, (size_t)scalar.bytes);
  } else {
    memcpy(to, scalar.from, CHUNK_BYTES);
  }
}

SPECIALIZED void put_scalars(const Column *column, Layout layout, Range rows, Cursor *cursor) {
  const Scalars in = scalars_of(column, layout);
  const uint8_t *data_end = column->data + column->data_bytes;
  const int64_t head_bytes = 4 + column->key_bytes;
  const Kind kind = column->kind;
  for (int64_t row = rows.start; layout == WORDS && row < rows.end; row++) {
    prefetch(scalar_at(&in, layout, row).from, 0);
  }
  for (int64_t row = rows.start; row < rows.end; row++, cursor++) {
    uint8_t *to = cursor->at;
    Scalar scalar = scalar_at(&in, layout, row);
    int64_t total = head_bytes + 6 + scalar.bytes;
    if (RARELY(total > SHORT_ENTRY_BYTES || total + CHUNK_BYTES > cursor->end - to)) {
      cursor->at = put_entry(to, column, row);
      continue;
    }
    cursor->at = to + (total & scalar.mask);
    prefetch(to, 128);
    memcpy(to, column->head, CHUNK_BYTES);
    if (RARELY(head_bytes > CHUNK_BYTES)) {
      memcpy(to + CHUNK_BYTES, column->head + CHUNK_BYTES, CHUNK_BYTES);
      if (head_bytes > 2 * CHUNK_BYTES) memcpy(to, column->head, (size_t)head_bytes);
    }
    to[1] = (uint8_t)(total - 2);
    store64(to + head_bytes, single_value_head(kind, (uint64_t)scalar.bytes));
    put_scalar(to + head_bytes + 6, layout, scalar, data_end);
  }
}

/* Features */

static bool measure_feature(Column *column, int64_t rows, int64_t *sizes) {
  if (column->kind == KIND_NONE) return true;
  if (column->key_bytes + SHORT_OVERHEAD_BYTES <= SHORT_ENTRY_BYTES) {
    open_entry(column->head, column, 0);
  }
  switch (layout_of(column)) {
    case INTS: return measure_scalars(column, INTS, rows, sizes);
    case FLOATS: return measure_scalars(column, FLOATS, rows, sizes);
    case TEXTS: return measure_scalars(column, TEXTS, rows, sizes);
    case LARGE_TEXTS: return measure_scalars(column, LARGE_TEXTS, rows, sizes);
    case WORDS: return measure_scalars(column, WORDS, rows, sizes);
    case OTHER: break;
  }
  for (int64_t row = 0; row < rows; row++) {
    int64_t bytes = measure_entry(column, row);
    if (bytes < 0) return false;
    sizes[row] += bytes;
  }
  return true;
}

static void put_features(const Column *column, Range rows, Cursor *cursor) {
  if (column->kind == KIND_NONE) return;
  switch (layout_of(column)) {
    case INTS: put_scalars(column, INTS, rows, cursor); return;
    case FLOATS: put_scalars(column, FLOATS, rows, cursor); return;
    case TEXTS: put_scalars(column, TEXTS, rows, cursor); return;
    case LARGE_TEXTS: put_scalars(column, LARGE_TEXTS, rows, cursor); return;
    case WORDS: put_scalars(column, WORDS, rows, cursor); return;
    case OTHER: break;
  }
  for (int64_t row = rows.start; row < rows.end; row++, cursor++) {
    cursor->at = put_entry(cursor->at, column, row);
  }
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
  Cursor cursors[MAX_TILE_ROWS];
  for (int64_t i = 0, row = rows.start; row < rows.end; i++, row++) {
    cursors[i].at = open_field(out + starts[row] + HEADER_BYTES, 1, batch->feature_bytes[row]);
    /* The next record's header is free too, until it is sealed. */
    cursors[i].end = out + starts[row + 1] + (row + 1 < batch->rows ? HEADER_BYTES : 0);
  }
  for (int64_t i = 0; i < batch->features; i++) put_features(&batch->columns[i], rows, cursors);
  for (int64_t row = rows.start; batch->is_sequence && row < rows.end; row++) {
    uint8_t *to = open_field(cursors[row - rows.start].at, 2, batch->list_bytes[row]);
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
