# New arrays for results. NumPy starts every large array at the same place in a page, off a cache line's boundary. A
# pass from one to another then splits each vector over two lines, and its loads wait for unrelated stores whose
# addresses end in the same bits. So a large result starts on a line, half a page from its source.

cdef cnp.ndarray new_result(cnp.ndarray source, int ndim, cnp.npy_intp* shape):
    # In C order, with the source's dtype.
    cdef double size = cnp.PyArray_ITEMSIZE(source)
    cdef int axis, kind = cnp.PyArray_TYPE(source)
    for axis in range(ndim):
        size *= shape[axis]
    if not PLACED_RESULT_BYTES <= size < 2.0 ** 53:  # NumPy refuses what is too large
        return cnp.PyArray_EMPTY(ndim, shape, kind, 0)
    cdef cnp.npy_intp room = (<cnp.npy_intp> size + PAGE_BYTES) // cnp.PyArray_ITEMSIZE(source)
    cdef cnp.ndarray memory = cnp.PyArray_EMPTY(1, &room, kind, 0)
    cdef char* start = cnp.PyArray_BYTES(memory)
    cdef size_t wanted = (<size_t> cnp.PyArray_BYTES(source) + PAGE_BYTES // 2) // CACHE_LINE * CACHE_LINE
    start += (wanted - <size_t> start) % PAGE_BYTES
    cdef cnp.ndarray result = cnp.PyArray_SimpleNewFromData(ndim, shape, kind, start)
    cnp.set_array_base(result, memory)
    return result


cpdef cnp.ndarray empty_like_matrices(cnp.ndarray matrices):
    """New memory for matrices, each contiguous and in the same memory order as those given."""
    cdef int axis, last = cnp.PyArray_NDIM(matrices) - 1
    cdef cnp.npy_intp shape[MAX_AXES]
    if llabs(cnp.PyArray_STRIDE(matrices, last - 1)) >= llabs(cnp.PyArray_STRIDE(matrices, last)):
        return new_result(matrices, last + 1, cnp.PyArray_DIMS(matrices))
    for axis in range(last + 1):
        shape[axis] = cnp.PyArray_DIM(matrices, axis if axis < last - 1 else 2 * last - 1 - axis)
    return cnp.PyArray_SwapAxes(new_result(matrices, last + 1, shape), last - 1, last)
