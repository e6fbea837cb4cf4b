#include <Python.h>

PyMethodDef csv_methods[] = {{NULL, NULL, 0, NULL}};
