#include "arrow_import.h"

#include <stdlib.h>

static bool is(const struct ArrowSchema *schema, const char *format) {
  return strcmp(schema->format, format) == 0;
}

static Level level_of(const struct ArrowArray *array, int offset_bytes) {
  return (Level){
      .validity = array->null_count ? array->buffers[0] : NULL,
      .first = array->offset,
      .offsets = offset_bytes ? array->buffers[1] : NULL,
      .offset_bytes = offset_bytes,
  };
}

static bool import_list(const struct ArrowSchema *schema, const struct ArrowArray *array,
                        Level *level) {
  bool is_fixed = strncmp(schema->format, "+w:", 3) == 0;
  if (!is_fixed && !is(schema, "+l") && !is(schema, "+L")) return false;
  *level = level_of(array, is_fixed ? 0 : is(schema, "+l") ? 4 : 8);
  if (is_fixed) level->fixed_size = strtoll(schema->format + 3, NULL, 10);
  return true;
}

static bool import_text(const struct ArrowSchema *schema, const struct ArrowArray *array,
                        Level *level, Column *column) {
  bool is_large = is(schema, "Z") || is(schema, "U");
  if (!is_large && !is(schema, "z") && !is(schema, "u")) return false;
  *level = level_of(array, is_large ? 8 : 4);
  column->kind = KIND_BYTES;
  column->data = array->buffers[2] ? array->buffers[2] : (const void *)"";
  if (array->length) {
    int64_t end = array->offset + array->length;
    column->data_bytes = is_large ? ((const int64_t *)level->offsets)[end]
                                  : ((const int32_t *)level->offsets)[end];
  }
  return true;
}

static bool import_dictionary(const struct ArrowSchema *schema, const struct ArrowArray *array,
                              Column *column) {
  if (!is(schema, "i") || schema->dictionary->dictionary) return false;
  if (!import_text(schema->dictionary, array->dictionary, &column->words, column)) return false;
  column->values = level_of(array, 0);
  column->indices = array->buffers[1];
  column->word_count = array->dictionary->length;
  if (!column->word_count) column->kind = KIND_NONE;
  return true;
}

bool import_column(const struct ArrowSchema *schema, const struct ArrowArray *array,
                   bool is_feature_list, Column *column) {
  if (is(schema, "n")) return true;
  if (schema->dictionary) return !is_feature_list && import_dictionary(schema, array, column);
  while (column->depth < 1 + is_feature_list &&
         import_list(schema, array, &column->lists[column->depth])) {
    column->depth++;
    schema = schema->children[0];
    array = array->children[0];
  }
  if (schema->dictionary || (is_feature_list && !column->depth)) return false;
  if (!is(schema, "l") && !is(schema, "f")) {
    return import_text(schema, array, &column->values, column);
  }
  column->kind = is(schema, "l") ? KIND_INT64 : KIND_FLOAT;
  column->values = level_of(array, 0);
  column->data = array->buffers[1];
  return true;
}
