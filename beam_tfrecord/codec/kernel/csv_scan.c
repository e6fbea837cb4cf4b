#include "csv_scan.h"

#include <string.h>

#if defined(__SSE2__) && defined(__GNUC__)
#include <emmintrin.h>
#define HAS_SSE2
#endif

#define EACH_BYTE 0x0101010101010101u
#define LOW_BITS (EACH_BYTE * 0x7f)
#define END_OF_FILE_MARK 0x1a

typedef struct {
  CsvSyntax syntax;
  const uint8_t *at, *end;
  bool final;
  uint32_t line;
  int64_t open_line;
  uint64_t delimiters, quotes, escapes; /* The character in each byte of a word. */
} Scanner;

static inline bool is_line_end(int c) { return c == '\n' || c == '\r'; }

static inline bool is_padding(const CsvSyntax *syntax, int c) {
  return (c == ' ' || c == '\t') && c != syntax->delimiter;
}

static inline bool is_escapable(const CsvSyntax *syntax, int c) {
  return c == syntax->quote || c == syntax->escape || c == syntax->delimiter || is_line_end(c);
}

static uint64_t spread(int c) { return EACH_BYTE * (uint64_t)(c < 0 ? '\n' : c); }

/* Sets the top bit of just those bytes in which the two words differ. */
static inline uint64_t differing(uint64_t a, uint64_t b) {
  uint64_t x = a ^ b;
  return ((x & LOW_BITS) + LOW_BITS) | x;
}

/* Moves to the next quote, escape or line end, and returns the number of delimiters passed. */
static inline uint32_t skip_plain(Scanner *s) {
  const uint8_t *at = s->at;
  uint32_t passed = 0;
#ifdef HAS_SSE2
#define EQUAL(word) _mm_cmpeq_epi8(bytes, _mm_set1_epi64x((long long)(word)))
  for (; s->end - at >= 16; at += 16) {
    __m128i bytes = _mm_loadu_si128((const __m128i *)at), found = EQUAL(s->delimiters);
    int stops = _mm_movemask_epi8(EQUAL(s->quotes) | EQUAL(s->escapes) | EQUAL(spread('\n')) |
                                  EQUAL(spread('\r')));
    if (stops) {
      s->at = at + __builtin_ctz(stops);
      return passed + __builtin_popcount(_mm_movemask_epi8(found) & (stops - 1) & ~stops);
    }
    __m128i sums = _mm_sad_epu8(found & _mm_set1_epi8(1), _mm_setzero_si128());
    passed += _mm_cvtsi128_si32(sums) + _mm_extract_epi16(sums, 4);
  }
#endif
  for (; s->end - at >= 8; at += 8) {
    uint64_t word;
    memcpy(&word, at, 8);
    uint64_t plain = differing(word, s->quotes) & differing(word, s->escapes) &
                     differing(word, spread('\n')) & differing(word, spread('\r'));
    if (~(plain | LOW_BITS)) break;
    uint64_t ones = ~(differing(word, s->delimiters) | LOW_BITS) >> 7;
    passed += (uint32_t)((ones * EACH_BYTE) >> 56);
  }
  for (; at < s->end; at++) {
    if (*at == s->syntax.quote || *at == s->syntax.escape || is_line_end(*at)) break;
    passed += *at == s->syntax.delimiter;
  }
  s->at = at;
  return passed;
}

/* Passes one byte. The \r of \r\n does not count as a line. */
static inline void step(Scanner *s) {
  int c = *s->at++;
  s->line += c == '\n' || (c == '\r' && (s->at == s->end || *s->at != '\n'));
}

static void pass_escape(Scanner *s) {
  s->at++;
  if (s->at < s->end && is_escapable(&s->syntax, *s->at)) step(s);
}

/* Passes the line end, if any. False if the text that follows could still be part of it. */
static bool pass_line_end(Scanner *s) {
  if (s->at == s->end) return s->final;
  if (*s->at == '\r' && s->at + 1 == s->end && !s->final) return false;
  if (*s->at == '\r' && s->at + 1 < s->end && s->at[1] == '\n') s->at++;
  step(s);
  return true;
}

/* Whether the quote at hand starts a cell. No byte before `floor` is an active delimiter. */
static bool opens_cell(const Scanner *s, const uint8_t *record, const uint8_t *floor) {
  const uint8_t *at = s->at;
  while (s->syntax.trim && at > floor && is_padding(&s->syntax, at[-1])) at--;
  return at == record || (at > floor && at[-1] == s->syntax.delimiter);
}

/* Passes a quoted cell and returns the kind of record that it makes, or -1 if the text ends. */
static int pass_quoted(Scanner *s) {
  const uint8_t *first_break = NULL;
  uint32_t opened = s->line, break_line = 0;
  int kind = CSV_QUOTED;
  for (s->at++;;) {
    skip_plain(s);
    if (s->at == s->end) {
      s->open_line = opened;
      return -1;
    }
    if (*s->at == s->syntax.escape) {
      pass_escape(s);
    } else if (*s->at != s->syntax.quote) {
      if (!first_break) first_break = s->at, break_line = s->line;
      step(s);
    } else if (++s->at < s->end && *s->at == s->syntax.quote) {
      s->at++;
      kind = CSV_DOUBLED;
    } else {
      break;
    }
  }
  while (s->syntax.trim && s->at < s->end && is_padding(&s->syntax, *s->at)) s->at++;
  if (s->at == s->end || *s->at == s->syntax.delimiter || is_line_end(*s->at)) return kind;
  if (!first_break) return CSV_STRAY_QUOTE;
  /* What closed it most likely opens a cell of a later row. Going back saves the rows between. */
  s->at = first_break;
  s->line = break_line;
  return CSV_OPEN_QUOTE;
}

/* Moves to the end of a record's last line. False if the text ends inside a quote. */
static bool pass_cells(Scanner *s, CsvRecord *record) {
  const uint8_t *start = s->at, *floor = s->at;
  for (;;) {
    record->cells += skip_plain(s);
    if (s->at == s->end || is_line_end(*s->at)) return true;
    if (*s->at == s->syntax.escape) {
      pass_escape(s);
    } else if (opens_cell(s, start, floor)) {
      int kind = pass_quoted(s);
      if (kind < 0) return false;
      if ((uint32_t)kind > record->kind) record->kind = (uint32_t)kind;
    } else {
      s->at++;
    }
    floor = s->at;
  }
}

static bool starts_with(const uint8_t *at, const uint8_t *end, CsvText prefix) {
  return prefix.size && (size_t)(end - at) >= prefix.size && *at == *prefix.data &&
         memcmp(at, prefix.data, prefix.size) == 0;
}

static bool is_blank(const CsvSyntax *syntax, const uint8_t *at, const uint8_t *end) {
  while (at < end &&
         (*at == syntax->delimiter || is_padding(syntax, *at) || *at == END_OF_FILE_MARK))
    at++;
  return at == end;
}

static bool is_header(CsvText header, const uint8_t *at, const uint8_t *end) {
  const CsvText byte_order_mark = {(const uint8_t *)"\xef\xbb\xbf", 3};
  if (starts_with(at, end, byte_order_mark)) at += byte_order_mark.size;
  return (size_t)(end - at) == header.size && starts_with(at, end, header);
}

static bool pass_record(Scanner *s, const CsvRules *rules, CsvRecord *record) {
  const uint8_t *start = s->at;
  if (starts_with(start, s->end, rules->comment)) {
    while (s->at < s->end && !is_line_end(*s->at)) s->at++;
    record->kind = CSV_COMMENT;
  } else if (!pass_cells(s, record)) {
    return false;
  } else if (is_blank(&s->syntax, start, s->at)) {
    record->kind = CSV_BLANK;
  } else if (is_header(rules->header, start, s->at)) {
    record->kind = CSV_HEADER;
  } else if (record->kind <= CSV_DOUBLED && rules->width && record->cells != rules->width) {
    record->kind = CSV_WRONG_WIDTH;
  }
  return pass_line_end(s);
}

size_t csv_scan(CsvText text, bool final, const CsvRules *rules, CsvRecord *records,
                size_t capacity, int64_t *open_line) {
  Scanner s = {
      .syntax = rules->syntax,
      .at = text.data,
      .end = text.data + text.size,
      .final = final,
      .open_line = -1,
      .delimiters = spread(rules->syntax.delimiter),
      .quotes = spread(rules->syntax.quote),
      .escapes = spread(rules->syntax.escape),
  };
  size_t count = 0;
  for (;; count++) {
    records[count] = (CsvRecord){(uint32_t)(s.at - text.data), s.line, 1, CSV_PLAIN};
    if (s.at == s.end || count + 1 == capacity || !pass_record(&s, rules, &records[count])) break;
  }
  records[count].cells = records[count].kind = 0;
  *open_line = s.open_line;
  return count;
}

/* The size of the character at `at`, which is not ASCII; 0 if it is not valid. */
static size_t character_size(const uint8_t *at, size_t left) {
  size_t size = *at < 0xc2 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : *at < 0xf5 ? 4 : 0;
  if (!size || size > left) return 0;
  /* These bounds rule out overlong forms, surrogates and what lies beyond U+10FFFF. */
  int least = *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80;
  int most = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;
  if (at[1] < least || at[1] > most) return 0;
  for (size_t i = 2; i < size; i++)
    if ((at[i] & 0xc0) != 0x80) return 0;
  return size;
}

bool csv_is_utf8(CsvText text) {
  const uint8_t *at = text.data, *end = at + text.size;
  for (;;) {
#ifdef HAS_SSE2
    for (; end - at >= 16; at += 16) {
      int high = _mm_movemask_epi8(_mm_loadu_si128((const __m128i *)at));
      if (!high) continue;
      at += __builtin_ctz(high);
      break;
    }
#endif
    for (uint64_t word; end - at >= 8 && *at < 0x80; at += 8) {
      memcpy(&word, at, 8);
      if (word & ~LOW_BITS) break;
    }
    while (at < end && *at < 0x80) at++;
    if (at == end) return true;
    size_t size = character_size(at, (size_t)(end - at));
    if (!size) return false;
    at += size;
  }
}

size_t csv_tidy(CsvText text, const CsvSyntax *syntax, uint8_t *out) {
  size_t used = 0, kept = 0; /* What lies between `kept` and `used` is padding. */
  bool at_cell_start = true, in_quoted_cell = false, in_quotes = false;
  for (size_t i = 0; i < text.size; i++) {
    uint8_t c = text.data[i];
    if (!in_quotes && syntax->trim && is_padding(syntax, c)) {
      if (!at_cell_start) out[used++] = c;
      continue;
    }
    bool ends_cell = !in_quotes && (c == syntax->delimiter || is_line_end(c));
    if (ends_cell) used = kept;
    if (at_cell_start) in_quoted_cell = c == syntax->quote;
    if (in_quoted_cell && c == syntax->quote) in_quotes = !in_quotes;
    out[used++] = c;
    if (c == syntax->escape) {
      bool acts = i + 1 < text.size && is_escapable(syntax, text.data[i + 1]);
      out[used++] = acts ? text.data[++i] : c;
    }
    at_cell_start = ends_cell;
    kept = used;
  }
  return kept;
}
