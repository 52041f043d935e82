# Finds the reflections of a large factor, in the triangle where a few blocks of rows meet the diagonal. Its columns
# depend on each other, so a Finder takes them one at a time, and other work can go between them.

cdef enum:
    UNROLL = 4  # a Finder takes samples in fours


cdef struct Finder:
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
        move_diagonal_tile(L + j * TILE_WIDTH, f, block, block * LANES + j * TILE_WIDTH, storing)


cdef void open_diagonal(Sweep* sweep, Finder* finder, Py_ssize_t block) noexcept nogil:
    cdef vec upright, squares, pivots = splat(0)
    cdef int j
    finder.X, finder.inverses = sweep.X + block * sweep.pitch, splat(1)
    finder.dots, squares = dots_with_row(finder.X, sweep.rows, 0), dots_with_row(finder.X, sweep.rows, -1)
    move_diagonal(finder.L, &sweep.f, block, False)
    for j in range(LANES):
        pivots = choose(mask_of(1 << j), finder.L[j], pivots)
    upright = upright_fade(pivots, splat(sweep.fade))
    if bits_of(equal(upright, splat(1))) != ALL_LANES:
        sweep.scaled = True
        for j in range(LANES):
            finder.L[j] = finder.L[j] * spread(upright, j)
    store(sweep.upright + block * LANES, upright)
    # Reflections keep a row's length, so this shows whether products of any two rows will stay in range.
    squares = choose(mask_of(first_lanes(sweep.f.dim - block * LANES)), squares + squares_by_lane(finder.L, LANES),
                     splat(1))
    finder.floor = lane(smallest_safe_square(), 0) if is_safe(squares) else NAN


cdef void close_diagonal(Sweep* sweep, Finder* finder, Py_ssize_t block) noexcept nogil:
    scale_rows(finder.X, sweep.rows, finder.inverses)
    move_diagonal(finder.L, &sweep.f, block, True)
    if finder.next < finder.stop:
        reflect_region(sweep, block + 1, blocks_in(finder.stop), block, block + 1, NULL)


cdef inline vec reflect_diagonal(Sweep* sweep, Finder* finder, vec dots, bint removing) noexcept nogil:
    # Finds the next reflection, applies it to its diagonal block, and returns the `dots` of the one after it. Row r of
    # X is not divided by n yet, so that the products with it need not wait for the square root.
    cdef int j, r = finder.next & (LANES - 1)
    cdef StoredReflection* column = sweep.columns + finder.next
    cdef vec* X = finder.X
    cdef const vec* stop = X + sweep.rows
    cdef lanemask own = mask_of(1 << r)
    cdef vec a = lane_of(&finder.L[r], r), entry = finder.L[r], squares = spread(dots, r)
    cdef vec scale, pivot, loss, x
    cdef vec sums[UNROLL]
    cdef Reflection reflection
    if rarely(not lane(multiply_add(a, a, squares), 0) > finder.floor):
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
    store(column.overlap, dots * finder.inverses)  # the lanes before r hold the earlier reflections
    finder.L[r], finder.inverses = choose(own, pivot, entry), choose(own, reflection.inverse, finder.inverses)
    finder.next += 1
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


cdef inline vec take_column(Sweep* sweep, Finder* finder, vec dots) noexcept nogil:
    cdef Py_ssize_t block = <size_t> finder.next // LANES
    if sweep.ahead:
        prefetch_next_factor(sweep, finder.next)
    if finder.next & (LANES - 1) == 0:
        open_diagonal(sweep, finder, block)
        dots = finder.dots
    if sweep.removing:
        dots = reflect_diagonal(sweep, finder, dots, True)
    else:
        dots = reflect_diagonal(sweep, finder, dots, False)
    if finder.next & (LANES - 1) == 0 or finder.next == finder.stop:
        close_diagonal(sweep, finder, block)
        return splat(0)
    return dots


cdef void find_next(Sweep* sweep, Finder* finder) noexcept nogil:
    finder.dots = take_column(sweep, finder, finder.dots)


cdef void find_remaining(Sweep* sweep, Finder* finder) noexcept nogil:
    cdef vec dots = finder.dots
    while finder.next < finder.stop:
        dots = take_column(sweep, finder, dots)
