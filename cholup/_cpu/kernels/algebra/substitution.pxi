# Triangular solves, in place on x.

cdef struct Lookahead:
    # Prefetching goes through memory in order, whatever the order of the work, by `pace` bytes for each entry used.
    const char* upcoming
    Py_ssize_t pace


cdef inline void prefetch_entries(Lookahead* ahead, Py_ssize_t entries) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(ceil_div(entries * NUM_BYTES, CACHE_LINE)):
        prefetch_far(ahead.upcoming + line * CACHE_LINE)
    ahead.upcoming += entries * ahead.pace


cdef inline num* packed_column(const Matrix* f, Py_ssize_t k) noexcept nogil:
    # `column_of` for a packed triangle of lanes, whose constant `shrink` folds into the addresses.
    return <num*> (f.data + k * f.across) - triangular(k)


cdef inline void forward_columns(const Matrix* triangles, num** vectors, int count, Py_ssize_t dim, Lookahead* ahead,
                                 Py_ssize_t k, int width) noexcept nogil:
    # Every group's divisions come first, so that they wait together.
    cdef const num* columns[SOLVED_COLUMNS]
    cdef num solved[SOLVED_COLUMNS]
    cdef Py_ssize_t i
    cdef num rest
    cdef num* x
    cdef Matrix f
    cdef int g, j, m
    for g in range(count):
        f, x = triangles[g], vectors[g]
        prefetch_entries(ahead, triangular(width))
        for j in range(width):
            columns[j], rest = packed_column(&f, k + j), x[k + j]
            for m in range(j):
                rest = subtract_product(columns[m][k + j], solved[m], rest)
            x[k + j] = solved[j] = over(rest, columns[j][k + j])
    for g in range(count if k + width < dim else 0):
        f, x = triangles[g], vectors[g]
        for j in range(width):
            columns[j], solved[j] = packed_column(&f, k + j), x[k + j]
        for i in range(k + width, dim):
            prefetch_entries(ahead, width)
            rest = x[i]
            for j in range(width):
                rest = subtract_product(columns[j][i], solved[j], rest)
            x[i] = rest


cdef Lookahead forward_groups(const Matrix* triangles, num** vectors, int count, Lookahead ahead) noexcept nogil:
    # x ← L⁻¹ x for a few packed triangles of lanes, side by side. Returns where prefetching has got to.
    cdef Py_ssize_t k = 0, dim = triangles.dim
    while k + SOLVED_COLUMNS <= dim:
        forward_columns(triangles, vectors, count, dim, &ahead, k, SOLVED_COLUMNS)
        k += SOLVED_COLUMNS
    while k < dim:
        forward_columns(triangles, vectors, count, dim, &ahead, k, 1)
        k += 1
    return ahead


cdef inline void forward_lanes(Matrix f, num* x) noexcept nogil:
    # The same for one group.
    forward_groups(&f, &x, 1, Lookahead(f.data + f.ahead, NUM_BYTES))


cdef inline void eliminate_tile(void* state, const Matrix* f, Py_ssize_t block, Py_ssize_t k,
                                Access access) noexcept nogil:
    cdef num* x = <num*> state
    cdef num tile[TILE_WIDTH]
    cdef num rest = x[block]
    cdef int j
    load_tile(tile, f, block, k, access)
    for j in range(TILE_WIDTH):
        rest = subtract_product(tile[j], lane_of(x, k + j), rest)
    x[block] = rest


cdef inline num ratio(scalar a, scalar b) noexcept nogil:
    # In every lane. One real division is quicker than a vector's.
    return over(splat_num(a), splat_num(b)) if IS_COMPLEX else splat_num(a / b)


cdef void forward_tiles(const Matrix* f, num* x) noexcept nogil:
    # x ← L⁻¹ x for one factor.
    cdef num tile[TILE_WIDTH]
    cdef num rest, solved
    cdef Py_ssize_t block, t, k
    cdef int j, r
    for block in range(blocks_in(f.dim)):
        if rows_first(f):
            sweep_along(eliminate_tile, x, f, block, False)
        for t in range(block * TILES_PER_BLOCK, tiles_in_block(f, block)):
            k, rest = t * TILE_WIDTH, x[block]
            load_carefully(tile, f, block, k)
            for j in range(min(f.dim - k, <Py_ssize_t> TILE_WIDTH)):
                r = (k + j) % LANES
                solved = ratio(lane_num(spread_num(rest, r), 0), lane_num(tile[j], r))
                rest = choose_num(mask_of(~first_lanes(r)), subtract_product(tile[j], solved, rest), rest)
                rest = choose_num(mask_of(1 << r), solved, rest)
            x[block] = rest
            if not rows_first(f):
                sweep_down(eliminate_tile, x, f, block + 1, blocks_in(f.dim), k)


cdef inline void backward_columns(const Matrix* triangles, num** vectors, int count, Py_ssize_t dim, Lookahead* ahead,
                                  Py_ssize_t k, int width) noexcept nogil:
    # Summing from the bottom leaves the newest entry for last.
    cdef const num* columns[SOLVED_COLUMNS]
    cdef num rest[SOLVED_COLUMNS]
    cdef Py_ssize_t i
    cdef num solved
    cdef num* x
    cdef Matrix f
    cdef int g, j, m
    for g in range(count):
        f, x = triangles[g], vectors[g]
        for j in range(width):
            columns[j], rest[j] = packed_column(&f, k + j), x[k + j]
        for i in range(dim - 1, k + width - 1, -1):
            prefetch_entries(ahead, width)
            solved = pinned_num(x[i])
            for j in range(width):
                rest[j] = subtract_product(conjugate(columns[j][i]), solved, rest[j])
        prefetch_entries(ahead, triangular(width))
        for j in range(width - 1, -1, -1):
            x[k + j] = solved = over(rest[j], conjugate(columns[j][k + j]))
            for m in range(j):
                rest[m] = subtract_product(conjugate(columns[m][k + j]), solved, rest[m])


cdef void backward_groups(const Matrix* triangles, num** vectors, int count, Lookahead ahead) noexcept nogil:
    # x ← L⁻ᴴ x.
    cdef Py_ssize_t dim = triangles.dim, k = dim
    while k % SOLVED_COLUMNS:
        k -= 1
        backward_columns(triangles, vectors, count, dim, &ahead, k, 1)
    while k:
        k -= SOLVED_COLUMNS
        backward_columns(triangles, vectors, count, dim, &ahead, k, SOLVED_COLUMNS)


cdef void backward_by_rows(const Matrix* f, num* x) noexcept nogil:
    # x ← L⁻ᴴ x for one factor: each solved entry takes its row off the entries before it.
    cdef Py_ssize_t i, block, own
    cdef const char* row
    cdef num solved, entries
    cdef int r
    for i in range(f.dim - 1, -1, -1):
        row, own, r = element(f, i, 0), i // LANES, i & (LANES - 1)
        solved = ratio(entry_in(x, i), scalar_conjugate(get_scalar(row + i * f.across)))
        entries = conjugate(load_block(row, f.across, i, own))
        x[own] = choose_num(mask_of(1 << r), solved, subtract_product(entries, solved, x[own]))
        for block in range(own - 1, -1, -1):
            entries = conjugate(load_strided(row + block * LANES * f.across, f.across, ALL_LANES))
            x[block] = subtract_product(entries, solved, x[block])


cdef inline void backward_products(const Matrix* f, num* x, Py_ssize_t k, int width, Py_ssize_t down) noexcept nogil:
    # Solves for `width` entries from k on: their columns' products with the later entries, and then their triangle.
    cdef const char* columns[SOLVED_COLUMNS]
    cdef num dots[SOLVED_COLUMNS]
    cdef scalar rest[SOLVED_COLUMNS]
    cdef Py_ssize_t block
    cdef unsigned lanes
    cdef num later
    cdef int j, m
    for j in range(width):
        columns[j], dots[j] = element(f, 0, k + j), zeros()
    for block in range(blocks_in(f.dim) - 1, <Py_ssize_t> (<size_t> (k + width) // LANES) - 1, -1):
        lanes, later = inside_triangle(f, block, k + width), x[block]
        for j in range(width):
            dots[j] = add_product(conjugate(load_strided(columns[j] + block * LANES * down, down, lanes)), later,
                                  dots[j])
    for j in range(width):
        rest[j] = entry_in(x, k + j) - lane_num(lane_total(dots[j]), 0)
    for j in range(width - 1, -1, -1):
        rest[j] = lane_num(ratio(rest[j], scalar_conjugate(get_scalar(columns[j] + (k + j) * down))), 0)
        set_entry(x, k + j, rest[j])
        for m in range(j):
            rest[m] -= scalar_conjugate(get_scalar(columns[m] + (k + j) * down)) * rest[j]


cdef void backward_by_columns(const Matrix* f, num* x) noexcept nogil:
    # The same, as each column's product with the entries after it.
    cdef Py_ssize_t k = f.dim
    while k % SOLVED_COLUMNS:
        k -= 1
        backward_products(f, x, k, 1, f.down)
    while k:
        k -= SOLVED_COLUMNS
        if f.down == SCALAR_BYTES:
            backward_products(f, x, k, SOLVED_COLUMNS, SCALAR_BYTES)
        else:
            backward_products(f, x, k, SOLVED_COLUMNS, f.down)


cdef inline void substitute_entries(const Matrix* f, num* x, int width, Py_ssize_t done, int height,
                                    bint backwards) noexcept nogil:
    # Solves for the next `height` entries of `width` vectors of right-hand sides, x[i·SIDE_VECTORS + v].
    cdef num rest[SOLVED_ROWS][SIDE_VECTORS]
    cdef num known[SIDE_VECTORS]
    cdef Py_ssize_t n, k, step = -1 if backwards else 1, first = f.dim - 1 - done if backwards else done
    cdef num entry
    cdef int j, v, before
    for j in range(height):
        for v in range(width):
            rest[j][v] = x[(first + j * step) * SIDE_VECTORS + v]
    for n in range(done):
        k = f.dim - 1 - n if backwards else n
        prefetch_far(coefficient_at(f, first + (2 * height - 1) * step, k, backwards))
        for v in range(width):
            known[v] = pinned_num(x[k * SIDE_VECTORS + v])
        for j in range(height):
            entry = pinned_num(coefficient(f, first + j * step, k, backwards))
            for v in range(width):
                rest[j][v] = subtract_product(entry, known[v], rest[j][v])
    for j in range(height):
        for before in range(height):
            if before < j:
                entry = coefficient(f, first + j * step, first + before * step, backwards)
                for v in range(width):
                    rest[j][v] = subtract_product(entry, rest[before][v], rest[j][v])
        entry = coefficient(f, first + j * step, first + j * step, backwards)
        for v in range(width):
            rest[j][v] = over(rest[j][v], entry)
            x[(first + j * step) * SIDE_VECTORS + v] = rest[j][v]


cdef inline const char* coefficient_at(const Matrix* f, Py_ssize_t i, Py_ssize_t k, bint adjoint) noexcept nogil:
    return element(f, k, i) if adjoint else element(f, i, k)


cdef inline num coefficient(const Matrix* f, Py_ssize_t i, Py_ssize_t k, bint adjoint) noexcept nogil:
    # Of L or of Lᴴ, in every lane.
    cdef num entry = spread_element(f, coefficient_at(f, i, k, adjoint))
    return conjugate(entry) if adjoint else entry


cdef inline void substitute_width(Matrix f, num* x, int width, bint backwards) noexcept nogil:
    cdef Py_ssize_t done = 0
    while done < f.dim % SOLVED_ROWS:  # the odd entries go first, where they have the fewest terms
        substitute_entries(&f, x, width, done, 1, backwards)
        done += 1
    while done < f.dim:
        substitute_entries(&f, x, width, done, SOLVED_ROWS, backwards)
        done += SOLVED_ROWS


cdef inline void substitute_sides(const Matrix* f, num* x, int width, bint backwards) noexcept nogil:
    # x ← L⁻¹ x or L⁻ᴴ x for one factor, with a right-hand side in each lane.
    cdef int v
    if width == SIDE_VECTORS:
        substitute_width(f[0], x, SIDE_VECTORS, backwards)
    else:
        for v in range(width):
            substitute_width(f[0], x + v, 1, backwards)
