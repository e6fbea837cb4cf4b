#include "framing.h"

#if defined(__GNUC__) && defined(__x86_64__)
#include <nmmintrin.h>
#define HARDWARE "sse4.2"
#define HARDWARE_CODE __attribute__((target("sse4.2")))
#define HAS_HARDWARE() __builtin_cpu_supports("sse4.2")
#define ADD_WORD(crc, word) _mm_crc32_u64(crc, word)
#define ADD_BYTE(crc, byte) _mm_crc32_u8(crc, byte)
#elif defined(__GNUC__) && defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))
#define HARDWARE "armv8"
#if defined(__clang__)
#define HARDWARE_CODE __attribute__((target("crc")))
#define ADD_WORD(crc, word) __builtin_arm_crc32cd((uint32_t)(crc), word)
#define ADD_BYTE(crc, byte) __builtin_arm_crc32cb(crc, byte)
#else
#include <arm_acle.h>
#define HARDWARE_CODE __attribute__((target("+crc")))
#define ADD_WORD(crc, word) __crc32cd((uint32_t)(crc), word)
#define ADD_BYTE(crc, byte) __crc32cb(crc, byte)
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#define HAS_HARDWARE() (getauxval(AT_HWCAP) & (1 << 7)) /* HWCAP_CRC32 */
#else
#define HAS_HARDWARE() true
#endif
#endif

/* The instruction takes three cycles and one can start in each, so records go three at a time. */
enum { LANES = 3 };

typedef struct {
  const uint8_t *data;
  int64_t bytes;
  uint32_t crc;
} Lane;

static uint32_t tables[8][256];

static void fill_tables(void) {
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78 : 0);
    tables[0][byte] = crc;
  }
  for (int table = 1; table < 8; table++) {
    for (int byte = 0; byte < 256; byte++) {
      uint32_t crc = tables[table - 1][byte];
      tables[table][byte] = crc >> 8 ^ tables[0][crc & 0xFF];
    }
  }
}

static uint32_t extend_portably(uint32_t crc, const uint8_t *data, int64_t bytes) {
  for (; bytes >= 8; data += 8, bytes -= 8) {
    uint64_t word = load64(data) ^ crc;
    crc = 0;
    for (int byte = 0; byte < 8; byte++) crc ^= tables[7 - byte][word >> 8 * byte & 0xFF];
  }
  for (; bytes > 0; data++, bytes--) crc = crc >> 8 ^ tables[0][(crc ^ *data) & 0xFF];
  return crc;
}

static void sum_lanes_portably(Lane *lanes) {
  for (Lane *lane = lanes; lane < lanes + LANES; lane++) {
    lane->crc = extend_portably(UINT32_MAX, lane->data, lane->bytes);
  }
}

#ifdef HARDWARE
HARDWARE_CODE static uint32_t extend_in_hardware(uint32_t crc, const uint8_t *data, int64_t bytes) {
  uint64_t wide = crc;
  for (; bytes >= 8; data += 8, bytes -= 8) wide = ADD_WORD(wide, load64(data));
  for (crc = (uint32_t)wide; bytes > 0; data++, bytes--) crc = ADD_BYTE(crc, *data);
  return crc;
}

HARDWARE_CODE static void sum_lanes_in_hardware(Lane *lanes) {
  uint64_t crcs[LANES] = {UINT32_MAX, UINT32_MAX, UINT32_MAX};
  int64_t shared = lanes[0].bytes;
  for (int i = 1; i < LANES; i++) shared = lanes[i].bytes < shared ? lanes[i].bytes : shared;
  shared -= shared % 8;
  for (int64_t at = 0; at < shared; at += 8) {
    for (int i = 0; i < LANES; i++) crcs[i] = ADD_WORD(crcs[i], load64(lanes[i].data + at));
  }
  for (int i = 0; i < LANES; i++) {
    lanes[i].crc =
        extend_in_hardware((uint32_t)crcs[i], lanes[i].data + shared, lanes[i].bytes - shared);
  }
}
#endif

static uint32_t (*extend)(uint32_t, const uint8_t *, int64_t);
static void (*sum_lanes)(Lane *);

const char *choose_crc(bool hardware) {
#ifdef HARDWARE
  if (hardware && HAS_HARDWARE()) {
    extend = extend_in_hardware;
    sum_lanes = sum_lanes_in_hardware;
    return HARDWARE;
  }
#endif
  (void)hardware;
  fill_tables();
  extend = extend_portably;
  sum_lanes = sum_lanes_portably;
  return "portable";
}

static uint32_t masked(uint32_t running_crc) {
  uint32_t crc = ~running_crc;
  return (crc >> 15 | crc << 17) + 0xA282EAD8;
}

static uint32_t length_crc(const uint8_t *record) { return masked(extend(UINT32_MAX, record, 8)); }

/* Sums the payloads of the next LANES records. Spare lanes repeat the last of the `left`. */
static void sum_payloads(const uint8_t *data, const int64_t *starts, int64_t left, Lane *lanes) {
  for (int64_t i = 0; i < LANES; i++) {
    const int64_t *start = starts + (i < left ? i : left - 1);
    lanes[i] = (Lane){data + *start + HEADER_BYTES, start[1] - start[0] - FRAMING_BYTES, 0};
  }
  sum_lanes(lanes);
}

void seal_records(uint8_t *data, const int64_t *starts, int64_t count) {
  Lane lanes[LANES];
  for (int64_t i = 0; i < count; i++) {
    if (i % LANES == 0) sum_payloads(data, starts + i, count - i, lanes);
    uint8_t *record = data + starts[i];
    store64(record, (uint64_t)lanes[i % LANES].bytes);
    store32(record + 8, length_crc(record));
    store32(data + starts[i + 1] - 4, masked(lanes[i % LANES].crc));
  }
}

int64_t find_records(const uint8_t *data, int64_t bytes, int64_t *starts, FrameStatus *status) {
  *status = FRAME_OK;
  for (int64_t count = 0, at = 0;; count++) {
    starts[count] = at;
    if (bytes - at < HEADER_BYTES) return count;
    if (load32(data + at + 8) != length_crc(data + at)) {
      *status = FRAME_BAD_LENGTH;
      return count;
    }
    uint64_t length = load64(data + at);
    if (bytes - at < FRAMING_BYTES || length > (uint64_t)(bytes - at - FRAMING_BYTES)) return count;
    at += (int64_t)length + FRAMING_BYTES;
  }
}

int64_t count_sound_records(const uint8_t *data, const int64_t *starts, int64_t count) {
  Lane lanes[LANES];
  for (int64_t i = 0; i < count; i++) {
    if (i % LANES == 0) sum_payloads(data, starts + i, count - i, lanes);
    if (load32(data + starts[i + 1] - 4) != masked(lanes[i % LANES].crc)) return i;
  }
  return count;
}
