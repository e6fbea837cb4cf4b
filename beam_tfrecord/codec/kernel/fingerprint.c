/* The Fingerprint64 function that FarmHash defines. Its values are fixed for good. */
#include "tokens.h"
#include "wire.h"

#define K0 UINT64_C(0xc3a5c85c97cb3127)
#define K1 UINT64_C(0xb492b66fbe98f273)
#define K2 UINT64_C(0x9ae16a3b2f90404f)

typedef struct {
  uint64_t low, high;
} Pair;

/* What a long text carries from one block of 64 bytes to the next. */
typedef struct {
  uint64_t x, y, z;
  Pair v, w;
} State;

static inline uint64_t right(uint64_t value, int bits) { return value >> bits | value << (64 - bits); }

static inline uint64_t fold(uint64_t value) { return value ^ value >> 47; }

static inline uint64_t join(uint64_t first, uint64_t second, uint64_t factor) {
  return fold((second ^ fold((first ^ second) * factor)) * factor) * factor;
}

static inline uint64_t up_to_16(const uint8_t *at, uint64_t bytes, uint64_t factor) {
  if (bytes >= 8) {
    const uint64_t first = load64(at) + K2, last = load64(at + bytes - 8);
    return join(right(last, 37) * factor + first, (right(first, 25) + last) * factor, factor);
  }
  if (bytes >= 4) return join(bytes + ((uint64_t)load32(at) << 3), load32(at + bytes - 4), factor);
  if (!bytes) return K2;
  const uint64_t front = at[0] + ((uint64_t)at[bytes / 2] << 8);
  return fold(front * K2 ^ (bytes + ((uint64_t)at[bytes - 1] << 2)) * K0) * K2;
}

/* Four words to one, by way of `partial`. */
static inline uint64_t of_four(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t extra,
                               uint64_t factor, uint64_t *partial) {
  *partial = right(a + b, 43) + right(c, 30) + d;
  return join(*partial, a + right(b + extra, 18) + c, factor);
}

static uint64_t up_to_64(const uint8_t *at, uint64_t bytes, uint64_t factor) {
  const uint8_t *end = at + bytes;
  const uint64_t first = load64(at) * (bytes <= 32 ? K1 : K2);
  uint64_t partial;
  const uint64_t outer = of_four(first, load64(at + 8), load64(end - 8) * factor,
                                 load64(end - 16) * K2, K2, factor, &partial);
  if (bytes <= 32) return outer;
  return of_four(load64(at + 16) * factor, load64(at + 24), (partial + load64(end - 32)) * factor,
                 (outer + load64(end - 24)) * factor, first, factor, &partial);
}

static inline Pair of_32(const uint8_t *at, uint64_t low, uint64_t high) {
  const uint64_t last = load64(at + 24), start = low + load64(at);
  const uint64_t sum = start + load64(at + 8) + load64(at + 16);
  return (Pair){sum + last, right(high + start + last, 21) + right(sum, 44) + start};
}

static inline void take_block(State *s, const uint8_t *at, uint64_t factor, uint64_t weight) {
  const uint64_t x =
      (right(s->x + s->y + s->v.low + load64(at + 8), 37) * factor) ^ (s->w.high * weight);
  s->y = right(s->y + s->v.high + load64(at + 48), 42) * factor + s->v.low * weight + load64(at + 40);
  s->x = right(s->z + s->w.low, 33) * factor;
  s->z = x;
  s->v = of_32(at, s->v.high * factor, x + s->w.low);
  s->w = of_32(at + 32, s->x + s->w.high, s->y + load64(at + 16));
}

uint64_t fingerprint64(CellText text) {
  const uint64_t bytes = (uint64_t)(text.end - text.at), seed = 81;
  if (bytes <= 16) return up_to_16(text.at, bytes, K2 + 2 * bytes);
  if (bytes <= 64) return up_to_64(text.at, bytes, K2 + 2 * bytes);
  State s = {.x = seed * K2 + load64(text.at), .y = seed * K1 + 113};
  s.z = fold(s.y * K2 + 113) * K2;
  for (; text.end - text.at > 64; text.at += 64) take_block(&s, text.at, K1, 1);
  const uint64_t factor = K1 + 2 * (s.z & 0xff);
  s.w.low += (bytes - 1) & 63;
  s.v.low += s.w.low;
  s.w.low += s.v.low;
  take_block(&s, text.end - 64, factor, 9);
  return join(join(s.v.low, s.w.low, factor) + fold(s.y) * K0 + s.z,
              join(s.v.high, s.w.high, factor) + s.x, factor);
}
