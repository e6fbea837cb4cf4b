/* CRC32C, and the frame that it puts around each record. */
#ifndef FRAMING_H
#define FRAMING_H

#include "wire.h"

/* Picks the CPU's instruction if it has one and `hardware` allows it, else tables. It must be
 * called before anything below, and not at the same time. Returns the name of the choice. */
const char *choose_crc(bool hardware);

/* Fills in the length and both CRCs of records whose payloads are in place. */
void seal_records(uint8_t *data, const int64_t *starts, int64_t count);

typedef enum { FRAME_OK, FRAME_BAD_LENGTH, FRAME_BAD_PAYLOAD } FrameStatus;

/* Counts the whole records at the start of `data`, up to one whose length fails its CRC, which
 * sets `status`. `starts` gets their starts and their end. */
int64_t find_records(const uint8_t *data, int64_t bytes, int64_t *starts, FrameStatus *status);

/* The number of records before the first whose payload fails its CRC. */
int64_t count_sound_records(const uint8_t *data, const int64_t *starts, int64_t count);

#endif
