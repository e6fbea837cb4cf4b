/* gather_spans. codec/gather_twin.py documents it. */
#include "cell_glue.h"
#include "wire.h"

/* A span is three int64: its buffer's number, its start there, and its size. */
enum { SPAN_BYTES = 24, SPANS_AHEAD = 4, LINE_BYTES = 64, MOST_PREFETCHED_BYTES = 1024 };

typedef struct {
  uint64_t buffer, start, size;
} Span;

static inline Span span_at(const uint8_t *spans, Py_ssize_t number) {
  const uint8_t *at = spans + number * SPAN_BYTES;
  return (Span){load64(at), load64(at + 8), load64(at + 16)};
}

/* Borrows only the buffers that the spans name, since a few spans may come from thousands. */
static bool open_spans(PyObject *buffers, Py_buffer *views, const Py_buffer *spans, uint64_t room) {
  const uint64_t count = (uint64_t)PyTuple_Size(buffers);
  if (spans->len % SPAN_BYTES) return refuse("a span is three int64");
  for (Py_ssize_t number = 0; number < spans->len / SPAN_BYTES; number++) {
    const Span span = span_at(spans->buf, number);
    if (span.buffer >= count) return refuse("a span lies outside its buffer");
    Py_buffer *view = &views[span.buffer];
    if (!view->obj && PyObject_GetBuffer(PyTuple_GetItem(buffers, (Py_ssize_t)span.buffer), view,
                                         PyBUF_SIMPLE) < 0)
      return false;
    if (span.start > (uint64_t)view->len || span.size > (uint64_t)view->len - span.start)
      return refuse("a span lies outside its buffer");
    if (span.size > room) return refuse("the spans do not fill the output exactly");
    room -= span.size;
  }
  return !room || refuse("the spans do not fill the output exactly");
}

static void copy_spans(const Py_buffer *views, const uint8_t *spans, Py_ssize_t count, uint8_t *to) {
  for (Py_ssize_t number = 0; number < count; number++) {
    if (number + SPANS_AHEAD < count) {
      const Span next = span_at(spans, number + SPANS_AHEAD);
      const size_t bytes = next.size < MOST_PREFETCHED_BYTES ? next.size : MOST_PREFETCHED_BYTES;
      for (size_t at = 0; at < bytes + LINE_BYTES - 1; at += LINE_BYTES)
        prefetch(views[next.buffer].buf, next.start + at);
    }
    const Span span = span_at(spans, number);
    if (!span.size) continue;
    memcpy(to, (const uint8_t *)views[span.buffer].buf + span.start, span.size);
    to += span.size;
  }
}

static PyObject *gather_spans(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *buffers;
  Py_buffer spans, out;
  if (!PyArg_ParseTuple(args, "O!y*w*", &PyTuple_Type, &buffers, &spans, &out)) return NULL;
  const Py_ssize_t count = PyTuple_Size(buffers);
  Py_buffer *views = PyMem_Calloc((size_t)count, sizeof *views);
  if (!views) PyErr_NoMemory();
  const bool ready = views && open_spans(buffers, views, &spans, (uint64_t)out.len);
  if (ready) {
    Py_BEGIN_ALLOW_THREADS
    copy_spans(views, spans.buf, spans.len / SPAN_BYTES, out.buf);
    Py_END_ALLOW_THREADS
  }
  for (Py_ssize_t number = 0; views && number < count; number++) PyBuffer_Release(&views[number]);
  PyMem_Free(views);
  PyBuffer_Release(&spans);
  PyBuffer_Release(&out);
  return ready ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef gather_methods[] = {
    {"gather_spans", gather_spans, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
