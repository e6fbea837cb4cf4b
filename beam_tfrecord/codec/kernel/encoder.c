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
enum { TILE_BYTES = 128 << 10, MIN_TILE_ROWS = 96, MAX_TILE_ROWS = 384 };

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
 * with no branch on the data, in whole words. These may spill up to CHUNK_BYTES past the entry,
 * into what is written later: the rest of the record, its CRC and the next record's header. */

/* The loops over scalars are compiled once for each of these. */
typedef enum { SMALL_INTS, INTS, FLOATS, TEXTS, LARGE_TEXTS, WORDS, OTHER } Layout;

static Layout layout_of(const Column *column) {
  if (column->depth || column->key_bytes + SHORT_OVERHEAD_BYTES > SHORT_ENTRY_BYTES) return OTHER;
  if (column->kind == KIND_INT64) return column->is_small ? SMALL_INTS : INTS;
  if (column->kind == KIND_FLOAT) return FLOATS;
  if (!column->indices) return column->values.offset_bytes == 4 ? TEXTS : LARGE_TEXTS;
  return column->words.offset_bytes == 4 && !column->words.validity ? WORDS : OTHER;
}

/* Some rows of a column, from 0. As a local it stays in registers, whatever bytes are stored. */
typedef struct {
  const uint8_t *data;
  const void *offsets;
  const int32_t *indices;
  const int8_t *masks; /* All ones if there is a value, else zero. */
} Scalars;

typedef struct {
  const uint8_t *from;
  int64_t bytes; /* On the wire. */
} Scalar;

/* Returns the masks of at most MAX_TILE_ROWS rows, which lie in `room`, of MASK_BYTES. */
enum { MASK_BYTES = MAX_TILE_ROWS + 16 };
static const int8_t *masks_of(const Level *level, Range rows, int8_t *room) {
  if (!level->validity) return memset(room, -1, (size_t)(rows.end - rows.start));
  const int64_t first = level->first + rows.start, end = level->first + rows.end;
  uint8_t *to = (uint8_t *)room;
  for (int64_t byte = first >> 3; 8 * byte < end; byte++, to += 8) {
    const uint64_t each = 0x0101010101010101;
    const uint64_t bits = level->validity[byte] * each & 0x8040201008040201;
    store64(to, ((bits + 0x7F * each) >> 7 & each) * 0xFF);
  }
  return room + (first & 7);
}

SPECIALIZED Scalars scalars_of(const Column *column, Layout layout, Range rows, int8_t *room) {
  const int64_t first = column->values.first + rows.start;
  Scalars in = {column->data, .masks = masks_of(&column->values, rows, room)};
  if (layout == WORDS) {
    in.offsets = (const int32_t *)column->words.offsets + column->words.first;
    in.indices = column->indices + first;
  } else if (layout == TEXTS || layout == LARGE_TEXTS) {
    in.offsets = (const uint8_t *)column->values.offsets + first * column->values.offset_bytes;
  } else {
    in.data += first * (layout == FLOATS ? 4 : 8);
  }
  return in;
}

SPECIALIZED Scalar scalar_at(const Scalars *in, Layout layout, int64_t i) {
  if (layout == FLOATS) return (Scalar){in->data + 4 * i, 4};
  if (layout == SMALL_INTS || layout == INTS) {
    const uint64_t value = load64(in->data + 8 * i);
    const int64_t bytes = layout == INTS ? varint_bytes(value) : (int64_t)((value + 0x7F80) >> 14);
    return (Scalar){in->data + 8 * i, bytes};
  }
  if (layout == LARGE_TEXTS) {
    const int64_t *ends = (const int64_t *)in->offsets + i;
    return (Scalar){in->data + ends[0], ends[1] - ends[0]};
  }
  const int32_t *ends = in->offsets;
  ends += layout == WORDS ? in->indices[i] & in->masks[i] : i;
  return (Scalar){in->data + ends[0], ends[1] - ends[0]};
}

/* False for an index outside the dictionary. */
SPECIALIZED bool measure_scalars(const Column *column, Layout layout, Range rows,
                                 int64_t *restrict sizes) {
  int8_t room[MASK_BYTES];
  const Scalars in = scalars_of(column, layout, rows, room);
  const int64_t count = rows.end - rows.start, overhead = column->key_bytes + SHORT_OVERHEAD_BYTES;
  const uint32_t words = column->word_count < INT32_MAX ? (uint32_t)column->word_count : INT32_MAX;
  uint32_t stray = 0;
  for (int64_t i = 0; layout == WORDS && i < count; i++) {
    stray |= (uint32_t)(in.indices[i] & in.masks[i]) >= words;
  }
  if (stray) return false;
  int64_t bits = 0;
  for (int64_t i = 0; i < count; i++) {
    const int64_t bytes = (overhead + scalar_at(&in, layout, i).bytes) & in.masks[i];
    sizes[i] += bytes;
    bits |= bytes;
  }
  for (int64_t i = 0; bits > SHORT_ENTRY_BYTES && i < count; i++) {
    const int64_t bytes = (overhead + scalar_at(&in, layout, i).bytes) & in.masks[i];
    if (bytes > SHORT_ENTRY_BYTES) sizes[i] += measure_entry(column, rows.start + i) - bytes;
  }
  return true;
}

SPECIALIZED void put_scalar(uint8_t *to, Layout layout, Scalar scalar, const uint8_t *data_end) {
  if (layout == FLOATS) {
    memcpy(to, scalar.from, 4);
  } else if (layout == SMALL_INTS) {
    const uint32_t value = load32(scalar.from);
    store32(to, value + (value & 0x3F80) + 0x80 * ((uint32_t)scalar.bytes - 1));
  } else if (layout == INTS) {
    put_spilling_varint(to, load64(scalar.from), scalar.bytes);
  } else if (RARELY(scalar.bytes > CHUNK_BYTES || data_end - scalar.from < CHUNK_BYTES)) {
    memcpy(to, scalar.from, (size_t)scalar.bytes);
  } else {
    memcpy(to, scalar.from, CHUNK_BYTES);
  }
}

SPECIALIZED void put_scalars(const Column *column, Layout layout, bool has_nulls, Range rows,
                             uint8_t **cursors) {
  int8_t room[MASK_BYTES];
  uint8_t nowhere[SHORT_ENTRY_BYTES + CHUNK_BYTES], head[CHUNK_BYTES];
  const Scalars in = scalars_of(column, layout, rows, room);
  const uint8_t *data_end = column->data + column->data_bytes;
  const int64_t count = rows.end - rows.start, head_bytes = 4 + column->key_bytes;
  const Kind kind = column->kind;
  memcpy(head, column->head, CHUNK_BYTES);
  for (int64_t i = 0; i < count; i++) {
    const Scalar scalar = scalar_at(&in, layout, i);
    const int64_t total = head_bytes + 6 + scalar.bytes, mask = has_nulls ? in.masks[i] : -1;
    uint8_t *at = cursors[i];
    if (RARELY(total > SHORT_ENTRY_BYTES)) {
      cursors[i] = put_entry(at, column, rows.start + i);
      continue;
    }
    cursors[i] = at + (total & mask);
    prefetch(at, 128);
    const uintptr_t away = (uintptr_t)nowhere; /* A choice of pointers could become a branch. */
    uint8_t *to = (uint8_t *)(away + (((uintptr_t)at - away) & (uintptr_t)mask));
    memcpy(to, head, CHUNK_BYTES);
    for (int64_t done = CHUNK_BYTES; RARELY(done < head_bytes); done += CHUNK_BYTES) {
      memcpy(to + done, column->head + done, CHUNK_BYTES);
    }
    to[1] = (uint8_t)(total - 2);
    store64(to + head_bytes, single_value_head(kind, (uint64_t)scalar.bytes));
    put_scalar(to + head_bytes + 6, layout, scalar, data_end);
  }
}

/* Features */

static bool has_stray_index(const Column *column, Range rows) {
  bool stray = false;
  for (int64_t row = rows.start; column->indices && row < rows.end; row++) {
    stray |= (uint64_t)index_at(column, row) >= (uint64_t)column->word_count;
  }
  return stray;
}

static bool measure_rows(const Column *column, Range rows, int64_t *sizes) {
  switch (layout_of(column)) {
    case SMALL_INTS: return measure_scalars(column, SMALL_INTS, rows, sizes);
    case INTS: return measure_scalars(column, INTS, rows, sizes);
    case FLOATS: return measure_scalars(column, FLOATS, rows, sizes);
    case TEXTS: return measure_scalars(column, TEXTS, rows, sizes);
    case LARGE_TEXTS: return measure_scalars(column, LARGE_TEXTS, rows, sizes);
    case WORDS: return measure_scalars(column, WORDS, rows, sizes);
    case OTHER: break;
  }
  if (has_stray_index(column, rows)) return false;
  for (int64_t row = rows.start; row < rows.end; row++) {
    int64_t bytes = measure_entry(column, row);
    if (bytes < 0) return false;
    *sizes++ += bytes;
  }
  return true;
}

static bool measure_feature(Column *column, int64_t rows, int64_t *sizes) {
  if (column->kind == KIND_NONE) return true;
  if (layout_of(column) != OTHER) open_entry(column->head, column, 0);
  if (layout_of(column) == INTS) {
    uint64_t bits = 0;
    for (int64_t row = 0; row < rows; row++) bits |= int_at(column, row);
    column->is_small = bits < 1 << 14;
  }
  for (int64_t row = 0; row < rows; row += MAX_TILE_ROWS) {
    const Range tile = {row, row + MAX_TILE_ROWS < rows ? row + MAX_TILE_ROWS : rows};
    if (!measure_rows(column, tile, sizes + row)) return false;
  }
  return true;
}

SPECIALIZED void put_column(const Column *column, Layout layout, Range rows, uint8_t **cursors) {
  if (column->values.validity) {
    put_scalars(column, layout, true, rows, cursors);
  } else {
    put_scalars(column, layout, false, rows, cursors);
  }
}

static void put_features(const Column *column, Range rows, bool may_spill, uint8_t **cursors) {
  if (column->kind == KIND_NONE) return;
  switch (may_spill ? layout_of(column) : OTHER) {
    case SMALL_INTS: put_column(column, SMALL_INTS, rows, cursors); return;
    case INTS: put_column(column, INTS, rows, cursors); return;
    case FLOATS: put_column(column, FLOATS, rows, cursors); return;
    case TEXTS: put_column(column, TEXTS, rows, cursors); return;
    case LARGE_TEXTS: put_column(column, LARGE_TEXTS, rows, cursors); return;
    case WORDS: put_column(column, WORDS, rows, cursors); return;
    case OTHER: break;
  }
  for (int64_t row = rows.start; row < rows.end; row++, cursors++) {
    *cursors = put_entry(*cursors, column, row);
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

const Column *measure_records(Batch *batch, int64_t *starts) {
  for (int64_t i = 0; i < batch->features + batch->feature_lists; i++) {
    Column *column = &batch->columns[i];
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
  uint8_t *cursors[MAX_TILE_ROWS];
  for (int64_t i = 0, row = rows.start; row < rows.end; i++, row++) {
    cursors[i] = open_field(out + starts[row] + HEADER_BYTES, 1, batch->feature_bytes[row]);
  }
  for (int64_t i = 0; i < batch->features; i++) {
    put_features(&batch->columns[i], rows, rows.end < batch->rows, cursors);
  }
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
  const int64_t last = batch->rows - 1; /* It has no header after it to spill into. */
  for (int64_t row = 0; row < last; row += tile_rows) {
    write_tile(batch, starts, out, (Range){row, row + tile_rows < last ? row + tile_rows : last});
  }
  write_tile(batch, starts, out, (Range){last, batch->rows});
}
