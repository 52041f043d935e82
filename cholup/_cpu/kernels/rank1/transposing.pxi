# Adds weight to a group of factors that are not interleaved, a lane each, where they lie. Each piece of a row or column
# is transposed, rotated and transposed back in registers, so memory is touched once and pivots hide behind that work.

cdef enum Spacing:
    # A piece is PIECE values of a line:
    CONTIGUOUS
    # A piece is one value:
    ADJACENT  # the items' values lie side by side
    SCATTERED


cdef struct Pieces:
    # A place in a row or column of every item.
    char** corners
    int used
    Py_ssize_t at
    Py_ssize_t step
    Rotation* rotation  # that of the column
    vec* x  # that of the row
    vec fade


cdef inline int piece_width(Spacing spacing) noexcept nogil:
    return PIECE if spacing == CONTIGUOUS else 1


cdef inline void turn_piece(Pieces* p, int count, bint has_pivot, bint by_rows, Spacing spacing) noexcept nogil:
    # The next `count` values. A pivot is the last of its row, and the first of its column.
    cdef vec values[PIECE]
    cdef int j
    count = min(count, <int> PIECE)
    for j in range(PIECE):
        values[j] = splat(0)
    if spacing == CONTIGUOUS:
        gather_pieces(values, in_memory(p.corners), p.at, LANES, count, 0)
    else:
        values[0] = load(p.corners[0] + p.at) if spacing == ADJACENT else gather_one(p.corners, p.at)
    if has_pivot and not by_rows:
        values[0] = absorb(p.rotation, values[0], p.x[0], p.fade, mask_of(ALL_LANES))
    for j in range(has_pivot and not by_rows, count - (has_pivot and by_rows)):
        values[j] = turn(p.rotation + j, values[j], p.x) if by_rows else turn(p.rotation, values[j], p.x + j)
    if has_pivot and by_rows:
        values[count - 1] = absorb(p.rotation + count - 1, values[count - 1], p.x[0], p.fade, mask_of(ALL_LANES))
    if spacing == CONTIGUOUS:
        scatter_pieces(values, in_memory(p.corners), p.at, max(p.used, PIECE), count, 0)
    elif spacing == ADJACENT:
        store(p.corners[0] + p.at, values[0])
    else:
        scatter_one(values[0], p.corners, p.at, p.used)
    p.at += count * p.step
    p.rotation += count if by_rows else 0
    p.x += 0 if by_rows else count


cdef inline void turn_last_piece(Pieces* p, Py_ssize_t count, bint has_pivot, bint by_rows,
                                 Spacing spacing) noexcept nogil:
    # With a constant count the piece stays in registers, and unused shuffles are compiled away.
    if PIECE == 1 or spacing >= ADJACENT or count == 1:
        turn_piece(p, 1, has_pivot, by_rows, spacing)
    elif PIECE == 2 or count == 2:
        turn_piece(p, 2, has_pivot, by_rows, spacing)
    elif count == 3:
        turn_piece(p, 3, has_pivot, by_rows, spacing)
    elif PIECE == 4 or count == 4:
        turn_piece(p, 4, has_pivot, by_rows, spacing)
    elif count == 5:
        turn_piece(p, 5, has_pivot, by_rows, spacing)
    elif count == 6:
        turn_piece(p, 6, has_pivot, by_rows, spacing)
    elif count == 7:
        turn_piece(p, 7, has_pivot, by_rows, spacing)
    else:
        turn_piece(p, 8, has_pivot, by_rows, spacing)


cdef inline void finish_line(Pieces* p, Py_ssize_t left, Stream* stream, bint by_rows, Spacing spacing) noexcept nogil:
    # The short piece of a line is its last: a load that overlapped the gap in a masked store would wait for it.
    cdef int width = piece_width(spacing)
    while left > (width if by_rows else width - 1):
        fetch(stream, 1)
        turn_piece(p, width, False, by_rows, spacing)
        left -= width
    if left > 0:
        if not by_rows:
            fetch(stream, 1)
        turn_last_piece(p, left, by_rows, by_rows, spacing)


cdef inline void add_lines(Factor f, char** corners, int used, vec* x, vec fade, Rotation* rotations, Stream* stream,
                           bint by_rows, Spacing spacing) noexcept nogil:
    cdef Py_ssize_t n
    cdef Rotation rotation
    cdef vec rest
    cdef Pieces p
    for n in range(f.dim):
        fetch(stream, 1)
        if by_rows:
            rest = x[n]
            p = Pieces(corners, used, n * f.down, f.across, rotations, &rest, fade)
            finish_line(&p, n + 1, stream, True, spacing)
        else:
            p = Pieces(corners, used, element(&f, n, n) - f.data, f.down, &rotation, x + n, fade)
            turn_last_piece(&p, f.dim - n, True, False, spacing)
            rotations[n] = rotation
            finish_line(&p, f.dim - n - piece_width(spacing), stream, False, spacing)


cdef void add_pieces(const Factor* f, char** corners, int used, vec* x, const vec* fade, Rotation* rotations,
                     Stream* stream) noexcept nogil:
    # `corners` are the first elements of factors shaped like f. Any lane may be written, even past `used`, so one with
    # no item of its own must repeat another in all its inputs. Leaves each column's rotation in `rotations`.
    if access_of(f) == BY_ROWS:
        add_lines(f[0], corners, used, x, fade[0], rotations, stream, True, CONTIGUOUS)
    elif access_of(f) == BY_COLUMNS:
        add_lines(f[0], corners, used, x, fade[0], rotations, stream, False, CONTIGUOUS)
    elif are_adjacent(corners):
        add_lines(f[0], corners, used, x, fade[0], rotations, stream, False, ADJACENT)
    elif rows_first(f):
        add_lines(f[0], corners, used, x, fade[0], rotations, stream, True, SCATTERED)
    else:
        add_lines(f[0], corners, used, x, fade[0], rotations, stream, False, SCATTERED)


cdef inline Py_ssize_t pieces_in(Py_ssize_t dim) noexcept nogil:
    # Each takes the stream a step on.
    return dim * (dim + PIECE) // (2 * PIECE) + 1
