# Applies finished reflections to the rows below them, after Pas and Patrinos, arXiv:2503.15372.
#
# A panel is PANEL_WIDTH columns. Where it crosses up to PANEL_BLOCKS blocks of rows, sums are held in registers. Its
# reflections reach those rows as two small matrix products, T = X·U and X − T·Uᴴ, with a triangular solve between them.

cdef struct RowBlocks:
    Line columns  # each is contiguous
    Py_ssize_t to_old  # the bytes from there to the entries that are read
    unsigned last_lanes  # the rows that its last block has
    num* X
    char* upcoming  # where the buffer will next be filled from, if rows are contiguous


cdef inline const num* entries_from(const num* x, size_t k) noexcept nogil:
    # For `lane_of` to count from entry k, as far as the end of its block.
    return <num*> (<real*> (x + k // LANES) + k % LANES)


cdef inline void reflect_entries(num[PANEL_BLOCKS][PANEL_WIDTH] T, const Sweep* sweep, RowBlocks* below, int blocks,
                                 Py_ssize_t k, bint removing, bint rescaled) noexcept nogil:
    # Takes the panel's entries in the factor from l to l', and T from X·U to the multiples of U that X loses.
    cdef const StoredReflection* column = sweep.columns + k
    cdef const num* uprights = entries_from(sweep.upright, k)
    cdef num overlap, upright, entry
    cdef vec keep, share
    cdef int v, j, before
    cdef unsigned lanes
    cdef char* L
    cdef const char* old
    for j in range(PANEL_WIDTH):
        for before in range(PANEL_WIDTH):
            if before < j:
                overlap = lane_of(entries_from(<num*> column[j].overlap, k & (LANES - 1)), before)
                for v in range(blocks):
                    T[v][j] = subtract_product(T[v][before], overlap, T[v][j])
        L = next_column(&below.columns)
        old = L + below.to_old
        upright, keep, share = lane_of(uprights, j), splat(column[j].keep), splat(column[j].share)
        for v in range(blocks):
            if v * NUM_BYTES % CACHE_LINE == 0:
                prefetch(old + (PANEL_BLOCKS + v) * NUM_BYTES + CACHE_LINE - 1)
            lanes = ALL_LANES if v < blocks - 1 else below.last_lanes
            entry = pinned_num(load_strided(old + v * NUM_BYTES, SCALAR_BYTES, lanes))
            entry = times(upright, entry) if rescaled else entry
            T[v][j] = reflect_entry(keep, share, &entry, T[v][j], removing)
            store_some_nums(L + v * NUM_BYTES, entry, lanes)


cdef inline void reflect_panel(const Sweep* sweep, RowBlocks* below, int blocks, Py_ssize_t k) noexcept nogil:
    # Applies the panel at column k to some blocks of the factor, and to the samples' entries in their rows.
    cdef num T[PANEL_BLOCKS][PANEL_WIDTH]
    cdef num x[PANEL_BLOCKS]
    cdef Py_ssize_t m, pitch = sweep.pitch, rows = sweep.rows
    cdef int v, j
    cdef const num* U = entries_from(sweep.X + <size_t> k // LANES * pitch, k & (LANES - 1))
    cdef num* X = below.X
    cdef num u
    for v in range(blocks):
        x[v] = pinned_num(X[v * pitch])
    for j in range(PANEL_WIDTH):
        u = pinned_num(lane_of(U, j))
        for v in range(blocks):
            T[v][j] = times(x[v], conjugate(u))
    for m in range(1, rows):
        for v in range(blocks):
            x[v] = pinned_num(X[v * pitch + m])
        for j in range(PANEL_WIDTH):
            u = pinned_num(lane_of(U + m, j))
            for v in range(blocks):
                T[v][j] = add_product(x[v], conjugate(u), T[v][j])
    if sweep.removing:
        reflect_entries(T, sweep, below, blocks, k, True, True)
    elif sweep.rescaled or IS_COMPLEX:
        reflect_entries(T, sweep, below, blocks, k, False, True)
    else:
        reflect_entries(T, sweep, below, blocks, k, False, False)
    for m in range(rows):
        for v in range(blocks):
            x[v] = pinned_num(X[v * pitch + m])
        for j in range(PANEL_WIDTH):
            u = pinned_num(lane_of(U + m, j))
            for v in range(blocks):
                x[v] = subtract_product(T[v][j], u, x[v])
        for v in range(blocks):
            X[v * pitch + m] = x[v]


cdef inline void prefetch_upcoming(RowBlocks* below, Py_ssize_t down) noexcept nogil:
    # The panels of a buffer share the next one's rows out.
    cdef int line, _
    for _ in range(ceil_div(PANEL_BLOCKS * LANES * PANEL_WIDTH, BUFFERED_COLUMNS)):
        for line in range(BUFFERED_COLUMNS * SCALAR_BYTES // CACHE_LINE):
            prefetch(below.upcoming + (line + 1) * CACHE_LINE - 1)
        below.upcoming += down


cdef inline void reflect_panels(Sweep* sweep, RowBlocks below, int blocks, Py_ssize_t k, Py_ssize_t stop,
                                Finder* finder) noexcept nogil:
    # Each panel keeps the processor busy while the `finder`, if there is one, waits for its square root.
    while k < stop:
        if finder != NULL and finder.next < finder.stop:
            find_next(sweep, finder)
        if below.upcoming != NULL:
            prefetch_upcoming(&below, sweep.f.down)
        reflect_panel(sweep, &below, blocks, k)
        k += PANEL_WIDTH


cdef void reflect_row_blocks(Sweep* sweep, const RowBlocks* below, int blocks, Py_ssize_t k, Py_ssize_t stop,
                             Finder* finder) noexcept nogil:
    cdef RowBlocks whole = below[0]
    whole.last_lanes = ALL_LANES  # as a constant
    if not IS_COMPLEX and blocks == PANEL_BLOCKS and below.last_lanes == ALL_LANES:
        reflect_panels(sweep, whole, PANEL_BLOCKS, k, stop, finder)
    elif PANEL_BLOCKS > 3 and blocks > 3:
        reflect_panels(sweep, below[0], PANEL_BLOCKS, k, stop, finder)
    elif PANEL_BLOCKS > 2 and blocks == 3:
        reflect_panels(sweep, below[0], 3, k, stop, finder)
    elif PANEL_BLOCKS > 1 and blocks == 2:
        reflect_panels(sweep, below[0], 2, k, stop, finder)
    else:
        reflect_panels(sweep, below[0], 1, k, stop, finder)


cdef inline void move_tiles(num* buffer, const Matrix* f, Py_ssize_t block, Py_ssize_t k, Py_ssize_t stop,
                            bint by_rows, bint storing) noexcept nogil:
    cdef num tile[TILE_WIDTH]
    cdef char* rows[LANES]
    cdef int j
    if by_rows:
        block_rows(rows, f, block)
    while k < stop:
        for j in range(TILE_WIDTH if storing else 0):
            tile[j] = load_num(buffer + j * PANEL_BLOCKS)
        if by_rows and storing:
            store_transposed_nums(tile, reusable(rows), k * SCALAR_BYTES, LANES, TILE_WIDTH, 0)
        elif by_rows:
            load_transposed_nums(tile, reusable(rows), k * SCALAR_BYTES, LANES, TILE_WIDTH, 0)
        elif storing:
            store_carefully(tile, f, block, k)
        else:
            load_carefully(tile, f, block, k)
        for j in range(0 if storing else TILE_WIDTH):
            store_num(buffer + j * PANEL_BLOCKS, tile[j])
        k, buffer = k + TILE_WIDTH, buffer + TILE_WIDTH * PANEL_BLOCKS


cdef void move_block(num* buffer, const Matrix* f, Py_ssize_t block, Py_ssize_t k, Py_ssize_t stop,
                     bint storing) noexcept nogil:
    # Between a block's columns k … stop − 1 and every PANEL_BLOCKS-th vector of the buffer, as contiguous columns.
    if access_at(f, block, k) == BY_ROWS:
        move_tiles(buffer, f, block, k, stop, True, storing)
    else:
        move_tiles(buffer, f, block, k, stop, False, storing)


cdef void reflect_region(Sweep* sweep, Py_ssize_t block, Py_ssize_t stop, Py_ssize_t first_block, Py_ssize_t stop_block,
                         Finder* finder) noexcept nogil:
    # Applies the reflections of blocks first_block … stop_block − 1 to the blocks block … stop − 1 below them.
    cdef num buffer[BUFFERED_COLUMNS * PANEL_BLOCKS]
    cdef const Matrix* f = &sweep.f
    cdef Py_ssize_t k, end
    cdef RowBlocks below
    cdef int v, blocks
    while block < stop and first_block < stop_block:
        blocks, k = <int> min(stop - block, <Py_ssize_t> PANEL_BLOCKS), first_block * LANES
        below.X, below.upcoming = sweep.X + block * sweep.pitch, NULL
        if access_of(f) == BY_COLUMNS:
            below.columns, below.to_old = columns_from(f, block, k), sweep.old.data - f.data
            below.last_lanes = first_lanes(f.dim - (block + blocks - 1) * LANES)
            reflect_row_blocks(sweep, &below, blocks, k, stop_block * LANES, finder)
        else:
            below.columns, below.last_lanes = Line(<char*> buffer, PANEL_BLOCKS * NUM_BYTES, 0), ALL_LANES
            below.to_old = 0
            while k < stop_block * LANES:
                end = min(k + BUFFERED_COLUMNS, stop_block * LANES)
                if access_of(f) == BY_ROWS:
                    below.upcoming = element(&sweep.old, block * LANES, end)
                for v in range(blocks):
                    move_block(buffer + v, &sweep.old, block + v, k, end, False)
                reflect_row_blocks(sweep, &below, blocks, k, end, finder)
                for v in range(blocks):
                    move_block(buffer + v, f, block + v, k, end, True)
                k = end
        block += blocks
