# What queries do with the leading `dim` variables of a triangle, in either layout.

cdef inline vec entry_at(const Design* d, const real* triangle, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
    return value_at(triangle, pivot_at(d.width, k) + i - k, d.across)


cdef inline vec length_of(const vec* x, Py_ssize_t count) noexcept nogil:
    cdef vec scale, squares = squares_by_lane(x, count)
    cdef Py_ssize_t i
    if is_safe(squares):
        return root(squares)
    scale, squares = rescue_scale(squares), splat(0)
    for i in range(count):
        squares = multiply_add(x[i] * scale, x[i] * scale, squares)
    return root(squares) / scale


cdef void find_sizes(const Design* d, const real* triangle, vec* sizes) noexcept nogil:
    # Each row's sum of magnitudes: at least its length, and with no squares to leave the range.
    cdef Py_ssize_t i, k, dim = d.dim, width = d.width
    cdef const vec* column = <vec*> triangle
    cdef real* sums = <real*> sizes
    if d.across:
        for i in range(dim):
            sizes[i] = magnitude(column[i])
        for k in range(1, dim):
            column += width - k
            for i in range(k, dim):
                sizes[i] = sizes[i] + magnitude(column[i])
        return
    memset(sums, 0, dim * REAL_BYTES)
    for k in range(dim):
        for i in range(k, dim):
            sums[i] += fabs(triangle[i])
        triangle += width - k - 1
    unpack(sizes, dim)


cdef void substitute(const Design* d, const real* triangle, vec* x, bint forward, bint backward) noexcept nogil:
    # x ← L⁻¹ x and then x ← L⁻ᵀ x, each if asked.
    cdef System alone = System(<vec*> triangle, x)
    cdef Systems systems = Systems(&alone, 1, d.dim, d.width, <char*> triangle, 0)
    cdef Factor f = Factor(<char*> triangle, d.dim, REAL_BYTES, d.width * REAL_BYTES, REAL_BYTES, 0)
    if d.across:
        if forward:
            forward_systems(&systems)
        if backward:
            backward_systems(systems)
        return
    pack(x, x, d.dim)
    if forward:
        forward_tiles(&f, x)
    if backward:
        backward_by_columns(&f, x)
    unpack(x, d.dim)


cdef inline Py_ssize_t vectors_in(const Design* d) noexcept nogil:
    # Of `dim` elements that are padded with zeros.
    return d.dim if d.across else blocks_in(d.dim)


cdef inline vec inner_product(const vec* a, const vec* b, Py_ssize_t vectors, bint across) noexcept nogil:
    cdef vec total = dot_of(a, b, vectors)
    return total if across else splat(lane_sum(total))


cdef vec column_product(const Design* d, const real* triangle, Py_ssize_t k, const vec* x) noexcept nogil:
    # (Lᵀ x)ₖ, for x that is packed unless the layout is across.
    cdef const real* column = part(d, triangle, pivot_at(d.width, k))
    cdef Py_ssize_t block, height = d.dim - k
    cdef vec total = splat(0)
    if d.across:
        return inner_product(<vec*> column, x + k, height, True)
    for block in range(blocks_in(height)):
        total = multiply_add(load_block(<char*> column, REAL_BYTES, height, block),
                             load_block(<char*> (<real*> x + k), REAL_BYTES, height, block), total)
    return splat(lane_sum(total))


cdef void remove_variable(const Design* d, real* triangle, Py_ssize_t j, unsigned lanes, Stage* stage) noexcept nogil:
    # Leaves the factor of the other variables, and a 1 for this one's pivot. They take over its column.
    cdef vec* x = next_row(d, stage)
    cdef Py_ssize_t i, k, at = j, width = d.width
    cdef unsigned shared = 0
    cdef bint across = d.across
    for k in range(j):
        set_at(triangle, at, splat(0), lanes, across)
        at += width - k - 1
    set_at(triangle, at, splat(1), lanes, across)
    for i in range(j + 1, width):
        x[i] = only(lanes, value_at(triangle, at + i - j, across))
        shared |= ~zero_lanes(x[i]) & lanes
    if not shared:
        return
    for i in range(j + 1, width):
        set_at(triangle, at + i - j, splat(0), lanes, across)
    memset(x, 0, (j + 1) * VECTOR_BYTES)
    stage_row(d, stage, triangle, splat(1), shared)
    drain(d, stage)
