/* Follows protobuf's rules: unknown fields are skipped, a message that occurs twice is merged, and
 * of two map entries with one key, or two members of a oneof, the last wins. */
#include "decoder.h"

#include <stdlib.h>

enum { VARINT, FIXED64, DELIMITED, GROUP_START, GROUP_END, FIXED32 };
enum { MAX_GROUP_DEPTH = 100, MAX_VARINT_BYTES = 10, MAX_TAG_BYTES = 5 };

typedef struct {
  const uint8_t *at, *end;
} Span;

typedef struct {
  uint64_t tag;
  Span content;
} Field;

/* The wire format. Each function that reads returns false for input that is not valid. */

static inline size_t span_bytes(Span span) { return (size_t)(span.end - span.at); }

static inline bool read_varint(Span *in, int most_bytes, uint64_t *value) {
  *value = 0;
  for (int i = 0; i < most_bytes && in->at < in->end; i++) {
    uint8_t byte = *in->at++;
    *value |= (uint64_t)(byte & 0x7F) << 7 * i;
    if (byte < 0x80) return true;
  }
  return false;
}

static inline bool read_bytes(Span *in, uint64_t bytes, Span *content) {
  if (bytes > span_bytes(*in)) return false;
  *content = (Span){in->at, in->at + bytes};
  in->at += bytes;
  return true;
}

/* Also reads the end of a group as a field, if `depth` says that one is open. */
static bool read_any_field(Span *in, int depth, Field *field) {
  uint64_t number;
  if (!read_varint(in, MAX_TAG_BYTES, &field->tag)) return false;
  if (field->tag > UINT32_MAX || field->tag >> 3 == 0) return false;
  field->content = (Span){in->at, in->at};
  switch (field->tag & 7) {
    case VARINT:
      if (!read_varint(in, MAX_VARINT_BYTES, &number)) return false;
      field->content.end = in->at;
      return true;
    case FIXED64:
      return read_bytes(in, 8, &field->content);
    case FIXED32:
      return read_bytes(in, 4, &field->content);
    case DELIMITED:
      return read_varint(in, MAX_VARINT_BYTES, &number) && read_bytes(in, number, &field->content);
    case GROUP_START:
      for (Field inner; depth < MAX_GROUP_DEPTH && read_any_field(in, depth + 1, &inner);) {
        if ((inner.tag & 7) == GROUP_END) return inner.tag >> 3 == field->tag >> 3;
      }
      return false;
    case GROUP_END:
      return depth > 0;
    default:
      return false;
  }
}

/* `in` must not be empty. Nearly every field is delimited, with a byte each of tag and length. */
static inline bool read_field(Span *in, Field *field) {
  const uint8_t *at = in->at;
  if (in->end - at >= 2 && (at[0] & 0x87) == DELIMITED && at[0] >> 3 && at[1] < 0x80) {
    field->tag = at[0];
    in->at += 2;
    return read_bytes(in, at[1], &field->content);
  }
  Span rest = *in; /* Copies, so that the caller's own can stay in registers. */
  Field other = {0};
  bool valid = read_any_field(&rest, 0, &other);
  *in = rest;
  *field = other;
  return valid;
}

/* Vectors */

static bool grow(Decoder *decoder, Vector *vector, size_t more_bytes) {
  if (vector->room > SIZE_MAX / 8 || more_bytes > SIZE_MAX / 8) {
    decoder->out_of_memory = true;
    return false;
  }
  size_t room = (2 * vector->room + more_bytes + 7) / 8 * 8;
  bool on_heap = room > decoder->scratch_bytes;
  uint8_t *data = on_heap ? malloc(room) : decoder->scratch;
  if ((decoder->out_of_memory = !data)) return false;
  if (!on_heap) {
    decoder->scratch += room;
    decoder->scratch_bytes -= room;
  }
  if (vector->bytes) memcpy(data, vector->data, vector->bytes);
  if (vector->on_heap) free(vector->data);
  *vector = (Vector){data, vector->bytes, room, on_heap};
  return true;
}

static inline bool append(Decoder *decoder, Vector *vector, const void *from, size_t bytes) {
  if (bytes > vector->room - vector->bytes && !grow(decoder, vector, bytes)) return false;
  size_t at = vector->bytes;
  vector->bytes += bytes;
  prefetch(vector->data, at + 64);
  if (bytes) memcpy(vector->data + at, from, bytes);
  return true;
}

static inline bool push(Decoder *decoder, Vector *vector, uint64_t number) {
  return append(decoder, vector, &number, sizeof number);
}

static inline uint64_t last(const Vector *ends) { return load64(ends->data + ends->bytes - 8); }

/* Removes the last of some ends, and returns the size of the range that it closed. */
static size_t pop_range(Vector *ends) {
  uint64_t end = last(ends);
  ends->bytes -= 8;
  return (size_t)(end - last(ends));
}

/* Tracks */

static inline size_t *find_slot(const Decoder *decoder, Span key, bool is_list) {
  uint64_t hash = is_list;
  for (const uint8_t *at = key.at; at < key.end; at++) hash = hash * 131 + *at;
  for (hash = hash * UINT64_C(0x9E3779B97F4A7C15) >> 32;; hash++) {
    size_t *slot = &decoder->slots[hash & (decoder->slot_count - 1)];
    if (!*slot) return slot;
    const Track *track = &decoder->tracks[*slot - 1];
    if (track->is_list != is_list || track->key_bytes != span_bytes(key)) continue;
    uint8_t differences = 0; /* Keys are too short for a call of memcmp to pay. */
    for (size_t i = 0; i < track->key_bytes; i++) differences |= track->key[i] ^ key.at[i];
    if (!differences) return slot;
  }
}

enum { SLOTS_PER_TRACK = 8 };

static bool make_room_for_tracks(Decoder *decoder) {
  size_t room = decoder->track_count ? 2 * decoder->track_count : 4;
  Track *tracks = realloc(decoder->tracks, room * sizeof(Track));
  if (tracks) decoder->tracks = tracks;
  free(decoder->slots);
  decoder->slot_count = room * SLOTS_PER_TRACK;
  decoder->slots = calloc(decoder->slot_count, sizeof(size_t));
  decoder->out_of_memory = !tracks || !decoder->slots;
  for (size_t i = 0; !decoder->out_of_memory && i < decoder->track_count; i++) {
    Span key = {tracks[i].key, tracks[i].key + tracks[i].key_bytes};
    *find_slot(decoder, key, tracks[i].is_list) = i + 1;
  }
  return !decoder->out_of_memory;
}

static Track *find_track(Decoder *decoder, Span key, bool is_list) {
  bool is_full = decoder->track_count * SLOTS_PER_TRACK == decoder->slot_count;
  if (is_full && !make_room_for_tracks(decoder)) return NULL;
  size_t *slot = find_slot(decoder, key, is_list);
  if (*slot) return &decoder->tracks[*slot - 1];
  Track *track = &decoder->tracks[decoder->track_count];
  *track = (Track){.key = key.at, .key_bytes = span_bytes(key), .is_list = is_list};
  *slot = ++decoder->track_count;
  Vector *vectors = track->vectors;
  bool started = push(decoder, &vectors[STEP_ENDS], 0) && push(decoder, &vectors[VALUE_ENDS], 0) &&
                 push(decoder, &vectors[TEXT_ENDS], 0);
  return started ? track : NULL;
}

static void drop_values(Vector *vectors, Kind kind, size_t count) {
  if (kind == KIND_INT64) vectors[INTS].bytes -= 8 * count;
  if (kind == KIND_FLOAT) vectors[FLOATS].bytes -= 4 * count;
  if (kind == KIND_BYTES) {
    vectors[TEXT_ENDS].bytes -= 8 * count;
    vectors[TEXT].bytes = (size_t)last(&vectors[TEXT_ENDS]);
  }
}

static void drop_last_row(Track *track) {
  Vector *vectors = track->vectors;
  vectors[ROWS].bytes -= 8;
  for (size_t left = track->is_list ? pop_range(&vectors[STEP_ENDS]) : 1; left; left--) {
    Kind kind = vectors[KINDS].data[--vectors[KINDS].bytes];
    drop_values(vectors, kind, pop_range(&vectors[VALUE_ENDS]));
  }
}

/* Messages */

/* A Feature whose values are being added to a track. */
typedef struct {
  Kind kind;
  size_t count;
} Feature;

static inline bool read_list(Decoder *decoder, Vector *vectors, Span in, Feature *feature) {
  for (Field field; in.at < in.end;) {
    if (!read_field(&in, &field)) return false;
    Span content = field.content;
    size_t bytes = span_bytes(content);
    bool is_delimited = field.tag == TAG(1);
    if (feature->kind == KIND_BYTES && is_delimited) {
      if (!append(decoder, &vectors[TEXT], content.at, bytes)) return false;
      if (!push(decoder, &vectors[TEXT_ENDS], vectors[TEXT].bytes)) return false;
      feature->count++;
    } else if (feature->kind == KIND_FLOAT && (is_delimited || field.tag == (1 << 3 | FIXED32))) {
      if (bytes % 4 || !append(decoder, &vectors[FLOATS], content.at, bytes)) return false;
      feature->count += bytes / 4;
    } else if (feature->kind == KIND_INT64 && (is_delimited || field.tag == (1 << 3 | VARINT))) {
      for (uint64_t value; content.at < content.end; feature->count++) {
        if (!read_varint(&content, MAX_VARINT_BYTES, &value)) return false;
        if (!push(decoder, &vectors[INTS], value)) return false;
      }
    }
  }
  return true;
}

static inline bool read_feature(Decoder *decoder, Vector *vectors, Span in, Feature *feature) {
  for (Field field; in.at < in.end;) {
    if (!read_field(&in, &field)) return false;
    if ((field.tag & 7) != DELIMITED || field.tag >> 3 > KIND_INT64) continue;
    Kind kind = (Kind)(field.tag >> 3);
    if (kind != feature->kind) {
      if (feature->count) drop_values(vectors, feature->kind, feature->count);
      *feature = (Feature){kind, 0};
    }
    if (!read_list(decoder, vectors, field.content, feature)) return false;
  }
  return true;
}

static inline bool close_feature(Decoder *decoder, Vector *vectors, Feature feature) {
  uint8_t kind = (uint8_t)feature.kind;
  return append(decoder, &vectors[KINDS], &kind, 1) &&
         push(decoder, &vectors[VALUE_ENDS], last(&vectors[VALUE_ENDS]) + feature.count);
}

static bool read_steps(Decoder *decoder, Vector *vectors, Span in) {
  for (Field field; in.at < in.end;) {
    if (!read_field(&in, &field)) return false;
    if (field.tag != TAG(1)) continue;
    Feature step = {KIND_NONE, 0};
    if (!read_feature(decoder, vectors, field.content, &step)) return false;
    if (!close_feature(decoder, vectors, step)) return false;
  }
  return true;
}

static bool read_entry(Decoder *decoder, Span entry, bool is_list, uint64_t row) {
  Field field;
  Span key = {entry.at, entry.at};
  for (Span in = entry; in.at < in.end;) { /* The key may come after the value. */
    if (!read_field(&in, &field)) return false;
    if (field.tag == TAG(1)) key = field.content;
  }
  Track *track = find_track(decoder, key, is_list);
  if (!track) return false;
  Vector *vectors = track->vectors;
  if (vectors[ROWS].bytes && last(&vectors[ROWS]) == row) drop_last_row(track);
  Feature feature = {KIND_NONE, 0};
  for (Span in = entry; in.at < in.end;) {
    if (!read_field(&in, &field)) return false;
    if (field.tag != TAG(2)) continue;
    bool valid = is_list ? read_steps(decoder, vectors, field.content)
                         : read_feature(decoder, vectors, field.content, &feature);
    if (!valid) return false;
  }
  if (!is_list && feature.kind == KIND_NONE) return true;
  if (!push(decoder, &vectors[ROWS], row)) return false;
  return is_list ? push(decoder, &vectors[STEP_ENDS], vectors[KINDS].bytes)
                 : close_feature(decoder, vectors, feature);
}

/* An Example is, on the wire, a SequenceExample with only a context. */
static bool read_record(Decoder *decoder, Span in, uint64_t row) {
  for (Field map, entry; in.at < in.end;) {
    if (!read_field(&in, &map)) return false;
    if (map.tag != TAG(1) && map.tag != TAG(2)) continue;
    bool is_list = map.tag == TAG(2);
    decoder->has_feature_lists |= is_list;
    while (map.content.at < map.content.end) {
      if (!read_field(&map.content, &entry)) return false;
      if (entry.tag == TAG(1) && !read_entry(decoder, entry.content, is_list, row)) return false;
    }
  }
  return true;
}

int64_t decode_records(Decoder *decoder, const uint8_t *data, const int64_t *starts,
                       int64_t count) {
  for (int64_t row = 0; row < count; row++) {
    Span payload = {data + starts[row] + HEADER_BYTES, data + starts[row + 1] - 4};
    if (!read_record(decoder, payload, (uint64_t)row)) return row;
  }
  return count;
}

void free_decoder(Decoder *decoder) {
  for (size_t i = 0; i < decoder->track_count; i++) {
    Vector *vectors = decoder->tracks[i].vectors;
    for (Vector *vector = vectors; vector < vectors + VECTORS; vector++) {
      if (vector->on_heap) free(vector->data);
    }
  }
  free(decoder->tracks);
  free(decoder->slots);
}
