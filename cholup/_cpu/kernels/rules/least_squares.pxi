# The gain of the RLS rule, in the precision of the weights.

cdef void scale_gain(real* z, Py_ssize_t dim) noexcept:
    # (A + pre preᵀ)⁻¹ pre = L⁻ᵀ z / (1 + z·z) with z = L⁻¹ pre. A solve after the update would cancel if A is small.
    cdef double size = 1, squares = 0, inverse
    cdef Py_ssize_t i
    for i in range(dim):
        size = max(size, fabs(z[i]))  # keeps z·z in range
    inverse = 1 / size
    for i in range(dim):
        squares += (z[i] * inverse) ** 2
    squares = 1 / (inverse + size * squares)
    for i in range(dim):
        z[i] = z[i] * inverse * squares


cdef bint is_finite_in(int type_number, const char* data, Py_ssize_t step, Py_ssize_t size) noexcept:
    cdef Py_ssize_t i
    cdef double wide
    cdef float narrow
    if type_number == real_type():
        return vector_is_finite(data, step, size)
    for i in range(size):
        if not (isfinite((<double*> memcpy(&wide, data + i * step, 8))[0]) if REAL_BYTES == 4
                else isfinite((<float*> memcpy(&narrow, data + i * step, 4))[0])):
            return False
    return True


cdef cnp.ndarray in_other_precision(cnp.ndarray values):
    # NumPy's cast would warn of an overflow, which runs Python code.
    cdef cnp.ndarray other = cnp.PyArray_EMPTY(cnp.PyArray_NDIM(values), cnp.PyArray_DIMS(values),
                                               cnp.NPY_FLOAT64 if REAL_BYTES == 4 else cnp.NPY_FLOAT32, 0)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(values)):
        if REAL_BYTES == 4:
            (<double*> cnp.PyArray_DATA(other))[i] = (<real*> cnp.PyArray_DATA(values))[i]
        else:
            (<float*> cnp.PyArray_DATA(other))[i] = <float> (<real*> cnp.PyArray_DATA(values))[i]
    return other
