/* The CSV scanner for Python. inputs/csv/twin.py documents the functions. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "csv_split.h"
#include "export_glue.h"

static CsvText text_of(const void *data, Py_ssize_t size) { return (CsvText){data, (size_t)size}; }

static PyObject *scan(PyObject *module, PyObject *args) {
  (void)module;
  Py_buffer text, out;
  CsvRules rules;
  CsvSyntax *syntax = &rules.syntax;
  const char *comment, *header;
  Py_ssize_t comment_size, header_size;
  int final;
  if (!PyArg_ParseTuple(args, "y*p(iiip)Iy#y#w*", &text, &final, &syntax->delimiter,
                        &syntax->quote, &syntax->escape, &syntax->trim, &rules.width, &comment,
                        &comment_size, &header, &header_size, &out))
    return NULL;
  rules.comment = text_of(comment, comment_size);
  rules.header = text_of(header, header_size);
  size_t capacity = (size_t)out.len / sizeof(CsvRecord), count;
  PyObject *result = NULL;
  if (!capacity || (uintptr_t)out.buf % sizeof(uint32_t) || (uint64_t)text.len >= UINT32_MAX) {
    PyErr_SetString(PyExc_ValueError, "the text is too long, or the output cannot hold a record");
  } else {
    int64_t open_line;
    Py_BEGIN_ALLOW_THREADS
    count = csv_scan(text_of(text.buf, text.len), final, &rules, out.buf, capacity, &open_line);
    Py_END_ALLOW_THREADS
    result = Py_BuildValue("nL", (Py_ssize_t)count, (long long)open_line);
  }
  PyBuffer_Release(&text);
  PyBuffer_Release(&out);
  return result;
}

static PyObject *tidy(PyObject *module, PyObject *args) {
  (void)module;
  Py_buffer text, out;
  CsvSyntax syntax;
  if (!PyArg_ParseTuple(args, "y*(iiip)w*", &text, &syntax.delimiter, &syntax.quote,
                        &syntax.escape, &syntax.trim, &out))
    return NULL;
  PyObject *result = NULL;
  if (out.len / 2 < text.len) {
    PyErr_SetString(PyExc_ValueError, "the output needs twice the room of the text");
  } else {
    size_t used;
    Py_BEGIN_ALLOW_THREADS
    used = csv_tidy(text_of(text.buf, text.len), &syntax, out.buf);
    Py_END_ALLOW_THREADS
    result = PyLong_FromSize_t(used);
  }
  PyBuffer_Release(&text);
  PyBuffer_Release(&out);
  return result;
}

static PyObject *is_utf8(PyObject *module, PyObject *args) {
  (void)module;
  Py_buffer text;
  if (!PyArg_ParseTuple(args, "y*", &text)) return NULL;
  bool valid;
  Py_BEGIN_ALLOW_THREADS
  valid = csv_is_utf8(text_of(text.buf, text.len));
  Py_END_ALLOW_THREADS
  PyBuffer_Release(&text);
  return PyBool_FromLong(valid);
}

/* The bytes objects of a tuple, which must outlive the result. NULL with an exception. */
static CsvText *texts_of(PyObject *tuple) {
  CsvText *texts = calloc((size_t)PyTuple_Size(tuple) + 1, sizeof *texts);
  if (!texts) PyErr_NoMemory();
  for (Py_ssize_t i = 0, size; texts && i < PyTuple_Size(tuple); i++) {
    char *data;
    if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), &data, &size) < 0) {
      free(texts);
      return NULL;
    }
    texts[i] = text_of(data, size);
  }
  return texts;
}

static PyObject *split_into(CsvText text, int rows, const CsvRules *rules, const CsvNulls *nulls,
                            PyObject *wanted) {
  const size_t count = (size_t)PyTuple_Size(wanted);
  uint32_t *places = calloc(count + 1, sizeof *places);
  FlatColumn *columns = calloc(count + 1, sizeof *columns);
  SplitStatus status = places && columns ? SPLIT_OK : SPLIT_NO_MEMORY;
  for (size_t i = 0; i < count && status == SPLIT_OK; i++) {
    const long place = PyLong_AsLong(PyTuple_GetItem(wanted, (Py_ssize_t)i));
    if (place < 0 || (unsigned long)place >= rules->width) status = SPLIT_MISFIT;
    places[i] = (uint32_t)place;
  }
  if (status == SPLIT_OK) {
    Py_BEGIN_ALLOW_THREADS
    status = csv_split(text, rows, rules, nulls, places, count, columns);
    Py_END_ALLOW_THREADS
  }
  PyObject *result = status == SPLIT_OK ? batch_capsule(columns, (int64_t)count, rows) : NULL;
  if (status == SPLIT_NO_MEMORY) PyErr_NoMemory();
  if (status == SPLIT_MISFIT) PyErr_SetString(PyExc_ValueError, "the text has other rows or cells");
  free(places);
  free_columns(columns, (int64_t)count);
  return result;
}

static PyObject *split(PyObject *module, PyObject *args) {
  (void)module;
  Py_buffer text;
  CsvRules rules = {0};
  CsvSyntax *syntax = &rules.syntax;
  PyObject *wanted, *null_values, *result = NULL;
  int rows, width;
  if (!PyArg_ParseTuple(args, "y*i(iiip)iO!O!", &text, &rows, &syntax->delimiter, &syntax->quote,
                        &syntax->escape, &syntax->trim, &width, &PyTuple_Type, &wanted,
                        &PyTuple_Type, &null_values))
    return NULL;
  rules.width = (uint32_t)width;
  CsvText *words = NULL;
  if (rows < 1 || rows > text.len || width < 1 || width > text.len + 1 || text.len >= INT32_MAX) {
    PyErr_SetString(PyExc_ValueError, "the text is too long, or too short for its rows");
  } else if ((words = texts_of(null_values))) {
    const CsvNulls nulls = {words, (size_t)PyTuple_Size(null_values)};
    result = split_into(text_of(text.buf, text.len), rows, &rules, &nulls, wanted);
  }
  free(words);
  PyBuffer_Release(&text);
  return result;
}

PyMethodDef csv_methods[] = {
    {"csv_split", split, METH_VARARGS, NULL},
    {"csv_scan", scan, METH_VARARGS, NULL},
    {"csv_is_utf8", is_utf8, METH_VARARGS, NULL},
    {"csv_tidy", tidy, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
