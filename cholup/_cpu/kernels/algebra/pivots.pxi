# Keeping pivots in range, for rotations and reflections alike, and telling them from rounding.

cdef inline vec smallest_safe_square() noexcept nogil:
    return splat(by_dtype(2.0 ** -60, 2.0 ** -800))


cdef inline vec largest_safe_square() noexcept nogil:
    return splat(by_dtype(2.0 ** 100, 2.0 ** 800))


cdef inline real least_margin(Py_ssize_t dim) noexcept nogil:
    # The rounding of a downdate's 1 − |p|², at which it has no digit left.
    return by_dtype(FLT_EPSILON, DBL_EPSILON) * (4 + 2 * sqrt(<double> dim))


cdef inline lanemask has_margin(vec margin, Py_ssize_t dim) noexcept nogil:
    return less(splat(least_margin(dim)), margin)


cdef inline unsigned within_rounding(num pivot, vec rounding) noexcept nogil:
    # An infinite row makes a broken factor, not a singular one.
    return bits_of(less(rough_size(pivot), watch(rounding, rounding)))


cdef inline unsigned lost_pivots_by_rows(Matrix f, real share, bint interleaved) noexcept nogil:
    # The lanes with a pivot below that share of its row's 1-norm: of a group's triangle, or else of one factor in all.
    cdef unsigned lost = 0
    cdef Py_ssize_t i, k
    cdef const char* at
    cdef num entry = zeros()
    cdef vec rounding
    for i in range(1, f.dim):
        at, rounding = f.data + i * f.down, splat(0)
        for k in range(1, i + 2):
            entry = (<const num*> at)[0] if interleaved else spread_element(&f, at)
            rounding = multiply_add(rough_size(entry), splat(share), rounding)
            at += f.across - k * f.shrink
        lost |= within_rounding(entry, rounding)
    return lost


cdef bint has_lost_pivot(const Matrix* f, real share, vec* roundings) noexcept nogil:
    # The same for one factor with contiguous columns. `roundings` is scratch, a vector for each block.
    cdef Py_ssize_t block, k, blocks = blocks_in(f.dim)
    cdef const char* column
    cdef num entries
    memset(roundings, 0, blocks * VECTOR_BYTES)
    for k in range(f.dim):
        column = element(f, 0, k)
        for block in range(k // LANES, blocks):
            if k // LANES < block < blocks - 1:
                entries = load_num(column + block * NUM_BYTES)
            else:
                entries = load_some_nums(column + block * NUM_BYTES, inside_triangle(f, block, k))
            roundings[block] = multiply_add(rough_size(entries), splat(share), roundings[block])
        if within_rounding(spread_element(f, column + k * f.down), spread(roundings[k // LANES], k % LANES)):
            return True
    return False


cdef inline lanemask safe_lanes(vec squares) noexcept nogil:
    # Where a sum of squares is not near underflow or overflow, or NaN.
    return less(smallest_safe_square(), squares) & less(squares, largest_safe_square())


cdef inline bint is_safe(vec squares) noexcept nogil:
    return bits_of(safe_lanes(squares)) == ALL_LANES


cdef inline vec rescue_scale(vec squares) noexcept nogil:
    # A power of two that makes the terms safe to square. It is 1 in safe lanes, so their bits do not change.
    cdef vec small = splat(by_dtype(2.0 ** -80, 2.0 ** -700)), large = splat(by_dtype(2.0 ** 86, 2.0 ** 700))
    return choose(less(squares, largest_safe_square()), choose(less(smallest_safe_square(), squares), splat(1), large),
                  small)


cdef inline void suspect_unless_finite(vec value) noexcept nogil:
    if alarmed(watch(splat(0), value)):
        raise_suspicion()
