# Between the caller's dense arrays and a sheet. Across the lanes an entry is a `vec`. Otherwise a column or a sample
# lies in blocks, from the diagonal's on and padded with zeros, and one number is spread over a `vec`.

cdef struct Sheet:
    Group group
    Py_ssize_t dim, rows
    Py_ssize_t height  # vectors in a column or a sample
    bint across, single
    # The update, and beside it the derivative of each part.
    vec* L
    vec* X
    vec* weights
    vec fade
    vec* dL
    vec* dX
    vec* dweights
    vec dfade
    # What the backward sweep needs of the forward one: the result, and each column's u, laid out like a sample.
    vec* M
    vec* U
    vec* spare
    unsigned* used  # the lanes that use each row
    real* staging


cdef inline Py_ssize_t square_vectors(const Sheet* s) noexcept nogil:
    return triangular(s.dim) + 1 if s.across else s.dim * (s.height | 1)


cdef inline vec* column_in(const Sheet* s, vec* triangle, Py_ssize_t j, bint across) noexcept nogil:
    # Where row 0 would be. An odd pitch keeps the columns from competing for cache sets.
    return triangle + (j * s.dim - triangular(j) if across else j * (s.height | 1))


cdef inline vec peek(const vec* x, Py_ssize_t j, bint across) noexcept nogil:
    return x[j] if across else lane_of(x, j)


cdef inline void poke(vec* x, Py_ssize_t j, vec value, bint across) noexcept nogil:
    if across:
        x[j] = value
    else:  # a whole vector, since a load waits long for a store of its part
        x += <size_t> j // LANES
        x[0] = choose(mask_of(1 << (j & (LANES - 1))), value, x[0])


cdef real* wide_input(const Sheet* s, const void* array, Py_ssize_t length) noexcept nogil:
    # The group's part of an array with `length` numbers for each item.
    cdef Py_ssize_t i, first = s.group.item[0] * length
    cdef const float* narrow = <float*> array + first
    cdef real* wide = s.staging
    if not s.single:
        return <real*> array + first
    for i in range(s.group.used * length):
        wide[i] = narrow[i]
    return wide


cdef inline real* wide_output(const Sheet* s, void* array, Py_ssize_t length) noexcept nogil:
    return s.staging if s.single else <real*> array + s.group.item[0] * length


cdef void finish_output(const Sheet* s, void* array, Py_ssize_t length) noexcept nogil:
    cdef float* narrow = <float*> array + s.group.item[0] * length
    cdef const real* wide = s.staging
    cdef Py_ssize_t i
    for i in range(s.group.used * length if s.single else 0):
        narrow[i] = <float> wide[i]


cdef void move_triangles(const Sheet* s, vec* triangle, real* dense, bint storing) noexcept nogil:
    cdef Stack stack
    cdef Group group
    dense_stack(&stack, dense, s.group.used, s.dim)
    consecutive_group(&group, 0, s.group.used)
    if storing:
        close_group(&stack, &group, triangle)
    else:
        open_group(&stack, &group, NULL, triangle)


cdef void move_block_of_rows(const Sheet* s, vec* triangle, void* array, Py_ssize_t block, bint storing) noexcept nogil:
    # A single item is staged LANES rows at a time, and no further than its diagonal, so that they stay in the cache.
    cdef Py_ssize_t i, k, first = block * LANES, stop = min(first + LANES, s.dim), at = s.group.item[0] * s.dim * s.dim
    cdef real* dense = s.staging - first * s.dim if s.single else <real*> array + at
    cdef Matrix f = Matrix(<char*> dense, s.dim, s.dim * REAL_BYTES, REAL_BYTES, 0, 0)
    cdef float* narrow = <float*> array + at
    cdef vec tile[TILE_WIDTH]
    cdef int j
    for i in range(first, stop if s.single and not storing else 0):
        for k in range(i * f.dim, i * f.dim + i + 1):
            dense[k] = narrow[k]
    for i in range(tiles_in_block(&f, block)):
        k = i * TILE_WIDTH
        if not storing:
            load_tile(tile, &f, block, k, access_at(&f, block, k))
        for j in range(TILE_WIDTH):
            if storing:
                tile[j] = column_in(s, triangle, min(k + j, f.dim - 1), False)[block]
            elif k + j < f.dim:
                column_in(s, triangle, k + j, False)[block] = tile[j]
        if storing:
            store_tile(tile, &f, block, k, access_at(&f, block, k))
    for i in range(first, stop if s.single and storing else 0):
        for k in range(i * f.dim, i * f.dim + i + 1):
            narrow[k] = <float> dense[k]


cdef void read_triangle(const Sheet* s, vec* triangle, void* array) noexcept nogil:
    cdef Py_ssize_t block
    if s.across:
        move_triangles(s, triangle, wide_input(s, array, s.dim * s.dim), False)
    for block in range(0 if s.across else s.height):
        move_block_of_rows(s, triangle, array, block, False)


cdef void write_triangle(const Sheet* s, vec* triangle, void* array) noexcept nogil:
    cdef Py_ssize_t block, size = s.dim * s.dim, item_bytes = size * (4 if s.single else 8)
    cdef real* dense
    if s.across:
        dense = <real*> memset(wide_output(s, array, size), 0, s.group.used * size * REAL_BYTES)
        move_triangles(s, triangle, dense, True)
        finish_output(s, array, size)
        return
    memset(<char*> array + s.group.item[0] * item_bytes, 0, item_bytes)
    for block in range(s.height):
        move_block_of_rows(s, triangle, array, block, True)


cdef inline void rows_in(char** rows, const Sheet* s, real* dense, Py_ssize_t length) noexcept nogil:
    cdef int r
    for r in range(LANES):
        rows[r] = <char*> (dense + min(r, s.group.used - 1) * length)


cdef inline void clear_unused(const Sheet* s, vec* x, Py_ssize_t height) noexcept nogil:
    # Skipped rows may hold anything, and have exactly no derivative.
    cdef Py_ssize_t m, i
    for m in range(s.rows):
        for i in range(height if s.used[m] != ALL_LANES else 0):
            x[m * height + i] = zeros_outside(mask_of(s.used[m]), x[m * height + i])


cdef void read_numbers(const Sheet* s, vec* x, const void* array, Py_ssize_t count) noexcept nogil:
    # A `vec` for each, in either layout.
    cdef char* rows[LANES]
    rows_in(rows, s, wide_input(s, array, count), count)
    gather_line(Line(<char*> x, VECTOR_BYTES, 0), rows, 0, REAL_BYTES, count)


cdef void write_numbers(const Sheet* s, vec* x, void* array, Py_ssize_t count) noexcept nogil:
    cdef char* rows[LANES]
    rows_in(rows, s, wide_output(s, array, count), count)
    scatter_line(Line(<char*> x, VECTOR_BYTES, 0), rows, 0, REAL_BYTES, count, s.group.used)
    finish_output(s, array, count)


cdef void read_samples(const Sheet* s, vec* X, vec* weights, vec* fade, void** arrays) noexcept nogil:
    cdef const real* dense
    cdef Py_ssize_t m
    if s.across:
        read_numbers(s, X, arrays[0], s.rows * s.dim)
    else:
        dense = wide_input(s, arrays[0], s.rows * s.dim)
        for m in range(s.rows):
            load_vector(X + m * s.height, <char*> (dense + m * s.dim), REAL_BYTES, s.dim)
    read_numbers(s, weights, arrays[1], s.rows)
    read_numbers(s, fade, arrays[2], 1)
    clear_unused(s, X, s.height)
    clear_unused(s, weights, 1)


cdef void write_samples(const Sheet* s, vec* X, vec* weights, vec* fade, void** arrays) noexcept nogil:
    cdef Py_ssize_t m, length = s.rows * s.dim
    clear_unused(s, X, s.height)
    clear_unused(s, weights, 1)
    if s.across:
        write_numbers(s, X, arrays[0], length)
    else:
        for m in range(s.rows):
            memcpy(wide_output(s, arrays[0], length) + m * s.dim, X + m * s.height, s.dim * REAL_BYTES)
        finish_output(s, arrays[0], length)
    write_numbers(s, weights, arrays[1], s.rows)
    write_numbers(s, fade, arrays[2], 1)


cdef unsigned read_use(const Sheet* s, const char* use) noexcept nogil:
    # Returns the lanes that use any row. Spare lanes repeat the last item.
    cdef unsigned active = 0
    cdef Py_ssize_t m
    cdef int r
    for m in range(s.rows):
        s.used[m] = 0
        for r in range(LANES):
            s.used[m] |= <unsigned> (use[s.group.item[r] * s.rows + m] != 0) << r
        active |= s.used[m]
    return active


cdef unsigned nonzero_lanes(const Sheet* s, vec* triangle) noexcept nogil:
    # Those of the items with any entry other than zero. The first entry usually settles it.
    cdef unsigned found = 0
    cdef Py_ssize_t i, j
    for j in range(s.dim):
        for i in range(j if s.across else j // LANES, s.height):
            found |= ALL_LANES & ~bits_of(equal(column_in(s, triangle, j, s.across)[i], splat(0)))
            if found == ALL_LANES or found and not s.across:
                return ALL_LANES
    return found


cdef unsigned keep_lanes(const Sheet* s, unsigned lanes) noexcept nogil:
    # The others now use no row.
    cdef Py_ssize_t m
    for m in range(s.rows):
        s.used[m] &= lanes
    return lanes
