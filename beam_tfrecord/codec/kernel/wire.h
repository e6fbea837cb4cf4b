/* The constants and small pieces of protobuf's wire format and of TFRecord's framing. */
#ifndef WIRE_H
#define WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The kernel is for little-endian machines; the Python twins serve the others."
#endif

#if defined(__GNUC__)
#define RARELY(condition) __builtin_expect(condition, 0)
#else
#define RARELY(condition) (condition)
#endif

/* A record is its length (8 bytes), that length's CRC (4), the payload, and the payload's CRC. */
enum { HEADER_BYTES = 12, FRAMING_BYTES = 16 };

/* The field numbers of Feature's oneof. */
typedef enum { KIND_NONE, KIND_BYTES, KIND_FLOAT, KIND_INT64 } Kind;

/* The tag of a length-delimited field. */
#define TAG(field) ((uint8_t)((field) << 3 | 2))

/* Starts to load a cache line. The processor does so by itself for a few streams, not hundreds. */
static inline void prefetch(const uint8_t *from, size_t ahead_bytes) {
#if defined(__GNUC__)
  __builtin_prefetch((const void *)((uintptr_t)from + ahead_bytes));
#else
  (void)from, (void)ahead_bytes;
#endif
}

static inline uint32_t load32(const uint8_t *from) {
  uint32_t value;
  memcpy(&value, from, sizeof value);
  return value;
}

static inline uint64_t load64(const uint8_t *from) {
  uint64_t value;
  memcpy(&value, from, sizeof value);
  return value;
}

static inline void store32(uint8_t *to, uint32_t value) { memcpy(to, &value, sizeof value); }
static inline void store64(uint8_t *to, uint64_t value) { memcpy(to, &value, sizeof value); }

static inline int64_t varint_bytes(uint64_t value) {
#if defined(__GNUC__)
  return (unsigned)((63 ^ __builtin_clzll(value | 1)) * 9 + 73) / 64;
#else
  int64_t bytes = 1;
  while (value >>= 7) bytes++;
  return bytes;
#endif
}

static inline uint8_t *put_varint(uint8_t *to, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *to++ = (uint8_t)(value | 0x80);
  *to++ = (uint8_t)value;
  return to;
}

/* The size of a length-delimited field, with its tag and length. */
static inline int64_t field_bytes(int64_t content_bytes) {
  return 1 + varint_bytes((uint64_t)content_bytes) + content_bytes;
}

static inline uint8_t *open_field(uint8_t *to, int field, int64_t content_bytes) {
  *to = TAG(field);
  return put_varint(to + 1, (uint64_t)content_bytes);
}

/* The six bytes between a key and its one short value, as a word: the tags and lengths of the
 * Feature, the list and the value. */
static inline uint64_t single_value_head(Kind kind, uint64_t value_bytes) {
  const uint64_t if_empty = TAG(2) | 4 << 8 | TAG(kind) << 16 | 2 << 24 | (uint64_t)TAG(1) << 32;
  return if_empty + value_bytes * 0x010001000100;
}

#endif
