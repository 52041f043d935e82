# The algebra of rank-1 changes, the same whether the lanes are items or rows.

cdef struct Rotation:
    # (l, x) ← (keep·l + take·x, hold·x + give·l): a Givens rotation, with the decay and the pivot's sign folded in.
    vec keep
    vec take
    vec hold
    vec give


cdef inline vec turn(const Rotation* rotation, vec entry, vec* x) noexcept nogil:
    cdef vec before = x[0]
    x[0] = multiply_add(rotation.hold, before, rotation.give * entry)
    return multiply_add(rotation.keep, entry, rotation.take * before)


cdef inline vec rotation_from(Rotation* rotation, vec a, vec b, vec squares, vec fade) noexcept nogil:
    cdef vec inverse
    cdef vec length = root_and_inverse(squares, &inverse)
    # Any bias in `keep` would compound over a stream, so it alone takes the slower, exact quotient.
    rotation.keep = quotient(a, length, inverse) * fade
    rotation.take = b * inverse
    rotation.hold = a * inverse
    rotation.give = -(b * fade) * inverse
    return length


cdef inline vec absorb(Rotation* rotation, vec pivot, vec b, vec fade, lanemask live) noexcept nogil:
    # The rotation that takes (fade·pivot, b) to (length, 0); returns the length.
    # NaN or infinity anywhere in a row reaches that row's pivot through x, and raises suspicion there.
    cdef vec a = pivot * fade, scale, length
    cdef vec squares = choose(live, multiply_add(b, b, a * a), splat(1))
    cdef lanemask empty
    if not rarely(not is_safe(squares)):
        return rotation_from(rotation, a, b, squares, fade)
    scale = rescue_scale(squares)
    a, b = a * scale, b * scale
    squares = choose(live, multiply_add(b, b, a * a), splat(1))
    suspect_unless_finite(squares)
    empty = equal(squares, splat(0))
    length = rotation_from(rotation, choose(empty, splat(1), a), b, choose(empty, splat(1), squares), fade)
    return choose(empty, splat(0), length / scale)


cdef inline vec release(Rotation* rotation, vec length, vec* squares, vec p, vec pivot, vec fade) noexcept nogil:
    # One step of LINPACK's downdate. With L p = x, rotating (sqrt(1 − |p|²), p) into (1, 0), last entry first, takes
    # (0, L) to (x, the new L). Adds p² to `squares` and returns its root, the next step's `length`.
    cdef vec inverse, longer, cosine, sine
    cdef vec sign = upright_fade(pivot, splat(1))
    squares[0] = multiply_add(p, p, squares[0])
    longer = root_and_inverse(squares[0], &inverse)
    cosine, sine = quotient(length, longer, inverse), p * inverse
    rotation.keep = cosine * fade * sign
    rotation.take = -sine * sign
    rotation.hold = cosine
    rotation.give = sine * fade
    return longer
