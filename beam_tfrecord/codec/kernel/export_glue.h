/* What the glue of the Parquet and the CSV reader share. Include Python.h first. */
#ifndef EXPORT_GLUE_H
#define EXPORT_GLUE_H

#include <stdlib.h>

#include "arrow_export.h"

static void drop_batch(PyObject *capsule) {
  struct ArrowArray *batch = PyCapsule_GetPointer(capsule, "arrow_array");
  if (batch->release) batch->release(batch);
  free(batch);
}

/* The columns as the capsule of a record batch, which takes their buffers. */
static PyObject *batch_capsule(FlatColumn *columns, int64_t count, int64_t rows) {
  struct ArrowArray *batch = calloc(1, sizeof *batch);
  if (!batch) return PyErr_NoMemory();
  PyObject *capsule = PyCapsule_New(batch, "arrow_array", drop_batch);
  if (!capsule) {
    free(batch);
  } else if (!export_columns(columns, count, rows, batch)) {
    Py_DECREF(capsule);
    return PyErr_NoMemory();
  }
  return capsule;
}

static void free_columns(FlatColumn *columns, int64_t count) {
  for (int64_t i = 0; columns && i < count; i++) flat_free(&columns[i]);
  free(columns);
}

#endif
