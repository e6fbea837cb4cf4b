/* The strict casts: what a cell looks like (its form), its value, and its hash.
 * table/cells/cell_twin.py is the same in Python, and table/cells/forms.py explains each form. */
#ifndef CELL_H
#define CELL_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
  FORM_NULL = 1 << 0,
  FORM_MISFIT = 1 << 1,
  FORM_NA = 1 << 2,
  FORM_TEXT = 1 << 3,
  FORM_BOOL = 1 << 4,
  FORM_YES_NO = 1 << 5,
  FORM_NUMBER = 1 << 6,
  FORM_NEGATIVE = 1 << 7,
  FORM_UNSIGNED = 1 << 8,
  FORM_ZEROS = 1 << 9,
  FORM_CODE = 1 << 10,
  FORM_REAL = 1 << 11,
  FORM_FRACTION = 1 << 12,
  FORM_LOSSY = 1 << 13,
  FORM_POINT = 1 << 14,
  FORM_COMMA = 1 << 15,
  FORM_MAYBE_POINT = 1 << 16,
  FORM_MAYBE_COMMA = 1 << 17,
  FORM_MAYBE_FRACTION = 1 << 18,
  FORM_GROUP_POINT = 1 << 19,
  FORM_GROUP_COMMA = 1 << 20,
  FORM_GROUP_OTHER = 1 << 21,
  FORM_DATE = 1 << 22,
  FORM_CLOCK = 1 << 23,
  FORM_TIME = 1 << 24,
  FORM_ZONED = 1 << 25,
  FORM_NANOS = 1 << 26,
  FORM_ORDERED = 1 << 27,
  FORM_NOT_DMY = 1 << 28, /* Then NOT_MDY and NOT_YMD. */
};
#define FORM_ADDRESS 0x80000000u

enum { LAYOUT_TEXT, LAYOUT_LARGE_TEXT, LAYOUT_INT64, LAYOUT_UINT64, LAYOUT_DOUBLE, LAYOUTS };

/* WANT_KEY is the canonical value that the split hash takes. */
enum { WANT_INT64, WANT_UINT64, WANT_FLOAT32, WANT_FLOAT64, WANT_MICROS, WANT_NANOS, WANT_KEY };

enum { ORDER_DMY, ORDER_MDY, ORDER_YMD, ORDERS };

typedef struct {
  int want;
  int decimal_comma;
  int order;
  uint32_t refused; /* Forms that are misfits. */
} CellCast;

typedef union {
  uint64_t bits;
  double real; /* For both float wants. */
} CellValue;

typedef struct {
  int layout;
  const uint8_t *validity; /* NULL if no cell is null. */
  const uint8_t *offsets;
  const uint8_t *data;
  int64_t data_bytes;
  int64_t first_row;
} CellColumn;

/* What is left of a cell's text. */
typedef struct {
  const uint8_t *at, *end;
} CellText;

static inline bool cell_is_present(const CellColumn *column, int64_t row) {
  row += column->first_row;
  return !column->validity || (column->validity[row >> 3] >> (row & 7) & 1);
}

static inline bool cell_find_text(const CellColumn *column, int64_t row, CellText *text) {
  int64_t bounds[2];
  row += column->first_row;
  if (column->layout == LAYOUT_TEXT) {
    int32_t narrow[2];
    memcpy(narrow, column->offsets + 4 * row, sizeof narrow);
    bounds[0] = narrow[0];
    bounds[1] = narrow[1];
  } else {
    memcpy(bounds, column->offsets + 8 * row, sizeof bounds);
  }
  if (bounds[0] < 0 || bounds[0] > bounds[1] || bounds[1] > column->data_bytes) return false;
  *text = (CellText){column->data + bounds[0], column->data + bounds[1]};
  return true;
}

static inline bool cell_take(CellText *text, char character) {
  if (text->at == text->end || *text->at != (uint8_t)character) return false;
  text->at++;
  return true;
}

static inline bool cell_at_digit(const CellText *text) {
  return text->at < text->end && (uint8_t)(*text->at - '0') < 10;
}

/* Takes `word`, which is in lower case, in any case. */
static inline bool cell_take_word(CellText *text, const char *word) {
  const uint8_t *at = text->at;
  for (; *word; word++, at++) {
    if (at == text->end || ((uint8_t)(*at - 'A') < 26 ? *at + 32 : *at) != (uint8_t)*word) {
      return false;
    }
  }
  text->at = at;
  return true;
}

static inline bool cell_is_word(CellText text, const char *word) {
  return cell_take_word(&text, word) && text.at == text.end;
}

/* Whether float32 would change this whole number. */
static inline bool cell_is_lossy(uint64_t magnitude) {
  return (magnitude >> 24) > (magnitude & (0 - magnitude)) - 1;
}

/* Each gives the cell's form and sets `value`. The last two give 0 for text of another kind. */
uint32_t cell_from_whole(bool negative, uint64_t magnitude, int want, CellValue *value);
uint32_t cell_from_double(double real, int want, CellValue *value);
uint32_t cell_read_number(CellText text, const CellCast *cast, CellValue *value);
uint32_t cell_read_time(CellText text, const CellCast *cast, CellValue *value);

/* The same as cell_read_number in one pass, or 0: only for the likes of -12 and 12.5. */
uint32_t cell_read_common_number(CellText text, const CellCast *cast, CellValue *value);

/* Casts a column. Writes a value and a validity bit a row, and its form if `forms` is not NULL.
 * Gives the union of the forms, or -1 if an offset lies outside the data. */
int64_t cell_scan(const CellColumn *column, int64_t rows, const CellCast *cast, uint8_t *values,
                  uint8_t *validity, uint8_t *forms);

/* Adds the hash of each cell that is not missing to its row's sum. Gives 0, or -1 as above. */
int64_t cell_hash(const CellColumn *column, int64_t rows, bool canonical, uint64_t salt,
                  uint8_t *sums);

#endif
