# Fills an array that holds nothing yet with the lower triangles of a stack, and zeros above them. A kernel does that
# just ahead of its work, so the factors pass through memory once. Where the two are laid out alike, it need not even
# copy first: it loads from the source, at a fixed distance from where it stores.

cdef struct Renewal:
    const Stack* source  # NULL if there is nothing to do
    const Stack* target
    num* triangle  # scratch for a group, or NULL
    Py_ssize_t done  # the first item that is not filled yet
    Py_ssize_t shift  # bytes from target to source, if each is one run of memory, in the same order; otherwise 0
    Py_ssize_t period  # of `kept`, which is whole items; or 0 if it is not made yet
    char kept[FLAT_FACTOR_REALS + LANES]  # whether each real is in the triangle


cdef inline bint is_dense(const Matrix* f) noexcept nogil:
    return min(f.down, f.across) == SCALAR_BYTES and max(f.down, f.across) == f.dim * SCALAR_BYTES


cdef inline bint is_one_run(const Stack* stack) noexcept nogil:
    cdef Py_ssize_t dim = stack.first.dim
    return is_dense(&stack.first) and (stack.axes.count == 0 or (
        stack.axes.count == 1 and stack.axes.stride[0] == dim * dim * SCALAR_BYTES))


cdef inline void begin_renewal(Renewal* r, const Stack* source, const Stack* target, Py_ssize_t start,
                               num* triangle) noexcept nogil:
    r.source, r.target, r.triangle, r.done, r.shift, r.period = source, target, triangle, start, 0, 0
    if source != NULL and is_one_run(source) and is_one_run(target) and source.first.down == target.first.down:
        r.shift = source.first.data - target.first.data


cdef inline Py_ssize_t reals_in(const Matrix* f) noexcept nogil:
    return f.dim * f.dim * PARTS


cdef void mark_triangle(Renewal* r) noexcept nogil:
    cdef const Matrix* f = &r.target.first
    cdef Py_ssize_t n, size = reals_in(f)
    cdef bint by_rows = rows_first(f)
    r.period = size * ceil_div(LANES, size)
    memset(r.kept, 0, size)
    for n in range(f.dim):
        memset(r.kept + (n * f.dim + (0 if by_rows else n)) * PARTS, 1, (n + 1 if by_rows else f.dim - n) * PARTS)
    for n in range(size, r.period + LANES):
        r.kept[n] = r.kept[n - size]


cdef inline void copy_kept(char* target, Py_ssize_t shift, const char* kept, Py_ssize_t count) noexcept nogil:
    store_some(target, load_some(target + shift, first_lanes(count) & nonzero_bytes(kept)), first_lanes(count))


cdef void renew_run(Renewal* r, Py_ssize_t stop) noexcept nogil:
    # In aligned vectors, whatever the size of the items.
    if not r.period:
        mark_triangle(r)
    cdef char* target = factor_of(r.target, r.done).data
    cdef Py_ssize_t shift = r.shift, period = r.period, left = (stop - r.done) * reals_in(&r.target.first)
    cdef Py_ssize_t phase = min(left, <Py_ssize_t> ((-<size_t> target & (VECTOR_BYTES - 1)) // REAL_BYTES))
    copy_kept(target, shift, r.kept, phase)
    target, left = target + phase * REAL_BYTES, left - phase
    while left >= LANES:
        prefetch_far(target + shift + GROUPS_AHEAD)
        store(target, load_some(target + shift, nonzero_bytes(r.kept + phase)))
        target, left = target + VECTOR_BYTES, left - LANES
        phase += LANES - (period if phase + LANES >= period else 0)
    copy_kept(target, shift, r.kept + phase, left)
    r.done = stop


cdef void renew_lines(const Matrix* source, const Matrix* target) noexcept nogil:
    # Both have contiguous rows, or both columns.
    cdef Py_ssize_t n, dim = target.dim
    for n in range(dim):
        if access_of(target) == BY_ROWS:
            memcpy(element(target, n, 0), element(source, n, 0), (n + 1) * SCALAR_BYTES)
            memset(element(target, n, n + 1), 0, (dim - n - 1) * SCALAR_BYTES)
        else:
            memset(element(target, 0, n), 0, n * SCALAR_BYTES)
            memcpy(element(target, n, n), element(source, n, n), (dim - n) * SCALAR_BYTES)


cdef void clear_above(const Matrix* f) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(f.dim - 1):
        if f.across == SCALAR_BYTES:
            memset(element(f, i, i + 1), 0, (f.dim - 1 - i) * SCALAR_BYTES)
        elif f.down == SCALAR_BYTES:
            memset(element(f, 0, i + 1), 0, (i + 1) * SCALAR_BYTES)
        else:
            for k in range(i + 1, f.dim):
                put_scalar(element(f, i, k), 0)


cdef inline void clear_for_copy(const Matrix* f) noexcept nogil:
    if is_dense(f):  # one run is cleared faster than its pieces
        memset(f.data, 0, f.dim * f.dim * SCALAR_BYTES)
    else:
        clear_above(f)


cdef void renew_items(Renewal* r, Py_ssize_t stop) noexcept nogil:
    cdef Matrix source, target
    cdef Group group
    cdef Py_ssize_t item
    cdef bint across
    while r.done < stop:
        consecutive_group(&group, r.done, stop)
        across = r.triangle != NULL and fills_lanes(group.used, r.target.first.dim, LARGEST_COPY_ACROSS)
        for item in range(r.done, r.done + group.used):
            source, target = factor_of(r.source, item), factor_of(r.target, item)
            if across:
                clear_for_copy(&target)
            elif access_of(&source) == access_of(&target) != CAREFULLY:
                renew_lines(&source, &target)
            else:
                clear_for_copy(&target)
                copy_factor(&source, &target)
        if across:
            close_group(r.target, &group, open_group(r.source, &group, NULL, r.triangle))
        r.done += group.used


cdef inline void renew_before(Renewal* r, Py_ssize_t stop) noexcept nogil:
    if r.source == NULL or r.done >= stop:
        return
    if r.shift and 0 < reals_in(&r.target.first) <= FLAT_FACTOR_REALS:
        renew_run(r, stop)
    else:
        renew_items(r, stop)


cdef inline void clear_before(Renewal* r, Py_ssize_t stop) noexcept nogil:
    # In place of `renew_before`, for a kernel that will write those triangles whole.
    memset(factor_of(r.target, r.done).data, 0, (stop - r.done) * reals_in(&r.target.first) * REAL_BYTES)
    r.done = stop


cdef void renew_around_tiles(const Matrix* f, Py_ssize_t shift, Py_ssize_t block) noexcept nogil:
    # Fills a block of contiguous rows, but for its whole tiles left of the diagonal block.
    cdef Py_ssize_t i, first = block * LANES, stop = min(first + LANES, f.dim)
    cdef Py_ssize_t k = first if stop - first == LANES else 0
    if not exceeds_cache(f):  # short rows are cleared faster together
        memset(element(f, first, 0), 0, (stop - first) * f.down)
    for i in range(first, stop):
        if exceeds_cache(f):
            memset(element(f, i, i), 0, (f.dim - i) * SCALAR_BYTES)
        memcpy(element(f, i, k), element(f, i, k) + shift, (i + 1 - k) * SCALAR_BYTES)
