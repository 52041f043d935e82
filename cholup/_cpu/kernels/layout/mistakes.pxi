# Looks for the three arrays that pass for a lower factor by mistake. Each ties the columns c below the diagonal to the
# rows r beside it: an upper factor has c = 0, the matrix itself c = r̄, and an upper factor R written over its matrix
# has c from Rᴴ R. One line that breaks a tie rules that mistake out, so a lower factor costs O(d) at most.

cdef enum:
    UPPER_FACTOR = 1
    MATRIX_ITSELF = 2
    OVER_ITS_MATRIX = 4
    ITEMS_LOOKED_AT = 4
    ROWS_LOOKED_AT = 3


cdef inline scalar scalar_in(const Matrix* f, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
    return get_scalar(f.data + i * f.down + k * f.across)


cdef inline double size_of(scalar x) noexcept nogil:
    return lane(rough_size(splat_num(x)), 0)


cdef bint shows_entries_above(const Matrix* f) noexcept nogil:
    # In the first rows, beside the diagonal, or in the last column.
    cdef Py_ssize_t i, k
    for i in range(f.dim - 1):
        if scalar_in(f, i, i + 1) != 0 or scalar_in(f, i, f.dim - 1) != 0:
            return True
        for k in range(i + 2, f.dim - 1 if i < ROWS_LOOKED_AT else 0):
            if scalar_in(f, i, k) != 0:
                return True
    return False


cdef int narrow_mistakes(const Matrix* f, int possible) noexcept nogil:
    # Few entries can agree by chance, so a small factor's have to agree more closely.
    cdef Py_ssize_t k, i, few = min(f.dim, <Py_ssize_t> 16)
    cdef double tolerance = by_dtype(FLT_EPSILON, 2.0 ** -40) * few * few
    cdef double row, column, asymmetry, misfit, terms
    cdef Py_ssize_t filled[ROWS_LOOKED_AT + 1]  # the first rows that are not zero, and so count in Rᴴ R
    cdef int m, count = 0
    cdef scalar r, c, term
    for k in range(f.dim - 1):
        row = column = asymmetry = misfit = terms = 0
        filled[count] = k
        for i in range(k + 1, f.dim):
            r, c = scalar_in(f, k, i), scalar_in(f, i, k)
            row, column, asymmetry = row + size_of(r), column + size_of(c), asymmetry + size_of(c - scalar_conjugate(r))
            for m in range(count + 1 if count < ROWS_LOOKED_AT else 0):
                term = scalar_conjugate(scalar_in(f, filled[m], i)) * scalar_in(f, filled[m], k)
                c, terms = c - term, terms + size_of(term)
            misfit += size_of(c)
        if column != 0:
            possible &= ~UPPER_FACTOR
        if not asymmetry <= tolerance * row:
            possible &= ~MATRIX_ITSELF
        if count < ROWS_LOOKED_AT and not (misfit <= tolerance * terms and isfinite(terms)):
            possible &= ~OVER_ITS_MATRIX
        if not possible or not isfinite(row):
            return 0
        count += row != 0 and count < ROWS_LOOKED_AT
    return possible


cdef int mistakes_in(const Stack* stack) noexcept nogil:
    # Those that some item shows and none rules out, among a few spread over an array's batch.
    cdef Py_ssize_t n, size = stack.batch.size, items = min(size, <Py_ssize_t> ITEMS_LOOKED_AT)
    cdef int possible = UPPER_FACTOR | MATRIX_ITSELF | OVER_ITS_MATRIX
    cdef bint shown = False
    cdef Matrix f
    for n in range(items if stack.first.dim > 1 else 0):
        f = factor_of(stack, n * (size - 1) // (items - 1) if n else 0)
        if scalar_in(&f, 0, 1) == 0 and scalar_in(&f, 1, 0) != 0:
            return 0
        if shows_entries_above(&f):
            possible, shown = narrow_mistakes(&f, possible), True
            if not possible:
                return 0
    return possible if shown else 0


def find_mistakes(factors):
    """The bits of the mistakes that this array could be, or 0 if it passes for lower factors."""
    cdef Stack stack
    read_stack(&stack, factors)
    return mistakes_in(&stack)
