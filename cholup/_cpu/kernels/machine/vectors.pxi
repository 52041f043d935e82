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
    cdef vec other = probe
    cdef Py_ssize_t i
    for i in range(count):
        probe, other = other, watch_num(probe, values[i])
    return probe + other


cdef inline unsigned nonfinite_lanes(const num* values, Py_ssize_t count) noexcept nogil:
    return alarmed(watch_all(splat(0), values, count))


cdef inline vec only(unsigned lanes, vec value) noexcept nogil:
    return choose(mask_of(lanes), value, splat(0))


cdef inline num only_num(unsigned lanes, num value) noexcept nogil:
    return zeros_outside(mask_of(lanes), value)


cdef inline vec larger(vec a, vec b) noexcept nogil:
    return choose(less(a, b), b, a)


cdef inline vec smaller(vec a, vec b) noexcept nogil:
    return choose(less(b, a), b, a)


cdef inline unsigned lanes_below(vec a, vec b) noexcept nogil:
    return bits_of(less(a, b))


cdef inline unsigned zero_lanes(vec value) noexcept nogil:
    return bits_of(equal(value, splat(0)))


cdef inline unsigned zero_nums(num value) noexcept nogil:
    return zero_lanes(rough_size(value) if IS_COMPLEX else real_part(value))
