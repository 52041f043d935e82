/* Makes one allocation fail: of an array's data, or from Python's raw allocator, which gives the kernels their scratch. */
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>

static _Thread_local long until_failure = -1; /* other threads, such as the test runner's, never fail */
static size_t smallest;
static PyMemAllocatorEx raw;
static PyDataMemAllocator data;
static PyDataMem_Handler handler = {"failing", 1};
static PyObject *previous_handler;

static int fails(size_t bytes) { return bytes >= smallest && until_failure >= 0 && until_failure-- == 0; }

static void *raw_malloc(void *context, size_t bytes) { return fails(bytes) ? NULL : raw.malloc(context, bytes); }
static void *data_malloc(void *context, size_t bytes) { return fails(bytes) ? NULL : data.malloc(context, bytes); }
static void *data_calloc(void *context, size_t count, size_t size) {
    return fails(count * size) ? NULL : data.calloc(context, count, size);
}

/* Of the allocations of at least `bytes`, let `count` succeed and the next one fail. */
void begin(long count, size_t bytes) {
    if (_import_array() < 0) return;
    handler.allocator = data = ((PyDataMem_Handler *)PyCapsule_GetPointer(PyDataMem_DefaultHandler, "mem_handler"))->allocator;
    handler.allocator.malloc = data_malloc;
    handler.allocator.calloc = data_calloc;
    PyObject *capsule = PyCapsule_New(&handler, "mem_handler", NULL);
    previous_handler = PyDataMem_SetHandler(capsule);
    Py_DECREF(capsule);

    PyMem_GetAllocator(PYMEM_DOMAIN_RAW, &raw);
    PyMemAllocatorEx failing = raw;
    failing.malloc = raw_malloc;
    PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &failing);
    smallest = bytes;
    until_failure = count;
}

/* Returns whether the failure came about. */
int end(void) {
    int failed = until_failure < 0;
    until_failure = -1;
    PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &raw);
    Py_DECREF(PyDataMem_SetHandler(previous_handler));
    Py_DECREF(previous_handler);
    return failed;
}
