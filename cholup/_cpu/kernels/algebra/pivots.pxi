# Keeping pivots in range, for rotations and reflections alike.

cdef inline vec smallest_safe_square() noexcept nogil:
    return splat(by_dtype(2.0 ** -60, 2.0 ** -800))


cdef inline vec largest_safe_square() noexcept nogil:
    return splat(by_dtype(2.0 ** 100, 2.0 ** 800))


cdef inline lanemask has_margin(vec squares) noexcept nogil:
    # Whether a downdate's 1 − |p|² is positive, and large enough to have a reciprocal.
    return less(splat(by_dtype(FLT_MIN, DBL_MIN)), squares)


cdef inline bint is_safe(vec squares) noexcept nogil:
    # Whether no sum of squares is near underflow or overflow, or NaN.
    return bits_of(less(smallest_safe_square(), squares) & less(squares, largest_safe_square())) == ALL_LANES


cdef inline vec rescue_scale(vec squares) noexcept nogil:
    # A power of two that makes the terms safe to square. It is 1 in safe lanes, so their bits do not change.
    cdef vec small = splat(by_dtype(2.0 ** -80, 2.0 ** -700)), large = splat(by_dtype(2.0 ** 86, 2.0 ** 700))
    return choose(less(squares, largest_safe_square()), choose(less(smallest_safe_square(), squares), splat(1), large),
                  small)


cdef inline void suspect_unless_finite(vec value) noexcept nogil:
    if alarmed(watch(splat(0), value)):
        raise_suspicion()
