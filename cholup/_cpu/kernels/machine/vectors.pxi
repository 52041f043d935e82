# Small helpers for counts, lanes and vectors.

cdef inline Py_ssize_t ceil_div(Py_ssize_t n, Py_ssize_t unit) noexcept nogil:
    return (n + unit - 1) // unit


cdef inline Py_ssize_t triangular(Py_ssize_t n) noexcept nogil:
    return n * (n + 1) >> 1


cdef inline unsigned first_lanes(Py_ssize_t n) noexcept nogil:
    return (<unsigned> 1 << max(0, min(n, <Py_ssize_t> LANES))) - 1


cdef inline vec lane_of(const vec* v, int i) noexcept nogil:
    # Like `spread`, but straight from memory, which takes no shuffle.
    return splat((<real*> v)[i])


cdef inline vec sum_of_four(const vec* v) noexcept nogil:
    return (v[0] + v[1]) + (v[2] + v[3])


cdef inline vec squares_by_lane(const vec* X, Py_ssize_t rows) noexcept nogil:
    cdef vec total = splat(0)
    cdef Py_ssize_t m
    for m in range(rows):
        total = multiply_add(X[m], X[m], total)
    return total


cdef inline vec dot_of(const vec* a, const vec* b, Py_ssize_t count) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef Py_ssize_t i
    for i in range(count):
        even, odd = odd, multiply_add(a[i], b[i], even)
    return even + odd


cdef inline vec watch(vec probe, vec value) noexcept nogil:
    # A probe starts at zero and turns NaN in the lanes where it has watched NaN or infinity.
    return multiply_add(value, splat(0), probe)


cdef inline unsigned alarmed(vec probe) noexcept nogil:
    return ~bits_of(equal(probe, probe)) & ALL_LANES


cdef inline vec watch_all(vec probe, const vec* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        probe = watch(probe, values[i])
    return probe


cdef inline unsigned nonfinite_lanes(const vec* values, Py_ssize_t count) noexcept nogil:
    return alarmed(watch_all(splat(0), values, count))
