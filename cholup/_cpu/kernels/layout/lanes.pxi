# Vectors across items. A group is up to LANES items, one a lane; its triangle is a `num` an element, column after
# column. A bank stores its groups so; those of a plain array are transposed, here into scratch and back.

cdef struct Group:
    unsigned live  # the other lanes name some valid position too, so they can be read
    int used  # lanes from here on have no item of their own
    Py_ssize_t item[LANES]


cdef inline Py_ssize_t group_bytes(Py_ssize_t dim) noexcept nogil:
    return (triangular(dim) + 1) * NUM_BYTES


cdef inline void consecutive_group(Group* group, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef int r
    group.used = <int> min(stop - first, <Py_ssize_t> LANES)
    group.live = first_lanes(group.used)
    if group.used == LANES:
        count_from(group.item, first)
    else:
        for r in range(LANES):
            group.item[r] = min(first + r, stop - 1)


cdef inline unsigned lanes_in_use(const Operand* mask, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef unsigned bits = 0
    cdef int r
    if mask.data == NULL:
        return first_lanes(stop - first)
    if mask.axes.count == 1 and mask.axes.stride[0] == 1 and first + LANES <= stop:
        return nonzero_bytes(mask.data + first)
    for r in range(min(stop - first, <Py_ssize_t> LANES)):
        bits |= <unsigned> in_use(mask, first + r) << r
    return bits


cdef inline void find_rows(char** rows, char* data, const Axes* axes, const Py_ssize_t* positions) noexcept nogil:
    cdef int r
    if rarely(axes.count > 1):
        for r in range(LANES):
            rows[r] = data + nested_offset(axes, positions[r])
    else:
        rows_at(rows, data, positions, axes.stride[0])


cdef inline void prefetch_after_group(const char* first, Py_ssize_t row_bytes) noexcept nogil:
    # The hardware cannot follow a group's rows, which are read side by side. They are contiguous from `first`.
    cdef Py_ssize_t at = 0
    while at < LANES * row_bytes:
        prefetch_far(first + at + GROUPS_AHEAD)
        at += CACHE_LINE


cdef bint are_adjacent(char** rows) noexcept nogil:
    # As in a batch in Fortran order, which needs no transposing.
    cdef int r
    for r in range(1, LANES):
        if rows[r] != rows[0] + r * SCALAR_BYTES:
            return False
    return True


cdef inline vec gather_one(char** rows, Py_ssize_t at) noexcept nogil:
    cdef real values[LANES]
    cdef int r
    for r in range(LANES):
        values[r] = get(rows[r] + at)
    return load(values)


cdef inline bint are_consecutive(const Py_ssize_t* positions) noexcept nogil:
    cdef Py_ssize_t gaps = 0
    cdef int r
    for r in range(LANES):
        gaps |= positions[r] - positions[0] - r
    return gaps == 0


cdef inline vec gather_scalars(const Operand* operand, const Py_ssize_t* positions) noexcept nogil:
    cdef char* rows[LANES]
    if is_shared(operand):
        return splat(get(operand.data))
    if operand.axes.count == 1 and operand.axes.stride[0] == REAL_BYTES and are_consecutive(positions):
        return load(operand.data + positions[0] * REAL_BYTES)
    find_rows(rows, operand.data, &operand.axes, positions)
    return gather_one(rows, 0)


cdef struct Line:
    # Where a line's vectors go: the bytes between neighbours start at `gap` and drop by `narrowing` each time.
    char* at
    Py_ssize_t gap
    Py_ssize_t narrowing


cdef inline num* advance(Line* line) noexcept nogil:
    cdef num* here = <num*> line.at
    line.at += line.gap
    line.gap -= line.narrowing
    return here


cdef inline void gather_part(Line* line, char** rows, Py_ssize_t at, Py_ssize_t count, int at_most) noexcept nogil:
    cdef num values[TILE_WIDTH]
    cdef int j
    load_transposed_nums(values, in_memory(rows), at, LANES, count, 0)
    for j in range(at_most):  # a constant, so that unused shuffles are compiled away
        if j < count:
            advance(line)[0] = values[j]


cdef inline void scatter_part(Line* line, char** rows, Py_ssize_t at, Py_ssize_t count, int used) noexcept nogil:
    cdef num values[TILE_WIDTH]
    cdef int j
    for j in range(TILE_WIDTH):
        values[j] = advance(line)[0] if j < count else zeros()
    store_transposed_nums(values, in_memory(rows), at, used, count, 0)


cdef inline void gather_line(Line line, char** rows, Py_ssize_t at, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    # `count` values of each row, from offset `at` on.
    cdef bint adjacent
    if step != SCALAR_BYTES:
        adjacent = are_adjacent(rows)
        while count:
            advance(&line)[0] = load_num(rows[0] + at) if adjacent else gather_num(rows, at)
            at, count = at + step, count - 1
    while count >= TILE_WIDTH:
        gather_part(&line, rows, at, TILE_WIDTH, TILE_WIDTH)
        at, count = at + TILE_WIDTH * SCALAR_BYTES, count - TILE_WIDTH
    if count > (0 if IS_COMPLEX else TILE_WIDTH // 2):
        gather_part(&line, rows, at, count, TILE_WIDTH - 1)
    elif count == TILE_WIDTH // 2 > 0:  # needs no masks
        gather_part(&line, rows, at, TILE_WIDTH // 2, TILE_WIDTH // 2)
    elif count > 0:
        gather_part(&line, rows, at, count, TILE_WIDTH // 2)


cdef inline void scatter_line(Line line, char** rows, Py_ssize_t at, Py_ssize_t step, Py_ssize_t count,
                              int used) noexcept nogil:
    cdef bint adjacent
    if step != SCALAR_BYTES:
        adjacent = used == LANES and are_adjacent(rows)
        while count:
            if adjacent:
                store_num(rows[0] + at, advance(&line)[0])
            else:
                scatter_num(advance(&line)[0], rows, at, used)
            at, count = at + step, count - 1
    while count >= TILE_WIDTH:
        scatter_part(&line, rows, at, TILE_WIDTH, used)
        at, count = at + TILE_WIDTH * SCALAR_BYTES, count - TILE_WIDTH
    if count > 0:
        scatter_part(&line, rows, at, count, used)


cdef struct Walk:
    # One of the lines, rows or columns, that cover a triangle along its shorter stride.
    Line line
    Py_ssize_t at
    Py_ssize_t step
    Py_ssize_t count


cdef inline Walk walk(const Matrix* f, num* triangle, Py_ssize_t n, bint by_rows) noexcept nogil:
    if by_rows:
        return Walk(Line(<char*> (triangle + n), (f.dim - 1) * NUM_BYTES, NUM_BYTES), n * f.down, f.across, n + 1)
    return Walk(Line(<char*> (triangle + n * (f.dim + 1) - triangular(n)), NUM_BYTES, 0),
                element(f, n, n) - f.data, f.down, f.dim - n)


cdef inline num* stored_triangle(const Stack* stack, const Group* group) noexcept nogil:
    return <num*> (stack.first.data + <Py_ssize_t> (<size_t> group.item[0] // LANES) * stack.axes.stride[0])


cdef inline void gather_triangle(num* triangle, Matrix f, char** rows, bint by_rows, const char* ahead,
                                 Py_ssize_t ahead_lines) noexcept nogil:
    cdef Py_ssize_t n, _
    cdef Walk w
    for n in range(f.dim):
        for _ in range(ahead_lines):
            prefetch_far(ahead)
            ahead += CACHE_LINE
        w = walk(&f, triangle, n, by_rows)
        gather_line(w.line, rows, w.at, w.step, w.count)


cdef inline void scatter_triangle(num* triangle, Matrix f, char** rows, bint by_rows, int used) noexcept nogil:
    cdef Py_ssize_t n
    cdef Walk w
    for n in range(f.dim):
        w = walk(&f, triangle, n, by_rows)
        scatter_line(w.line, rows, w.at, w.step, w.count, used)


cdef num* open_group(const Stack* stack, const Group* group, const Group* upcoming, num* scratch) noexcept nogil:
    # The group's triangle, in `scratch` unless it is stored as one.
    cdef char* rows[LANES]
    cdef const Matrix* f = &stack.first
    cdef const char* ahead = NULL
    cdef Py_ssize_t ahead_lines = 0
    if stack.interleaved:
        return stored_triangle(stack, group)
    find_rows(rows, f.data, &stack.axes, group.item)
    if upcoming != NULL:  # the far half of the group; the caller's first sweep takes the near half
        ahead = f.data + offset(&stack.axes, upcoming.item[0]) + triangular(f.dim) * NUM_BYTES
        ahead_lines = f.dim * NUM_BYTES // (2 * CACHE_LINE)
    if rows_first(f):
        gather_triangle(scratch, f[0], rows, True, ahead, ahead_lines)
    else:
        gather_triangle(scratch, f[0], rows, False, ahead, ahead_lines)
    return scratch


cdef void close_group(const Stack* stack, const Group* group, num* triangle) noexcept nogil:
    # Makes `triangle` the value of the group's items.
    cdef char* rows[LANES]
    cdef const Matrix* f = &stack.first
    if stack.interleaved:
        if triangle != stored_triangle(stack, group):
            memcpy(stored_triangle(stack, group), triangle, triangular(f.dim) * NUM_BYTES)
        return
    find_rows(rows, f.data, &stack.axes, group.item)
    if group.used < LANES:
        scatter_triangle(triangle, f[0], rows, rows_first(f), group.used)
    elif rows_first(f):
        scatter_triangle(triangle, f[0], rows, True, LANES)
    else:
        scatter_triangle(triangle, f[0], rows, False, LANES)


cdef inline void report(signed char* status, const Py_ssize_t* positions, unsigned lanes, int code) noexcept nogil:
    cdef int r
    if rarely(lanes != 0):
        for r in range(LANES):
            if lanes >> r & 1:
                status[positions[r]] = code
