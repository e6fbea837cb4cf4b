/* Rows go in stretches that stay in the cache: first the bits that say which have a value, then
 * those values side by side, and last each in its row, with no branch on the nulls. */
#include "page.h"

enum { STRETCH_ROWS = 1024, WORD_BITS = 56, MOST_TEXT_BYTES = 1 << 30, MOST_DEPTH = 4 };

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static inline bool take_varint(Span *from, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64 && from->at < from->end; shift += 7) {
    *value |= (uint64_t)(*from->at & 0x7F) << shift;
    if (*from->at++ < 0x80) return true;
  }
  return false;
}

/* Headers, in Thrift's compact protocol */

enum { STOP, YES, NO, INT32 = 5, INT64, BINARY = 8, STRUCT = 12 };

static bool read_struct(Span *from, PageHeader *header, int depth) {
  int64_t *fields = depth == 0 ? header->outer : depth == 1 ? header->inner : NULL;
  for (int64_t id = 0; from->at < from->end && depth < MOST_DEPTH;) {
    const int type = *from->at & 15, ahead = *from->at++ >> 4;
    if (type == STOP) return true;
    if (!ahead) return false;
    id += ahead;
    uint64_t value = type == YES;
    if (type == STRUCT) {
      if (!read_struct(from, header, depth + 1)) return false;
    } else if (type == INT32 || type == INT64) {
      if (!take_varint(from, &value)) return false;
      value = value >> 1 ^ (0 - (value & 1));
    } else if (type == BINARY) {
      if (!take_varint(from, &value) || value > (uint64_t)(from->end - from->at)) return false;
      from->at += value;
    } else if (type != YES && type != NO) {
      return false;
    }
    if (fields && id < HEADER_FIELDS) fields[id] = (int64_t)value;
  }
  return false;
}

bool page_read_header(Span *from, PageHeader *header) { return read_struct(from, header, 0); }

/* Runs */

static inline bool next_run(Runs *runs) {
  uint64_t head;
  if (!take_varint(&runs->rest, &head) || head < 2 || head > INT32_MAX) return false;
  const int64_t room = runs->rest.end - runs->rest.at, count = (int64_t)(head >> 1);
  const int64_t bytes = head & 1 ? count * runs->width : (runs->width + 7) / 8;
  if (bytes > room) return false;
  if (head & 1) {
    runs->left = 8 * count;
    runs->packed = runs->rest.at;
    runs->bit = 0;
    runs->rest.at += bytes;
    return true;
  }
  runs->left = count;
  runs->packed = NULL;
  runs->value = 0;
  for (int i = 0; i < bytes; i++) runs->value |= (uint32_t)*runs->rest.at++ << 8 * i;
  return true;
}

/* At least WORD_BITS of a packed run, or those up to the end of the page. */
static inline uint64_t bits_at(const Runs *runs, int64_t bit) {
  const uint8_t *from = runs->packed + (bit >> 3);
  uint64_t word = 0;
  if (RARELY(runs->rest.end - from < 8)) {
    memcpy(&word, from, (size_t)(runs->rest.end - from));
  } else {
    word = load64(from);
  }
  return word >> (bit & 7);
}

static inline int64_t count_ones(uint64_t word) {
  word -= word >> 1 & 0x5555555555555555;
  word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
  return (int64_t)(((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56);
}

/* Sets the bits of the rows that have a value. Returns their number, or -1. */
static int64_t read_levels(Runs *from, uint8_t *validity, int64_t row, int64_t rows) {
  Runs runs = *from;
  int64_t present = 0;
  for (const int64_t end = row + rows; row < end;) {
    if (!runs.left && (!next_run(&runs) || runs.value > 1)) return -1;
    const int64_t count = least(least(runs.left, end - row), WORD_BITS);
    uint64_t bits = runs.packed ? bits_at(&runs, runs.bit) : 0 - (uint64_t)runs.value;
    bits &= (UINT64_C(1) << count) - 1;
    store64(validity + (row >> 3), validity[row >> 3] | bits << (row & 7));
    present += count_ones(bits);
    runs.bit += count, runs.left -= count, row += count;
  }
  *from = runs;
  return present;
}

static bool read_indices(Runs *from, uint32_t *indices, int64_t count, int64_t word_count) {
  Runs runs = *from;
  const int width = runs.width;
  const uint64_t mask = (UINT64_C(1) << width) - 1;
  for (uint32_t *to = indices, *end = to + count; to < end;) {
    if (!runs.left && !next_run(&runs)) return false;
    const int64_t taken = least(runs.left, end - to);
    int64_t i = 0;
    if (!runs.packed) {
      for (; i < taken; i++) to[i] = runs.value;
    } else if (3 * width <= WORD_BITS) {
      for (; i + 3 <= taken; i += 3, runs.bit += 3 * width) {
        const uint64_t bits = bits_at(&runs, runs.bit);
        to[i] = (uint32_t)(bits & mask);
        to[i + 1] = (uint32_t)(bits >> width & mask);
        to[i + 2] = (uint32_t)(bits >> width >> width & mask);
      }
    }
    for (; i < taken; i++, runs.bit += width) to[i] = (uint32_t)(bits_at(&runs, runs.bit) & mask);
    to += taken, runs.left -= taken;
  }
  *from = runs;
  uint32_t stray = 0;
  for (int64_t i = 0; i < count; i++) stray |= indices[i] >= (uint32_t)word_count;
  return !stray;
}

/* Text. Each of these appends `count` values, and gives the offset at which each ends. */

static PageStatus copy_plain_texts(Span *from, int64_t count, FlatColumn *out, uint32_t *ends) {
  const uint8_t *at = from->at, *const limit = from->end;
  int64_t used = out->text_bytes;
  for (int64_t i = 0; i < count; i++) {
    if (limit - at < 4) return PAGE_UNUSUAL;
    const int64_t bytes = load32(at);
    if (bytes > limit - at - 4 || used + bytes > MOST_TEXT_BYTES) return PAGE_UNUSUAL;
    if (RARELY(used + bytes > out->text_room)) {
      out->text_bytes = used;
      if (!flat_grow(out, bytes)) return PAGE_NO_MEMORY;
    }
    copy_spilling(out->text + used, at + 4, (size_t)bytes, limit);
    at += 4 + bytes;
    ends[i] = (uint32_t)(used += bytes);
  }
  from->at = at;
  out->text_bytes = used;
  return PAGE_OK;
}

static PageStatus copy_words(const FlatColumn *words, uint32_t *indices, int64_t count,
                             FlatColumn *out, uint32_t *ends) {
  const uint32_t *offsets = (const uint32_t *)words->slots;
  const uint8_t *text = words->text, *limit = text + words->text_bytes + SPARE_BYTES;
  int64_t used = out->text_bytes;
  for (int64_t i = 0; i < count; i++) {
    const uint32_t *word = offsets + indices[i];
    prefetch(text, indices[i] = word[0]);
    ends[i] = (uint32_t)(used += word[1] - word[0]);
  }
  if (used > MOST_TEXT_BYTES) return PAGE_UNUSUAL;
  if (!flat_reserve(out, used - out->text_bytes)) return PAGE_NO_MEMORY;
  uint8_t *to = out->text;
  for (int64_t i = 0, start = out->text_bytes; i < count; start = ends[i++]) {
    copy_spilling(to + start, text + indices[i], (size_t)(ends[i] - start), limit);
  }
  out->text_bytes = used;
  return PAGE_OK;
}

/* Rows. `dense` has the values from 1 on. A null gets dense[0], or as text the offset before. */

#define FOR_EACH_ROW(statement)                                                             \
  for (int64_t row = first, end = first + rows, seen = 0; row < end;) {                     \
    uint64_t bits = load64(validity + (row >> 3)) >> (row & 7);                             \
    for (const int64_t stop = least(row + WORD_BITS, end); row < stop; row++, bits >>= 1) { \
      const int64_t has_value = bits & 1;                                                   \
      seen += has_value;                                                                    \
      statement;                                                                            \
    }                                                                                       \
  }

static void spread_32(const uint32_t *dense, FlatColumn *out, int64_t first, int64_t rows) {
  const uint8_t *validity = out->validity;
  uint32_t *to = (uint32_t *)out->slots;
  FOR_EACH_ROW(to[row] = dense[seen & -has_value])
}

static void spread_64(const uint64_t *dense, FlatColumn *out, int64_t first, int64_t rows) {
  const uint8_t *validity = out->validity;
  uint64_t *to = (uint64_t *)out->slots;
  FOR_EACH_ROW(to[row] = dense[seen & -has_value])
}

static void spread_ends(const uint32_t *dense, int slot_bytes, FlatColumn *out, int64_t first,
                        int64_t rows) {
  const uint8_t *validity = out->validity;
  uint32_t *small = (uint32_t *)out->slots + 1;
  uint64_t *large = (uint64_t *)out->slots + 1;
  if (slot_bytes == 4) {
    FOR_EACH_ROW(small[row] = dense[seen])
  } else {
    FOR_EACH_ROW(large[row] = dense[seen])
  }
}

static bool take_bytes(Span *from, void *to, int64_t bytes) {
  if (bytes > from->end - from->at) return false;
  memcpy(to, from->at, (size_t)bytes);
  from->at += bytes;
  return true;
}

static PageStatus decode_stretch(PageReader *reader, FlatColumn *out, int64_t first, int64_t rows) {
  uint32_t indices[1 + STRETCH_ROWS], narrow[1 + STRETCH_ROWS];
  uint64_t wide[1 + STRETCH_ROWS];
  wide[0] = narrow[0] = indices[0] = 0;
  const int64_t count = read_levels(&reader->levels, out->validity, first, rows);
  const bool is_coded = reader->is_coded;
  if (count < 0) return PAGE_UNUSUAL;
  if (is_coded && !read_indices(&reader->indices, indices + 1, count, reader->word_count)) {
    return PAGE_UNUSUAL;
  }
  out->nulls += rows - count;
  if (reader->keeps_indices) {
    spread_32(indices, out, first, rows);
  } else if (reader->value_bytes == 8) {
    const uint64_t *words = (const uint64_t *)reader->words.slots;
    for (int64_t i = 1; is_coded && i <= count; i++) wide[i] = words[indices[i]];
    if (!is_coded && !take_bytes(&reader->plain, wide + 1, 8 * count)) return PAGE_UNUSUAL;
    spread_64(wide, out, first, rows);
  } else if (reader->value_bytes == 4) {
    const uint32_t *words = (const uint32_t *)reader->words.slots;
    for (int64_t i = 1; is_coded && i <= count; i++) narrow[i] = words[indices[i]];
    if (!is_coded && !take_bytes(&reader->plain, narrow + 1, 4 * count)) return PAGE_UNUSUAL;
    spread_32(narrow, out, first, rows);
  } else {
    narrow[0] = (uint32_t)out->text_bytes;
    PageStatus status = is_coded ? copy_words(&reader->words, indices + 1, count, out, narrow + 1)
                                 : copy_plain_texts(&reader->plain, count, out, narrow + 1);
    if (status != PAGE_OK) return status;
    spread_ends(narrow, reader->slot_bytes, out, first, rows);
  }
  return PAGE_OK;
}

/* Pages */

PageStatus page_set_words(PageReader *reader, Span page, int64_t count) {
  const int value_bytes = reader->value_bytes, least_bytes = value_bytes ? value_bytes : 4;
  const int64_t bytes = page.end - page.at;
  FlatColumn *words = &reader->words;
  if (words->slots || count < 0 || count > bytes / least_bytes) return PAGE_UNUSUAL;
  if (!flat_open(words, count, least_bytes, value_bytes ? -1 : bytes - 4 * count)) {
    return PAGE_NO_MEMORY;
  }
  PageStatus status = PAGE_OK;
  if (value_bytes) {
    take_bytes(&page, words->slots, count * value_bytes);
  } else {
    status = copy_plain_texts(&page, count, words, (uint32_t *)words->slots + 1);
  }
  if (status == PAGE_OK) reader->word_count = count;
  return status;
}

PageStatus page_start(PageReader *reader, int64_t rows, bool is_coded, Span levels, Span values) {
  if (rows < 0 || (reader->keeps_indices && !is_coded)) return PAGE_UNUSUAL;
  if (is_coded) {
    const int width = values.at < values.end ? *values.at++ : 0;
    if (width > 32 || !reader->words.slots) return PAGE_UNUSUAL;
    reader->indices = (Runs){.rest = values, .width = width};
  }
  reader->levels = reader->is_optional ? (Runs){.rest = levels, .width = 1}
                                       : (Runs){.left = rows, .value = 1};
  reader->rows_left = rows;
  reader->is_coded = is_coded;
  reader->plain = values;
  return PAGE_OK;
}

PageStatus page_decode(PageReader *reader, FlatColumn *out, int64_t first, int64_t rows) {
  PageStatus status = PAGE_OK;
  for (int64_t done = 0; done < rows && status == PAGE_OK; done += STRETCH_ROWS) {
    status = decode_stretch(reader, out, first + done, least(rows - done, STRETCH_ROWS));
  }
  reader->rows_left -= rows;
  return status;
}
