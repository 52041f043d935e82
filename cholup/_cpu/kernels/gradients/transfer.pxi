# Between the caller's dense arrays and scratch. Across the lanes an entry is a `vec`. Otherwise a column or a sample
# lies in blocks, from the diagonal's on and padded with zeros, and one number is spread over a `vec`.

cdef struct Linearisation:
    Places at
    Py_ssize_t dim, rows
    Py_ssize_t height  # vectors in a column or a sample
    bint across
    # The update, and beside it the derivative of each part.
    Matrix L
    vec* X
    vec* weights
    vec fade
    Matrix dL
    vec* dX
    vec* dweights
    vec dfade
    # What the backward sweep needs of the forward one: the result, and each column's u, laid out like a sample.
    Matrix M
    vec* U
    vec* spare
    unsigned* used  # the lanes that use each row
    real* staging


cdef inline Matrix carve_triangle(const Linearisation* s, char** free) noexcept nogil:
    # An odd number of blocks in a column keeps the columns from competing for cache sets.
    if s.across:
        return packed_triangle(carve(free, group_bytes(s.dim)), s.dim, True)
    cdef Py_ssize_t padded = (s.height | 1) * LANES
    return leading_block(rectangle(carve(free, s.dim * padded * REAL_BYTES), padded, False), s.dim)


cdef inline vec peek(const vec* x, Py_ssize_t j, bint across) noexcept nogil:
    return x[j] if across else lane_of(x, j)


cdef inline void poke(vec* x, Py_ssize_t j, vec value, bint across) noexcept nogil:
    if across:
        x[j] = value
    else:  # a whole vector, since a load waits long for a store of its part
        x += <size_t> j // LANES
        x[0] = choose(mask_of(1 << (j & (LANES - 1))), value, x[0])


cdef void move_triangles(const Linearisation* s, const Matrix* triangle, const Operand* array,
                         bint storing) noexcept nogil:
    cdef Py_ssize_t first = s.at.positions[0], count = s.at.used * s.dim * s.dim
    cdef real* dense = as_reals(array, first, s.staging)
    cdef Stack stack
    cdef Group group
    dense_stack(&stack, dense, s.at.used, s.dim)
    consecutive_group(&group, 0, s.at.used)
    if storing:
        memset(dense, 0, count * REAL_BYTES)
        close_group(&stack, &group, <num*> triangle.data)
        commit_reals(array, first, dense, 0, count)
    else:
        stage_reals(array, first, dense, 0, count)
        open_group(&stack, &group, NULL, <num*> triangle.data)


cdef void move_block_of_rows(const Linearisation* s, Matrix triangle, const Operand* array, Py_ssize_t block,
                             bint storing) noexcept nogil:
    # A single item is staged LANES rows at a time, and no further than its diagonal, so that they stay in the cache.
    cdef Py_ssize_t i, k, first = block * LANES, stop = min(first + LANES, s.dim), item = s.at.positions[0]
    cdef real* dense = as_reals(array, item, s.staging - first * s.dim)
    cdef Matrix f = Matrix(<char*> dense, s.dim, s.dim * REAL_BYTES, REAL_BYTES, 0, 0)
    cdef vec tile[TILE_WIDTH]
    cdef int j
    for i in range(first, first if storing else stop):
        stage_reals(array, item, dense, i * f.dim, i + 1)
    for i in range(tiles_in_block(&f, block)):
        k = i * TILE_WIDTH
        if not storing:
            load_tile(tile, &f, block, k, access_at(&f, block, k))
        for j in range(TILE_WIDTH):
            if storing:
                tile[j] = column_of(&triangle, min(k + j, f.dim - 1))[block]
            elif k + j < f.dim:
                column_of(&triangle, k + j)[block] = tile[j]
        if storing:
            store_tile(tile, &f, block, k, access_at(&f, block, k))
    for i in range(first, stop if storing else first):
        commit_reals(array, item, dense, i * f.dim, i + 1)


cdef void move_triangle(const Linearisation* s, const Matrix* triangle, const Operand* array,
                        bint storing) noexcept nogil:
    cdef Py_ssize_t block
    if s.across:
        move_triangles(s, triangle, array, storing)
        return
    if storing:
        memset(address(array, s.at.positions[0]), 0, s.dim * s.dim * array.size)
    for block in range(s.height):
        move_block_of_rows(s, triangle[0], array, block, storing)


cdef inline void clear_unused(const Linearisation* s, vec* x, Py_ssize_t height) noexcept nogil:
    # Skipped rows may hold anything, and have exactly no derivative.
    cdef Py_ssize_t m, i
    for m in range(s.rows):
        for i in range(height if s.used[m] != ALL_LANES else 0):
            x[m * height + i] = zeros_outside(mask_of(s.used[m]), x[m * height + i])


cdef void read_samples(const Linearisation* s, vec* X, vec* weights, vec* fade,
                       const Operand* arrays) noexcept nogil:
    cdef real* dense = as_reals(arrays, s.at.positions[0], s.staging)
    cdef Py_ssize_t m
    if s.across:
        read_values(X, arrays, &s.at, s.rows * s.dim, True, False)
    else:
        stage_reals(arrays, s.at.positions[0], dense, 0, s.rows * s.dim)
        for m in range(s.rows):
            load_vector(X + m * s.height, <char*> (dense + m * s.dim), REAL_BYTES, s.dim)
    read_values(weights, arrays + 1, &s.at, s.rows, True, False)
    fade[0] = read_scalar(arrays + 2, &s.at)
    clear_unused(s, X, s.height)
    clear_unused(s, weights, 1)


cdef void write_samples(const Linearisation* s, vec* X, vec* weights, vec* fade,
                        const Operand* arrays) noexcept nogil:
    cdef real* dense = as_reals(arrays, s.at.positions[0], s.staging)
    cdef Py_ssize_t m
    clear_unused(s, X, s.height)
    clear_unused(s, weights, 1)
    if s.across:
        write_values(arrays, &s.at, 0, X, s.rows * s.dim)
    else:
        for m in range(s.rows):
            memcpy(dense + m * s.dim, X + m * s.height, s.dim * REAL_BYTES)
        commit_reals(arrays, s.at.positions[0], dense, 0, s.rows * s.dim)
    write_values(arrays + 1, &s.at, 0, weights, s.rows)
    write_values(arrays + 2, &s.at, 0, fade, 1)


cdef unsigned read_use(Linearisation* s, const Operand* use) noexcept nogil:
    # Returns the lanes that use any row.
    cdef unsigned active = 0
    cdef Py_ssize_t m
    for m in range(s.rows):
        s.at.row = m
        s.used[m] = lanes_used(use, &s.at)
        active |= s.used[m]
    s.at.row = 0
    return active


cdef unsigned nonzero_lanes(const Linearisation* s, const Matrix* triangle) noexcept nogil:
    # Those of the items with any entry other than zero. The first entry usually settles it.
    cdef unsigned found = 0
    cdef Py_ssize_t i, j
    for j in range(s.dim):
        for i in range(j if s.across else j // LANES, s.height):
            found |= ALL_LANES & ~bits_of(equal(column_of(triangle, j)[i], splat(0)))
            if found == ALL_LANES or found and not s.across:
                return ALL_LANES
    return found


cdef unsigned keep_lanes(const Linearisation* s, unsigned lanes) noexcept nogil:
    # The others now use no row.
    cdef Py_ssize_t m
    for m in range(s.rows):
        s.used[m] &= lanes
    return lanes


cdef inline unsigned in_any_lane(const Linearisation* s, unsigned lanes) noexcept nogil:
    # From lanes of entries to those of their items.
    return ALL_LANES if lanes and not s.across else lanes


cdef unsigned lanes_with_entries(const Linearisation* s, const vec* x) noexcept nogil:
    # Those of the items whose vector is not zero.
    cdef unsigned empty = ALL_LANES
    cdef Py_ssize_t i
    for i in range(s.height):
        empty &= zero_lanes(x[i])
    return in_any_lane(s, ~empty & ALL_LANES)


cdef void read_one_vector(const Linearisation* s, vec* x, const Operand* array, unsigned active) noexcept nogil:
    # Row `at.row` of an array (items, rows, dim), with zeros in the lanes that are not active.
    cdef Py_ssize_t i
    cdef const char* row = address(array, s.at.positions[0]) + s.at.row * array.row_step
    if s.across:
        read_values(x, array, &s.at, s.dim, True, False)
    elif array.size == REAL_BYTES:
        load_vector(x, row, REAL_BYTES, s.dim)
    elif s.dim:
        x[s.height - 1] = splat(0)
        widen_floats(<real*> x, row, s.dim)
    for i in range(s.height if active != ALL_LANES else 0):
        x[i] = only(active, x[i])


cdef void write_one_vector(const Linearisation* s, const vec* x, const Operand* array) noexcept nogil:
    cdef char* row = address(array, s.at.positions[0]) + s.at.row * array.row_step
    if s.across:
        write_values(array, &s.at, 0, x, s.dim)
    elif array.size == REAL_BYTES:
        memcpy(row, x, s.dim * REAL_BYTES)
    else:
        narrow_floats(row, <const real*> x, s.dim)
