/* Open addressing. Cells are taken a block at a time, so that their slots load side by side. */
#include "tokens.h"

#include <stdlib.h>

#include "wire.h"

enum { BLOCK_CELLS = 64, LEAST_SLOT_BITS = 8, MOST_SLOT_BITS = 32, LONG_TOKEN = 10 };

typedef struct {
  CellText text;
  uint64_t word;
  uint32_t length;
  int64_t row;
} Key;

static inline uint64_t stir(uint64_t x) { return (x ^ x >> 32) * 0x9e3779b97f4a7c15u; }

static inline size_t home_of(uint64_t word, uint32_t length, int slot_bits) {
  return (size_t)(stir(stir(word + length)) >> (64 - slot_bits));
}

static inline Key key_of(CellText text, const uint8_t *data_end, int64_t row) {
  const size_t bytes = (size_t)(text.end - text.at);
  uint64_t word = 0;
  if (bytes > 8) {
    for (const uint8_t *at = text.at; text.end - at > 8; at += 8) word = stir(word ^ load64(at));
    return (Key){text, stir(word + bytes) ^ load64(text.end - 8), LONG_TOKEN, row};
  }
  if (RARELY(data_end - text.at < 8)) {
    memcpy(&word, text.at, bytes);
  } else {
    word = load64(text.at) & (((uint64_t)1 << 4 * bytes << 4 * bytes) - 1);
  }
  return (Key){text, word, (uint32_t)bytes + 1, row};
}

static inline bool is_token(const TokenTable *table, uint32_t number, CellText text) {
  const int64_t start = table->offsets[number], bytes = table->offsets[number + 1] - start;
  return bytes == text.end - text.at && !memcmp(table->data + start, text.at, (size_t)bytes);
}

/* The key's slot, or the free one where it belongs. */
static inline TokenSlot *slot_of(const TokenTable *table, const Key *key, size_t place) {
  const size_t mask = ((size_t)1 << table->slot_bits) - 1;
  for (;; place = (place + 1) & mask) {
    TokenSlot *slot = &table->slots[place];
    if ((slot->word == key->word) & (slot->length == key->length)) {
      if (key->length != LONG_TOKEN || is_token(table, slot->number, key->text)) return slot;
    } else if (!slot->length) {
      return slot;
    }
  }
}

static inline int64_t weight_at(TokenWeights weights, int64_t row) {
  if (!weights.values) return 1;
  return weights.width_bytes == 1 ? weights.values[row] : (int64_t)load64(weights.values + 8 * row);
}

/* The keys of the cells that count among the next block. Gives their number, or -1. */
static inline int read_block(const TokenTable *table, const CellColumn *column, int64_t row,
                             int64_t rows, TokenWeights weights, Key *keys, size_t *homes) {
  const uint8_t *data_end = column->data + column->data_bytes;
  const int64_t end = rows - row < BLOCK_CELLS ? rows : row + BLOCK_CELLS;
  int found = 0;
  for (; row < end; row++) {
    CellText text;
    if (!cell_find_text(column, row, &text)) return -1;
    keys[found] = key_of(text, data_end, row);
    homes[found] = home_of(keys[found].word, keys[found].length, table->slot_bits);
    prefetch((const uint8_t *)&table->slots[homes[found]], 0);
    found += cell_is_present(column, row) & (weight_at(weights, row) != 0);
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
  const size_t room = ((size_t)1 << table->slot_bits) / 8 * 5;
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

static bool add(TokenTable *table, TokenSlot *slot, const Key *key) {
  const int64_t start = table->offsets[table->size], end = start + (key->text.end - key->text.at);
  if (RARELY(end + 8 > table->data_room_bytes)) {
    uint8_t *data = realloc(table->data, (size_t)(2 * end + 1024));
    if (!data) return false;
    table->data = data;
    table->data_room_bytes = 2 * end + 1024;
  }
  if (key->length == LONG_TOKEN) {
    memcpy(table->data + start, key->text.at, (size_t)(end - start));
  } else {
    store64(table->data + start, key->word);
  }
  *slot = (TokenSlot){key->word, key->length, (uint32_t)table->size};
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
                         TokenWeights weights) {
  const CellColumn column = *shared;
  Key keys[BLOCK_CELLS];
  size_t places[BLOCK_CELLS];
  for (int64_t row = 0; row < rows; row += BLOCK_CELLS) {
    if (!reserve(table)) return TOKENS_NO_MEMORY;
    const int found = read_block(table, &column, row, rows, weights, keys, places);
    if (found < 0) return TOKENS_BAD_OFFSET;
    for (int i = 0; i < found; i++) {
      TokenSlot *slot = slot_of(table, &keys[i], places[i]);
      if (!slot->length && !add(table, slot, &keys[i])) return TOKENS_NO_MEMORY;
      places[i] = slot->number;
      prefetch((const uint8_t *)&table->counts[slot->number], 0);
    }
    for (int i = 0; i < found; i++) table->counts[places[i]] += weight_at(weights, keys[i].row);
  }
  return TOKENS_OK;
}

TokenStatus tokens_find(const TokenTable *shared_table, const CellColumn *shared, int64_t rows,
                        int64_t first, uint8_t *out) {
  const TokenTable table = *shared_table;
  const CellColumn column = *shared;
  Key keys[BLOCK_CELLS];
  size_t homes[BLOCK_CELLS];
  for (int64_t row = 0; row < rows; row++) store64(out + 8 * row, (uint64_t)first - 1);
  for (int64_t row = 0; table.size && row < rows; row += BLOCK_CELLS) {
    const int found = read_block(&table, &column, row, rows, (TokenWeights){NULL, 0}, keys, homes);
    if (found < 0) return TOKENS_BAD_OFFSET;
    for (int i = 0; i < found; i++) {
      const TokenSlot *slot = slot_of(&table, &keys[i], homes[i]);
      store64(out + 8 * keys[i].row, (uint64_t)first + slot->number - !slot->length);
    }
  }
  return TOKENS_OK;
}
