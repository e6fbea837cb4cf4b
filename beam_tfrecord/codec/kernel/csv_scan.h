/* Finds and checks the records of CSV text. csv_split.h divides them into cells. */
#ifndef CSV_SCAN_H
#define CSV_SCAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a record is. inputs/csv/twin.py has the same numbers and says what each means. */
enum {
  CSV_PLAIN,
  CSV_QUOTED,
  CSV_DOUBLED,
  CSV_BLANK,
  CSV_COMMENT,
  CSV_HEADER,
  CSV_WRONG_WIDTH,
  CSV_STRAY_QUOTE,
  CSV_OPEN_QUOTE,
};

typedef struct {
  int delimiter, quote, escape; /* A byte, or -1 for none. */
  int trim;
} CsvSyntax;

typedef struct {
  const uint8_t *data;
  size_t size;
} CsvText;

typedef struct {
  CsvSyntax syntax;
  uint32_t width; /* The cells in a row; 0 for any number. */
  CsvText comment, header;
} CsvRules;

typedef struct {
  uint32_t start, line, cells, kind;
} CsvRecord;

/* Describes the whole records at the start of `text`, which is under 4 GiB and, if `final`, ends
 * the file. Returns their number, which is below `capacity`: one more entry gives the start and
 * line of what follows. If that is inside a quote, `open_line` is where it opened, else -1. */
size_t csv_scan(CsvText text, bool final, const CsvRules *rules, CsvRecord *records,
                size_t capacity, int64_t *open_line);

bool csv_is_utf8(CsvText text);

/* Copies well-formed rows into the form that is split: with no padding around cells, and with
 * each escape that stands for itself doubled. `out` has twice the room. Returns the bytes used. */
size_t csv_tidy(CsvText text, const CsvSyntax *syntax, uint8_t *out);

#endif
