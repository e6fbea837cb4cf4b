/* Parquet's pages for Python. inputs/parquet/pages.py documents the functions, and Arrow's own
 * reader is their twin. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "export_glue.h"
#include "page.h"

#define CAPSULE "beam_tfrecord.pages"

/* One thread at a time may use it. */
typedef struct {
  PageReader reader;
  PyObject *pages;
  Py_buffer levels, values; /* Of the current page. */
  double text_bytes_a_row;  /* In the latest rows. */
  bool is_busy;
} Chunk;

static Span span_of(const Py_buffer *buffer) {
  const uint8_t *start = buffer->buf ? buffer->buf : (const void *)"";
  return (Span){start, start + buffer->len};
}

static bool check(PageStatus status) {
  if (status == PAGE_NO_MEMORY) PyErr_NoMemory();
  if (status == PAGE_UNUSUAL) PyErr_SetString(PyExc_ValueError, "an unusual page");
  return status == PAGE_OK;
}

static PyObject *read_header(PyObject *module, PyObject *args) {
  (void)module;
  Py_buffer data;
  if (!PyArg_ParseTuple(args, "y*", &data)) return NULL;
  const int64_t no_checksum = INT64_MAX;
  PageHeader header = {{0, -1, -1, -1, no_checksum}, {0, -1, -1, -1, -1, -1, -1, 1}};
  Span rest = span_of(&data);
  const bool is_sound = page_read_header(&rest, &header);
  const Py_ssize_t bytes = data.len - (rest.end - rest.at);
  PyBuffer_Release(&data);
  if (!check(is_sound ? PAGE_OK : PAGE_UNUSUAL)) return NULL;
  long long outer[HEADER_FIELDS], inner[HEADER_FIELDS];
  for (int i = 0; i < HEADER_FIELDS; i++) outer[i] = header.outer[i], inner[i] = header.inner[i];
  const long long checksum = outer[4] == no_checksum ? -1 : (long long)(uint32_t)outer[4];
  return Py_BuildValue("nLLLL(LLLLLLL)", bytes, outer[1], outer[2], outer[3], checksum, inner[1],
                       inner[2], inner[3], inner[4], inner[5], inner[6], inner[7]);
}

static void drop_chunk(PyObject *capsule) {
  Chunk *chunk = PyCapsule_GetPointer(capsule, CAPSULE);
  PyBuffer_Release(&chunk->levels);
  PyBuffer_Release(&chunk->values);
  Py_XDECREF(chunk->pages);
  flat_free(&chunk->reader.words);
  free(chunk);
}

static PyObject *open_chunk(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *pages;
  int value_bytes, slot_bytes, is_optional, keeps_indices;
  if (!PyArg_ParseTuple(args, "Oiipp", &pages, &value_bytes, &slot_bytes, &is_optional,
                        &keeps_indices))
    return NULL;
  const int needed_bytes = keeps_indices ? 4 : value_bytes ? value_bytes : slot_bytes;
  if (!PyIter_Check(pages) || (slot_bytes != 4 && slot_bytes != 8) || slot_bytes != needed_bytes ||
      (keeps_indices && value_bytes)) {
    PyErr_SetString(PyExc_TypeError, "pages must be an iterator, and slots must fit the values");
    return NULL;
  }
  Chunk *chunk = calloc(1, sizeof *chunk);
  if (!chunk) return PyErr_NoMemory();
  PyObject *capsule = PyCapsule_New(chunk, CAPSULE, drop_chunk);
  if (!capsule) {
    free(chunk);
    return NULL;
  }
  chunk->reader = (PageReader){.value_bytes = value_bytes,
                               .slot_bytes = slot_bytes,
                               .is_optional = is_optional,
                               .keeps_indices = keeps_indices};
  chunk->pages = Py_NewRef(pages);
  return capsule;
}

/* As `Page.kind` in pages.py. */
enum { WORDS, PLAIN, CODED };

/* Takes the next page from Python. */
static bool turn_page(Chunk *chunk) {
  PyBuffer_Release(&chunk->levels);
  PyBuffer_Release(&chunk->values);
  PyObject *page = PyIter_Next(chunk->pages);
  if (!page) return !PyErr_Occurred() && check(PAGE_UNUSUAL);
  int kind, rows;
  bool parsed = PyArg_ParseTuple(page, "iiy*y*", &kind, &rows, &chunk->levels, &chunk->values);
  Py_DECREF(page);
  if (!parsed) return false;
  const Span levels = span_of(&chunk->levels), values = span_of(&chunk->values);
  if (kind != WORDS) return check(page_start(&chunk->reader, rows, kind == CODED, levels, values));
  PageStatus status;
  Py_BEGIN_ALLOW_THREADS
  status = page_set_words(&chunk->reader, values, rows);
  Py_END_ALLOW_THREADS
  return check(status);
}

/* Runs without the GIL, but for turning pages. PAGE_UNUSUAL may come with an exception. */
static PageStatus read_rows(Chunk *chunk, int64_t rows, FlatColumn *out, PyThreadState **thread) {
  PageReader *reader = &chunk->reader;
  const bool is_text = !reader->value_bytes && !reader->keeps_indices;
  const double guess = 1.1 * chunk->text_bytes_a_row * (double)rows, most = 1 << 24;
  const int64_t text_room = is_text ? (int64_t)(guess < most ? guess : most) : -1;
  if (!flat_open(out, rows, reader->slot_bytes, text_room)) return PAGE_NO_MEMORY;
  out->keeps_validity = reader->is_optional && reader->value_bytes; /* As Arrow does. */
  for (int64_t done = 0; done < rows;) {
    if (!reader->rows_left) {
      PyEval_RestoreThread(*thread);
      const bool turned = turn_page(chunk);
      *thread = PyEval_SaveThread();
      if (!turned) return PAGE_UNUSUAL;
      continue;
    }
    const int64_t count = rows - done < reader->rows_left ? rows - done : reader->rows_left;
    const PageStatus status = page_decode(reader, out, done, count);
    if (status != PAGE_OK) return status;
    done += count;
  }
  chunk->text_bytes_a_row = (double)out->text_bytes / (double)rows;
  return PAGE_OK;
}

static PyObject *read_chunks(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *capsules, *result = NULL;
  int rows;
  if (!PyArg_ParseTuple(args, "O!i", &PyTuple_Type, &capsules, &rows)) return NULL;
  const Py_ssize_t count = PyTuple_Size(capsules);
  Chunk **chunks = calloc((size_t)count + 1, sizeof *chunks);
  FlatColumn *columns = calloc((size_t)count + 1, sizeof *columns);
  Py_ssize_t held = 0;
  bool is_fine = check(!chunks || !columns ? PAGE_NO_MEMORY : rows > 0 ? PAGE_OK : PAGE_UNUSUAL);
  while (is_fine && held < count) {
    Chunk *chunk = PyCapsule_GetPointer(PyTuple_GetItem(capsules, held), CAPSULE);
    is_fine = chunk && check(chunk->is_busy ? PAGE_UNUSUAL : PAGE_OK);
    if (is_fine) (chunks[held++] = chunk)->is_busy = true;
  }
  if (is_fine) {
    PageStatus status = PAGE_OK;
    PyThreadState *thread = PyEval_SaveThread();
    for (Py_ssize_t i = 0; i < count && status == PAGE_OK; i++) {
      status = read_rows(chunks[i], rows, &columns[i], &thread);
    }
    PyEval_RestoreThread(thread);
    if (!PyErr_Occurred() && check(status)) result = batch_capsule(columns, count, rows);
  }
  while (result && held) chunks[--held]->is_busy = false; /* After a failure they are of no use. */
  free(chunks);
  free_columns(columns, count);
  return result;
}

PyMethodDef page_methods[] = {
    {"page_header", read_header, METH_VARARGS, NULL},
    {"open_pages", open_chunk, METH_VARARGS, NULL},
    {"read_pages", read_chunks, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
