# Small helpers for counts, lanes and vectors.

cdef inline Py_ssize_t ceil_div(Py_ssize_t n, Py_ssize_t unit) noexcept nogil:
    return (n + unit - 1) // unit


cdef inline Py_ssize_t triangular(Py_ssize_t n) noexcept nogil:
    return n * (n + 1) >> 1


cdef inline unsigned first_lanes(Py_ssize_t n) noexcept nogil:
    return (<unsigned> 1 << max(0, min(n, <Py_ssize_t> LANES))) - 1


cdef inline num zeros() noexcept nogil:
    return as_num(splat(0))


cdef inline num zeros_outside(lanemask lanes, num a) noexcept nogil:
    return choose_num(lanes, a, zeros())


cdef inline num lane_of(const num* x, Py_ssize_t i) noexcept nogil:
    # Like `spread_num`, but straight from memory, which takes no shuffle. It counts on into later vectors.
    return splat_num(entry_in(x, i))


cdef inline num sum_of_four(const num* v) noexcept nogil:
    return plus(plus(v[0], v[1]), plus(v[2], v[3]))


cdef inline vec squares_by_lane(const num* X, Py_ssize_t rows) noexcept nogil:
    cdef vec total = splat(0)
    cdef Py_ssize_t m
    for m in range(rows):
        total = add_square(X[m], total)
    return total


cdef inline num dot_of(const num* a, const num* b, Py_ssize_t count) noexcept nogil:
    # aᴴ b.
    cdef num even = zeros(), odd = zeros()
    cdef Py_ssize_t i
    for i in range(count):
        even, odd = odd, add_product(conjugate(a[i]), b[i], even)
    return plus(even, odd)


cdef inline vec watch(vec probe, vec value) noexcept nogil:
    # A probe starts at zero and turns NaN in the lanes where it has watched NaN or infinity.
    return multiply_add(value, splat(0), probe)


cdef inline unsigned alarmed(vec probe) noexcept nogil:
    return ~bits_of(equal(probe, probe)) & ALL_LANES


cdef inline vec watch_all(vec probe, const num* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        probe = watch_num(probe, values[i])
    return probe


cdef inline unsigned nonfinite_lanes(const num* values, Py_ssize_t count) noexcept nogil:
    return alarmed(watch_all(splat(0), values, count))
