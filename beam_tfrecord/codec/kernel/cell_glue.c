#include <Python.h>

PyMethodDef cell_methods[] = {{NULL, NULL, 0, NULL}};
