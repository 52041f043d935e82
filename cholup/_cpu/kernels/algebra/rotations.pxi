# The algebra of rank-1 changes, the same whether the lanes are items or rows.

cdef struct Rotation:
    # (l, x) ← (keep·l + take·x, hold·x + give·l): a Givens rotation, with the decay and the pivot's phase folded in.
    num keep
    num take
    num hold
    num give


cdef inline num turn(const Rotation* rotation, num entry, num* x) noexcept nogil:
    cdef num before = x[0]
    x[0] = add_product(rotation.hold, before, times(rotation.give, entry))
    return add_product(rotation.keep, entry, times(rotation.take, before))


cdef inline vec rotation_from(Rotation* rotation, num a, num b, vec squares, vec fade) noexcept nogil:
    cdef vec inverse
    cdef vec length = root_and_inverse(squares, &inverse)
    # Any bias in `keep` would compound over a stream, so it alone takes the slower, exact quotient.
    rotation.keep = scaled(quotient_num(conjugate(a), length, inverse), fade)
    rotation.take = scaled(conjugate(b), inverse)
    rotation.hold = scaled(a, inverse)
    rotation.give = scaled(negated(scaled(b, fade)), inverse)
    return length


cdef inline num absorb(Rotation* rotation, num pivot, num b, vec fade, lanemask live) noexcept nogil:
    # The rotation that takes (fade·pivot, b) to (length, 0); returns the length.
    # NaN or infinity anywhere in a row reaches that row's pivot through x, and raises suspicion there.
    cdef num a = scaled(pivot, fade)
    cdef vec squares = choose(live, add_square(b, square(a)), splat(1)), scale, length
    cdef lanemask empty
    if not rarely(not is_safe(squares)):
        return as_num(rotation_from(rotation, a, b, squares, fade))
    scale = rescue_scale(squares)
    a, b = scaled(a, scale), scaled(b, scale)
    squares = choose(live, add_square(b, square(a)), splat(1))
    suspect_unless_finite(squares)
    empty = equal(squares, splat(0))
    length = rotation_from(rotation, choose_num(empty, as_num(splat(1)), a), b, choose(empty, splat(1), squares), fade)
    return as_num(choose(empty, splat(0), length / scale))


cdef inline vec release(Rotation* rotation, vec length, vec* squares, num p, num pivot, vec fade) noexcept nogil:
    # One step of LINPACK's downdate. With L p = x, rotating (sqrt(1 − |p|²), p) into (1, 0), last entry first, takes
    # (0, L) to (x, the new L). Adds |p|² to `squares` and returns its root, the next step's `length`.
    # A complex pivot comes out real only to within rounding.
    cdef vec inverse, longer, cosine
    cdef num sine, sign = unphased(pivot, splat(1))
    squares[0] = add_square(p, squares[0])
    longer = root_and_inverse(squares[0], &inverse)
    cosine, sine = quotient(length, longer, inverse), scaled(p, inverse)
    rotation.keep = scaled(sign, cosine * fade)
    rotation.take = times(negated(conjugate(sine)), sign)
    rotation.hold = as_num(cosine)
    rotation.give = scaled(sine, fade)
    return longer
