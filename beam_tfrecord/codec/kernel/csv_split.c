/* Rows go in tiles that stay in the cache: first the edges of all cells, then column by column. */
#include "csv_split.h"

#include <stdlib.h>

#if defined(__SSE2__) && defined(__GNUC__)
#include <emmintrin.h>
#define HAS_SSE2
#endif

enum { TILE_CELLS = 4096, LEAST_TILE_ROWS = 8, BLOCK_BYTES = 64 };

static inline bool is_line_end(int c) { return c == '\n' || c == '\r'; }

/* Past the quoted cell that opens at `at`. */
static size_t pass_quoted(CsvText text, size_t at, const CsvSyntax *syntax) {
  for (at++; at < text.size;) {
    const int c = text.data[at++];
    if (c == syntax->quote && (at == text.size || text.data[at] != c)) break;
    at += c == syntax->quote || c == syntax->escape;
  }
  return at;
}

/* Moves towards the next quote, escape or line end, and notes where cells start on the way. It
 * stops once there are more than `most` edges, but may note BLOCK_BYTES of them at a time. */
static inline size_t pass_plain(CsvText text, size_t at, const CsvSyntax *syntax, uint32_t *edges,
                                size_t *count, size_t most) {
  size_t found = *count;
#ifdef HAS_SSE2
#define EQUAL(c) _mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)(c)))
  const int delimiter = syntax->delimiter, quote = syntax->quote < 0 ? '\n' : syntax->quote;
  const int escape = syntax->escape < 0 ? '\n' : syntax->escape;
  for (; at + BLOCK_BYTES <= text.size && found <= most; at += BLOCK_BYTES) {
    uint64_t delimiters = 0, stops = 0;
    for (int i = 0; i < BLOCK_BYTES; i += 16) {
      const __m128i bytes = _mm_loadu_si128((const __m128i *)(text.data + at + i));
      const __m128i stop = EQUAL(quote) | EQUAL(escape) | EQUAL('\n') | EQUAL('\r');
      delimiters |= (uint64_t)_mm_movemask_epi8(EQUAL(delimiter)) << i;
      stops |= (uint64_t)_mm_movemask_epi8(stop) << i;
    }
    for (delimiters &= (stops - 1) & ~stops; delimiters; delimiters &= delimiters - 1) {
      edges[found++] = (uint32_t)(at + 1 + __builtin_ctzll(delimiters));
    }
    if (stops) {
      *count = found;
      return at + __builtin_ctzll(stops);
    }
  }
#endif
  for (; at < text.size && found <= most; at++) {
    const int c = text.data[at];
    if (c == syntax->quote || c == syntax->escape || is_line_end(c)) break;
    if (c == syntax->delimiter) edges[found++] = (uint32_t)(at + 1);
  }
  *count = found;
  return at;
}

/* Notes the width + 1 edges of the next row: a cell goes from its edge to one before the next.
 * Sets `is_marked` if the row has a quoted cell or an escape. False if its width is another. */
static bool find_edges(CsvText text, size_t *from, const CsvRules *rules, uint32_t *edges,
                       bool *is_marked) {
  const CsvSyntax *syntax = &rules->syntax;
  size_t at = *from, count = 1;
  while (at < text.size && is_line_end(text.data[at])) at++;
  if (at == text.size) return false;
  for (edges[0] = (uint32_t)at;;) {
    at = pass_plain(text, at, syntax, edges, &count, rules->width);
    if (count > rules->width || at > text.size) return false;
    if (at == text.size || is_line_end(text.data[at])) break;
    if (text.data[at] == syntax->escape) {
      at += 2, *is_marked = true;
    } else if (at == edges[count - 1]) {
      at = pass_quoted(text, at, syntax), *is_marked = true;
    } else {
      at++;
    }
  }
  edges[count] = (uint32_t)((*from = at) + 1);
  return count == rules->width;
}

/* Copies a cell without its quotes and escapes, and returns its size. */
static size_t unmark(uint8_t *to, const uint8_t *from, size_t bytes, const CsvSyntax *syntax) {
  const int quote = bytes >= 2 && *from == syntax->quote ? syntax->quote : -1;
  const int escape = syntax->escape;
  if (quote >= 0) from++, bytes -= 2;
  size_t used = 0;
  for (size_t i = 0; i < bytes; i++) {
    i += (from[i] == quote || from[i] == escape) && i + 1 < bytes;
    to[used++] = from[i];
  }
  return used;
}

static bool is_listed(const CsvNulls *nulls, const uint8_t *cell, size_t bytes) {
  for (const CsvText *word = nulls->words; word < nulls->words + nulls->count; word++) {
    if (word->size == bytes && memcmp(word->data, cell, bytes) == 0) return true;
  }
  return false;
}

typedef struct {
  CsvText text;
  const CsvRules *rules;
  const CsvNulls *nulls;
  bool starts_null[256]; /* By a cell's first byte. */
  int64_t first, rows;
  bool is_marked;
} Tile;

/* `edges` are those of the column's cell in the tile's first row. */
static bool copy_cells(const Tile *tile, const uint32_t *edges, FlatColumn *out) {
  const size_t stride = tile->rules->width + 1;
  const int64_t rows = tile->rows;
  int64_t most_bytes = 0, nulls = 0;
  for (int64_t i = 0; i < rows; i++) most_bytes += edges[i * stride + 1] - edges[i * stride] - 1;
  if (!flat_reserve(out, most_bytes)) return false;
  const uint8_t *text = tile->text.data, *limit = text + tile->text.size;
  const bool is_marked = tile->is_marked, has_escape = tile->rules->syntax.escape >= 0;
  const int quote = tile->rules->syntax.quote;
  uint8_t *to = out->text, *validity = out->validity + tile->first / 8;
  uint32_t used = (uint32_t)out->text_bytes, *ends = (uint32_t *)out->slots + tile->first + 1;
  unsigned bits = 0;
  for (int64_t i = 0; i < rows; i++, edges += stride) {
    const uint8_t *cell = text + edges[0];
    size_t bytes = edges[1] - edges[0] - 1;
    if (is_marked && bytes && (has_escape || *cell == quote)) {
      bytes = unmark(to + used, cell, bytes, &tile->rules->syntax);
      cell = to + used;
    } else {
      copy_spilling(to + used, cell, bytes, limit);
    }
    /* An empty cell has no first byte, and any other does as well. */
    if (RARELY(tile->starts_null[*(bytes ? cell : text)]) && is_listed(tile->nulls, cell, bytes)) {
      bytes = 0;
    }
    ends[i] = used += (uint32_t)bytes;
    nulls += !bytes;
    bits = bits >> 1 | (unsigned)(bytes != 0) << 7;
    validity[i >> 3] = (uint8_t)(bits >> (~i & 7));
  }
  out->text_bytes = used;
  out->nulls += nulls;
  return true;
}

SplitStatus csv_split(CsvText text, int64_t rows, const CsvRules *rules, const CsvNulls *nulls,
                      const uint32_t *places, size_t count, FlatColumn *columns) {
  Tile tile = {.text = text, .rules = rules, .nulls = nulls};
  for (size_t i = 0; i < nulls->count; i++) {
    if (nulls->words[i].size) tile.starts_null[*nulls->words[i].data] = true;
  }
  for (size_t i = 0; i < count; i++) {
    if (!flat_open(&columns[i], rows, 4, 0)) return SPLIT_NO_MEMORY;
  }
  const size_t stride = rules->width + 1;
  const int64_t tile_rows = (int64_t)(TILE_CELLS / stride / 8 * 8 + LEAST_TILE_ROWS);
  uint32_t *edges = malloc(((size_t)tile_rows * stride + BLOCK_BYTES) * sizeof *edges);
  SplitStatus status = edges ? SPLIT_OK : SPLIT_NO_MEMORY;
  size_t at = 0;
  for (; tile.first < rows && status == SPLIT_OK; tile.first += tile_rows) {
    tile.rows = rows - tile.first < tile_rows ? rows - tile.first : tile_rows;
    tile.is_marked = false;
    for (int64_t i = 0; i < tile.rows && status == SPLIT_OK; i++) {
      if (!find_edges(text, &at, rules, edges + i * stride, &tile.is_marked)) status = SPLIT_MISFIT;
    }
    for (size_t i = 0; i < count && status == SPLIT_OK; i++) {
      FlatColumn *column = &columns[i];
      bool has_room = copy_cells(&tile, edges + places[i], column);
      if (has_room && !tile.first) { /* The first tile foretells the rest. */
        const int64_t likely_bytes = column->text_bytes * (int64_t)(text.size - at) / (int64_t)at;
        has_room = flat_reserve(column, likely_bytes + likely_bytes / 8);
      }
      if (!has_room) status = SPLIT_NO_MEMORY;
    }
  }
  free(edges);
  while (at < text.size && is_line_end(text.data[at])) at++;
  return status == SPLIT_OK && at < text.size ? SPLIT_MISFIT : status;
}
