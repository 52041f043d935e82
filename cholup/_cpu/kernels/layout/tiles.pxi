# Vectors inside one factor. A block is LANES rows, one a lane; a tile is TILE_WIDTH columns of a block. Kernels see
# only tiles, so each serves every memory order. Outside the triangle a tile loads zeros and stores nothing.

cdef enum:
    TILES_PER_BLOCK = LANES // TILE_WIDTH

# How a tile is reached. The first two are for whole tiles, below the diagonal block.
cdef enum Access:
    BY_COLUMNS
    BY_ROWS
    CAREFULLY


cdef inline Access access_of(const Matrix* f) noexcept nogil:
    if f.down == SCALAR_BYTES:
        return BY_COLUMNS
    return BY_ROWS if f.across == SCALAR_BYTES and f.shrink == 0 else CAREFULLY


cdef inline bint exceeds_cache(const Matrix* f) noexcept nogil:
    return triangular(f.dim) * SCALAR_BYTES > PREFETCHED_BYTES


cdef inline void look_ahead(Matrix* f, const char* upcoming) noexcept nogil:
    # Prefetching in step with the work keeps memory and arithmetic busy together. A small factor fetches the one that
    # will take its place, and a large one its own next rows. Long columns are mostly left to the hardware.
    if not exceeds_cache(f):
        f.ahead = upcoming - f.data
    elif rows_first(f):
        f.ahead = LANES * f.down


cdef inline void prefetch_rows(char* row, const Matrix* f, Py_ssize_t k) noexcept nogil:
    # The tiles of a cache line share its rows out.
    cdef int _, share = LANES * TILE_WIDTH * SCALAR_BYTES // CACHE_LINE
    cdef char* first = row + f.ahead + (k * SCALAR_BYTES | (CACHE_LINE - 1))
    first += (k * SCALAR_BYTES & (CACHE_LINE - 1)) * LANES // CACHE_LINE * f.down
    for _ in range(max(share, 1)):
        prefetch_far(first)
        first = opaque(first + f.down)


cdef inline Py_ssize_t blocks_in(Py_ssize_t dim) noexcept nogil:
    return ceil_div(dim, LANES)


cdef inline void block_rows(char** rows, const Matrix* f, Py_ssize_t block) noexcept nogil:
    cdef int r
    cdef char* row = f.data + block * LANES * f.down
    for r in range(LANES):
        rows[r] = row = opaque(row)
        row += f.down


cdef inline char** reusable(char** rows) noexcept nogil:
    # A block's rows for use in a loop: in registers if there are enough of them.
    return in_memory(rows) if LANES > 8 else rows


cdef inline unsigned inside_triangle(const Matrix* f, Py_ssize_t block, Py_ssize_t k) noexcept nogil:
    return first_lanes(f.dim - block * LANES) & ~first_lanes(k - block * LANES)


cdef inline num load_strided(const char* first, Py_ssize_t step, unsigned lanes) noexcept nogil:
    if step != SCALAR_BYTES:
        return load_apart(first, step, lanes)
    return load_num(first) if lanes == ALL_LANES else load_some_nums(first, lanes)


cdef inline void store_strided(char* first, Py_ssize_t step, num value, unsigned lanes) noexcept nogil:
    if step != SCALAR_BYTES:
        store_apart(first, step, value, lanes)
    elif lanes == ALL_LANES:
        store_num(first, value)
    else:
        store_some_nums(first, value, lanes)


cdef inline Line columns_from(const Matrix* f, Py_ssize_t block, Py_ssize_t k) noexcept nogil:
    return Line(element(f, 0, k) + block * LANES * f.down, f.across - f.shrink * (k + 1), f.shrink)


cdef inline char* next_column(Line* columns) noexcept nogil:
    columns.at = opaque(columns.at)
    return <char*> advance(columns)


cdef inline void move_columns(num* tile, Matrix f, Py_ssize_t block, Py_ssize_t k, bint storing) noexcept nogil:
    cdef Line columns = columns_from(&f, block, k)
    cdef unsigned lanes = inside_triangle(&f, block, k), leaving = (k >= block * LANES) << (k & (LANES - 1))
    cdef int j
    for j in range(TILE_WIDTH):
        if storing:
            store_some_nums(next_column(&columns), tile[j], lanes)
        else:
            if f.ahead:
                prefetch_far(columns.at + f.ahead + (NUM_BYTES - 1))
            tile[j] = load_some_nums(next_column(&columns), lanes)
        lanes &= ~(leaving << j)


cdef void load_carefully(num* tile, const Matrix* factor, Py_ssize_t block, Py_ssize_t k) noexcept nogil:
    cdef Matrix f = factor[0]
    cdef char* rows[LANES]
    cdef Py_ssize_t i = block * LANES
    cdef unsigned lanes = inside_triangle(&f, block, k), leaving = (k >= i) << (k & (LANES - 1))
    cdef int j
    if f.down == SCALAR_BYTES:
        move_columns(tile, f, block, k, False)
    elif access_of(&f) == BY_ROWS:
        block_rows(rows, &f, block)
        prefetch_rows(rows[0], &f, k)
        if i + LANES <= f.dim and k + TILE_WIDTH <= f.dim:
            load_transposed_nums(tile, rows, k * SCALAR_BYTES, LANES, TILE_WIDTH, 0)
        else:
            load_transposed_nums(tile, rows, k * SCALAR_BYTES, <int> min(f.dim - i, <Py_ssize_t> LANES),
                                 min(f.dim - k, <Py_ssize_t> TILE_WIDTH), 0)
        for j in range(TILE_WIDTH):  # drop the other triangle
            tile[j], lanes = zeros_outside(mask_of(lanes), tile[j]), lanes & ~(leaving << j)
    else:
        for j in range(TILE_WIDTH):
            tile[j] = load_strided(element(&f, i, k + j), f.down, inside_triangle(&f, block, k + j))


cdef void store_carefully(const num* tile, const Matrix* factor, Py_ssize_t block, Py_ssize_t k) noexcept nogil:
    cdef Matrix f = factor[0]
    cdef char* rows[LANES]
    cdef Py_ssize_t i = block * LANES
    cdef int j
    if f.down == SCALAR_BYTES:
        move_columns(<num*> tile, f, block, k, True)
    elif access_of(&f) == BY_ROWS:
        block_rows(rows, &f, block)
        if i + LANES <= f.dim and k == i:
            store_transposed_nums(tile, rows, k * SCALAR_BYTES, LANES, 1, 1)
        elif i + LANES <= f.dim and k == i + TILE_WIDTH:
            store_transposed_nums(tile, rows, k * SCALAR_BYTES, LANES, 1 - TILE_WIDTH, 1)
        else:
            store_transposed_nums(tile, rows, k * SCALAR_BYTES, <int> min(f.dim - i, <Py_ssize_t> LANES), i - k + 1, 1)
    else:
        for j in range(TILE_WIDTH):
            store_strided(element(&f, i, k + j), f.down, tile[j], inside_triangle(&f, block, k + j))


cdef inline void move_diagonal_tile(num* tile, const Matrix* f, Py_ssize_t block, Py_ssize_t k,
                                    bint storing) noexcept nogil:
    # The next pivot waits for this, so contiguous columns save the call.
    if access_of(f) == BY_COLUMNS:
        move_columns(tile, f[0], block, k, storing)
    elif storing:
        store_carefully(tile, f, block, k)
    else:
        load_carefully(tile, f, block, k)


cdef inline void load_tile(num* tile, const Matrix* f, Py_ssize_t block, Py_ssize_t k, Access access) noexcept nogil:
    cdef char* rows[LANES]
    cdef Line columns = columns_from(f, block, k)
    cdef int j
    if access == BY_COLUMNS:
        for j in range(TILE_WIDTH):
            if f.ahead:
                prefetch_far(columns.at + f.ahead + (NUM_BYTES - 1))
            tile[j] = pinned_num(load_num(next_column(&columns)))
    elif access == BY_ROWS:
        block_rows(rows, f, block)
        if f.ahead:
            prefetch_rows(rows[0], f, k)
        load_transposed_nums(tile, rows, k * SCALAR_BYTES, LANES, TILE_WIDTH, 0)
    else:
        load_carefully(tile, f, block, k)


cdef inline void store_tile(const num* tile, const Matrix* f, Py_ssize_t block, Py_ssize_t k,
                            Access access) noexcept nogil:
    cdef char* rows[LANES]
    cdef Line columns = columns_from(f, block, k)
    cdef int j
    if access == BY_COLUMNS:
        for j in range(TILE_WIDTH):
            store_num(next_column(&columns), tile[j])
    elif access == BY_ROWS:
        block_rows(rows, f, block)
        store_transposed_nums(tile, rows, k * SCALAR_BYTES, LANES, TILE_WIDTH, 0)
    else:
        store_carefully(tile, f, block, k)


cdef inline Access access_at(const Matrix* f, Py_ssize_t block, Py_ssize_t k) noexcept nogil:
    return access_of(f) if k < block * LANES and (block + 1) * LANES <= f.dim else CAREFULLY


cdef inline Py_ssize_t tiles_in_block(const Matrix* f, Py_ssize_t block) noexcept nogil:
    return ceil_div(min((block + 1) * LANES, f.dim), TILE_WIDTH)


cdef inline num load_block(const char* x, Py_ssize_t step, Py_ssize_t dim, Py_ssize_t block) noexcept nogil:
    # One block of a vector, padded with zeros.
    return load_strided(x + block * LANES * step, step, first_lanes(dim - block * LANES))


cdef void load_vector(num* x, const char* first, Py_ssize_t step, Py_ssize_t dim) noexcept nogil:
    cdef Py_ssize_t block
    for block in range(blocks_in(dim)):
        x[block] = load_block(first, step, dim, block)


cdef bint factor_is_finite(const Matrix* f) noexcept nogil:
    cdef num tile[TILE_WIDTH]
    cdef Py_ssize_t block, t
    for block in range(blocks_in(f.dim)):
        for t in range(tiles_in_block(f, block)):
            load_carefully(tile, f, block, t * TILE_WIDTH)
            if nonfinite_lanes(tile, TILE_WIDTH):
                return False
    return True


cdef void copy_factor(const Matrix* source, const Matrix* target) noexcept nogil:
    cdef num tile[TILE_WIDTH]
    cdef Py_ssize_t block, t, k
    if access_of(source) == access_of(target) == BY_COLUMNS:
        for k in range(source.dim):
            memcpy(element(target, k, k), element(source, k, k), (source.dim - k) * SCALAR_BYTES)
    elif access_of(source) == access_of(target) == BY_ROWS:
        for k in range(source.dim):
            memcpy(element(target, k, 0), element(source, k, 0), (k + 1) * SCALAR_BYTES)
    else:
        for block in range(blocks_in(source.dim)):
            for t in range(tiles_in_block(source, block)):
                k = t * TILE_WIDTH
                load_tile(tile, source, block, k, access_at(source, block, k))
                store_tile(tile, target, block, k, access_at(target, block, k))


# A sweep visits the whole tiles below the diagonal blocks through a `Visit`, and is inlined with it.
ctypedef void (*Visit)(void* state, const Matrix* f, Py_ssize_t block, Py_ssize_t k, Access access) noexcept nogil


cdef inline void sweep_down(Visit visit, void* state, const Matrix* factor, Py_ssize_t first_block,
                            Py_ssize_t stop_block, Py_ssize_t k) noexcept nogil:
    # The tiles of columns k … k + TILE_WIDTH − 1 in a range of blocks.
    cdef Matrix f = factor[0]  # a copy that no store can alias
    cdef Py_ssize_t block, whole = first_block
    if access_of(&f) == BY_COLUMNS:
        whole = max(min(f.dim // LANES, stop_block), first_block)
        for block in range(first_block, whole):
            visit(state, &f, block, k, BY_COLUMNS)
    for block in range(whole, stop_block):
        visit(state, factor, block, k, CAREFULLY)


cdef inline void sweep_along(Visit visit, void* state, const Matrix* factor, Py_ssize_t block,
                             bint backwards) noexcept nogil:
    # The tiles of one block, left of its diagonal block.
    cdef Matrix f = factor[0]
    cdef Py_ssize_t t, k, count = block * TILES_PER_BLOCK
    if access_at(&f, block, 0) == BY_ROWS:
        for t in range(count):
            k = (count - 1 - t if backwards else t) * TILE_WIDTH
            visit(state, &f, block, k, BY_ROWS)
    else:
        for t in range(count):
            visit(state, factor, block, (count - 1 - t if backwards else t) * TILE_WIDTH, CAREFULLY)


cdef inline void load_across(num* x, char** vectors, Py_ssize_t k, int count) noexcept nogil:
    # Entries from k on, within one block, of a vector in blocks for each lane. `count` is at most TILE_WIDTH.
    cdef vec values[TILE_WIDTH]
    cdef int j, n
    for n in range(PARTS):
        load_transposed(values, in_memory(vectors), (k + (k & -LANES) * IS_COMPLEX + n * LANES) * REAL_BYTES, LANES,
                        count, 0)
        for j in range(count):
            (<vec*> (x + j))[n] = values[j]
