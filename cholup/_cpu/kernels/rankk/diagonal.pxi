# Finds the reflections of a large factor. A corner is the triangle where a strip meets the diagonal; its columns
# depend on each other, so they are taken one at a time, and other work can go between them.

cdef enum:
    UNROLL = 4  # a corner takes samples in fours


cdef struct Corner:
    Py_ssize_t next  # column
    Py_ssize_t stop
    # The diagonal block that holds that column:
    vec L[LANES]
    vec* X
    vec dots  # of each row of X with the next column's row
    vec inverses  # what turns the finished rows of X into u vectors
    real floor  # a pivot needs no scaling if its square is larger


cdef inline vec dots_with_row(const vec* X, Py_ssize_t rows, int r) noexcept nogil:
    # Lane i is the dot product of rows i and r, or with r = −1 of row i with itself.
    cdef const vec* stop = X + rows
    cdef vec sums[UNROLL]
    cdef int j
    for j in range(UNROLL):
        sums[j] = splat(0)
    while X < stop:
        for j in range(UNROLL):
            sums[j] = multiply_add(X[j], X[j] if r < 0 else lane_of(X + j, r), sums[j])
        X += UNROLL
    return sum_of_four(sums)


cdef inline void scale_rows(vec* X, Py_ssize_t rows, vec scale) noexcept nogil:
    cdef Py_ssize_t m
    for m in range(rows):
        X[m] = X[m] * scale


cdef inline void move_diagonal(vec* L, const Factor* f, Py_ssize_t block, bint storing) noexcept nogil:
    cdef int j
    for j in range(TILES_PER_BLOCK):
        move_diagonal_tile(L + j * PIECE, f, block, block * LANES + j * PIECE, storing)


cdef void open_diagonal(Sweep* sweep, Corner* corner, Py_ssize_t block) noexcept nogil:
    cdef vec upright, squares, pivots = splat(0)
    cdef int j
    corner.X, corner.inverses = sweep.X + block * sweep.pitch, splat(1)
    corner.dots, squares = dots_with_row(corner.X, sweep.rows, 0), dots_with_row(corner.X, sweep.rows, -1)
    move_diagonal(corner.L, &sweep.f, block, False)
    for j in range(LANES):
        pivots = choose(mask_of(1 << j), corner.L[j], pivots)
    upright = upright_fade(pivots, splat(sweep.fade))
    if bits_of(equal(upright, splat(1))) != ALL_LANES:
        sweep.scaled = True
        for j in range(LANES):
            corner.L[j] = corner.L[j] * spread(upright, j)
    store(sweep.upright + block * LANES, upright)
    # Reflections keep a row's length, so this shows whether products of any two rows will stay in range.
    squares = choose(mask_of(first_lanes(sweep.f.dim - block * LANES)), squares + squares_by_lane(corner.L, LANES),
                     splat(1))
    corner.floor = lane(smallest_safe_square(), 0) if is_safe(squares) else NAN


cdef void close_diagonal(Sweep* sweep, Corner* corner, Py_ssize_t block) noexcept nogil:
    scale_rows(corner.X, sweep.rows, corner.inverses)
    move_diagonal(corner.L, &sweep.f, block, True)
    if corner.next < corner.stop:
        reflect_region(sweep, block + 1, blocks_in(corner.stop), block, block + 1, NULL)


cdef inline vec reflect_diagonal(Sweep* sweep, Corner* corner, vec dots, bint removing) noexcept nogil:
    # Finds the next reflection, applies it to its diagonal block, and returns the `dots` of the one after it. Row r of
    # X is not divided by n yet, so that the products with it need not wait for the square root.
    cdef int j, r = corner.next & (LANES - 1)
    cdef Column* column = sweep.columns + corner.next
    cdef vec* X = corner.X
    cdef const vec* stop = X + sweep.rows
    cdef lanemask own = mask_of(1 << r)
    cdef vec a = lane_of(&corner.L[r], r), entry = corner.L[r], squares = spread(dots, r)
    cdef vec scale, pivot, loss, x
    cdef vec sums[UNROLL]
    cdef Reflection reflection
    if rarely(not lane(multiply_add(a, a, squares), 0) > corner.floor):
        scale = rescue_scale(multiply_add(a, a, squares))
        scale_rows(X, sweep.rows, choose(own, scale, splat(1)))
        pivot = reflect_scaled(&reflection, a, spread(dots_with_row(X, sweep.rows, r), r), scale, removing)
        scale_rows(X, sweep.rows, choose(own, reflection.inverse, splat(1)))
        dots, reflection.inverse = dots_with_row(X, sweep.rows, r), splat(1)
    else:
        pivot = reflect(&reflection, a, squares, removing)
    if rarely(not reflection.definite):
        sweep.definite = False
    dots = dots * reflection.inverse
    loss = reflect_entry(reflection.keep, reflection.share, &entry, dots, removing)
    loss = choose(mask_of((2 << r) - 1), splat(0), loss * reflection.inverse)
    column.keep, column.share = lane(reflection.keep, 0), lane(reflection.share, 0)
    store(column.overlap, dots * corner.inverses)  # the lanes before r hold the earlier reflections
    corner.L[r], corner.inverses = choose(own, pivot, entry), choose(own, reflection.inverse, corner.inverses)
    corner.next += 1
    if r == LANES - 1:  # no row of the block is left
        return dots
    for j in range(UNROLL):
        sums[j] = splat(0)
    while X < stop:
        for j in range(UNROLL):
            x = multiply_subtract(lane_of(X + j, r), loss, X[j])
            X[j], sums[j] = x, multiply_add(x, spread(x, (r + 1) & (LANES - 1)), sums[j])
        X += UNROLL
    return sum_of_four(sums)


cdef void prefetch_next_factor(const Sweep* sweep, Py_ssize_t k) noexcept nogil:
    # Its row or column k, whichever is contiguous.
    cdef const Factor* f = &sweep.f
    cdef bint by_rows = rows_first(f)
    cdef char* at = element(f, k, 0 if by_rows else k) + sweep.ahead
    cdef char* stop = at + (k + 1 if by_rows else f.dim - k) * REAL_BYTES + CACHE_LINE - 1
    while at < stop:
        prefetch_far(at)
        at = opaque(at + CACHE_LINE)


cdef inline vec take_column(Sweep* sweep, Corner* corner, vec dots) noexcept nogil:
    cdef Py_ssize_t block = <size_t> corner.next // LANES
    if sweep.ahead:
        prefetch_next_factor(sweep, corner.next)
    if corner.next & (LANES - 1) == 0:
        open_diagonal(sweep, corner, block)
        dots = corner.dots
    if sweep.removing:
        dots = reflect_diagonal(sweep, corner, dots, True)
    else:
        dots = reflect_diagonal(sweep, corner, dots, False)
    if corner.next & (LANES - 1) == 0 or corner.next == corner.stop:
        close_diagonal(sweep, corner, block)
        return splat(0)
    return dots


cdef void advance_corner(Sweep* sweep, Corner* corner) noexcept nogil:
    corner.dots = take_column(sweep, corner, corner.dots)


cdef void finish_corner(Sweep* sweep, Corner* corner) noexcept nogil:
    cdef vec dots = corner.dots
    while corner.next < corner.stop:
        dots = take_column(sweep, corner, dots)
