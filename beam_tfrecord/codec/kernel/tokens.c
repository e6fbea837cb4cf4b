/* Open addressing. Cells are taken a block at a time, so that their slots load side by side. */
#include "tokens.h"

#include <stdlib.h>

#include "wire.h"

enum { BLOCK_CELLS = 64, LEAST_SLOT_BITS = 9, MOST_SLOT_BITS = 31, LONG_TOKEN = 10 };

/* The cells of a block that are to be looked up. */
typedef struct {
  uint64_t words[BLOCK_CELLS];
  uint32_t lengths[BLOCK_CELLS], rows[BLOCK_CELLS]; /* Rows count from the block's first. */
} Keys;

static inline uint64_t stir(uint64_t x) { return (x ^ x >> 29) * 0x9e3779b97f4a7c15u; }

static inline size_t home_of(uint64_t word, uint32_t length, int slot_bits) {
  return (size_t)(stir(word + length) >> (64 - slot_bits));
}

static uint64_t any_word(CellText text) {
  const size_t bytes = (size_t)(text.end - text.at);
  uint64_t word = 0;
  if (bytes <= 8) {
    memcpy(&word, text.at, bytes);
    return word;
  }
  for (const uint8_t *at = text.at; text.end - at > 8; at += 8) word = stir(word ^ load64(at));
  return stir(stir(word + bytes) ^ load64(text.end - 8));
}

/* Of a cell that `read_block` has checked. */
static inline CellText text_at(const CellColumn *column, int64_t row) {
  CellText text = {NULL, NULL};
  cell_find_text(column, row, &text);
  return text;
}

static bool is_token(const TokenTable *table, uint32_t number, CellText text) {
  const int64_t start = table->offsets[number], bytes = table->offsets[number + 1] - start;
  return bytes == text.end - text.at && !memcmp(table->data + start, text.at, (size_t)bytes);
}

/* The slot of a key, or the free one where it belongs. `row` is that of its cell. */
static inline TokenSlot *slot_of(const TokenTable *table, uint64_t word, uint32_t length,
                                 const CellColumn *column, int64_t row) {
  const size_t mask = ((size_t)1 << table->slot_bits) - 1;
  for (size_t place = home_of(word, length, table->slot_bits);; place = (place + 1) & mask) {
    TokenSlot *slot = &table->slots[place];
    const bool is_alike = (slot->word == word) & (slot->length == length);
    if (RARELY(length == LONG_TOKEN) && is_alike) {
      if (is_token(table, slot->number, text_at(column, row))) return slot;
    } else if (is_alike | !slot->length) {
      return slot;
    }
  }
}

static inline int64_t weight_at(TokenWeights weights, int64_t row) {
  if (!weights.values) return 1;
  return weights.width_bytes == 1 ? weights.values[row] : (int64_t)load64(weights.values + 8 * row);
}

/* Takes the cells that are not null among the next block. Gives their number, or -1. */
static inline int read_block(const TokenTable *table, const CellColumn *column, int64_t first,
                             int64_t rows, Keys *keys) {
  const uint8_t *data_end = column->data + column->data_bytes;
  const uint32_t cells = rows - first < BLOCK_CELLS ? (uint32_t)(rows - first) : BLOCK_CELLS;
  int found = 0;
  for (uint32_t i = 0; i < cells; i++) {
    CellText text;
    if (!cell_find_text(column, first + i, &text)) return -1;
    const size_t bytes = (size_t)(text.end - text.at);
    const uint64_t word = RARELY(bytes > 8 || data_end - text.at < 8)
                              ? any_word(text)
                              : load64(text.at) & (((uint64_t)1 << 4 * bytes << 4 * bytes) - 1);
    const uint32_t length = bytes > 8 ? LONG_TOKEN : (uint32_t)bytes + 1;
    prefetch((const uint8_t *)&table->slots[home_of(word, length, table->slot_bits)], 0);
    keys->words[found] = word, keys->lengths[found] = length, keys->rows[found] = i;
    found += cell_is_present(column, first + i);
  }
  return found;
}

static bool grow_slots(TokenTable *table) {
  const int bits = table->slots ? table->slot_bits + 1 : LEAST_SLOT_BITS;
  if (bits > MOST_SLOT_BITS || bits > (int)sizeof(size_t) * 8 - 6) return false;
  const size_t mask = ((size_t)1 << bits) - 1;
  TokenSlot *slots = calloc(mask + 1, sizeof *slots);
  if (!slots) return false;
  for (size_t old = 0; table->slots && old <= mask / 2; old++) {
    const TokenSlot slot = table->slots[old];
    if (!slot.length) continue;
    size_t place = home_of(slot.word, slot.length, bits);
    while (slots[place].length) place = (place + 1) & mask;
    slots[place] = slot;
  }
  free(table->slots);
  table->slots = slots;
  table->slot_bits = bits;
  return true;
}

/* Makes room for a block of new tokens, but for their bytes. */
static bool reserve(TokenTable *table) {
  if (table->size + BLOCK_CELLS <= table->room) return true;
  if (!grow_slots(table)) return false;
  /* A small table is kept sparse, since a second probe costs more than its memory. */
  const size_t room = ((size_t)1 << table->slot_bits) / 8 * (table->slot_bits < 17 ? 2 : 5);
  int64_t *offsets = realloc(table->offsets, (room + 1) * sizeof *offsets);
  if (!offsets) return false;
  table->offsets = offsets;
  offsets[0] = 0;
  int64_t *counts = realloc(table->counts, room * sizeof *counts);
  if (!counts) return false;
  table->counts = counts;
  table->room = (int64_t)room;
  return true;
}

static bool add(TokenTable *table, TokenSlot *slot, uint64_t word, uint32_t length, CellText text) {
  const int64_t start = table->offsets[table->size], end = start + (text.end - text.at);
  if (RARELY(end + 8 > table->data_room_bytes)) {
    uint8_t *data = realloc(table->data, (size_t)(2 * end + 1024));
    if (!data) return false;
    table->data = data;
    table->data_room_bytes = 2 * end + 1024;
  }
  if (length == LONG_TOKEN) {
    memcpy(table->data + start, text.at, (size_t)(end - start));
  } else {
    store64(table->data + start, word);
  }
  *slot = (TokenSlot){word, length, (uint32_t)table->size};
  table->counts[table->size] = 0;
  table->offsets[++table->size] = end;
  return true;
}

void tokens_free(TokenTable *table) {
  free(table->slots);
  free(table->offsets);
  free(table->counts);
  free(table->data);
}

TokenStatus tokens_count(TokenTable *table, const CellColumn *shared, int64_t rows,
                         TokenWeights weights, uint8_t *numbers) {
  const CellColumn column = *shared;
  Keys keys;
  uint32_t own[BLOCK_CELLS];
  if (numbers && column.validity) memset(numbers, 0, 4 * (size_t)rows);
  for (int64_t first = 0; first < rows; first += BLOCK_CELLS) {
    if (!reserve(table)) return TOKENS_NO_MEMORY;
    const int found = read_block(table, &column, first, rows, &keys);
    if (found < 0) return TOKENS_BAD_OFFSET;
    for (int i = 0; i < found; i++) {
      const int64_t row = first + keys.rows[i];
      TokenSlot *slot = slot_of(table, keys.words[i], keys.lengths[i], &column, row);
      if (!slot->length && !add(table, slot, keys.words[i], keys.lengths[i], text_at(&column, row))) {
        return TOKENS_NO_MEMORY;
      }
      own[i] = slot->number;
      prefetch((const uint8_t *)&table->counts[own[i]], 0);
    }
    int64_t *counts = table->counts;
    for (int i = 0; i < found; i++) {
      counts[own[i]] += weight_at(weights, first + keys.rows[i]);
      if (numbers) store32(numbers + 4 * (first + keys.rows[i]), own[i]);
    }
  }
  return TOKENS_OK;
}

TokenStatus tokens_find(const TokenTable *shared_table, const CellColumn *shared, int64_t rows,
                        uint8_t *out) {
  const TokenTable table = *shared_table;
  const CellColumn column = *shared;
  Keys keys;
  if (rows) memset(out, 0xff, 8 * (size_t)rows);
  for (int64_t first = 0; table.size && first < rows; first += BLOCK_CELLS) {
    const int found = read_block(&table, &column, first, rows, &keys);
    if (found < 0) return TOKENS_BAD_OFFSET;
    for (int i = 0; i < found; i++) {
      const int64_t row = first + keys.rows[i];
      const TokenSlot *slot = slot_of(&table, keys.words[i], keys.lengths[i], &column, row);
      store64(out + 8 * row, (uint64_t)slot->number - !slot->length);
    }
  }
  return TOKENS_OK;
}
