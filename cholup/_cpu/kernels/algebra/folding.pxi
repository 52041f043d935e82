# Rotates rows into packed triangles, in either layout of layout/elements.pxi. A rotation keeps each row's own
# precision, so the little that is left of old data survives beside new rows that are far heavier.

cdef struct Stage:
    # Rows that wait to be rotated in, so that they can wait for their roots together.
    RowUpdate rows[2 * STAGED_ROWS]
    int turn[2 * STAGED_ROWS]  # of the rows that share a triangle, the earlier turn goes first
    int count, turns
    num* room  # for the rows' entries
    Py_ssize_t width
    Py_ssize_t ahead  # bytes from an element to what is prefetched with it
    bint across


cdef inline void open_stage(Stage* stage, char** free, Py_ssize_t width, bint across) noexcept nogil:
    stage.count = stage.turns = stage.ahead = 0
    stage.room, stage.width, stage.across = <num*> carve(free, 2 * STAGED_ROWS * (width + 1) * NUM_BYTES), width, across


cdef inline Py_ssize_t pivot_at(Py_ssize_t width, Py_ssize_t k) noexcept nogil:
    return k * (width + 1) - triangular(k)


cdef inline void rotate_column(real* column, real* x, Py_ssize_t height, vec fade, unsigned lanes,
                               bint across) noexcept nogil:
    # Both start at the pivot's row.
    cdef Rotation rotation
    cdef lanemask live = mask_of(lanes)
    cdef num rest, entry = number_at(column, 0, across)
    cdef Py_ssize_t i
    set_number(column, 0, absorb(&rotation, entry, number_at(x, 0, across), fade, live), lanes, across)
    if across:
        for i in range(1, height):
            rest = pinned_num((<num*> x)[i])
            turn_lanes(&rotation, <num*> column + i, &rest, live)
            (<num*> x)[i] = rest
        return
    i = 1
    while i + LANES <= height:
        rest = pinned_num(load_num(x + PARTS * i))
        store_num(column + PARTS * i, turn(&rotation, pinned_num(load_num(column + PARTS * i)), &rest))
        store_num(x + PARTS * i, rest)
        i += LANES
    if i < height:
        lanes, column, x = first_lanes(height - i), column + PARTS * i, x + PARTS * i
        rest = load_some_nums(<char*> x, lanes)
        store_some_nums(<char*> column, turn(&rotation, load_some_nums(<char*> column, lanes), &rest), lanes)
        store_some_nums(<char*> x, rest, lanes)


cdef inline void sweep_rows(const Stage* stage, bint across) noexcept nogil:
    # Each row keeps a column behind the one before it in its triangle.
    cdef Py_ssize_t time, k, width = stage.width, pitch = PARTS * pitch_of(across)
    cdef int m, count = stage.count
    cdef const RowUpdate* row
    for time in range(width + stage.turn[count - 1]):
        for m in range(count):
            row = &stage.rows[m]
            k = time - stage.turn[m]
            if 0 <= k < width:
                rotate_column(<real*> row.L.data + pivot_at(width, k) * pitch, <real*> row.x + k * pitch, width - k,
                              row.fade, bits_of(row.adding), across)


cdef void sweep_groups(const Stage* stage) noexcept nogil:
    # Each row has a triangle of its own, so they go as a bank's do.
    cdef RowUpdate groups[2 * STAGED_ROWS]  # a copy that no store can alias
    cdef unsigned always = ALL_LANES, unfaded = ALL_LANES
    cdef int m, count
    for m in range(stage.count):
        groups[m], always = stage.rows[m], always & bits_of(stage.rows[m].adding)
        unfaded &= bits_of(equal(stage.rows[m].fade, splat(1)))
    for m in range(ceil_div(stage.count, UPDATE_GROUPS)):
        count = min(stage.count - m * UPDATE_GROUPS, <int> UPDATE_GROUPS)
        if always & unfaded == ALL_LANES and not IS_COMPLEX:
            add_to_groups(groups + m * UPDATE_GROUPS, count, stage.width, False, True)
        elif always == ALL_LANES and not IS_COMPLEX:
            add_to_groups(groups + m * UPDATE_GROUPS, count, stage.width, True, True)
        else:
            add_to_groups(groups + m * UPDATE_GROUPS, count, stage.width, True, False)


cdef inline bint absorb_together(Rotation* rotations, real* pivot, scalar** rows, const real* fades,
                                 Py_ssize_t k) noexcept nogil:
    # The rotations of STAGED_ROWS rows into one pivot, a lane each: its lengths on the way need no root to follow each
    # other. Returns False, having done nothing, if any is not safe to square.
    cdef num b = zeros()
    cdef vec fade = splat(1), squares = splat(1), before = splat(1), inverse
    cdef real total = pivot[0] * pivot[0]
    cdef Rotation found
    cdef int r
    cdef int m
    for m in range(STAGED_ROWS):
        before = choose(mask_of(1 << m), splat(total), before)
        total = total * (fades[m] * fades[m]) + scalar_square(rows[m][k])
        b = choose_num(mask_of(1 << m), splat_num(rows[m][k]), b)
        fade = choose(mask_of(1 << m), splat(fades[m]), fade)
        squares = choose(mask_of(1 << m), splat(total), squares)
    if rarely(not (is_safe(squares) and is_safe(before))):
        return False
    before = choose(mask_of(1), splat(pivot[0]), root_and_inverse(before, &inverse))
    pivot[0] = lane(rotation_from(&found, as_num(before * fade), b, squares, fade), min(STAGED_ROWS, LANES) - 1)
    for m in range(STAGED_ROWS):
        r = m & (LANES - 1)
        rotations[m] = Rotation(spread_num(found.keep, r), spread_num(found.take, r), spread_num(found.hold, r),
                                spread_num(found.give, r))
    return True


cdef inline void turn_rows(const Rotation* rotations, scalar* column, scalar** rows, Py_ssize_t i,
                           unsigned lanes) noexcept nogil:
    cdef num rest, entry = load_strided(<char*> (column + i), SCALAR_BYTES, lanes)
    cdef int m
    for m in range(STAGED_ROWS):
        rest = pinned_num(load_num(rows[m] + i)) if lanes == ALL_LANES else only_num(lanes, load_num(rows[m] + i))
        entry = turn(&rotations[m], entry, &rest)
        store_num(rows[m] + i, rest)
    store_some_nums(<char*> (column + i), entry, lanes)


cdef void sweep_together(const RowUpdate* staged, int gap, Py_ssize_t first, Py_ssize_t width) noexcept nogil:
    # Every gap-th of the staged rows, which share one wide triangle and are zero before entry `first`. Each column is
    # read once for them all.
    cdef Rotation rotations[STAGED_ROWS]
    cdef scalar* rows[STAGED_ROWS]
    cdef real fades[STAGED_ROWS]
    cdef scalar* column
    cdef Py_ssize_t i, k
    cdef int m
    for m in range(STAGED_ROWS):
        rows[m], fades[m] = <scalar*> staged[m * gap].x, lane(staged[m * gap].fade, 0)
    for k in range(first, width):
        column = <scalar*> staged.L.data + pivot_at(width, k) - k
        if not absorb_together(rotations, <real*> (column + k), rows, fades, k):
            for m in range(STAGED_ROWS):
                column[k] = lane_num(absorb(&rotations[m], splat_num(column[k]), splat_num(rows[m][k]), splat(fades[m]),
                                            mask_of(ALL_LANES)), 0)
        i = (k + 1) & -LANES
        if i < width:
            turn_rows(rotations, column, rows, i, first_lanes(width - i) & ~first_lanes(k + 1 - i))
            i += LANES
        while i + LANES <= width:
            turn_rows(rotations, column, rows, i, ALL_LANES)
            i += LANES
        if i < width:
            turn_rows(rotations, column, rows, i, first_lanes(width - i))


cdef inline bint goes_together(const Stage* stage) noexcept nogil:
    return not stage.across and LANES >= STAGED_ROWS


cdef void drain(Stage* stage) noexcept nogil:
    # For one item, every turn has a row for the same triangles or none.
    cdef int n, triangles = 1 + (stage.count > 1 and stage.turn[1] == stage.turn[0])
    if goes_together(stage) and stage.turns == STAGED_ROWS and stage.count == triangles * STAGED_ROWS:
        for n in range(triangles):
            sweep_together(&stage.rows[n], triangles, 0, stage.width)
    elif stage.count and stage.across and stage.turn[stage.count - 1] == 0:
        sweep_groups(stage)
    elif stage.count and stage.across:
        sweep_rows(stage, True)
    elif stage.count:
        sweep_rows(stage, False)
    stage.count = stage.turns = 0


cdef inline num* next_row(const Stage* stage) noexcept nogil:
    return stage.room + stage.count * stage.width


cdef inline void stage_row(Stage* stage, void* triangle, vec fade, unsigned lanes) noexcept nogil:
    # The row is in `next_row`, with zeros in the other lanes.
    cdef num* x = next_row(stage)
    cdef Matrix f = packed_triangle(triangle, stage.width, stage.across)
    f.ahead = stage.ahead
    cdef RowUpdate* row = &stage.rows[stage.count]
    row.fade, row.adding, row.L, row.x = fade, mask_of(lanes), f, x
    stage.turn[stage.count] = stage.turns
    if not stage.across:
        pack(x, x, stage.width, True)
    stage.count += 1


cdef inline void rotate_in(Stage* stage, void* triangle, unsigned lanes) noexcept nogil:
    # The same at once, on an empty stage.
    stage_row(stage, triangle, splat(1), lanes)
    drain(stage)


cdef inline void sweep_columns(real* triangle, real* columns, Py_ssize_t width, Py_ssize_t first, Py_ssize_t count,
                               unsigned lanes, bint across) noexcept nogil:
    # Column m is a row that starts at entry m. All of them move on by one entry at a time, the shortest in front.
    cdef Py_ssize_t time, m, pitch = PARTS * pitch_of(across)
    for time in range(width - first):
        for m in range(first, min(count, width - time)):
            rotate_column(triangle + pivot_at(width, m + time) * pitch, columns + (pivot_at(width, m) + time) * pitch,
                          width - m - time, splat(1), lanes, across)


cdef void fold_columns(Stage* stage, real* triangle, real* columns, Py_ssize_t count, unsigned lanes) noexcept nogil:
    # Adds the outer products of the first `count` columns of another triangle, which is used up. That has zeros in the
    # other lanes, and the stage is empty.
    cdef Py_ssize_t first = 0, width = stage.width
    cdef RowUpdate* rows = stage.rows
    cdef int m
    if stage.across:
        sweep_columns(triangle, columns, width, 0, count, lanes, True)
        return
    while goes_together(stage) and first + STAGED_ROWS <= count and width - first > 2 * LANES:
        for m in range(STAGED_ROWS):
            rows[m].L = packed_triangle(triangle, width, False)
            rows[m].x, rows[m].fade = stage.room + m * width, splat(1)
            memset(rows[m].x, 0, blocks_in(width) * NUM_BYTES)
            memcpy(<scalar*> rows[m].x + first + m, <scalar*> columns + pivot_at(width, first + m),
                   (width - first - m) * SCALAR_BYTES)
        sweep_together(rows, 1, first, width)
        first += STAGED_ROWS
    sweep_columns(triangle, columns, width, first, count, lanes, False)


cdef void fold_triangle(Stage* stage, real* triangle, const real* other, real* spare, unsigned lanes) noexcept nogil:
    # L Lᴴ gains the other triangle's matrix. `spare` has room for a copy of that.
    cdef Py_ssize_t size = PARTS * triangular(stage.width)
    if lanes != ALL_LANES:
        memset(spare, 0, size * pitch_of(stage.across) * REAL_BYTES)
    copy_elements(spare, other, size, lanes, stage.across)
    fold_columns(stage, triangle, spare, stage.width if lanes else 0, lanes)


cdef void fold_diagonal(Stage* stage, real* triangle, const num* roots, Py_ssize_t count, real* spare,
                        unsigned lanes) noexcept nogil:
    # The first `count` diagonal entries of L Lᴴ gain the squares of `roots`.
    cdef Py_ssize_t j
    memset(spare, 0, triangular(stage.width) * pitch_of(stage.across) * SCALAR_BYTES)
    for j in range(count):
        set_number(spare, pivot_at(stage.width, j), roots[j], lanes, stage.across)
    fold_columns(stage, triangle, spare, count, lanes)
