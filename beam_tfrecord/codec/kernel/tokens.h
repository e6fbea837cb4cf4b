/* A table of distinct tokens, numbered as they came, each with a count. */
#ifndef TOKENS_H
#define TOKENS_H

#include "cell.h"

/* A token of up to 8 bytes is its own `word`, so most look-ups touch nothing but the slot. */
typedef struct {
  uint64_t word;   /* Of a longer token, its hash. */
  uint32_t length; /* Plus one, and at most 10; 0 in a free slot. */
  uint32_t number;
} TokenSlot;

typedef struct {
  TokenSlot *slots;
  int slot_bits;
  int64_t size, room; /* Tokens. */
  int64_t *offsets;   /* size + 1 of them, into `data`. */
  int64_t *counts;
  uint8_t *data;
  int64_t data_room_bytes;
} TokenTable;

typedef enum { TOKENS_OK, TOKENS_BAD_OFFSET, TOKENS_NO_MEMORY } TokenStatus;

/* How much each cell counts: 1 if `values` is NULL, else its byte or its int64 there. */
typedef struct {
  const uint8_t *values;
  int width_bytes;
} TokenWeights;

/* A table starts as zeros. */
void tokens_free(TokenTable *table);

/* Adds the cells of a column of text, but for nulls. Writes each one's number as an int32, or 0
 * for a null, unless `numbers` is NULL. */
TokenStatus tokens_count(TokenTable *table, const CellColumn *column, int64_t rows,
                         TokenWeights weights, uint8_t *numbers);

/* Writes an int64 a cell: its token's number, or -1 if it is null or unknown. Only reads the
 * table, so threads may share it. */
TokenStatus tokens_find(const TokenTable *table, const CellColumn *column, int64_t rows,
                        uint8_t *out);

/* FarmHash's Fingerprint64, which TensorFlow hashes strings with. */
uint64_t fingerprint64(CellText text);

#endif
