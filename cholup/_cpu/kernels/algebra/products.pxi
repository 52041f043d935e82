# x ← L x or x ← Lᵀ x in place, for each of the ways in which substitution.pxi undoes that.

cdef void multiply_systems(Systems systems, bint transposed) noexcept nogil:
    cdef const vec* column
    cdef Py_ssize_t i, k, n
    cdef vec entry
    cdef vec* x
    cdef int g
    for g in range(systems.count):
        x = systems.each[g].x
        for n in range(systems.dim):
            k = n if transposed else systems.dim - 1 - n
            column, entry = column_of(&systems, &systems.each[g], k), x[k]
            prefetch_entries(&systems, systems.dim - k)
            if transposed:
                x[k] = dot_of(column + k, x + k, systems.dim - k)
                continue
            x[k] = column[k] * entry
            for i in range(k + 1, systems.dim):
                x[i] = multiply_add(column[i], entry, x[i])


cdef void multiply_sides(const Factor* f, vec* x, int width, bint transposed) noexcept nogil:
    # With a vector in each lane of x[i·SIDE_VECTORS + v], for v under `width`.
    cdef vec sums[SIDE_VECTORS]
    cdef Py_ssize_t i, k, n
    cdef vec entry
    cdef int v
    for n in range(f.dim):
        i = n if transposed else f.dim - 1 - n
        for v in range(SIDE_VECTORS):
            sums[v] = splat(0)
        for k in range(i if transposed else 0, f.dim if transposed else i + 1):
            entry = splat(get(coefficient(f, i, k, transposed)))
            for v in range(SIDE_VECTORS):
                if v < width:
                    sums[v] = multiply_add(entry, x[k * SIDE_VECTORS + v], sums[v])
        for v in range(SIDE_VECTORS):
            x[i * SIDE_VECTORS + v] = sums[v]


cdef void multiply_within(const Factor* f, vec* x, bint transposed) noexcept nogil:
    # Goes through the factor's lines along its shorter stride. A line's product with x is one entry of the result, or
    # else one entry of x spreads the line over the result.
    cdef bint by_rows = rows_first(f), sums = by_rows != transposed
    cdef Py_ssize_t n, k, block, first, stop, step = f.across if by_rows else f.down
    cdef const char* line
    cdef vec own, entries, total
    for n in range(f.dim):
        k = n if transposed else f.dim - 1 - n
        line = element(f, k, 0) if by_rows else element(f, 0, k)
        first, stop = 0 if by_rows else k, k + 1 if by_rows else f.dim
        own, total = splat((<real*> x)[k]), splat(0)
        if not sums:
            (<real*> x)[k] = 0
        for block in range(<Py_ssize_t> (<size_t> first // LANES), blocks_in(stop)):
            entries = load_strided(line + block * LANES * step, step,
                                   first_lanes(stop - block * LANES) & ~first_lanes(first - block * LANES))
            if sums:
                total = multiply_add(entries, x[block], total)
            else:
                x[block] = multiply_add(entries, own, x[block])
        if sums:
            (<real*> x)[k] = lane_sum(total)
