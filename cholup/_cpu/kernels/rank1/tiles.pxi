# Rank-1 changes with the vectors inside one factor.

cdef struct Turns:
    scalar* rotations  # every column's, as four scalars in the order of a Rotation's fields
    num* x  # what they act on
    Prefetcher* prefetcher
    Py_ssize_t shift  # bytes from the whole tiles of contiguous rows to their old values


cdef inline void remember(scalar* rotations, Py_ssize_t k, const Rotation* rotation) noexcept nogil:
    cdef scalar* slot = rotations + 4 * k
    slot[0], slot[1] = lane_num(rotation.keep, 0), lane_num(rotation.take, 0)
    slot[2], slot[3] = lane_num(rotation.hold, 0), lane_num(rotation.give, 0)


cdef inline Rotation recall(const scalar* rotations, Py_ssize_t k) noexcept nogil:
    cdef const scalar* slot = rotations + 4 * k
    return Rotation(splat_num(slot[0]), splat_num(slot[1]), splat_num(slot[2]), splat_num(slot[3]))


cdef inline void turn_tile(const scalar* rotations, num* x, const Matrix* f, Py_ssize_t block, Py_ssize_t k,
                           Access access, bint backwards) noexcept nogil:
    cdef num tile[TILE_WIDTH]
    cdef num rest = pinned_num(x[0])
    cdef Rotation rotation
    cdef int n, j
    rotations = <scalar*> opaque(<char*> (rotations + 4 * k))
    load_tile(tile, f, block, k, access)
    for n in range(TILE_WIDTH):
        j = TILE_WIDTH - 1 - n if backwards else n
        rotation = recall(rotations, j)
        tile[j] = turn(&rotation, tile[j], &rest)
    store_tile(tile, f, block, k, access)
    x[0] = rest


cdef inline void turn_backwards(void* turns, const Matrix* f, Py_ssize_t block, Py_ssize_t k,
                                Access access) noexcept nogil:
    turn_tile((<Turns*> turns).rotations, (<Turns*> turns).x + block, f, block, k, access, True)


cdef inline void turn_square(const scalar* rotations, char** rows, Py_ssize_t at, Py_ssize_t shift,
                             num* x) noexcept nogil:
    # LANES columns of contiguous rows. Transposing one tile hides the wait for x in the other.
    cdef num entries[LANES]
    cdef Rotation rotation
    cdef int j
    for j in range(TILES_PER_BLOCK):
        load_transposed_nums(&entries[j * TILE_WIDTH], rows, at + shift + j * TILE_WIDTH * SCALAR_BYTES, LANES,
                             TILE_WIDTH, 0)
    for j in range(LANES):
        rotation = recall(rotations, j)
        entries[j] = turn(&rotation, entries[j], x)
    for j in range(TILES_PER_BLOCK):
        store_transposed_nums(&entries[j * TILE_WIDTH], rows, at + j * TILE_WIDTH * SCALAR_BYTES, LANES, TILE_WIDTH, 0)


cdef void turn_along(const Turns* turns, const Matrix* f, Py_ssize_t block) noexcept nogil:
    # The tiles left of a diagonal block, with its part of x in a register.
    cdef num x = turns.x[block]
    cdef char* rows[LANES]
    cdef const scalar* rotations = turns.rotations
    cdef Prefetcher* prefetcher = turns.prefetcher
    cdef Py_ssize_t n, at, shift = turns.shift, ahead = f.ahead + shift if f.ahead else 0
    cdef int r
    if shift:
        renew_around_tiles(f, shift, block)
    if access_at(f, block, 0) != BY_ROWS:
        for n in range(block * TILES_PER_BLOCK):
            prefetch_next(prefetcher, 1)
            turn_tile(rotations, &x, f, block, n * TILE_WIDTH, CAREFULLY, False)
    else:
        block_rows(rows, f, block)
        for n in range(block):
            at = n * NUM_BYTES
            if prefetcher.pace:
                prefetch_next(prefetcher, TILES_PER_BLOCK)
            if ahead and at % CACHE_LINE == 0:
                for r in range(LANES):
                    prefetch_far(rows[r] + (at + ahead + CACHE_LINE - 1))
                    if NUM_BYTES > CACHE_LINE:
                        prefetch_far(rows[r] + (at + ahead + 2 * CACHE_LINE - 1))
            turn_square(rotations + 4 * LANES * n, reusable(rows), at, shift, &x)
    turns.x[block] = x


cdef inline void turn_block(const Rotation* rotations, char** columns, Py_ssize_t block, num* x, unsigned lanes,
                            Py_ssize_t ahead) noexcept nogil:
    # Those lanes of one block, in a few contiguous columns whose rotations are in registers.
    cdef num entries[TURNED_COLUMNS]
    cdef num rest = pinned_num(x[block]) if lanes == ALL_LANES else zeros_outside(mask_of(lanes), x[block])
    cdef Py_ssize_t at = block * NUM_BYTES
    cdef int j
    for j in range(TURNED_COLUMNS):
        if ahead:
            prefetch_far(columns[j] + at + ahead + (NUM_BYTES - 1))
        entries[j] = pinned_num(load_strided(columns[j] + at, SCALAR_BYTES, lanes))
    for j in range(TURNED_COLUMNS):
        store_some_nums(columns[j] + at, turn(&rotations[j], entries[j], &rest), lanes)
    x[block] = rest


cdef inline void turn_columns(const Turns* turns, const Matrix* f, Py_ssize_t first_block, Py_ssize_t stop_block,
                              Py_ssize_t k) noexcept nogil:
    cdef Rotation rotations[TURNED_COLUMNS]
    cdef char* columns[TURNED_COLUMNS]
    cdef Py_ssize_t block, whole = min(<Py_ssize_t> (<size_t> f.dim // LANES), stop_block), ahead = f.ahead
    cdef num* x = turns.x
    cdef int j
    for j in range(TURNED_COLUMNS):
        rotations[j] = recall(turns.rotations, k + j)
        columns[j] = columns[j - 1] + f.across - f.shrink * (k + j) if j else element(f, 0, k)
    for block in range(first_block, whole):
        turn_block(rotations, columns, block, x, ALL_LANES, ahead)
    if first_block <= whole < stop_block:
        turn_block(rotations, columns, whole, x, first_lanes(f.dim & (LANES - 1)), 0)


cdef inline void turn_down(const Turns* turns, const Matrix* f, Py_ssize_t first_block, Py_ssize_t stop_block,
                           Py_ssize_t k) noexcept nogil:
    # The tiles at column k in a range of blocks.
    cdef Py_ssize_t n
    if access_of(f) != BY_COLUMNS:
        for n in range(first_block, stop_block):
            turn_tile(turns.rotations, turns.x + n, f, n, k, CAREFULLY, False)
    elif first_block < stop_block:
        for n in range(TILE_WIDTH // TURNED_COLUMNS):
            turn_columns(turns, f, first_block, stop_block, k + n * TURNED_COLUMNS)


cdef struct Member:
    # One factor of a group, with its sample.
    Matrix f
    Turns turns
    real fade
    Py_ssize_t sample


cdef inline void absorb_tile(const Member* alone, Py_ssize_t block, Py_ssize_t k, Py_ssize_t owed) noexcept nogil:
    # Finds the rotations of a tile in the diagonal block, the same in every lane. Between pivots, the `owed` blocks
    # below it catch up with the tile before.
    cdef num tile[TILE_WIDTH]
    cdef Turns turns = alone.turns
    cdef Rotation rotation
    cdef num length, x = turns.x[block]
    cdef vec fade = splat(alone.fade)
    cdef int j, r
    move_diagonal_tile(tile, &alone.f, block, k, False)
    for j in range(min(alone.f.dim - k, <Py_ssize_t> TILE_WIDTH)):
        r = (k + j) & (LANES - 1)
        length = absorb(&rotation, lane_of(&tile[j], r), spread_num(x, r), fade, mask_of(ALL_LANES))
        remember(turns.rotations, k + j, &rotation)
        tile[j] = choose_num(mask_of(1 << r), length, turn(&rotation, tile[j], &x))
        if owed:
            turn_down(&turns, &alone.f, block + 1 + owed * j // TILE_WIDTH, block + 1 + owed * (j + 1) // TILE_WIDTH,
                      k - TILE_WIDTH)
    move_diagonal_tile(tile, &alone.f, block, k, True)
    turns.x[block] = choose_num(mask_of(first_lanes(k + TILE_WIDTH - block * LANES)), zeros(), x)


cdef inline void prefetch_heads(const Matrix* f, Py_ssize_t k) noexcept nogil:
    # The first lines of a tile's columns, which the sweep down the tile before does not reach.
    cdef int j, line
    for j in range(TILE_WIDTH):
        for line in range(COLUMN_HEAD_LINES):
            prefetch(element(f, k + j, k + j) + line * CACHE_LINE)


cdef void add_long_columns(Member* alone) noexcept nogil:
    # One large factor is in no group, so its pivots hide behind its own previous columns.
    cdef Py_ssize_t block, t = 0, blocks = blocks_in(alone.f.dim)
    alone.f.ahead = TILE_WIDTH * alone.f.across
    for block in range(blocks):
        for t in range(block * TILES_PER_BLOCK, tiles_in_block(&alone.f, block)):
            prefetch_heads(&alone.f, (t + 2) * TILE_WIDTH)
            absorb_tile(alone, block, t * TILE_WIDTH, blocks - block - 1 if t else 0)
        turn_down(&alone.turns, &alone.f, block + 1, min(block + 2, blocks), t * TILE_WIDTH)


cdef bint remove_tiles(const Matrix* f, Turns turns, vec fade) noexcept nogil:
    # Returns whether the factor stays positive definite; if not, it is untouched.
    cdef Py_ssize_t block, t, k, blocks = blocks_in(f.dim)
    cdef vec squares, probe = splat(0), length
    cdef num pivot
    cdef Rotation rotation
    for block in range(blocks):
        turns.x[block] = divided(turns.x[block], fade)
    forward_tiles(f, turns.x)
    squares = splat(1 - lane_sum(squares_by_lane(turns.x, blocks)))
    if not bits_of(has_margin(squares, f.dim)):
        return False
    length = root(squares)
    memset(turns.rotations + 4 * f.dim, 0, 4 * (blocks * LANES - f.dim) * SCALAR_BYTES)
    for k in range(f.dim - 1, -1, -1):
        pivot = spread_element(f, element(f, k, k))
        probe = watch_num(probe, scaled(pivot, fade))
        length = release(&rotation, length, &squares, lane_of(turns.x, k), pivot, fade)
        remember(turns.rotations, k, &rotation)
    suspect_unless_finite(probe)
    memset(turns.x, 0, blocks * NUM_BYTES)
    for block in range(blocks - 1, -1, -1):
        for t in range(tiles_in_block(f, block) - 1, block * TILES_PER_BLOCK - 1, -1):
            turn_backwards(&turns, f, block, t * TILE_WIDTH, CAREFULLY)
            if not rows_first(f):
                sweep_down(turn_backwards, &turns, f, block + 1, blocks, t * TILE_WIDTH)
        if rows_first(f):
            sweep_along(turn_backwards, &turns, f, block, True)
    for k in range(f.dim if IS_COMPLEX else 0):
        put(element(f, k, k) + REAL_BYTES, 0)
    return True
