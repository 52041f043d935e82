# Finds the reflections of a large factor, in the triangle where a few blocks of rows meet the diagonal. Its columns
# depend on each other, so a Finder takes them one at a time, and other work can go between them.

cdef enum:
    UNROLL = 4  # a Finder takes samples in fours


cdef struct Finder:
    Py_ssize_t next  # column
    Py_ssize_t stop
    # The diagonal block that holds that column:
    num L[LANES]
    num* X
    num dots  # of each row of X with the next column's row
    vec inverses  # what turns the finished rows of X into u vectors
    real floor  # a pivot needs no scaling if its square is larger


cdef inline num dots_with_row(const num* X, Py_ssize_t rows, int r) noexcept nogil:
    # Lane i is the dot product of rows i and r, or with r = −1 of row i with itself.
    cdef const num* stop = X + rows
    cdef num sums[UNROLL]
    cdef int j
    for j in range(UNROLL):
        sums[j] = zeros()
    while X < stop:
        for j in range(UNROLL):
            sums[j] = add_product(X[j], conjugate(X[j] if r < 0 else lane_of(X + j, r)), sums[j])
        X += UNROLL
    return sum_of_four(sums)


cdef inline void scale_rows(num* X, Py_ssize_t rows, vec scale) noexcept nogil:
    cdef Py_ssize_t m
    for m in range(rows):
        X[m] = scaled(X[m], scale)


cdef inline void move_diagonal(num* L, const Matrix* f, Py_ssize_t block, bint storing) noexcept nogil:
    cdef int j
    for j in range(TILES_PER_BLOCK):
        move_diagonal_tile(L + j * TILE_WIDTH, f, block, block * LANES + j * TILE_WIDTH, storing)


cdef void open_diagonal(Sweep* sweep, Finder* finder, Py_ssize_t block) noexcept nogil:
    cdef num upright, pivots = zeros()
    cdef vec squares
    cdef int j
    finder.X, finder.inverses = sweep.X + block * sweep.pitch, splat(1)
    finder.dots, squares = dots_with_row(finder.X, sweep.rows, 0), real_part(dots_with_row(finder.X, sweep.rows, -1))
    move_diagonal(finder.L, &sweep.old, block, False)
    for j in range(LANES):
        pivots = choose_num(mask_of(1 << j), finder.L[j], pivots)
    upright = unphased(pivots, splat(sweep.fade))
    if bits_of(equal(rough_size(minus(upright, as_num(splat(1)))), splat(0))) != ALL_LANES:
        sweep.rescaled = True
        for j in range(LANES):
            finder.L[j] = times(finder.L[j], spread_num(upright, j))
    sweep.upright[block] = upright
    # Reflections keep a row's length, so this shows whether products of any two rows will stay in range.
    squares = choose(mask_of(first_lanes(sweep.f.dim - block * LANES)), squares + squares_by_lane(finder.L, LANES),
                     splat(1))
    finder.floor = lane(smallest_safe_square(), 0) if is_safe(squares) else NAN


cdef void close_diagonal(Sweep* sweep, Finder* finder, Py_ssize_t block) noexcept nogil:
    scale_rows(finder.X, sweep.rows, finder.inverses)
    move_diagonal(finder.L, &sweep.f, block, True)
    if finder.next < finder.stop:
        reflect_region(sweep, block + 1, blocks_in(finder.stop), block, block + 1, NULL)


cdef inline num reflect_diagonal(Sweep* sweep, Finder* finder, num dots, bint removing) noexcept nogil:
    # Finds the next reflection, applies it to its diagonal block, and returns the `dots` of the one after it. Row r of
    # X is not divided by n yet, so that the products with it need not wait for the square root.
    cdef int j, r = finder.next & (LANES - 1)
    cdef StoredReflection* column = sweep.columns + finder.next
    cdef num* X = finder.X
    cdef const num* stop = X + sweep.rows
    cdef lanemask own = mask_of(1 << r)
    cdef vec a = real_part(lane_of(&finder.L[r], r)), squares = spread(real_part(dots), r), scale, pivot
    cdef num entry = finder.L[r], loss, x
    cdef num sums[UNROLL]
    cdef Reflection reflection
    if rarely(not lane(multiply_add(a, a, squares), 0) > finder.floor):
        scale = rescue_scale(multiply_add(a, a, squares))
        scale_rows(X, sweep.rows, choose(own, scale, splat(1)))
        pivot = reflect_scaled(&reflection, a, spread(real_part(dots_with_row(X, sweep.rows, r)), r), scale, removing)
        scale_rows(X, sweep.rows, choose(own, reflection.inverse, splat(1)))
        dots, reflection.inverse = dots_with_row(X, sweep.rows, r), splat(1)
    else:
        pivot = reflect(&reflection, a, squares, removing)
    if rarely(not reflection.definite):
        sweep.definite = False
    if removing:
        sweep.growth *= lane(reflection.keep, 0)
    dots = scaled(dots, reflection.inverse)
    loss = reflect_entry(reflection.keep, reflection.share, &entry, dots, removing)
    loss = choose_num(mask_of((2 << r) - 1), zeros(), scaled(loss, reflection.inverse))
    column.keep, column.share = lane(reflection.keep, 0), lane(reflection.share, 0)
    x = scaled(dots, finder.inverses)  # the lanes before r hold the earlier reflections
    memcpy(column.overlap, &x, NUM_BYTES)
    finder.L[r] = choose_num(own, as_num(pivot), entry)
    finder.inverses = choose(own, reflection.inverse, finder.inverses)
    finder.next += 1
    if r == LANES - 1:  # no row of the block is left
        return dots
    for j in range(UNROLL):
        sums[j] = zeros()
    while X < stop:
        for j in range(UNROLL):
            x = subtract_product(lane_of(X + j, r), loss, X[j])
            X[j], sums[j] = x, add_product(x, conjugate(spread_num(x, (r + 1) & (LANES - 1))), sums[j])
        X += UNROLL
    return sum_of_four(sums)


cdef void prefetch_next_factor(const Sweep* sweep, Py_ssize_t k) noexcept nogil:
    # Its row or column k, whichever is contiguous.
    cdef const Matrix* f = &sweep.old
    cdef bint by_rows = rows_first(f)
    cdef char* at = element(f, k, 0 if by_rows else k) + sweep.ahead
    cdef char* stop = at + (k + 1 if by_rows else f.dim - k) * SCALAR_BYTES + CACHE_LINE - 1
    while at < stop:
        prefetch_far(at)
        at = opaque(at + CACHE_LINE)


cdef inline num take_column(Sweep* sweep, Finder* finder, num dots) noexcept nogil:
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
        return zeros()
    return dots


cdef void find_next(Sweep* sweep, Finder* finder) noexcept nogil:
    finder.dots = take_column(sweep, finder, finder.dots)


cdef void find_remaining(Sweep* sweep, Finder* finder) noexcept nogil:
    cdef num dots = finder.dots
    while finder.next < finder.stop:
        dots = take_column(sweep, finder, dots)
