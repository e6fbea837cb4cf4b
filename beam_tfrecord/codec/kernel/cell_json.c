#include "cell_json.h"

#include <string.h>

#include "csv_scan.h"

/* A cell takes at most this many bytes, and so many more for each of its own. */
enum { CELL_BYTES = 32, BYTES_A_BYTE = 6 };
enum { MOST_DIGITS = 17 };

static uint8_t *put(uint8_t *out, const void *data, size_t size) {
  memcpy(out, data, size);
  return out + size;
}

static uint8_t *put_text(uint8_t *out, CellText text) {
  return put(out, text.at, (size_t)(text.end - text.at));
}

static uint8_t *put_whole(uint8_t *out, uint64_t magnitude) {
  uint8_t digits[20], *at = digits + sizeof digits;
  do *--at = (uint8_t)('0' + magnitude % 10);
  while (magnitude /= 10);
  while (at < digits + sizeof digits) *out++ = *at++;
  return out;
}

static uint8_t *put_escape(uint8_t *out, uint32_t code) {
  static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
  const char *found = code < 128 ? memchr(special, (int)code, sizeof special - 1) : NULL;
  *out++ = '\\';
  *out++ = found ? (uint8_t)letters[found - special] : 'u';
  for (int shift = 12; !found && shift >= 0; shift -= 4) {
    *out++ = (uint8_t)"0123456789abcdef"[code >> shift & 15];
  }
  return out;
}

static uint8_t *put_base64(uint8_t *out, CellText text) {
  static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  out = put(out, "{\"base64\": \"", 12);
  while (text.at < text.end) {
    int taken = 0;
    uint32_t bits = 0;
    for (; taken < 3 && text.at < text.end; taken++) {
      bits |= (uint32_t)*text.at++ << (16 - 8 * taken);
    }
    for (int i = 0; i < 4; i++) {
      *out++ = i > taken ? '=' : (uint8_t)letters[bits >> (18 - 6 * i) & 63];
    }
  }
  return put(out, "\"}", 2);
}

static uint8_t *put_string(uint8_t *start, CellText text) {
  uint8_t *out = start;
  bool is_checked = false;
  *out++ = '"';
  for (const uint8_t *at = text.at; at < text.end;) {
    uint32_t code = *at++;
    if (code - ' ' < 95 && code != '"' && code != '\\') {
      *out++ = (uint8_t)code;
      continue;
    }
    if (code >= 128) {
      if (!is_checked && !csv_is_utf8((CsvText){text.at, (size_t)(text.end - text.at)})) {
        return put_base64(start, text);
      }
      is_checked = true;
      int more = code >= 0xF0 ? 3 : code >= 0xE0 ? 2 : 1;
      for (code &= 0x3Fu >> more; more; more--) code = code << 6 | (*at++ & 0x3F);
    }
    if (code > 0xFFFF) {
      out = put_escape(out, 0xD7C0 + (code >> 10));
      code = 0xDC00 | (code & 0x3FF);
    }
    out = put_escape(out, code);
  }
  *out++ = '"';
  return out;
}

/* Arrow and Python find the same digits for a float, and differ in where they put the point. */
static uint8_t *put_float(uint8_t *out, CellText cell) {
  CellText text = cell;
  bool negative = cell_take(&text, '-');
  if (!cell_at_digit(&text)) return put_string(out, cell); /* JSON has no nan or inf. */
  uint8_t digits[MOST_DIGITS];
  int count = 0, exponent = 0;
  int64_t point = 0; /* The digits that come before it. */
  for (bool is_past = false;; text.at++) {
    is_past |= cell_take(&text, '.');
    if (!cell_at_digit(&text)) break;
    bool is_leading = !count && *text.at == '0';
    point += !is_past - is_leading;
    if (!is_leading && count < MOST_DIGITS) digits[count++] = *text.at;
  }
  if (cell_take(&text, 'e')) {
    int sign = !cell_take(&text, '+') && cell_take(&text, '-') ? -1 : 1;
    while (cell_at_digit(&text) && exponent < 1000) exponent = exponent * 10 + *text.at++ - '0';
    point += sign * exponent;
  }
  while (count && digits[count - 1] == '0') count--;
  if (negative) *out++ = '-';
  if (!count) return put(out, "0.0", 3);
  if (point > -4 && point <= 16) {
    for (int64_t i = point > 0 ? 0 : point - 1; i < count || i <= point; i++) {
      if (i == point) *out++ = '.';
      *out++ = i >= 0 && i < count ? digits[i] : '0';
    }
    return out;
  }
  *out++ = digits[0];
  if (count > 1) out = put(put(out, ".", 1), digits + 1, (size_t)count - 1);
  int64_t power = point > 0 ? point - 1 : 1 - point;
  out = put(out, point > 0 ? "e+0" : "e-0", power < 10 ? 3 : 2);
  return put_whole(out, (uint64_t)power);
}

int64_t cell_json(const JsonField *fields, int64_t count, CellText after, int64_t rows,
                  uint8_t *out, int64_t out_bytes, uint8_t *ends) {
  uint8_t *const start = out, *const limit = out + out_bytes;
  for (int64_t row = 0; row < rows; row++) {
    for (const JsonField *field = fields; field < fields + count; field++) {
      const CellColumn *column = field->column;
      if (limit - out < field->before.end - field->before.at + CELL_BYTES) return JSON_NO_ROOM;
      out = put_text(out, field->before);
      if (!cell_is_present(column, row)) {
        out = put(out, "null", 4);
      } else if (column->layout > LAYOUT_LARGE_TEXT) {
        uint64_t bits;
        memcpy(&bits, column->data + 8 * (column->first_row + row), 8);
        bool negative = column->layout == LAYOUT_INT64 && bits >> 63;
        if (negative) *out++ = '-';
        out = put_whole(out, negative ? 0 - bits : bits);
      } else {
        CellText text;
        if (!cell_find_text(column, row, &text)) return JSON_BAD_OFFSET;
        int64_t most = (text.end - text.at) * (field->style == JSON_READY ? 1 : BYTES_A_BYTE);
        if (limit - out < most + CELL_BYTES) return JSON_NO_ROOM;
        out = field->style == JSON_TEXT    ? put_string(out, text)
              : field->style == JSON_FLOAT ? put_float(out, text)
                                           : put_text(out, text);
      }
    }
    if (limit - out < after.end - after.at) return JSON_NO_ROOM;
    out = put_text(out, after);
    int64_t size = out - start;
    memcpy(ends + 8 * row, &size, 8);
  }
  return out - start;
}
