/* The CSV scanner for Python. inputs/csv/twin.py documents the functions. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "csv_scan.h"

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

PyMethodDef csv_methods[] = {
    {"csv_scan", scan, METH_VARARGS, NULL},
    {"csv_is_utf8", is_utf8, METH_VARARGS, NULL},
    {"csv_tidy", tidy, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
