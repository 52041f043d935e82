# Rotates rows into triangles. Models never reflect: a rotation keeps each row's own precision, so the little that is
# left of old data survives beside new rows that are far heavier.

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


cdef inline void sweep_rows(const Stage* stage, Py_ssize_t width, bint across) noexcept nogil:
    # Each row keeps a column behind the one before it in its triangle, so that they wait for their roots together.
    cdef Py_ssize_t time, k, pitch = PARTS * (LANES if across else 1)
    cdef int m, count = stage.count
    cdef const Staged* row
    for time in range(width + stage.rows[count - 1].delay):
        for m in range(count):
            row = &stage.rows[m]
            k = time - row.delay
            if 0 <= k < width:
                rotate_column(row.triangle + pivot_at(width, k) * pitch, <real*> row.x + k * pitch, width - k, row.fade,
                              row.lanes, across)


cdef void sweep_groups(const Stage* stage, Py_ssize_t width) noexcept nogil:
    # Each row has a triangle of its own, so they go as a bank's do.
    cdef Turning groups[2 * STAGED_ROWS]
    cdef const Staged* row
    cdef unsigned always = ALL_LANES
    cdef int m, count
    for m in range(stage.count):
        row = &stage.rows[m]
        always &= row.lanes
        groups[m].fade, groups[m].adding, groups[m].ahead = row.fade, mask_of(row.lanes), stage.ahead
        groups[m].triangle, groups[m].x = <num*> row.triangle, row.x
    for m in range(ceil_div(stage.count, UPDATE_GROUPS)):
        count = min(stage.count - m * UPDATE_GROUPS, <int> UPDATE_GROUPS)
        if always == ALL_LANES and not IS_COMPLEX:
            add_to_groups(groups + m * UPDATE_GROUPS, count, width, True, True)
        else:
            add_to_groups(groups + m * UPDATE_GROUPS, count, width, True, False)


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


cdef void sweep_together(const Staged* staged, int gap, Py_ssize_t first, Py_ssize_t width) noexcept nogil:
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
        column = <scalar*> staged.triangle + pivot_at(width, k) - k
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


cdef inline bint goes_together(const Design* d) noexcept nogil:
    return not d.across and LANES >= STAGED_ROWS


cdef void drain(const Design* d, Stage* stage) noexcept nogil:
    cdef int n, triangles = 2 if d.ridged else 1
    if goes_together(d) and stage.depth == STAGED_ROWS and stage.count == triangles * STAGED_ROWS:
        for n in range(triangles):
            sweep_together(&stage.rows[n], triangles, 0, d.width)
    elif stage.count and d.across and stage.rows[stage.count - 1].delay == 0:
        sweep_groups(stage, d.width)
    elif stage.count and d.across:
        sweep_rows(stage, d.width, True)
    elif stage.count:
        sweep_rows(stage, d.width, False)
    stage.count = stage.depth = 0


cdef inline num* next_row(const Design* d, const Stage* stage) noexcept nogil:
    return stage.room + stage.count * d.width


cdef inline void stage_row(const Design* d, Stage* stage, real* triangle, vec fade, unsigned lanes) noexcept nogil:
    # The row is in `next_row`, with zeros in the other lanes.
    cdef Staged* row = &stage.rows[stage.count]
    row.triangle, row.x, row.fade, row.lanes, row.delay = triangle, next_row(d, stage), fade, lanes, stage.depth
    if not d.across:
        pack(row.x, row.x, d.width, True)
    stage.count += 1


cdef inline void sweep_columns(real* triangle, real* columns, Py_ssize_t width, Py_ssize_t first, Py_ssize_t count,
                               unsigned lanes, bint across) noexcept nogil:
    # Column m is a row that starts at entry m. All of them move on by one entry at a time, the shortest in front.
    cdef Py_ssize_t time, m, pitch = PARTS * (LANES if across else 1)
    for time in range(width - first):
        for m in range(first, min(count, width - time)):
            rotate_column(triangle + pivot_at(width, m + time) * pitch, columns + (pivot_at(width, m) + time) * pitch,
                          width - m - time, splat(1), lanes, across)


cdef void fold_columns(const Design* d, real* triangle, Py_ssize_t count, unsigned lanes, Room* room) noexcept nogil:
    # Adds the outer products of the first `count` columns of the triangle in `room.columns`, which is used up.
    cdef Py_ssize_t first = 0
    cdef Staged* rows = room.stage.rows
    cdef int m
    if d.across:
        sweep_columns(triangle, room.columns, d.width, 0, count, lanes, True)
        return
    while goes_together(d) and first + STAGED_ROWS <= count and d.width - first > 2 * LANES:
        for m in range(STAGED_ROWS):
            rows[m].triangle, rows[m].x, rows[m].fade = triangle, room.stage.room + m * d.width, splat(1)
            memset(rows[m].x, 0, blocks_in(d.width) * NUM_BYTES)
            memcpy(<scalar*> rows[m].x + first + m, <scalar*> room.columns + pivot_at(d.width, first + m),
                   (d.width - first - m) * SCALAR_BYTES)
        sweep_together(rows, 1, first, d.width)
        first += STAGED_ROWS
    sweep_columns(triangle, room.columns, d.width, first, count, lanes, False)


cdef void fold_triangle(const Design* d, real* triangle, const real* other, unsigned lanes, Room* room) noexcept nogil:
    cdef Py_ssize_t i
    if lanes == ALL_LANES:
        copy_elements(d, room.columns, other, triangle_size(d))
    elif lanes:
        for i in range(triangle_size(d)):
            (<vec*> room.columns)[i] = only(lanes, value_at(other, i, True))
    else:
        return
    fold_columns(d, triangle, d.width, lanes, room)


cdef void fold_ridge(const Design* d, real* triangle, vec scale, Room* room) noexcept nogil:
    # Adds scale² times the ridge.
    cdef Py_ssize_t j
    memset(room.columns, 0, triangle_size(d) * pitch_of(d) * REAL_BYTES)
    for j in range(d.dim):
        set_at(room.columns, PARTS * pivot_at(d.width, j), splat(d.ridge_roots[j]) * scale, ALL_LANES, d.across)
    fold_columns(d, triangle, d.dim, ALL_LANES, room)
