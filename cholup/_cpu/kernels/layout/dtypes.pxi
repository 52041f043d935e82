# NumPy's numbers for this module's types.

cdef inline int real_type() noexcept:
    return cnp.NPY_FLOAT64 if REAL_BYTES == 8 else cnp.NPY_FLOAT32


cdef inline int scalar_type() noexcept:
    if IS_COMPLEX:
        return cnp.NPY_COMPLEX128 if REAL_BYTES == 8 else cnp.NPY_COMPLEX64
    return real_type()
