# Copies between a factor and one with a block of variables more, and turns the pivots before them positive.

cdef inline vec copy_run(const Matrix* source, const char* first, const Matrix* target, char* place, Py_ssize_t count,
                         bint by_rows, vec probe) noexcept nogil:
    cdef Py_ssize_t block, at, step = source.across if by_rows else source.down
    cdef Py_ssize_t target_step = target.across if by_rows else target.down
    cdef unsigned lanes
    cdef num entries
    if step == target_step == SCALAR_BYTES and count >= LANES:  # the last vector overlaps the one before
        for block in range(blocks_in(count)):
            at = min(block * LANES, count - LANES) * SCALAR_BYTES
            entries = pinned_num(load_num(first + at))
            store_num(place + at, entries)
            probe = watch_num(probe, entries)
        return probe
    for block in range(blocks_in(max(count, 0))):
        lanes = ALL_LANES if (block + 1) * LANES <= count else first_lanes(count - block * LANES)
        entries = load_strided(first + block * LANES * step, step, lanes)
        store_strided(place + block * LANES * target_step, target_step, entries, lanes)
        probe = watch_num(probe, entries)
    return probe


cdef bint copy_around(Matrix source, Matrix target, Py_ssize_t position) noexcept nogil:
    # Returns whether all that it copied is finite. Each line has a run before the position and one after it.
    cdef Py_ssize_t n, start, stop, row, column, size = min(source.dim, target.dim)
    cdef Py_ssize_t skipped = source.dim - size, opened = target.dim - size
    cdef bint by_rows = rows_first(&target)
    cdef vec probe = splat(0)
    cdef int after
    for n in range(size):
        for after in range(2):
            start = max(0 if by_rows else n, position if after else 0)
            stop = min(n + 1 if by_rows else size, size if after else position)
            row, column = n if by_rows else start, start if by_rows else n
            probe = copy_run(
                &source, element(&source, row + skipped * (row >= position), column + skipped * (column >= position)),
                &target, element(&target, row + opened * (row >= position), column + opened * (column >= position)),
                stop - start, by_rows, probe)
    return not alarmed(probe)


cdef bint turn_upright(const Matrix* f, Py_ssize_t columns) noexcept nogil:
    # Returns False if a modulus overflows: in those columns, or of any pivot.
    cdef Py_ssize_t i, k
    cdef num pivot, phase, entry
    cdef vec probe = splat(0)
    for k in range(f.dim if IS_COMPLEX else columns):
        pivot = spread_element(f, element(f, k, k))
        phase = unphased(pivot, splat(1))
        if rarely(lane_num(phase, 0) != 1):
            probe = watch_num(probe, times(pivot, phase))
            for i in range(k, f.dim if k < columns else 0):
                entry = plus(times(spread_element(f, element(f, i, k)), phase), zeros())  # no negative zero
                put_scalar(element(f, i, k), lane_num(as_num(real_part(entry)) if i == k else entry, 0))
                probe = watch_num(probe, entry)
    return not alarmed(probe)


cdef void copy_items_around(void* context, Py_ssize_t start, Py_ssize_t stop, char* _scratch) noexcept nogil:
    cdef const ResizeJob* job = <ResizeJob*> context
    cdef Matrix target
    cdef Py_ssize_t item
    for item in range(start, stop):
        target = factor_of(&job.target, item)
        if not (copy_around(factor_of(&job.source, item), target, job.position)
                and turn_upright(&target, job.position)):
            job.status[item] = BAD_FACTOR
