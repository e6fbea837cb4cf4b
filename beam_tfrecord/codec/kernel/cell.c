/* Casts and hashes whole columns. */
#include "cell.h"

#include <math.h>
#include <string.h>

#define GOLDEN 0x9e3779b97f4a7c15u
#define EACH_BYTE 0x0101010101010101u

static inline uint64_t load_little(const uint8_t *at) {
  return (uint64_t)at[0] | (uint64_t)at[1] << 8 | (uint64_t)at[2] << 16 | (uint64_t)at[3] << 24 |
         (uint64_t)at[4] << 32 | (uint64_t)at[5] << 40 | (uint64_t)at[6] << 48 |
         (uint64_t)at[7] << 56;
}

static uint32_t read_word(CellText text, int want, CellValue *value) {
  static const char *const MISSING[] = {"na",   "n/a",  "null", "nan",      "none", "?",
                                        "\\n",  "#n/a", "#na",  "#n/a n/a", "<na>", "(null)",
                                        "-nan", "+nan", "nat",  "nil",      NULL};
  static const char *const TRUTHS[] = {"false", "true", "no", "yes"};
  if (text.end - text.at > 8) return FORM_TEXT | FORM_MISFIT;
  for (const char *const *word = MISSING; *word; word++) {
    if (cell_is_word(text, *word)) return FORM_NA;
  }
  for (unsigned i = 0; i < 4; i++) {
    if (!cell_is_word(text, TRUTHS[i])) continue;
    uint32_t misfit = cell_from_whole(false, i & 1, want, value) & FORM_MISFIT;
    return (i < 2 ? FORM_BOOL : FORM_YES_NO) | misfit;
  }
  return FORM_TEXT | FORM_MISFIT;
}

static uint32_t read_text(CellText text, const CellCast *cast, CellValue *value) {
  bool time_first = cast->want == WANT_MICROS || cast->want == WANT_NANOS; /* Only for speed. */
  uint32_t form = time_first ? 0 : cell_read_common_number(text, cast, value);
  if (form) return form;
  while (text.at < text.end && (*text.at == ' ' || *text.at == '\t')) text.at++;
  while (text.at < text.end && (text.end[-1] == ' ' || text.end[-1] == '\t')) text.end--;
  if (text.at == text.end) return FORM_NA;
  if (time_first) form = cell_read_time(text, cast, value);
  if (!form) form = cell_read_number(text, cast, value);
  if (!form && !time_first) form = cell_read_time(text, cast, value);
  return form ? form : read_word(text, cast->want, value);
}

static uint32_t read_typed(const CellColumn *column, int64_t row, int want, CellValue *value) {
  CellValue source;
  memcpy(&source, column->data + 8 * (column->first_row + row), sizeof source);
  if (column->layout == LAYOUT_DOUBLE) return cell_from_double(source.real, want, value);
  bool negative = column->layout == LAYOUT_INT64 && source.bits >> 63;
  return cell_from_whole(negative, negative ? 0 - source.bits : source.bits, want, value);
}

/* The commonest cell, up to eight digits or none, with no branch that depends on its length. */
static inline bool read_short_digits(const CellColumn *column, CellText text, uint64_t *number) {
  uint64_t length = (uint64_t)(text.end - text.at);
  if (length > 8 || column->data + column->data_bytes - text.at < 8) return false;
  uint64_t word = load_little(text.at) ^ '0' * EACH_BYTE;
  bool zero_first = ((word & 0xff) == 0) & (length > 1);
  word = word << (32 - 4 * length) << (32 - 4 * length);
  bool other = ((word | (word + 0x76 * EACH_BYTE)) & 0x80 * EACH_BYTE) != 0;
  word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ffu;
  word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffffu;
  *number = (word * 10000 + (word >> 32)) & 0xffffffffu;
  return !(zero_first | other);
}

/* Casts the rows of a column of text eight at a time, while all eight are short digits or null.
 * Gives the first row that it left. */
static int64_t scan_short_digits(const CellColumn *shared, int64_t row, int64_t rows, int want,
                                 uint8_t *values, uint8_t *validity, uint32_t *seen) {
  const CellColumn column = *shared; /* A copy, which the writes below cannot alias. */
  for (; row + 8 <= rows; row += 8) {
    unsigned valid = 0;
    uint64_t any_bits = 0;
    for (int i = 0; i < 8; i++) {
      CellText text;
      uint64_t number;
      bool present = cell_is_present(&column, row + i);
      if (!cell_find_text(&column, row + i, &text) || !read_short_digits(&column, text, &number) ||
          present != (text.at != text.end)) {
        return row;
      }
      const CellValue value =
          want == WANT_FLOAT64 ? (CellValue){.real = (double)(int64_t)number} : (CellValue){number};
      memcpy(values + 8 * (row + i), &value, 8);
      valid |= (unsigned)present << i;
      any_bits |= number;
    }
    if (any_bits >> 24 && !(*seen & FORM_LOSSY)) return row;
    validity[row >> 3] = (uint8_t)valid;
    *seen |= (valid ? FORM_NUMBER : 0) | (valid == 0xff ? 0 : FORM_NULL);
  }
  return row;
}

/* The same for doubles to float32, once a fraction has been seen: small ones then tell nothing new
 * but their sign. */
static int64_t scan_small_doubles(const CellColumn *column, int64_t row, int64_t rows,
                                  uint8_t *values, uint8_t *validity, uint32_t *seen) {
  for (; *seen & FORM_FRACTION && row + 8 <= rows; row += 8) {
    double wide[8];
    float narrow[8];
    unsigned valid = 0;
    bool small = true, negative_whole = false;
    memcpy(wide, column->data + 8 * (column->first_row + row), sizeof wide);
    for (int i = 0; i < 8; i++) {
      bool present = cell_is_present(column, row + i);
      wide[i] = present ? wide[i] : 0;
      small &= fabs(wide[i]) <= 1 << 24;
      narrow[i] = (float)wide[i];
      valid |= (unsigned)present << i;
    }
    if (!small) return row;
    for (int i = 0; i < 8; i++) negative_whole |= (wide[i] < 0) & ((int32_t)wide[i] == wide[i]);
    memcpy(values + 4 * row, narrow, sizeof narrow);
    validity[row >> 3] = (uint8_t)valid;
    *seen |= (negative_whole ? FORM_NEGATIVE : 0) | (valid == 0xff ? 0 : FORM_NULL);
  }
  return row;
}

/* The same for integers to doubles, while they are too small for float32 to change. */
static int64_t scan_small_integers(const CellColumn *shared, int64_t row, int64_t rows,
                                   uint8_t *values, uint8_t *validity, uint32_t *seen) {
  const CellColumn column = *shared;
  const uint64_t least_large = (uint64_t)1 << (*seen & FORM_LOSSY ? 53 : 24);
  for (; row + 8 <= rows; row += 8) {
    int64_t whole[8];
    double real[8];
    unsigned valid = 0;
    uint64_t any_bits = 0;
    memcpy(whole, column.data + 8 * (column.first_row + row), sizeof whole);
    for (int i = 0; i < 8; i++) {
      const bool present = cell_is_present(&column, row + i);
      whole[i] &= -(int64_t)present;
      any_bits |= (uint64_t)whole[i];
      real[i] = (double)whole[i];
      valid |= (unsigned)present << i;
    }
    if (any_bits >= least_large) return row;
    memcpy(values + 8 * row, real, sizeof real);
    validity[row >> 3] = (uint8_t)valid;
    *seen |= (valid ? FORM_NUMBER : 0) | (valid == 0xff ? 0 : FORM_NULL);
  }
  return row;
}

int64_t cell_scan(const CellColumn *column, int64_t rows, const CellCast *cast, uint8_t *values,
                  uint8_t *validity, uint8_t *forms) {
  bool is_text = column->layout <= LAYOUT_LARGE_TEXT;
  bool quick = !forms && !(cast->refused & (FORM_NUMBER | FORM_LOSSY | FORM_NEGATIVE));
  bool digits = quick && is_text && (cast->want <= WANT_UINT64 || cast->want == WANT_FLOAT64);
  bool doubles = quick && column->layout == LAYOUT_DOUBLE && cast->want == WANT_FLOAT32;
  bool integers = quick && column->layout == LAYOUT_INT64 && cast->want == WANT_FLOAT64;
  uint32_t seen = 0;
  for (int64_t row = 0; row < rows; row++) {
    if (row % 8 == 0) {
      if (digits) row = scan_short_digits(column, row, rows, cast->want, values, validity, &seen);
      if (integers) row = scan_small_integers(column, row, rows, values, validity, &seen);
      if (doubles) row = scan_small_doubles(column, row, rows, values, validity, &seen);
      if (row == rows) break;
      validity[row >> 3] = 0;
    }
    CellValue value = {0};
    uint32_t form = FORM_NULL;
    if (cell_is_present(column, row)) {
      CellText text = {NULL, NULL};
      if (is_text && !cell_find_text(column, row, &text)) return -1;
      form = is_text ? read_text(text, cast, &value) : read_typed(column, row, cast->want, &value);
    }
    if (form & cast->refused) form |= FORM_MISFIT;
    if (form & (FORM_NULL | FORM_NA | FORM_MISFIT)) value.bits = 0;
    else validity[row >> 3] |= (uint8_t)(1 << (row & 7));
    if (cast->want == WANT_FLOAT32) {
      float narrow = (float)value.real;
      memcpy(values + 4 * row, &narrow, 4);
    } else {
      memcpy(values + 8 * row, &value, 8);
    }
    if (forms) memcpy(forms + 4 * row, &form, 4);
    seen |= form;
  }
  return seen;
}

static inline uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
  x = (x ^ x >> 27) * 0x94d049bb133111ebu;
  return x ^ x >> 31;
}

static inline uint64_t hash_text(CellText text) {
  uint64_t hash = GOLDEN * (uint64_t)(text.end - text.at + 1);
  for (; text.end - text.at >= 8; text.at += 8) hash = mix(hash ^ load_little(text.at));
  if (text.at == text.end) return hash;
  uint64_t word = 0;
  while (text.end > text.at) word = word << 8 | *--text.end;
  return mix(hash ^ word);
}

/* The high bit of each byte of `word`, all ASCII, that lies from `least` to `most`. */
static inline uint64_t bytes_between(uint64_t word, unsigned least, unsigned most) {
  uint64_t from_least = word + (0x80 - least) * EACH_BYTE;
  return from_least & ~(word + (0x7f - most) * EACH_BYTE) & 0x80 * EACH_BYTE;
}

/* A quick test for ids such as 68fd1e64: no number, time or marker starts with eight letters and
 * digits that hold both a digit and a letter other than e. */
static inline bool starts_like_id(CellText text) {
  if (text.end - text.at < 8) return false;
  uint64_t word = load_little(text.at), folded = word | 0x20 * EACH_BYTE;
  uint64_t digits = bytes_between(word, '0', '9'), letters = bytes_between(folded, 'a', 'z');
  return !(word & 0x80 * EACH_BYTE) & ((digits | letters) == 0x80 * EACH_BYTE) & (digits != 0) &
         (letters != bytes_between(folded, 'e', 'e'));
}

/* Sets the canonical value of a cell of text, unless it is missing. */
static inline bool text_key(const CellColumn *column, CellText text, uint64_t *key) {
  static const CellCast CAST = {WANT_KEY, false, ORDER_DMY, 0};
  if (!starts_like_id(text)) {
    if (read_short_digits(column, text, key)) return text.at != text.end;
    CellValue value = {0};
    uint32_t form = read_text(text, &CAST, &value);
    *key = value.bits;
    if (!(form & (FORM_TEXT | FORM_CODE | FORM_ORDERED))) return !(form & FORM_NA);
  }
  *key = hash_text(text);
  return true;
}

int64_t cell_hash(const CellColumn *shared, int64_t rows, bool canonical, uint64_t salt,
                  uint8_t *sums) {
  const CellColumn column = *shared;
  for (int64_t row = 0; row < rows; row++) {
    if (!cell_is_present(&column, row)) continue;
    CellValue key;
    if (column.layout <= LAYOUT_LARGE_TEXT) {
      CellText text;
      if (!cell_find_text(&column, row, &text)) return -1;
      if (!canonical) key.bits = hash_text(text);
      else if (!text_key(&column, text, &key.bits)) continue;
    } else {
      memcpy(&key, column.data + 8 * (column.first_row + row), sizeof key);
      if (column.layout == LAYOUT_DOUBLE) {
        if (isnan(key.real)) continue;
        if (canonical || key.real == 0) cell_from_double(key.real, WANT_KEY, &key);
      }
    }
    uint64_t sum;
    memcpy(&sum, sums + 8 * row, 8);
    sum += mix(key.bits + salt);
    memcpy(sums + 8 * row, &sum, 8);
  }
  return 0;
}
