# The one view of a matrix, whose elements are scalars or, `across` items, a `num` with a lane for each.

cdef struct Matrix:
    # Element (i, k) lies at data + i·down + k·across − shrink·k(k+1)/2: a packed lower
    # triangle shrinks, a rectangle does not. `dim` counts the rows.
    char* data
    Py_ssize_t dim
    Py_ssize_t down
    Py_ssize_t across
    Py_ssize_t shrink
    Py_ssize_t ahead  # loading a tile prefetches the one this many bytes on


cdef inline char* element(const Matrix* f, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
    return f.data + i * f.down + k * f.across - f.shrink * triangular(k)


cdef inline num spread_element(const Matrix* f, const char* at) noexcept nogil:
    # In every lane. A bank's imaginary parts lie half way to the next element, whether or not items are interleaved.
    return splat_num(scalar_from(get(at), get(at + (f.down // 2 if f.shrink else REAL_BYTES)) if IS_COMPLEX else 0))


cdef inline bint rows_first(const Matrix* f) noexcept nogil:
    # Whether memory is better walked row after row than column after column.
    return f.shrink == 0 and llabs(f.across) < llabs(f.down)


cdef inline Matrix packed_triangle(const void* elements, Py_ssize_t dim, bint across) noexcept nogil:
    cdef Py_ssize_t down = NUM_BYTES if across else SCALAR_BYTES
    return Matrix(<char*> elements, dim, down, dim * down, down, 0)


cdef inline Matrix rectangle(const void* elements, Py_ssize_t rows, bint across) noexcept nogil:
    # Column after column.
    cdef Py_ssize_t down = NUM_BYTES if across else SCALAR_BYTES
    return Matrix(<char*> elements, rows, down, rows * down, 0, 0)


cdef inline bint holds_lanes(const Matrix* f) noexcept nogil:
    return f.down != SCALAR_BYTES


cdef inline Matrix leading_block(Matrix f, Py_ssize_t dim) noexcept nogil:
    f.dim = dim
    return f


cdef inline Matrix trailing_block(const Matrix* f, Py_ssize_t first) noexcept nogil:
    return Matrix(element(f, first, first), f.dim - first, f.down, f.across - first * f.shrink, f.shrink, 0)


cdef inline num* column_of(const Matrix* f, Py_ssize_t k) noexcept nogil:
    # Where row 0 would be. The columns are contiguous, and start on whole vectors.
    return <num*> element(f, 0, k)
