/* Divides rows that the scanner found sound, and that are tidy, into columns of text. */
#ifndef CSV_SPLIT_H
#define CSV_SPLIT_H

#include "arrow_export.h"
#include "csv_scan.h"

/* The cells that are null, beside the empty one. */
typedef struct {
  const CsvText *words;
  size_t count;
} CsvNulls;

typedef enum { SPLIT_OK, SPLIT_MISFIT, SPLIT_NO_MEMORY } SplitStatus;

/* Opens and fills a column for each of the `count` `places`, which are below the rules' width.
 * `text` is under 2 GiB, and not empty. A misfit is another number of rows or of cells. */
SplitStatus csv_split(CsvText text, int64_t rows, const CsvRules *rules, const CsvNulls *nulls,
                      const uint32_t *places, size_t count, FlatColumn *columns);

#endif
