#include <Python.h>

PyMethodDef record_methods[] = {{NULL, NULL, 0, NULL}};
