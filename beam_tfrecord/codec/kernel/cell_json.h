/* Rows of cells as JSON, byte for byte as Python's json.dumps writes them.
 * table/cells/json_twin.py is the same in Python. */
#ifndef CELL_JSON_H
#define CELL_JSON_H

#include "cell.h"

/* What the cells of a column of text hold. */
enum { JSON_TEXT, JSON_READY, JSON_FLOAT, JSON_STYLES };

enum { JSON_BAD_OFFSET = -1, JSON_NO_ROOM = -2 };

typedef struct {
  const CellColumn *column;
  int style;
  CellText before;
} JsonField;

/* Writes each row as its fields and then `after`, and its end into `ends`, which are 64 bits wide.
 * Gives the size of all rows, or one of the errors above. */
int64_t cell_json(const JsonField *fields, int64_t count, CellText after, int64_t rows,
                  uint8_t *out, int64_t out_bytes, uint8_t *ends);

#endif
