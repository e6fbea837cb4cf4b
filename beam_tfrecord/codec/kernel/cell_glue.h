/* Borrowing a column of cells from Python, for every glue file that takes one. */
#ifndef CELL_GLUE_H
#define CELL_GLUE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "cell.h"

typedef struct {
  Py_buffer validity, offsets, data;
  CellColumn column;
} BorrowedColumn;

/* Sets a ValueError, and gives false. */
bool refuse(const char *message);

/* Opens a bytes-like, or leaves `view` as it is for None. */
bool borrow(PyObject *object, Py_buffer *view);

/* Checks that the column has that many rows. `borrowed` starts as zeros, and is always closed. */
bool open_column(PyObject *source, Py_ssize_t rows, BorrowedColumn *borrowed);
void close_column(BorrowedColumn *borrowed);

#endif
