#include "arrow_export.h"

#include <stdlib.h>

bool flat_open(FlatColumn *column, int64_t rows, int slot_bytes, int64_t text_room) {
  *column = (FlatColumn){
      .validity = calloc((size_t)rows / 8 + SPARE_BYTES, 1),
      .slots = malloc((size_t)rows * (size_t)slot_bytes + SPARE_BYTES),
      .text = text_room < 0 ? NULL : malloc((size_t)text_room + SPARE_BYTES),
      .text_room = text_room,
  };
  if (column->slots) store64(column->slots, 0);
  return column->validity && column->slots && (column->text || text_room < 0);
}

bool flat_grow(FlatColumn *column, int64_t more_bytes) {
  int64_t room = column->text_bytes + column->text_bytes / 2 + more_bytes;
  uint8_t *text = realloc(column->text, (size_t)room + SPARE_BYTES);
  if (!text) return false;
  column->text = text;
  column->text_room = room;
  return true;
}

void flat_free(FlatColumn *column) {
  free(column->validity);
  free(column->slots);
  free(column->text);
  *column = (FlatColumn){0};
}

typedef struct {
  struct ArrowArray array;
  FlatColumn column;
  const void *buffers[3];
} Child;

typedef struct {
  const void *no_validity;
  Child *children;
  struct ArrowArray *arrays[];
} Parent;

static void release_child(struct ArrowArray *array) {
  flat_free(&((Child *)array->private_data)->column);
  array->release = NULL;
}

/* Arrow imports a batch as a whole, so no child outlives it. */
static void release_batch(struct ArrowArray *batch) {
  Parent *parent = batch->private_data;
  for (int64_t i = 0; i < batch->n_children; i++) {
    if (parent->arrays[i]->release) release_child(parent->arrays[i]);
  }
  free(parent->children);
  free(parent);
  batch->release = NULL;
}

bool export_columns(FlatColumn *columns, int64_t count, int64_t rows, struct ArrowArray *batch) {
  Parent *parent = calloc(1, sizeof(Parent) + (size_t)count * sizeof(struct ArrowArray *));
  if (!parent || !(parent->children = calloc((size_t)count + 1, sizeof(Child)))) {
    free(parent);
    return false;
  }
  for (int64_t i = 0; i < count; i++) {
    Child *child = &parent->children[i];
    const FlatColumn column = child->column = columns[i];
    columns[i] = (FlatColumn){0};
    child->buffers[0] = column.nulls || column.keeps_validity ? column.validity : NULL;
    child->buffers[1] = column.slots;
    child->buffers[2] = column.text;
    child->array = (struct ArrowArray){
        .length = rows,
        .null_count = column.nulls,
        .n_buffers = column.text ? 3 : 2,
        .buffers = child->buffers,
        .release = release_child,
        .private_data = child,
    };
    parent->arrays[i] = &child->array;
  }
  *batch = (struct ArrowArray){
      .length = rows,
      .n_buffers = 1,
      .n_children = count,
      .buffers = &parent->no_validity,
      .children = parent->arrays,
      .release = release_batch,
      .private_data = parent,
  };
  return true;
}
