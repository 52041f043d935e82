# Cuts a table's sorted rows into *pieces* of bounded length, which need nothing of each other and take a lane each.
#
# Each window of a piece is a suffix of the rows before its pivot, and all rows from the pivot on, so nothing is ever
# subtracted. If the window is longer than a block, whole blocks follow the pivot, and their records come from a binary
# tree. The cuts follow from the group's own times alone.

cdef struct TablePiece:
    # Positions among the sorted rows, in the order of cholup._cpu.rolling's columns.
    Py_ssize_t group_start, group_stop
    Py_ssize_t oldest, pivot  # the rows of the suffixes
    Py_ssize_t resume, stop  # those that are learned one by one, after the whole blocks
    Py_ssize_t first  # of those that get a fit


cdef struct TableClock:
    # Without either array, a row's time is its position.
    const cnp.int64_t* ticks
    const double* instants
    bint windowed
    cnp.uint64_t window_ticks
    double window, halflife  # 0 for no fading


cdef inline cnp.uint64_t ticks_between(const TableClock* clock, Py_ssize_t early, Py_ssize_t late) noexcept nogil:
    if clock.ticks == NULL:
        return late - early
    return <cnp.uint64_t> clock.ticks[late] - <cnp.uint64_t> clock.ticks[early]


cdef inline double time_between(const TableClock* clock, Py_ssize_t early, Py_ssize_t late) noexcept nogil:
    if clock.instants == NULL:
        return <double> ticks_between(clock, early, late)
    return clock.instants[late] - clock.instants[early]


cdef inline double fade_between(const TableClock* clock, Py_ssize_t early, Py_ssize_t late) noexcept nogil:
    # The root of the weight that is left. It is never 0, which would clear a record that learns nothing new.
    return exp2(max(-1000.0, -0.5 * time_between(clock, early, late) / clock.halflife))


cdef inline bint has_left_window(const TableClock* clock, Py_ssize_t early, Py_ssize_t late) noexcept nogil:
    if clock.instants == NULL:
        return ticks_between(clock, early, late) >= clock.window_ticks
    return clock.instants[early] <= clock.instants[late] - clock.window


cdef Py_ssize_t cut_into_pieces(const TableClock* clock, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t block,
                                Py_ssize_t* window_starts, TablePiece* pieces) noexcept nogil:
    # One group. A moment's last row gets the start of its window, and the others −1. Returns the number of pieces.
    cdef Py_ssize_t row, first = start, oldest = start, count = 0
    cdef TablePiece* piece = NULL
    for row in range(start, stop):
        if row + 1 < stop and time_between(clock, row, row + 1) == 0:
            window_starts[row] = -1
            continue
        while clock.windowed and oldest < first and has_left_window(clock, oldest, row):
            oldest += 1
        if piece == NULL or oldest > piece.pivot or row >= piece.resume + block:
            piece, count = pieces + count, count + 1
            piece[0] = TablePiece(start, stop, oldest, first, first, 0, first)
            if row - oldest >= block:
                piece.pivot = start + ceil_div(oldest - start, block) * block
                piece.resume = row - (row - start) % block
        window_starts[row], piece.stop, first = oldest, row + 1, row + 1
    return count


cdef inline Py_ssize_t tree_slot(const TablePiece* piece, Py_ssize_t block, Py_ssize_t row,
                                 Py_ssize_t blocks) noexcept nogil:
    # Of the node for a power of two of blocks from `row` on. The nodes lie in order, each between its halves.
    return 2 * (piece.group_start // block + (row - piece.group_start) // block) + blocks - 1


cdef inline Py_ssize_t rows_of_piece(const TablePiece* piece) noexcept nogil:
    # That it learns one by one, and one for the rest of its work.
    return 1 + piece.pivot - piece.oldest + piece.stop - piece.resume
