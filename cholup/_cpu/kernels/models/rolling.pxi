# A regression at every row of a table: takes the pieces through their rows, and holds the entry points.

from libc.math cimport exp2  # no-cython-lint

include "pieces.pxi"
include "table.pxi"
include "fits.pxi"


cdef Py_ssize_t open_roll(const RollJob* job, RollLanes* c, Workspace* w, char* scratch) noexcept nogil:
    # Shares the scratch out, and returns its size.
    cdef char* free = scratch + open_workspace(&job.model, w, scratch)
    c.blank = <real*> carve(&free, job.design.size * VECTOR_BYTES)
    c.suffixes = <real*> carve(&free, job.deepest * job.design.size * VECTOR_BYTES)
    return free - scratch


cdef void learn_table_rows(const RollJob* job, const RollLanes* c, real* record, vec share, vec fade, unsigned lanes,
                           Workspace* w) noexcept nogil:
    # What the record holds fades by fade², and the rows come in with `share` of their weights.
    cdef const Design* d = job.design
    cdef num* x = next_row(&w.stage)
    cdef vec weight = gather_table_rows(job, c.row, x), decay = fade * fade, y = real_part(x[d.dim])
    cdef unsigned complete = lanes & ~alarmed(watch_all(watch(splat(0), weight), x, d.width))
    cdef vec tallies[TALLY_KINDS]
    cdef Py_ssize_t j
    weight = only(complete, weight * share)
    cdef unsigned weightless = zero_lanes(weight)
    for j in range(d.width if weightless else 0):
        x[j] = only_num(~weightless, x[j])
    tallies[TALLY_ROWS], tallies[TALLY_FADING] = only(complete, splat(1)), only(complete, share)
    tallies[TALLY_CONCENTRATION] = splat(1)
    tallies[TALLY_LOWEST] = choose(mask_of(weightless), splat(INFINITY), y)
    tallies[TALLY_HIGHEST] = choose(mask_of(weightless), splat(-INFINITY), y)
    pool_tallies(d, record, tallies, decay, lanes)
    admit(d, &w.stage, record, &weight, &decay, &fade, lanes)
    drain(&w.stage)
    lanes &= flush_is_due(d, record)
    if rarely(lanes):
        flush(d, record, lanes)


cdef inline void merge_tallied(const Design* d, real* record, const real* other, unsigned lanes,
                               Workspace* w) noexcept nogil:
    pool_tallies(d, record, tallies_of(d, other), field(d, other, DECAY) * field(d, other, PENDING), lanes)
    merge_records(d, record, other, lanes, w)


cdef void take_whole_blocks(const RollJob* job, RollLanes* c, Workspace* w) noexcept nogil:
    # Starts `w.record` with the rows from each pivot to where its piece resumes, in the widest nodes that fit.
    cdef const Design* d = job.design
    cdef const TablePiece* piece
    cdef Py_ssize_t at[LANES]
    cdef Py_ssize_t blocks
    cdef unsigned lanes = 0
    cdef int r
    copy_elements(w.record, c.blank, d.size, ALL_LANES, True)
    for r in range(LANES):
        at[r] = c.pieces[r].pivot
        lanes |= c.live & <unsigned> (at[r] < c.pieces[r].resume) << r
    while lanes:
        copy_elements(w.total, c.blank, d.size, ALL_LANES, True)
        for r in range(LANES):
            if lanes >> r & 1:
                piece, blocks = &c.pieces[r], job.widest_node
                while (at[r] - piece.group_start) // job.block % blocks or at[r] + blocks * job.block > piece.resume:
                    blocks //= 2
                copy_strided(w.total + r, LANES, job.tree + tree_slot(piece, job.block, at[r], blocks) * d.size, 1,
                             d.size)
                at[r] += blocks * job.block
        merge_tallied(d, w.record, w.total, lanes, w)
        for r in range(LANES):
            lanes &= ~(<unsigned> (at[r] == c.pieces[r].resume) << r)


cdef void find_suffixes(const RollJob* job, RollLanes* c, Workspace* w) noexcept nogil:
    # They have faded to the time of the last row before the pivot.
    cdef const Design* d = job.design
    cdef const real* shorter = c.blank
    cdef real* suffix = c.suffixes
    cdef real fades[LANES]
    cdef vec fade = splat(1)
    cdef unsigned lanes
    cdef Py_ssize_t n
    cdef int r
    for n in range(job.deepest):
        lanes = 0
        for r in range(LANES):
            c.row[r] = max(c.pieces[r].pivot - 1 - n, c.pieces[r].oldest)
            lanes |= c.live & <unsigned> (c.pieces[r].pivot - n > c.pieces[r].oldest) << r
        if not lanes:
            return
        if d.forgets:
            for r in range(LANES):
                fades[r] = fade_between(&job.clock, c.row[r], max(c.row[r], c.pieces[r].pivot - 1))
            fade = load(fades)
        copy_elements(suffix, shorter, d.size, ALL_LANES, True)
        learn_table_rows(job, c, suffix, fade * fade, splat(1), lanes, w)
        prefetch_table_rows(job, c, -TABLE_ROWS_AHEAD, False)
        shorter, suffix = suffix, elements_from(suffix, d.size, True)


cdef unsigned step_forward(const RollJob* job, RollLanes* c, Py_ssize_t step, Workspace* w) noexcept nogil:
    # Adds a row to `w.record` in the lanes that have one left, and returns those.
    cdef real fades[LANES]
    cdef unsigned lanes = 0
    cdef vec fade = splat(1)
    cdef int r
    for r in range(LANES):
        c.row[r] = min(c.pieces[r].resume + step, c.pieces[r].stop - 1)
        lanes |= c.live & <unsigned> (c.pieces[r].resume + step < c.pieces[r].stop) << r
    if not lanes:
        return 0
    if job.design.forgets:
        for r in range(LANES):
            fades[r] = fade_between(&job.clock, max(c.row[r] - 1, c.pieces[r].group_start), c.row[r])
        fade = load(fades)
    learn_table_rows(job, c, w.record, splat(1), fade, lanes, w)
    prefetch_table_rows(job, c, TABLE_ROWS_AHEAD, job.pieces.first < job.pieces.stop)
    return lanes


cdef const real* join_window(const RollJob* job, const RollLanes* c, unsigned lanes, Workspace* w) noexcept nogil:
    # The record of the windows of the present rows.
    cdef const Design* d = job.design
    cdef Py_ssize_t depths[LANES]
    cdef unsigned same, left, deep = 0
    cdef int r, other
    for r in range(LANES):
        depths[r] = c.pieces[r].pivot - job.window_starts[c.row[r]]
        deep |= lanes & <unsigned> (depths[r] > 0) << r
    if not deep:
        return w.record
    left = deep
    for r in range(LANES):
        if left >> r & 1:
            same = 0
            for other in range(LANES):
                same |= <unsigned> (depths[other] == depths[r]) << other
            copy_elements(w.total, elements_from(c.suffixes, (depths[r] - 1) * d.size, True), d.size,
                          ALL_LANES if left == deep else same, True)
            left &= ~same
    merge_tallied(d, w.total, w.record, deep, w)
    copy_elements(w.total, w.record, d.size, lanes & ~deep, True)
    return w.total


cdef void roll_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # A piece in which no row gets a fit is a node of the tree.
    cdef const RollJob* job = <RollJob*> context
    cdef const Design* d = job.design
    cdef const TablePiece* piece
    cdef Py_ssize_t step, slot
    cdef unsigned lanes
    cdef Workspace w
    cdef RollLanes c
    cdef int r
    open_roll(job, &c, &w, scratch)
    for r in range(LANES):
        blank_record(d, c.blank + r, LANES)
    tallies_of(d, c.blank)[TALLY_LOWEST], tallies_of(d, c.blank)[TALLY_HIGHEST] = splat(INFINITY), splat(-INFINITY)
    while start < stop:
        for r in range(LANES):
            c.pieces[r] = job.pieces[min(start + r, stop - 1)]
            c.moment[r] = c.pieces[r].first
        c.live, start, step = first_lanes(stop - start), start + LANES, 0
        find_suffixes(job, &c, &w)
        take_whole_blocks(job, &c, &w)
        while True:
            lanes, step = step_forward(job, &c, step, &w), step + 1
            if not lanes:
                break
            for r in range(LANES):
                lanes &= ~(<unsigned> (c.row[r] < c.moment[r] or job.window_starts[c.row[r]] < 0) << r)
            if lanes:
                report_moment(job, &c, join_window(job, &c, lanes, &w), lanes, &w)
            for r in range(LANES):
                c.moment[r] = c.row[r] + 1 if lanes >> r & 1 else c.moment[r]
        for r in range(LANES):
            piece = &c.pieces[r]
            if c.live >> r & 1 and piece.first == piece.stop:
                slot = tree_slot(piece, job.block, piece.pivot, (piece.stop - piece.pivot) // job.block)
                copy_strided(job.tree + slot * d.size, 1, w.record + r, LANES, d.size)
    take_suspicion()  # a record that has overflowed gives NaN


cdef class Roller:
    """The kernels for one table. `engine` has its design, with room for the tallies; a column of None is all ones."""

    cdef RollJob job
    cdef list arrays  # all that the job points into

    def __init__(self, Engine engine, list columns, cnp.ndarray order, cnp.ndarray times, window, double halflife,
                 bint intercept, double min_samples, dict outputs):
        cdef RollJob* job = &self.job
        cdef const Design* d = &engine.store.design
        cdef Py_ssize_t j
        table = new_table(len(columns), sizeof(TableColumn), cnp.NPY_UINT8)
        cdef TableColumn* described = <TableColumn*> data_of(table)
        for j, column in enumerate(columns):
            if column is not None:
                described[j], job.rows = TableColumn(<char*> data_of(column), column.strides[0]), len(column)
        job.model.store = job.model.other = &engine.store
        job.model.solves, job.design, job.columns, job.order = True, d, described, <Py_ssize_t*> data_of(order)
        job.sorted_rows, job.intercept, job.min_samples = len(order), intercept, min_samples
        job.block = max(d.width, min(<Py_ssize_t> LONGEST_PIECE, TAIL_BYTES // (d.size * VECTOR_BYTES)))
        job.clock.windowed, job.clock.halflife = window is not None, halflife
        if times is not None and cnp.PyArray_TYPE(times) == cnp.NPY_FLOAT64:
            job.clock.instants, job.clock.window = <double*> data_of(times), window or 0
        else:
            job.clock.ticks, job.clock.window_ticks = <cnp.int64_t*> data_of(times), window or 0
        for name, array in outputs.items():
            job.outputs[FIT_NAMES.index(name)] = <double*> data_of(array)
        tree = new_table(2 * (job.sorted_rows // job.block), d.size, cnp.NPY_FLOAT64)
        job.tree, self.arrays = <real*> data_of(tree), [engine, columns, table, order, times, outputs, tree]

    def cut(self, cnp.ndarray bounds, cnp.ndarray window_starts, cnp.ndarray pieces):
        """Fill the last two, which have room for every sorted row. Returns the number of pieces, and a block's rows."""
        cdef const Py_ssize_t* starts = <Py_ssize_t*> data_of(bounds)
        cdef Py_ssize_t* found = <Py_ssize_t*> data_of(window_starts)
        cdef TablePiece* room = <TablePiece*> data_of(pieces)
        cdef Py_ssize_t g, count = 0, groups = len(bounds) - 1
        self.arrays.append(window_starts)
        self.job.window_starts = found
        with nogil:
            for g in range(groups):
                count += cut_into_pieces(&self.job.clock, starts[g], starts[g + 1], self.job.block, found, room + count)
        return count, self.job.block

    def take(self, cnp.ndarray pieces, Py_ssize_t widest_node):
        """Go through the pieces, the longest first. The tree has its nodes of up to `widest_node` blocks."""
        cdef RollJob* job = &self.job
        cdef const Design* d = job.design
        cdef const TablePiece* each = <TablePiece*> data_of(pieces)
        cdef Py_ssize_t rows, most, stop, start = 0, count = len(pieces)
        cdef double time = step_time(d) * (3 + job.clock.windowed * d.width / 3.0)
        cdef double worst = time + deficient_time(&job.model)
        cdef Workspace w
        cdef RollLanes c
        while start < count and not IS_COMPLEX:  # a launch has pieces of like length, for the threads and for Ctrl-C
            rows, stop, job.deepest = rows_of_piece(each + start), start, 0
            most = LANES * max_threads() * max(1, <Py_ssize_t> (LONGEST_UNHEARD / (worst * rows * LANES)))
            while stop < min(count, start + most) and (stop % LANES or 2 * rows_of_piece(each + stop) > rows):
                job.deepest, stop = max(job.deepest, each[stop].pivot - each[stop].oldest), stop + 1
            job.pieces, job.widest_node = each + start, widest_node
            run(roll_task, job, stop - start, LANES, time * rows, open_roll(job, &c, &w, NULL))
            PyErr_CheckSignals()
            start = stop
