/* scan_cells, hash_cells and json_rows. Their twins in table/cells/ document their arguments. */
#include "cell_glue.h"

#include "cell_json.h"

#define MOST_ROWS ((Py_ssize_t)1 << (sizeof(Py_ssize_t) * 8 - 6))

typedef struct {
  BorrowedColumn cells;
  CellCast cast;
  unsigned long long salt;
  int64_t result;
} Task;

bool refuse(const char *message) {
  PyErr_SetString(PyExc_ValueError, message);
  return false;
}

bool borrow(PyObject *object, Py_buffer *view) {
  return object == Py_None || PyObject_GetBuffer(object, view, PyBUF_SIMPLE) == 0;
}

bool open_column(PyObject *source, Py_ssize_t rows, BorrowedColumn *cells) {
  int layout;
  PyObject *validity, *offsets, *data;
  Py_ssize_t first;
  if (!PyTuple_Check(source)) return refuse("a column must be a tuple");
  if (!PyArg_ParseTuple(source, "iOOOn", &layout, &validity, &offsets, &data, &first) ||
      !borrow(validity, &cells->validity) || !borrow(offsets, &cells->offsets) ||
      !borrow(data, &cells->data)) {
    return false;
  }
  if (layout < 0 || layout >= LAYOUTS || first < 0 || first > MOST_ROWS || rows < 0 ||
      rows > MOST_ROWS) {
    return refuse("bad layout or rows");
  }
  Py_ssize_t end = first + rows;
  bool long_enough = layout > LAYOUT_LARGE_TEXT
                         ? cells->data.len / 8 >= end
                         : cells->offsets.len / (layout == LAYOUT_TEXT ? 4 : 8) > end;
  if (rows && (!long_enough || (validity != Py_None && cells->validity.len < (end + 7) / 8))) {
    return refuse("a buffer is too short for its column");
  }
  const uint8_t *bytes = cells->data.buf ? cells->data.buf : (const void *)"";
  cells->column =
      (CellColumn){layout, cells->validity.buf, cells->offsets.buf, bytes, cells->data.len, first};
  return true;
}

void close_column(BorrowedColumn *cells) {
  PyBuffer_Release(&cells->validity);
  PyBuffer_Release(&cells->offsets);
  PyBuffer_Release(&cells->data);
}

static void close_tasks(Task *tasks, Py_ssize_t count) {
  for (Py_ssize_t i = 0; tasks && i < count; i++) close_column(&tasks[i].cells);
  PyMem_Free(tasks);
}

/* A task for each of `columns`, or NULL with an error set. */
static Task *open_tasks(PyObject *columns, PyObject *options, Py_ssize_t rows) {
  Py_ssize_t count = PyList_Size(columns);
  if (rows < 0 || rows > MOST_ROWS || PyList_Size(options) != count) {
    refuse("bad count of rows or columns");
    return NULL;
  }
  Task *tasks = PyMem_Calloc((size_t)count + 1, sizeof(Task));
  if (!tasks) return (Task *)PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *source = PyList_GetItem(columns, i);
    if (!source || !open_column(source, rows, &tasks[i].cells)) {
      close_tasks(tasks, count);
      return NULL;
    }
  }
  return tasks;
}

static PyObject *results_of(const Task *tasks, Py_ssize_t count) {
  PyObject *results = PyList_New(count);
  for (Py_ssize_t i = 0; results && i < count; i++) {
    bool sound = tasks[i].result >= 0 || refuse("an offset lies outside its column's data");
    PyObject *result = sound ? PyLong_FromLongLong(tasks[i].result) : NULL;
    if (!result || PyList_SetItem(results, i, result) < 0) Py_CLEAR(results);
  }
  return results;
}

static bool read_cast(PyObject *source, int want, CellCast *cast) {
  if (!source) return false;
  if (!PyTuple_Check(source)) return refuse("a cast must be a tuple");
  unsigned mask;
  if (!PyArg_ParseTuple(source, "ipiI", &cast->want, &cast->decimal_comma, &cast->order, &mask)) {
    return false;
  }
  cast->refused = mask;
  bool known = want >= 0 && want < WANT_KEY && cast->order >= 0 && cast->order < ORDERS;
  return (known && cast->want == want) || refuse("bad cast");
}

static PyObject *scan_cells(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *columns, *casts, *results = NULL;
  Py_ssize_t rows;
  int want;
  Py_buffer values, validity, forms;
  if (!PyArg_ParseTuple(arguments, "O!O!niw*w*w*", &PyList_Type, &columns, &PyList_Type, &casts,
                        &rows, &want, &values, &validity, &forms)) {
    return NULL;
  }
  Py_ssize_t count = PyList_Size(columns), width = want == WANT_FLOAT32 ? 4 : 8;
  Task *tasks = open_tasks(columns, casts, rows);
  bool ready = tasks != NULL;
  for (Py_ssize_t i = 0; ready && i < count; i++) {
    ready = read_cast(PyList_GetItem(casts, i), want, &tasks[i].cast);
  }
  Py_ssize_t stride = ready ? (rows + 7) / 8 * 8 : 0;
  if (ready && count &&
      (values.len / count < stride * width || validity.len / count < stride / 8 ||
       (forms.len && forms.len / count < stride * 4))) {
    ready = refuse("an output is too short");
  }
  if (ready) {
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t i = 0; rows && i < count; i++) {
      tasks[i].result = cell_scan(&tasks[i].cells.column, rows, &tasks[i].cast,
                                  (uint8_t *)values.buf + i * stride * width,
                                  (uint8_t *)validity.buf + i * stride / 8,
                                  forms.len ? (uint8_t *)forms.buf + i * stride * 4 : NULL);
    }
    Py_END_ALLOW_THREADS
    results = results_of(tasks, count);
  }
  close_tasks(tasks, count);
  PyBuffer_Release(&values);
  PyBuffer_Release(&validity);
  PyBuffer_Release(&forms);
  return results;
}

static PyObject *hash_cells(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *columns, *salts, *results = NULL;
  Py_ssize_t rows;
  int canonical;
  Py_buffer sums;
  if (!PyArg_ParseTuple(arguments, "O!O!npw*", &PyList_Type, &columns, &PyList_Type, &salts, &rows,
                        &canonical, &sums)) {
    return NULL;
  }
  Py_ssize_t count = PyList_Size(columns);
  Task *tasks = open_tasks(columns, salts, rows);
  bool ready = tasks && (sums.len / 8 >= rows || refuse("an output is too short"));
  for (Py_ssize_t i = 0; ready && i < count; i++) {
    PyObject *salt = PyList_GetItem(salts, i);
    if (salt) tasks[i].salt = PyLong_AsUnsignedLongLong(salt);
    ready = !PyErr_Occurred();
  }
  if (ready) {
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t i = 0; i < count; i++) {
      tasks[i].result = cell_hash(&tasks[i].cells.column, rows, canonical, tasks[i].salt, sums.buf);
    }
    Py_END_ALLOW_THREADS
    results = results_of(tasks, count);
  }
  close_tasks(tasks, count);
  PyBuffer_Release(&sums);
  if (!results) return NULL;
  Py_DECREF(results);
  Py_RETURN_NONE;
}

static CellText text_of(const char *data, Py_ssize_t size) {
  return (CellText){(const uint8_t *)data, (const uint8_t *)data + size};
}

static bool read_field(PyObject *source, const CellColumn *column, JsonField *field) {
  if (!source) return false;
  if (!PyTuple_Check(source)) return refuse("a field must be a tuple");
  const char *before;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(source, "y#i", &before, &size, &field->style)) return false;
  field->column = column;
  field->before = text_of(before, size);
  bool known = field->style >= 0 && field->style < JSON_STYLES && column->layout != LAYOUT_DOUBLE;
  return known || refuse("bad field");
}

static PyObject *json_rows(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *columns, *sources;
  const char *after;
  Py_ssize_t after_size, rows;
  Py_buffer out, ends;
  if (!PyArg_ParseTuple(arguments, "O!O!y#nw*w*", &PyList_Type, &columns, &PyList_Type, &sources,
                        &after, &after_size, &rows, &out, &ends)) {
    return NULL;
  }
  Py_ssize_t count = PyList_Size(columns);
  Task *tasks = open_tasks(columns, sources, rows);
  JsonField *fields = tasks ? PyMem_Calloc((size_t)count + 1, sizeof(JsonField)) : NULL;
  if (tasks && !fields) PyErr_NoMemory();
  bool ready = fields && (ends.len / 8 >= rows || refuse("an output is too short"));
  for (Py_ssize_t i = 0; ready && i < count; i++) {
    ready = read_field(PyList_GetItem(sources, i), &tasks[i].cells.column, &fields[i]);
  }
  int64_t size = 0;
  if (ready) {
    Py_BEGIN_ALLOW_THREADS
    size = cell_json(fields, count, text_of(after, after_size), rows, out.buf, out.len, ends.buf);
    Py_END_ALLOW_THREADS
    if (size == JSON_NO_ROOM) ready = refuse("an output is too short");
    if (size == JSON_BAD_OFFSET) ready = refuse("an offset lies outside its column's data");
  }
  PyMem_Free(fields);
  close_tasks(tasks, count);
  PyBuffer_Release(&out);
  PyBuffer_Release(&ends);
  return ready ? PyLong_FromLongLong(size) : NULL;
}

PyMethodDef cell_methods[] = {
    {"scan_cells", scan_cells, METH_VARARGS, "Casts columns of cells."},
    {"hash_cells", hash_cells, METH_VARARGS, "Adds the hashes of columns of cells to their rows."},
    {"json_rows", json_rows, METH_VARARGS, "Writes rows of cells as JSON."},
    {NULL, NULL, 0, NULL},
};
