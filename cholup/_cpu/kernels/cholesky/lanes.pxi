# Takes a group of whole matrices into scratch, checks and factors them there, and writes them out whole.

cdef struct Square:
    Matrix matrix  # in the source's order
    num* spare


cdef inline Square carve_square(const CholeskyJob* job, char** free) noexcept nogil:
    # Long lines are padded, if they would compete for a few sets of L1.
    cdef Py_ssize_t dim = job.source.first.dim, pitch = (dim + (dim > 8 and dim % 8 == 0)) * NUM_BYTES
    cdef Matrix f = Matrix(<char*> carve(free, dim * pitch), dim, NUM_BYTES, pitch, 0, 0)
    if rows_first(&job.source.first):
        f.down, f.across = f.across, f.down
    return Square(f, <num*> carve(free, semidefinite_bytes(dim) if job.semidefinite else dim * VECTOR_BYTES))


cdef struct Pairing:
    # How a square in scratch pairs with one in an array, along the array's shorter stride. Strides are in bytes.
    Py_ssize_t count, length
    Py_ssize_t step, stride  # in the array
    Py_ssize_t gap, pitch  # in scratch


cdef inline Pairing pairing_of(const Matrix* stored, const Matrix* f) noexcept nogil:
    cdef Pairing lines = Pairing(f.dim, f.dim, stored.down, stored.across, f.down, f.across)
    if rows_first(stored):
        lines = Pairing(f.dim, f.dim, stored.across, stored.down, f.across, f.down)
    if lines.stride == f.dim * lines.step and lines.pitch == f.dim * lines.gap:
        lines.count, lines.length = 1, f.dim * f.dim
    return lines


cdef void gather_square(const Stack* source, const Group* group, const Matrix* f, Prefetcher* ahead) noexcept nogil:
    cdef char* rows[LANES]
    cdef Pairing lines = pairing_of(&source.first, f)
    cdef Py_ssize_t n
    find_rows(rows, source.first.data, &source.axes, group.item)
    for n in range(lines.count):
        if ahead != NULL:
            prefetch_next(ahead, PREFETCHES_PER_LINE)
        gather_line(Line(f.data + n * lines.pitch, lines.gap, 0), rows, n * lines.stride, lines.step, lines.length)


cdef void scatter_square(const Stack* target, const Group* group, const Matrix* f, Prefetcher* ahead) noexcept nogil:
    # Lanes that name one item hold the same values.
    cdef char* rows[LANES]
    cdef Pairing lines = pairing_of(&target.first, f)
    cdef Py_ssize_t n
    find_rows(rows, target.first.data, &target.axes, group.item)
    for n in range(lines.count):
        if ahead != NULL:
            prefetch_next(ahead, PREFETCHES_PER_LINE)
        scatter_line(Line(f.data + n * lines.pitch, lines.gap, 0), rows, n * lines.stride, lines.step, lines.length,
                     LANES)


cdef void leave_item(const CholeskyJob* job, Py_ssize_t item) noexcept nogil:
    cdef Matrix f = factor_of(&job.target, item)
    cdef Py_ssize_t i, k
    if not rows_first(&f):
        f.down, f.across = f.across, f.down
    for i in range(f.dim if job.blanks else 0):
        for k in range(f.dim):
            put_scalar(element(&f, i, k), scalar_from(NAN, NAN))


cdef Py_ssize_t take_items(const CholeskyJob* job, Group* group, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    # Fills the group with the next items in use, and returns the position after them.
    cdef int r
    if job.mask.data == NULL and start < stop:
        consecutive_group(group, start, stop)
        return start + group.used
    group.used = 0
    while start < stop and group.used < LANES:
        if in_use(&job.mask, start):
            group.item[group.used] = start
            group.used += 1
        else:
            leave_item(job, start)
        start += 1
    for r in range(group.used, LANES if group.used else 0):
        group.item[r] = group.item[0]
    group.live = first_lanes(group.used)
    return start


cdef void drop_lanes(const CholeskyJob* job, Group* group, const Matrix* f, unsigned failed) noexcept nogil:
    # Gives each lane that failed, or is idle, to one that did not, so that the group can still be written whole.
    cdef lane_number numbers[LANES]
    cdef Py_ssize_t i, k
    cdef int r, sound = 0
    group.live &= ~failed
    for r in range(LANES):
        if failed >> r & 1:
            leave_item(job, group.item[r])
        elif group.live >> r & 1:
            sound = r
    for r in range(LANES):
        numbers[r] = r if group.live >> r & 1 else sound
        group.item[r] = group.item[numbers[r]]
    for i in range(f.dim if group.live else 0):
        for k in range(i + 1):
            lanes_at(f, i, k)[0] = permute_num(lanes_at(f, i, k)[0], numbers)


cdef inline void factor_group(const CholeskyJob* job, Group* group, const Square* room,
                              Prefetcher* prefetcher) noexcept nogil:
    cdef Matrix f = room.matrix
    cdef Py_ssize_t i, k
    cdef unsigned indefinite
    gather_square(&job.source, group, &f, prefetcher)
    cdef Flaws flaws = flaws_in_lanes(f, <vec*> room.spare)
    cdef unsigned flawed = flaws.not_finite | flaws.not_symmetric
    if job.semidefinite:
        indefinite = factor_semidefinite(f, ALL_LANES & ~flawed, room.spare)
    else:
        indefinite = factor_definite(f, prefetcher) & ~flawed
    if rarely((flawed | indefinite) != 0):
        report(job.status, group.item, group.live & flaws.not_finite, NOT_FINITE)
        report(job.status, group.item, group.live & flaws.not_symmetric, NOT_SYMMETRIC)
        report(job.status, group.item, group.live & indefinite, NOT_POSITIVE_DEFINITE)
        drop_lanes(job, group, &f, group.live & (flawed | indefinite))
    if group.live:
        for i in range(f.dim - 1):
            for k in range(i + 1, f.dim):
                lanes_at(&f, i, k)[0] = zeros()
        scatter_square(&job.target, group, &f, prefetcher)


cdef inline Prefetcher* prefetch_group(Prefetcher* prefetcher, char** origins, const CholeskyJob* job,
                                       const Group* group, const Square* room) noexcept nogil:
    # Its matrices and then their places in the target, if each is contiguous.
    cdef const Matrix* f = &job.source.first
    cdef Py_ssize_t size = f.dim * f.dim * SCALAR_BYTES, lines = pairing_of(f, &room.matrix).count
    if group.used < LANES or size <= TINY_FACTOR_BYTES or f.down + f.across != (f.dim + 1) * SCALAR_BYTES:
        return NULL
    find_rows(origins, f.data, &job.source.axes, group.item)
    find_rows(origins + LANES, job.target.first.data, &job.target.axes, group.item)
    begin_prefetch(prefetcher, Patch(0, size, 1, 0), origins, LANES if origins[0] == origins[LANES] else 2 * LANES,
                   f.dim * f.dim // (2 * FACTORED_COLUMNS) + 2 * PREFETCHES_PER_LINE * lines)
    return prefetcher


cdef void factor_groups(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const CholeskyJob* job = <CholeskyJob*> context
    cdef Square room = carve_square(job, &scratch)
    cdef Group groups[2]
    cdef Prefetcher prefetcher
    cdef char* origins[2 * LANES]
    cdef int now = 0
    start = take_items(job, &groups[0], start, stop)
    while groups[now].used:
        start = take_items(job, &groups[1 - now], start, stop)
        factor_group(job, &groups[now], &room, prefetch_group(&prefetcher, origins, job, &groups[1 - now], &room))
        now = 1 - now
