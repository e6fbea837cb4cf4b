/* Decodes the pages of flat Parquet columns whose values are plain or in a dictionary. */
#ifndef PAGE_H
#define PAGE_H

#include "arrow_export.h"

typedef struct {
  const uint8_t *at, *end;
} Span;

/* The integers of a PageHeader, by Thrift field id: its own, and those of the struct inside. */
enum { HEADER_FIELDS = 8 };
typedef struct {
  int64_t outer[HEADER_FIELDS], inner[HEADER_FIELDS];
} PageHeader;

/* Sets the fields that are there, and moves past the header. False if it is not whole and sound. */
bool page_read_header(Span *from, PageHeader *header);

/* Parquet's hybrid of repeated and bit-packed numbers. */
typedef struct {
  Span rest;
  int width;    /* In bits. */
  int64_t left; /* In the current run. */
  const uint8_t *packed; /* The run's bits, read up to `bit`; NULL if it repeats `value`. */
  int64_t bit;
  uint32_t value;
} Runs;

typedef struct {
  int value_bytes; /* 4 or 8; 0 for text. */
  int slot_bytes;  /* Of a value, an offset or an index in the result. */
  bool is_optional, keeps_indices;
  FlatColumn words; /* The dictionary. */
  int64_t word_count;
  int64_t rows_left; /* In the current page, which the rest describes. */
  bool is_coded;
  Runs levels, indices;
  Span plain;
} PageReader;

typedef enum { PAGE_OK, PAGE_UNUSUAL, PAGE_NO_MEMORY } PageStatus;

/* Copies the dictionary page. */
PageStatus page_set_words(PageReader *reader, Span page, int64_t count);

/* Starts a data page, whose bytes must stay until it is read. */
PageStatus page_start(PageReader *reader, int64_t rows, bool is_coded, Span levels, Span values);

/* Decodes the page's next `rows`, at most `rows_left`, into `out` from `first` on. */
PageStatus page_decode(PageReader *reader, FlatColumn *out, int64_t first, int64_t rows);

#endif
