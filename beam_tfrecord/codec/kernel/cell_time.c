/* Dates and times of day in their usual spellings. */
#include "cell.h"

#define NO_DAY INT64_MIN
#define BILLION 1000000000

typedef struct {
  int value, length;
} Field;

typedef struct {
  int64_t days, seconds, nanos;
} Moment;

/* A run of digits. One of more than nine has the length 10 and no value. */
static inline Field take_field(CellText *text) {
  CellText rest = *text;
  uint32_t value = 0;
  while (cell_at_digit(&rest)) value = value * 10 + (unsigned)(*rest.at++ - '0');
  int64_t length = rest.at - text->at;
  *text = rest;
  return length > 9 ? (Field){0, 10} : (Field){(int)value, (int)length};
}

static bool is_short(Field field) { return field.length == 1 || field.length == 2; }

static inline char take_one_of(CellText *text, const char *characters) {
  while (*characters && !cell_take(text, *characters)) characters++;
  return *characters;
}

/* 1 to 12, or 0. */
static int take_month_name(CellText *text) {
  static const char *const NAMES[12][2] = {
      {"jan", "uary"}, {"feb", "ruary"}, {"mar", "ch"},    {"apr", "il"},
      {"may", ""},     {"jun", "e"},     {"jul", "y"},     {"aug", "ust"},
      {"sep", "tember"}, {"oct", "ober"}, {"nov", "ember"}, {"dec", "ember"}};
  for (int month = 0; month < 12; month++) {
    if (!cell_take_word(text, NAMES[month][0])) continue;
    if (!cell_take_word(text, NAMES[month][1]) && month == 8) cell_take_word(text, "t");
    return month + 1;
  }
  return 0;
}

/* Days since 1970, or NO_DAY if the calendar has no such day. */
static int64_t to_days(Field written_year, int month, Field day) {
  static const int BEFORE[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
  int year = written_year.value;
  if (written_year.length == 2) year += year < 69 ? 2000 : 1900;
  else if (written_year.length != 4) return NO_DAY;
  if (year < 1 || month < 1 || month > 12 || !is_short(day) || day.value < 1) return NO_DAY;
  int leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
  if (day.value > BEFORE[month] - BEFORE[month - 1] + (leap && month == 2)) return NO_DAY;
  int past = year - 1;
  int in_year = BEFORE[month - 1] + (leap && month > 2) + day.value - 1;
  return past * 365 + past / 4 - past / 100 + past / 400 + in_year - 719162;
}

/* Three numbers, of which the year may be the first or the last. */
static uint32_t order_date(Field a, Field b, Field c, char separator, int order, int64_t *days) {
  if (!is_short(b)) return 0;
  bool padded = a.length > 1 && b.length > 1 && c.length > 1;
  if (separator == '.' && !padded && c.length != 4) return 0; /* A version, such as 1.2.10. */
  if (a.length == 4) return (*days = to_days(a, b.value, c)) == NO_DAY ? 0 : FORM_DATE;
  if (!is_short(a)) return 0;
  int64_t by_order[ORDERS] = {to_days(c, b.value, a), to_days(c, a.value, b),
                              padded ? to_days(a, b.value, c) : NO_DAY};
  uint32_t form = FORM_DATE;
  *days = NO_DAY;
  for (int each = 0; each < ORDERS; each++) {
    if (by_order[each] == NO_DAY) form |= (uint32_t)FORM_NOT_DMY << each;
    else if (*days == NO_DAY) *days = by_order[each];
    else if (*days != by_order[each]) form |= FORM_ORDERED;
  }
  if (by_order[order] != NO_DAY) *days = by_order[order];
  return *days == NO_DAY ? 0 : form;
}

static uint32_t take_date(CellText *text, int order, int64_t *days) {
  Field first = take_field(text);
  if (!first.length) { /* Jan 31, 2024 */
    int month = take_month_name(text);
    cell_take(text, '.');
    if (!month || !cell_take(text, ' ')) return 0;
    Field day = take_field(text);
    cell_take(text, ',');
    if (!cell_take(text, ' ')) return 0;
    Field year = take_field(text);
    return year.length != 4 || (*days = to_days(year, month, day)) == NO_DAY ? 0 : FORM_DATE;
  }
  char separator = take_one_of(text, "-/. ");
  if (!separator) return 0;
  Field second = take_field(text);
  int month = second.length ? 0 : take_month_name(text);
  if (!cell_take(text, separator)) return 0;
  Field third = take_field(text);
  if (month) return (*days = to_days(third, month, first)) == NO_DAY ? 0 : FORM_DATE;
  return separator == ' ' ? 0 : order_date(first, second, third, separator, order, days);
}

/* Gives FORM_CLOCK, with FORM_CODE for a bare 12:30, which may as well be a score. */
static uint32_t take_clock(CellText *text, Moment *moment) {
  Field hour = take_field(text), second = {0, 2};
  if (!is_short(hour) || !cell_take(text, ':')) return 0;
  Field minute = take_field(text);
  bool has_seconds = cell_take(text, ':');
  if (has_seconds) second = take_field(text);
  if (minute.length != 2 || second.length != 2 || minute.value > 59 || second.value > 59) return 0;
  if (has_seconds && take_one_of(text, ".,")) {
    Field fraction = take_field(text);
    if (fraction.length < 1 || fraction.length > 9) return 0;
    moment->nanos = fraction.value;
    for (; fraction.length < 9; fraction.length++) moment->nanos *= 10;
  }
  CellText rest = *text;
  cell_take(&rest, ' ');
  bool after_noon = cell_take_word(&rest, "pm"), halved = after_noon || cell_take_word(&rest, "am");
  if (halved ? hour.value < 1 || hour.value > 12 : hour.value > 23) return 0;
  if (halved) {
    hour.value = hour.value % 12 + (after_noon ? 12 : 0);
    *text = rest;
  }
  moment->seconds = hour.value * 3600 + minute.value * 60 + second.value;
  uint32_t form = FORM_CLOCK | (moment->nanos % 1000 ? FORM_NANOS : 0);
  return has_seconds || halved ? form : form | FORM_CODE;
}

static bool take_zone(CellText *text, Moment *moment) {
  cell_take(text, ' ');
  if (cell_take_word(text, "z") || cell_take_word(text, "utc") || cell_take_word(text, "gmt")) {
    return true;
  }
  char sign = take_one_of(text, "+-");
  Field hours = take_field(text), minutes = {0, 2};
  if (hours.length == 4) {
    minutes.value = hours.value % 100;
    hours = (Field){hours.value / 100, 2};
  } else if (cell_take(text, ':')) {
    minutes = take_field(text);
  }
  if (hours.length != 2 || minutes.length != 2) return false;
  if (hours.value > 23 || minutes.value > 59) return false;
  moment->seconds += (sign == '+' ? -1 : 1) * (hours.value * 3600 + minutes.value * 60);
  return sign != 0;
}

static uint32_t read_moment(CellText text, int order, Moment *moment) {
  CellText whole = text;
  uint32_t form = take_date(&text, order, &moment->days);
  if (!form) {
    moment->days = 0;
    form = take_clock(&whole, moment);
    return form && whole.at == whole.end ? (form & ~(uint32_t)FORM_CLOCK) | FORM_TIME : 0;
  }
  if (text.at == text.end) return form;
  if (!cell_take_word(&text, "t")) {
    cell_take(&text, ',');
    if (!cell_take(&text, ' ')) return 0;
    while (cell_take(&text, ' ')) continue;
  }
  uint32_t clock = take_clock(&text, moment);
  if (!clock) return 0;
  form |= clock & ~(uint32_t)FORM_CODE;
  if (text.at == text.end) return form;
  return take_zone(&text, moment) && text.at == text.end ? form | FORM_ZONED : 0;
}

uint32_t cell_read_time(CellText text, const CellCast *cast, CellValue *value) {
  Moment moment = {0, 0, 0};
  uint32_t form = read_moment(text, cast->order, &moment);
  if (!form) return 0;
  int64_t seconds = moment.days * 86400 + moment.seconds;
  if (cast->want == WANT_MICROS || cast->want == WANT_KEY) {
    value->bits = (uint64_t)(seconds * 1000000 + moment.nanos / 1000);
    return form;
  }
  value->bits = (uint64_t)seconds * BILLION + (uint64_t)moment.nanos;
  bool fits = seconds >= INT64_MIN / BILLION && seconds < INT64_MAX / BILLION;
  return cast->want == WANT_NANOS && fits ? form : form | FORM_MISFIT;
}
