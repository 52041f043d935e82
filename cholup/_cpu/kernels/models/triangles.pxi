# What queries do with the leading `dim` variables of a triangle, in either layout.

cdef inline vec length_of(const num* x, Py_ssize_t count) noexcept nogil:
    cdef vec scale, squares = squares_by_lane(x, count)
    cdef Py_ssize_t i
    if is_safe(squares):
        return root(squares)
    scale, squares = rescue_scale(squares), splat(0)
    for i in range(count):
        squares = add_square(scaled(x[i], scale), squares)
    return root(squares) / scale


cdef void find_sizes(const Design* d, const real* triangle, vec* sizes) noexcept nogil:
    # Each row's sum of magnitudes: at least its length, and with no squares to leave the range.
    cdef Py_ssize_t i, k, dim = d.dim, width = d.width
    cdef const num* column = <num*> triangle
    cdef real* sums = <real*> sizes
    if d.across:
        for i in range(dim):
            sizes[i] = rough_size(column[i])
        for k in range(1, dim):
            column += width - k
            for i in range(k, dim):
                sizes[i] = sizes[i] + rough_size(column[i])
        return
    memset(sums, 0, dim * REAL_BYTES)
    for k in range(dim):
        for i in range(k, dim):
            sums[i] += fabs(triangle[2 * i]) + fabs(triangle[2 * i + 1]) if IS_COMPLEX else fabs(triangle[i])
        triangle += PARTS * (width - k - 1)
    for i in range(dim - 1, -1, -1):
        sizes[i] = splat(sums[i])


cdef void substitute(const Design* d, const real* triangle, num* x, bint forward, bint backward) noexcept nogil:
    # x ← L⁻¹ x and then x ← L⁻ᴴ x, each if asked.
    cdef System alone = System(<num*> triangle, x)
    cdef Systems systems = Systems(&alone, 1, d.dim, d.width, <char*> triangle, 0)
    cdef Factor f = Factor(<char*> triangle, d.dim, SCALAR_BYTES, d.width * SCALAR_BYTES, SCALAR_BYTES, 0)
    if d.across:
        if forward:
            forward_systems(&systems)
        if backward:
            backward_systems(systems)
        return
    pack(x, x, d.dim, False)
    if forward:
        forward_tiles(&f, x)
    if backward:
        backward_by_columns(&f, x)
    unpack(x, d.dim)


cdef inline Py_ssize_t vectors_in(const Design* d) noexcept nogil:
    # Of `dim` numbers that are padded with zeros.
    return d.dim if d.across else blocks_in(d.dim)


cdef inline num inner_product(const num* a, const num* b, Py_ssize_t vectors, bint across) noexcept nogil:
    cdef num total = dot_of(a, b, vectors)
    return total if across else lane_total(total)


cdef inline vec squared_length(const num* a, Py_ssize_t vectors, bint across) noexcept nogil:
    return real_part(inner_product(a, a, vectors, across))


cdef num column_product(const Design* d, const real* triangle, Py_ssize_t k, const num* x) noexcept nogil:
    # (Lᴴ x)ₖ, for x that is adjacent scalars unless the layout is across.
    cdef const real* column = part(d, triangle, PARTS * pivot_at(d.width, k))
    cdef Py_ssize_t block, height = d.dim - k
    cdef num total = zeros()
    if d.across:
        return inner_product(<num*> column, x + k, height, True)
    for block in range(blocks_in(height)):
        total = add_product(conjugate(load_block(<char*> column, SCALAR_BYTES, height, block)),
                            load_block(<char*> (<scalar*> x + k), SCALAR_BYTES, height, block), total)
    return lane_total(total)


cdef void remove_variable(const Design* d, real* triangle, Py_ssize_t j, unsigned lanes, Stage* stage) noexcept nogil:
    # Leaves the factor of the other variables, and a 1 for this one's pivot. They take over its column.
    cdef num* x = next_row(d, stage)
    cdef Py_ssize_t i, k, at = j, width = d.width
    cdef unsigned shared = 0
    cdef bint across = d.across
    for k in range(j):
        set_number(triangle, at, zeros(), lanes, across)
        at += width - k - 1
    set_number(triangle, at, as_num(splat(1)), lanes, across)
    for i in range(j + 1, width):
        x[i] = only_num(lanes, number_at(triangle, at + i - j, across))
        shared |= ~zero_nums(x[i]) & lanes
    if not shared:
        return
    for i in range(j + 1, width):
        set_number(triangle, at + i - j, zeros(), lanes, across)
    memset(x, 0, (j + 1) * NUM_BYTES)
    stage_row(d, stage, triangle, splat(1), shared)
    drain(d, stage)
