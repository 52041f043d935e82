# Shares a task's scratch out. A function that carves all its parts from NULL learns how many bytes to ask `run` for.

cdef inline void* carve(char** free, Py_ssize_t size) noexcept nogil:
    # The next `size` bytes, on a cache line of their own.
    cdef char* start = free[0]
    free[0] += ceil_div(size, CACHE_LINE) * CACHE_LINE
    return start
