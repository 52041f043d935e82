# Adds weight to a group of factors that are not interleaved, a lane each, where they lie. A few values of a line are
# transposed, rotated and transposed back in registers, so memory is touched once and pivots hide behind that work.

cdef enum Spacing:
    CONTIGUOUS  # each item's values lie side by side
    ADJACENT  # the same value of all items lies side by side
    SCATTERED


cdef struct Place:
    # A place in a row or column of every item.
    char** origins
    int used
    Py_ssize_t at
    Py_ssize_t shift  # bytes from there to the old values
    Py_ssize_t step
    Rotation* rotation  # that of the column
    num* x  # that of the row
    vec fade


cdef inline int values_at_once(Spacing spacing) noexcept nogil:
    return TILE_WIDTH if spacing == CONTIGUOUS else 1


cdef inline void turn_values(Place* p, int count, bint has_pivot, bint by_rows, Spacing spacing) noexcept nogil:
    # The next `count` values. A pivot is the last of its row, and the first of its column.
    cdef num values[TILE_WIDTH]
    cdef int j
    count = min(count, <int> TILE_WIDTH)
    for j in range(TILE_WIDTH):
        values[j] = zeros()
    if spacing == CONTIGUOUS:
        load_transposed_nums(values, in_memory(p.origins), p.at + p.shift, LANES, count, 0)
    else:
        values[0] = load_num(p.origins[0] + p.at) if spacing == ADJACENT else gather_num(p.origins, p.at)
    if has_pivot and not by_rows:
        values[0] = absorb(p.rotation, values[0], p.x[0], p.fade, mask_of(ALL_LANES))
    for j in range(has_pivot and not by_rows, count - (has_pivot and by_rows)):
        values[j] = turn(p.rotation + j, values[j], p.x) if by_rows else turn(p.rotation, values[j], p.x + j)
    if has_pivot and by_rows:
        values[count - 1] = absorb(p.rotation + count - 1, values[count - 1], p.x[0], p.fade, mask_of(ALL_LANES))
    if spacing == CONTIGUOUS:
        store_transposed_nums(values, in_memory(p.origins), p.at, max(p.used, TILE_WIDTH), count, 0)
    elif spacing == ADJACENT:
        store_num(p.origins[0] + p.at, values[0])
    else:
        scatter_num(values[0], p.origins, p.at, p.used)
    p.at += count * p.step
    p.rotation += count if by_rows else 0
    p.x += 0 if by_rows else count


cdef inline void turn_up_to(Place* p, Py_ssize_t count, bint has_pivot, bint by_rows, Spacing spacing) noexcept nogil:
    # With a constant count the values stay in registers, and unused shuffles are compiled away.
    if IS_COMPLEX and spacing == CONTIGUOUS:  # whose transposes are calls anyway
        turn_values(p, <int> min(count, <Py_ssize_t> TILE_WIDTH), has_pivot, by_rows, spacing)
    elif TILE_WIDTH == 1 or spacing >= ADJACENT or count == 1:
        turn_values(p, 1, has_pivot, by_rows, spacing)
    elif TILE_WIDTH == 2 or count == 2:
        turn_values(p, 2, has_pivot, by_rows, spacing)
    elif count == 3:
        turn_values(p, 3, has_pivot, by_rows, spacing)
    elif TILE_WIDTH == 4 or count == 4:
        turn_values(p, 4, has_pivot, by_rows, spacing)
    elif count == 5:
        turn_values(p, 5, has_pivot, by_rows, spacing)
    elif count == 6:
        turn_values(p, 6, has_pivot, by_rows, spacing)
    elif count == 7:
        turn_values(p, 7, has_pivot, by_rows, spacing)
    else:
        turn_values(p, 8, has_pivot, by_rows, spacing)


cdef inline void finish_line(Place* p, Py_ssize_t left, Prefetcher* prefetcher, bint by_rows,
                             Spacing spacing) noexcept nogil:
    # The leftover values of a line go last: a load that overlapped the gap in a masked store would wait for it.
    cdef int width = values_at_once(spacing)
    while left > (width if by_rows else width - 1):
        prefetch_next(prefetcher, 1)
        turn_values(p, width, False, by_rows, spacing)
        left -= width
    if left > 0:
        if not by_rows:
            prefetch_next(prefetcher, 1)
        turn_up_to(p, left, by_rows, by_rows, spacing)


cdef inline void add_lines(Matrix f, char** origins, int used, Py_ssize_t shift, num* x, vec fade, Rotation* rotations,
                           Prefetcher* prefetcher, bint by_rows, Spacing spacing) noexcept nogil:
    cdef Py_ssize_t n
    cdef Rotation rotation
    cdef num rest
    cdef Place p
    for n in range(f.dim):
        prefetch_next(prefetcher, 1)
        if by_rows:
            rest = x[n]
            p = Place(origins, used, n * f.down, shift, f.across, rotations, &rest, fade)
            finish_line(&p, n + 1, prefetcher, True, spacing)
        else:
            p = Place(origins, used, element(&f, n, n) - f.data, shift, f.down, &rotation, x + n, fade)
            turn_up_to(&p, f.dim - n, True, False, spacing)
            rotations[n] = rotation
            finish_line(&p, f.dim - n - values_at_once(spacing), prefetcher, False, spacing)


cdef void add_transposing(const Matrix* f, char** origins, int used, Py_ssize_t shift, num* x, const vec* fade,
                          Rotation* rotations, Prefetcher* prefetcher) noexcept nogil:
    # `origins` are the first elements of factors shaped like f. Any lane may be written, even past `used`, so one with
    # no item of its own must repeat another in all its inputs. Leaves each column's rotation in `rotations`.
    # Factors with contiguous rows or columns are loaded from `shift` bytes away.
    if access_of(f) == BY_ROWS:
        add_lines(f[0], origins, used, shift, x, fade[0], rotations, prefetcher, True, CONTIGUOUS)
    elif access_of(f) == BY_COLUMNS:
        add_lines(f[0], origins, used, shift, x, fade[0], rotations, prefetcher, False, CONTIGUOUS)
    elif are_adjacent(origins):
        add_lines(f[0], origins, used, shift, x, fade[0], rotations, prefetcher, False, ADJACENT)
    elif rows_first(f):
        add_lines(f[0], origins, used, shift, x, fade[0], rotations, prefetcher, True, SCATTERED)
    else:
        add_lines(f[0], origins, used, shift, x, fade[0], rotations, prefetcher, False, SCATTERED)


cdef inline Py_ssize_t transposes_in(Py_ssize_t dim) noexcept nogil:
    # Each comes with one call of `prefetch_next`.
    return dim * (dim + TILE_WIDTH) // (2 * TILE_WIDTH) + 1
