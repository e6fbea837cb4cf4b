/* Numbers, from text or from another type of number. */
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cell.h"

#define LONGEST_NUMBER 400 /* Bytes. The largest double has 309 digits. */
#define TWO_TO_63 9223372036854775808.0
#define KEY_OF_FLOAT 0x7ff8000000000000u

/* digits * 10^exponent */
typedef struct {
  char digits[LONGEST_NUMBER + 16];
  int count;
  int exponent;
  bool negative;
} Decimal;

static uint32_t whole_form(bool negative, uint64_t magnitude) {
  uint32_t form = FORM_NUMBER | (cell_is_lossy(magnitude) ? FORM_LOSSY : 0);
  if (negative) return form | (magnitude ? FORM_NEGATIVE : 0);
  return form | (magnitude >> 63 ? FORM_UNSIGNED : 0);
}

uint32_t cell_from_whole(bool negative, uint64_t magnitude, int want, CellValue *value) {
  uint32_t form = whole_form(negative, magnitude);
  if (want == WANT_FLOAT32 || want == WANT_FLOAT64) {
    value->real = negative ? -(double)magnitude : (double)magnitude;
    return form;
  }
  value->bits = negative ? 0 - magnitude : magnitude;
  if (want == WANT_INT64) return form | (form & FORM_UNSIGNED ? FORM_MISFIT : 0);
  if (want == WANT_UINT64) return form | (form & FORM_NEGATIVE ? FORM_MISFIT : 0);
  return form | (want == WANT_KEY ? 0 : FORM_MISFIT);
}

static bool is_int64(double real) {
  return real >= -TWO_TO_63 && real < TWO_TO_63 && (double)(int64_t)real == real;
}

/* The value of a number that is no int64, and FORM_MISFIT if it has none. */
static uint32_t from_fraction(double real, bool finite, int want, CellValue *value) {
  float narrow = (float)real;
  if (want == WANT_KEY) {
    uint32_t bits;
    memcpy(&bits, &narrow, sizeof bits);
    value->bits = is_int64(narrow) ? (uint64_t)(int64_t)narrow : KEY_OF_FLOAT | bits;
    return 0;
  }
  value->real = real;
  if (want == WANT_FLOAT32) return finite && isinf(narrow) ? FORM_MISFIT : 0;
  return want != WANT_FLOAT64 || (finite && isinf(real)) ? FORM_MISFIT : 0;
}

uint32_t cell_from_double(double real, int want, CellValue *value) {
  if (isnan(real)) { /* A value among floats, and missing among whole numbers. */
    value->real = real;
    return want == WANT_FLOAT32 || want == WANT_FLOAT64 ? 0 : FORM_NULL;
  }
  if (is_int64(real)) {
    return FORM_REAL | cell_from_whole(signbit(real) != 0, (uint64_t)fabs(real), want, value);
  }
  return FORM_NUMBER | FORM_REAL | FORM_FRACTION | from_fraction(real, !isinf(real), want, value);
}

static int take_digits(CellText *text, Decimal *number) {
  int before = number->count, count = before;
  CellText rest = *text;
  while (cell_at_digit(&rest)) number->digits[count++] = (char)*rest.at++;
  *text = rest;
  number->count = count;
  return count - before;
}

static char take_mark(CellText *text) {
  return cell_take(text, '.') ? '.' : cell_take(text, ',') ? ',' : 0;
}

static uint32_t mark_form(char mark) { return FORM_REAL | (mark == '.' ? FORM_POINT : FORM_COMMA); }

/* 12, 1.5, 1,5 or 1e-3. */
static uint32_t read_plain(CellText text, bool decimal_comma, Decimal *number) {
  int whole = take_digits(&text, number);
  char mark = take_mark(&text);
  int places = mark ? take_digits(&text, number) : 0;
  if (!number->count || (mark == ',' && !places)) return 0;
  bool zero_first = whole && number->digits[0] == '0';
  uint32_t form = FORM_NUMBER | (zero_first && whole > 1 ? FORM_ZEROS : 0);
  number->exponent = -places;
  if (cell_take_word(&text, "e")) {
    bool down = cell_take(&text, '-'), has_sign = down || cell_take(&text, '+');
    int power = 0, length = 0;
    for (; cell_at_digit(&text); text.at++, length++) {
      if (power < 10000) power = power * 10 + (*text.at - '0');
    }
    if (!length) return 0;
    number->exponent += down ? -power : power;
    bool like_hex = length > 3 || (!mark && !has_sign && whole > 3);
    form |= FORM_REAL | (like_hex ? FORM_CODE : 0) | (mark ? mark_form(mark) : 0);
  } else if (places == 3 && whole >= 1 && whole <= 3 && !zero_first) {
    form |= mark == '.' ? FORM_MAYBE_POINT : FORM_MAYBE_COMMA;
    if (memcmp(number->digits + whole, "000", 3)) form |= FORM_MAYBE_FRACTION;
    if ((mark == ',') != decimal_comma) number->exponent = 0;
  } else if (mark) {
    form |= mark_form(mark);
  }
  return text.at == text.end ? form : 0;
}

/* 1,234,567.5, 1.234,5 or 1 234. */
static uint32_t read_grouped(CellText text, Decimal *number) {
  static const char *const SEPARATORS[] = {
      ".", ",", " ", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x89", "\xe2\x80\x99", NULL};
  int first = take_digits(&text, number);
  if (first < 1 || first > 3 || number->digits[0] == '0') return 0;
  const char *const *separator = SEPARATORS;
  while (*separator && !cell_take_word(&text, *separator)) separator++;
  if (!*separator) return 0;
  bool bytes_only = first < 3 || memcmp(number->digits, "255", 3) <= 0;
  do {
    if (take_digits(&text, number) != 3) return 0;
    bytes_only &= memcmp(number->digits + number->count - 3, "255", 3) <= 0;
  } while (cell_take_word(&text, *separator));
  char group = **separator, mark = take_mark(&text);
  bool like_address = group == '.' && !mark && bytes_only && number->count == first + 9;
  number->exponent = mark ? -take_digits(&text, number) : 0;
  if (text.at != text.end || (mark && !number->exponent)) return 0;
  uint32_t form = FORM_NUMBER | (mark ? mark_form(mark) : 0);
  if (group == '.') return form | (like_address ? FORM_ADDRESS : FORM_GROUP_POINT);
  return form | (group == ',' ? FORM_GROUP_COMMA : FORM_GROUP_OTHER);
}

/* Drops the zeros at both ends, and gives the first digit that is left. */
static const char *trim_zeros(Decimal *number) {
  const char *digits = number->digits;
  for (; number->count && digits[number->count - 1] == '0'; number->count--) number->exponent++;
  for (; number->count && *digits == '0'; number->count--) digits++;
  if (!number->count) number->exponent = 0;
  return digits;
}

static bool to_whole(const Decimal *number, const char *digits, uint64_t *magnitude) {
  if (number->exponent < 0 || number->count + number->exponent > 20) return false;
  uint64_t sum = 0;
  for (int i = 0; i < number->count + number->exponent; i++) {
    unsigned digit = i < number->count ? (unsigned)(digits[i] - '0') : 0;
    if (i == 19 && sum > (UINT64_MAX - digit) / 10) return false;
    sum = sum * 10 + digit;
  }
  *magnitude = sum;
  return true;
}

/* sum * 10^exponent as the nearest double; or, if `narrow`, as any double that rounds to the same
 * float32 as that. False if one multiplication or division cannot tell. */
static inline bool scale_quickly(uint64_t sum, int exponent, bool narrow, double *result) {
  static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  if (abs(exponent) > 22) return false;
  CellValue near;
  near.real = exponent < 0 ? (double)sum / POWERS[-exponent] : (double)sum * POWERS[exponent];
  *result = near.real;
  /* With exact operands this rounded once. Else it is a step or two off, which float32 sees only
   * near the middle of the 29 bits that it drops. */
  return sum >> 53 == 0 || (narrow && (near.bits & 0x1fffffff) - (0x10000000 - 8) > 16);
}

static double to_double(Decimal *number, const char *digits, bool narrow) {
  uint64_t sum = 0;
  double result;
  if (number->count <= 19) {
    for (int i = 0; i < number->count; i++) sum = sum * 10 + (unsigned)(digits[i] - '0');
    if (scale_quickly(sum, number->exponent, narrow, &result)) return result;
  }
  /* With no decimal mark in it, the locale cannot change how this is read. */
  snprintf(number->digits + (digits - number->digits) + number->count, 16, "e%d", number->exponent);
  return strtod(digits, NULL);
}

uint32_t cell_read_common_number(CellText text, const CellCast *cast, CellValue *value) {
  bool negative = text.at < text.end && *text.at == '-';
  const uint8_t *first = text.at += negative;
  uint64_t whole = 0, any_place = 0;
  while (cell_at_digit(&text)) whole = whole * 10 + (unsigned)(*text.at++ - '0');
  ptrdiff_t length = text.at - first, places = text.end - text.at - 1;
  if (length < 1 || length > 18 || (length > 1 && *first == '0')) return 0;
  if (text.at == text.end) return cell_from_whole(negative, whole, cast->want, value);
  if (!cell_take(&text, '.') || cast->decimal_comma || places + (whole ? length : 0) > 19) return 0;
  uint64_t sum = whole;
  for (; cell_at_digit(&text); text.at++) {
    sum = sum * 10 + (unsigned)(*text.at - '0');
    any_place |= (unsigned)(*text.at - '0');
  }
  double size = 0;
  if (text.at != text.end || !scale_quickly(sum, -(int)places, cast->want != WANT_FLOAT64, &size)) {
    return 0;
  }
  uint32_t form = any_place ? from_fraction(negative ? -size : size, true, cast->want, value)
                            : cell_from_whole(negative, whole, cast->want, value);
  if (places == 3 && length <= 3 && whole) {
    form |= FORM_MAYBE_POINT | (negative ? FORM_NEGATIVE : 0);
    return form | FORM_NUMBER | (any_place ? FORM_MAYBE_FRACTION : 0);
  }
  return form | FORM_NUMBER | FORM_REAL | FORM_POINT | (any_place ? FORM_FRACTION : 0);
}

uint32_t cell_read_number(CellText text, const CellCast *cast, CellValue *value) {
  if (text.end - text.at > LONGEST_NUMBER) return 0;
  Decimal number;
  bool plus = cell_take(&text, '+');
  number.negative = !plus && (cell_take(&text, '-') || cell_take_word(&text, "\xe2\x88\x92"));
  number.count = 0;
  uint32_t form = read_plain(text, cast->decimal_comma, &number);
  if (!form) {
    number.count = 0;
    form = read_grouped(text, &number);
  }
  if (!form) {
    if (!cell_is_word(text, "inf") && !cell_is_word(text, "infinity")) return 0;
    return cell_from_double(number.negative ? -INFINITY : INFINITY, cast->want, value);
  }
  bool real = form & FORM_REAL;
  if (plus && !real && number.count >= 8) form |= FORM_CODE; /* A telephone number. */
  /* The form of 1,234 must not depend on which way it is read. */
  uint32_t kept = form & (FORM_MAYBE_POINT | FORM_MAYBE_COMMA) ? FORM_MISFIT : UINT32_MAX;
  if (kept == FORM_MISFIT && number.negative) form |= FORM_NEGATIVE;

  const char *digits = trim_zeros(&number);
  uint64_t magnitude = 0;
  uint64_t most = number.negative ? 1ull << 63 : real ? INT64_MAX : UINT64_MAX;
  if (to_whole(&number, digits, &magnitude) && magnitude <= most) {
    return form | (cell_from_whole(number.negative, magnitude, cast->want, value) & kept);
  }
  double size = to_double(&number, digits, cast->want != WANT_FLOAT64);
  uint32_t found = FORM_FRACTION | (real ? 0 : FORM_CODE);
  found |= from_fraction(number.negative ? -size : size, true, cast->want, value);
  return form | (found & kept);
}
