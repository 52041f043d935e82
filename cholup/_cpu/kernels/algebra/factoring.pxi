# Cholesky factors of matrices in lanes, square or packed. Only the lower triangle is read or written.

cdef inline vec any_root(vec squares, vec* inverse) noexcept nogil:
    # `root_and_inverse` over the whole range.
    cdef vec length = root_and_inverse(squares, inverse)
    if rarely(not is_safe(squares)):
        length = choose(safe_lanes(squares), length, root(squares))
        inverse[0] = choose(safe_lanes(squares), inverse[0], splat(1) / length)
    return length


cdef inline void subtract_earlier_columns(const Matrix* f, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
    # From the FACTORED_ROWS × FACTORED_COLUMNS entries that start at (i, k).
    cdef num sums[FACTORED_ROWS][FACTORED_COLUMNS]
    cdef num left[FACTORED_ROWS]
    cdef num right
    cdef const char* column = f.data
    cdef Py_ssize_t m
    cdef int r, j
    for r in range(FACTORED_ROWS):
        for j in range(FACTORED_COLUMNS):
            sums[r][j] = zeros()
    for m in range(k):
        for r in range(FACTORED_ROWS):
            left[r] = pinned_num((<num*> (column + (i + r) * f.down))[0])
        for j in range(FACTORED_COLUMNS):
            right = conjugate(pinned_num((<num*> (column + (k + j) * f.down))[0]))
            for r in range(FACTORED_ROWS):
                sums[r][j] = add_product(left[r], right, sums[r][j])
        column += f.across - f.shrink * (m + 1)
    for r in range(FACTORED_ROWS):
        for j in range(FACTORED_COLUMNS):
            if j <= r or i + r >= k + j:
                lanes_at(f, i + r, k + j)[0] = minus(lanes_at(f, i + r, k + j)[0], sums[r][j])


cdef inline unsigned factor_panel(const Matrix* f, Py_ssize_t k, int width, const vec* floors) noexcept nogil:
    # Columns from k on, from which the earlier ones have been subtracted. Returns the lanes whose squared pivots all
    # exceed their floors.
    cdef num corner[FACTORED_COLUMNS][FACTORED_COLUMNS]
    cdef num row[FACTORED_COLUMNS]
    cdef vec inverses[FACTORED_COLUMNS]
    cdef vec squares
    cdef unsigned good = ALL_LANES
    cdef Py_ssize_t i
    cdef int r, j, m
    for r in range(width):
        squares = real_part(lanes_at(f, k + r, k + r)[0])
        for j in range(r):
            row[j] = lanes_at(f, k + r, k + j)[0]
            for m in range(j):
                row[j] = subtract_product(row[m], corner[j][m], row[j])
            lanes_at(f, k + r, k + j)[0] = row[j] = scaled(row[j], inverses[j])
            corner[r][j], squares = conjugate(row[j]), subtract_square(row[j], squares)
        good &= lanes_below(floors[r], squares)
        lanes_at(f, k + r, k + r)[0] = as_num(any_root(squares, &inverses[r]))
    for i in range(k + width, f.dim):
        for j in range(width):
            row[j] = lanes_at(f, i, k + j)[0]
            for m in range(j):
                row[j] = subtract_product(row[m], corner[j][m], row[j])
            lanes_at(f, i, k + j)[0] = row[j] = scaled(row[j], inverses[j])
    return good


cdef unsigned factor_definite(Matrix f, Prefetcher* prefetcher) noexcept nogil:
    # In place. Returns the lanes that are not positive definite beyond rounding, which are left undefined.
    # `prefetcher` is NULL, or is called on about once for each row of each panel.
    cdef vec floors[FACTORED_COLUMNS]
    cdef vec margin = splat(least_margin(f.dim))
    cdef unsigned good = ALL_LANES
    cdef Py_ssize_t i, k = f.dim % FACTORED_COLUMNS  # the narrow panel goes first, where nothing is subtracted
    cdef int j
    if k:
        for j in range(k):
            floors[j] = margin * magnitude(real_part(lanes_at(&f, j, j)[0]))
        good = factor_panel(&f, 0, <int> k, floors)
    while k < f.dim:
        for j in range(FACTORED_COLUMNS):
            floors[j] = margin * magnitude(real_part(lanes_at(&f, k + j, k + j)[0]))
        i = k
        while i < f.dim:
            if prefetcher != NULL:
                prefetch_next(prefetcher, FACTORED_ROWS)
            if k:
                subtract_earlier_columns(&f, i, k)
            i += FACTORED_ROWS
        good &= factor_panel(&f, k, FACTORED_COLUMNS, floors)
        k += FACTORED_COLUMNS
    return ALL_LANES & ~good
