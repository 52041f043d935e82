# x ← L x or x ← Lᴴ x in place, for each of the ways in which substitution.pxi undoes that.

cdef void multiply_groups(const Matrix* triangles, num** vectors, int count, Lookahead ahead,
                          bint adjoint) noexcept nogil:
    cdef const num* column
    cdef Py_ssize_t i, k, n, dim = triangles.dim
    cdef num entry
    cdef num* x
    cdef int g
    for g in range(count):
        x = vectors[g]
        for n in range(dim):
            k = n if adjoint else dim - 1 - n
            column, entry = packed_column(&triangles[g], k), x[k]
            prefetch_entries(&ahead, dim - k)
            if adjoint:
                x[k] = dot_of(column + k, x + k, dim - k)
                continue
            x[k] = times(column[k], entry)
            for i in range(k + 1, dim):
                x[i] = add_product(column[i], entry, x[i])


cdef void multiply_sides(const Matrix* f, num* x, int width, bint adjoint) noexcept nogil:
    # With a vector in each lane of x[i·SIDE_VECTORS + v], for v under `width`.
    cdef num sums[SIDE_VECTORS]
    cdef Py_ssize_t i, k, n
    cdef num entry
    cdef int v
    for n in range(f.dim):
        i = n if adjoint else f.dim - 1 - n
        for v in range(SIDE_VECTORS):
            sums[v] = zeros()
        for k in range(i if adjoint else 0, f.dim if adjoint else i + 1):
            entry = coefficient(f, i, k, adjoint)
            for v in range(SIDE_VECTORS):
                if v < width:
                    sums[v] = add_product(entry, x[k * SIDE_VECTORS + v], sums[v])
        for v in range(SIDE_VECTORS):
            x[i * SIDE_VECTORS + v] = sums[v]


cdef void multiply_within(const Matrix* f, num* x, bint adjoint) noexcept nogil:
    # Goes through the factor's lines along its shorter stride. A line's product with x is one entry of the result, or
    # else one entry of x spreads the line over the result.
    cdef bint by_rows = rows_first(f), sums = by_rows != adjoint
    cdef Py_ssize_t n, k, block, first, stop, step = f.across if by_rows else f.down
    cdef const char* line
    cdef num own, entries, total
    for n in range(f.dim):
        k = n if adjoint else f.dim - 1 - n
        line = element(f, k, 0) if by_rows else element(f, 0, k)
        first, stop = 0 if by_rows else k, k + 1 if by_rows else f.dim
        own, total = lane_of(x, k), zeros()
        if not sums:
            set_entry(x, k, 0)
        for block in range(<Py_ssize_t> (<size_t> first // LANES), blocks_in(stop)):
            entries = load_strided(line + block * LANES * step, step,
                                   first_lanes(stop - block * LANES) & ~first_lanes(first - block * LANES))
            entries = conjugate(entries) if adjoint else entries
            if sums:
                total = add_product(entries, x[block], total)
            else:
                x[block] = add_product(entries, own, x[block])
        if sums:
            set_entry(x, k, lane_num(lane_total(total), 0))
