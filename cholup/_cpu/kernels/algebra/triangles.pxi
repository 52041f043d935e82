# Packed triangles in either layout of layout/elements.pxi, with vectors that have a `num` for each entry.

cdef inline num entry_at(const Matrix* f, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
    return number_at(element(f, i, k), 0, holds_lanes(f))


cdef inline vec pivot_of(const Matrix* f, Py_ssize_t k) noexcept nogil:
    return real_part(entry_at(f, k, k))


cdef inline void set_entry_at(const Matrix* f, Py_ssize_t i, Py_ssize_t k, num value, unsigned lanes) noexcept nogil:
    set_number(element(f, i, k), 0, value, lanes, holds_lanes(f))


cdef inline void read_row_of(num* x, const Matrix* f, Py_ssize_t i, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(first, stop):
        x[k - first] = entry_at(f, i, k)


cdef vec length_of(const num* x, Py_ssize_t count) noexcept nogil:
    cdef vec scale, squares = squares_by_lane(x, count)
    cdef Py_ssize_t i
    if is_safe(squares):
        return root(squares)
    scale, squares = rescue_scale(squares), splat(0)
    for i in range(count):
        squares = add_square(scaled(x[i], scale), squares)
    return root(squares) / scale


cdef void find_row_lengths(const Matrix* f, vec* lengths, num* spare) noexcept nogil:
    # The roots of the diagonal of L Lᴴ, whatever the range of the entries.
    cdef Py_ssize_t i, k, dim = f.dim
    cdef real* sums = <real*> lengths
    cdef const char* column
    cdef vec _inverse
    memset(lengths, 0, dim * pitch_of(holds_lanes(f)) * REAL_BYTES)
    for k in range(dim):
        column = element(f, 0, k)
        if holds_lanes(f):
            for i in range(k, dim):
                lengths[i] = add_square((<num*> column)[i], lengths[i])
        else:
            for i in range(k, dim):
                sums[i] += scalar_square((<scalar*> column)[i])
    for i in range(dim - 1, -1, -1):
        lengths[i] = value_at(sums, i, holds_lanes(f))
        if rarely(not is_safe(lengths[i])):
            read_row_of(spare, f, i, 0, i + 1)
            lengths[i] = choose(safe_lanes(lengths[i]), root_and_inverse(lengths[i], &_inverse),
                                length_of(spare, i + 1))
        else:
            lengths[i] = root_and_inverse(lengths[i], &_inverse)


cdef void substitute(const Matrix* f, num* x, bint adjoint) noexcept nogil:
    # x ← L⁻¹ x, or L⁻ᴴ x.
    if holds_lanes(f) and adjoint:
        backward_groups(f, &x, 1, Lookahead(f.data, 0))
    elif holds_lanes(f):
        forward_groups(f, &x, 1, Lookahead(f.data, 0))
    else:
        pack(x, x, f.dim, False)
        if adjoint:
            backward_by_columns(f, x)
        else:
            forward_tiles(f, x)
        unpack(x, f.dim)


cdef void multiply_by(const Matrix* f, num* x, bint adjoint) noexcept nogil:
    # x ← L x, or Lᴴ x.
    if holds_lanes(f):
        multiply_groups(f, &x, 1, Lookahead(f.data, 0), adjoint)
        return
    pack(x, x, f.dim, False)
    multiply_within(f, x, adjoint)
    unpack(x, f.dim)


cdef void apply_to_sides(const Matrix* f, num* x, num* spare, bint solves, bint adjoint) noexcept nogil:
    # Either of the two for one item, with another vector in each lane. `spare` has SIDE_VECTORS times the room of x.
    cdef Py_ssize_t i
    for i in range(f.dim):
        spare[i * SIDE_VECTORS] = x[i]
    if solves:
        substitute_width(f[0], spare, 1, adjoint)
    else:
        multiply_sides(f, spare, 1, adjoint)
    for i in range(f.dim):
        x[i] = spare[i * SIDE_VECTORS]


cdef vec log_pivots(const Matrix* f, vec scale, unsigned lanes) noexcept nogil:
    # Σ log(pivot·scale), with a logarithm only where the product would leave the range.
    cdef vec product = splat(1), total = splat(0), pivot
    cdef unsigned extreme
    cdef Py_ssize_t j
    cdef int r
    for j in range(f.dim):
        pivot = choose(mask_of(lanes), pivot_of(f, j), splat(1))
        extreme = lanes & ~(lanes_below(splat(1e-100), product * pivot * scale)
                            & lanes_below(product * pivot * scale, splat(1e100)))
        for r in range(LANES if extreme else 0):
            if extreme >> r & 1:
                (<real*> &total)[r] += log(lane(product, r)) + log(lane(pivot, r)) + log(lane(scale, r))
        product = choose(mask_of(extreme | ~lanes), splat(1), product * pivot * scale)
    for r in range(pitch_of(holds_lanes(f))):
        (<real*> &total)[r] += log(lane(product, r))
    return total if holds_lanes(f) else spread(total, 0)
