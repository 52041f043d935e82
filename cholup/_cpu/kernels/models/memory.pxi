# Finds what a query needs of a cohort, and remembers it for each item until that item changes. So a query costs O(d³)
# only the first time, and only for the items that it names.

# Bits of what is known.
cdef enum:
    TOTAL = 1  # a window's record
    HEAD = 2
    BODY = 4


cdef inline Py_ssize_t basis_size(const Design* d) noexcept nogil:
    # In elements.
    return PARTS * d.dim * basis_span(d) * (LANES // pitch_of(d)) if d.regression else 0


cdef inline bint solves_in_place(const Design* d) noexcept nogil:
    # Whether the factor of an item with full rank is a part of its own record.
    return d.window == 0 and (d.ridged != 0 or not d.has_ridge)


cdef inline int known_of_all(const Store* store, const Cohort* c) noexcept nogil:
    cdef int r, known = TOTAL | HEAD | BODY
    for r in range(c.group.used):
        known &= store.known[c.group.item[r]]
    return known


cdef inline void note_known(const Store* store, const Cohort* c, int what) noexcept nogil:
    cdef int r
    for r in range(c.group.used):
        store.known[c.group.item[r]] |= what


cdef inline void forget(const Store* store, const Cohort* c, unsigned lanes) noexcept nogil:
    cdef int r
    for r in range(c.group.used):
        if lanes >> r & 1:
            store.known[c.group.item[r]] = 0


cdef inline real* record_of(const Store* store, Cohort* c, Room* room) noexcept nogil:
    if c.record == NULL:
        c.record = room.record
        fetch_records(&store.design, c.record, store, &c.group)
    return c.record


cdef const real* total_of(const ModelJob* job, Cohort* c, Room* room) noexcept nogil:
    # The record of all that the items' results depend on.
    cdef const Store* store = job.store
    cdef const Design* d = &store.design
    cdef char* rows[LANES]
    if not d.window:
        return record_of(store, c, room)
    if room.has & TOTAL:
        return room.total
    room.has |= TOTAL
    if job.remembers:
        rows_of(rows, store.totals, d.size, &c.group)
        if known_of_all(store, c) & TOTAL:
            gather_elements(d, room.total, rows, d.size)
            return room.total
        find_places(store, c)
    record_of(store, c, room)
    assemble_window(store, c, room)
    if job.remembers:
        scatter_elements(d, room.total, rows, d.size, c.group.live)
        note_known(store, c, TOTAL)
    return room.total


cdef inline unsigned spectral_lanes(const Design* d, const Room* room) noexcept nogil:
    return ~zero_lanes(room.body[TOLERANCE_AT]) & ALL_LANES if d.regression else 0


cdef void move_body(const Store* store, const Cohort* c, Room* room, bint storing) noexcept nogil:
    cdef const Design* d = &store.design
    cdef Py_ssize_t fields = body_size(d), triangle = triangle_size(d), length = fields + triangle
    cdef char* rows[LANES]
    rows_of(rows, store.bodies, length, &c.group)
    if storing:
        scatter_vector(d, room.body, rows, fields, c.group.live)
    else:
        gather_vector(room.body, rows, fields)
    rows_of(rows, store.bodies + fields, length, &c.group)
    if storing:
        scatter_elements(d, room.factor, rows, triangle, c.group.live)
    else:
        room.factor = room.factor_copy if d.across else <real*> rows[0]
        if d.across:
            gather_elements(d, room.factor_copy, rows, triangle)
    cdef unsigned spectral = spectral_lanes(d, room) & c.group.live
    if spectral:
        rows_of(rows, store.bases, basis_size(d), &c.group)
        if storing:
            scatter_elements(d, <real*> room.basis, rows, basis_size(d), spectral)
        else:
            gather_elements(d, <real*> room.basis, rows, basis_size(d))


cdef bint recall_solution(const ModelJob* job, Cohort* c, Room* room) noexcept nogil:
    cdef const Store* store = job.store
    cdef const Design* d = &store.design
    cdef int known = known_of_all(store, c)
    cdef char* rows[LANES]
    cdef Py_ssize_t j
    if not known & HEAD:
        return False
    rows_of(rows, store.heads, head_size(d), &c.group)
    gather_vector(room.head, rows, head_size(d))
    if not job.needs_body:
        return True
    if known & BODY:
        move_body(store, c, room, False)
        return True
    if (c.record == NULL or not solves_in_place(d)
            or (d.regression and bits_of(less(room.head[RANK_AT], splat(d.dim))))):
        return False
    room.factor = part(d, c.record, d.ridged if d.ridged else d.triangle)
    for j in range(body_size(d)):
        room.body[j] = splat(j != TOLERANCE_AT)
    return True


cdef void find_solution(const ModelJob* job, Cohort* c, Room* room) noexcept nogil:
    cdef const Store* store = job.store
    cdef const Design* d = &store.design
    cdef bint scattered = c.record == NULL  # the items' own records are slow to reach
    cdef char* rows[LANES]
    if room.has & HEAD:
        return
    room.has |= HEAD
    if job.remembers and recall_solution(job, c, room):
        return
    if d.regression:
        solve_regression(d, total_of(job, c, room), c.group.live, room)
    else:
        solve_gaussian(d, total_of(job, c, room), store.ddof, c.group.live, room)
    if job.remembers:
        rows_of(rows, store.heads, head_size(d), &c.group)
        scatter_vector(d, room.head, rows, head_size(d), c.group.live)
        note_known(store, c, HEAD)
        if not solves_in_place(d) or spectral_lanes(d, room) or (scattered and job.needs_body):
            move_body(store, c, room, True)
            note_known(store, c, BODY)
