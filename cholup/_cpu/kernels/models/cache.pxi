# Finds what a query needs of a cohort, and keeps it for each item until that item changes. So a query costs O(d³) only
# the first time, and only for the items that it names.

cdef inline bint solves_in_place(const Design* d) noexcept nogil:
    # Whether the factor of an ordinary item is a part of its own record.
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


cdef inline real* record_of(const Design* d, const Store* store, Cohort* c, Workspace* w) noexcept nogil:
    if c.record == NULL:
        c.record = w.record
        fetch_records(d, c.record, store, &c.group)
    return c.record


cdef const real* total_of(const ModelJob* job, Cohort* c, Workspace* w) noexcept nogil:
    # The record of all that the items' results depend on.
    cdef const Store* store = job.store
    cdef const Design* d = &store.design
    cdef char* rows[LANES]
    if not d.window:
        return record_of(d, store, c, w)
    if w.has & TOTAL:
        return w.total
    w.has |= TOTAL
    if job.remembers:
        rows_of(rows, store.totals, d.size, &c.group)
        if known_of_all(store, c) & TOTAL:
            gather_elements(w.total, rows, d.size, d.across)
            return w.total
        find_places(store, c)
    record_of(d, store, c, w)
    assemble_window(store, c, w)
    if job.remembers:
        scatter_elements(w.total, rows, d.size, c.group.live, d.across)
        note_known(store, c, TOTAL)
    return w.total


cdef inline Py_ssize_t body_size(const Design* d) noexcept nogil:
    # In the cache: its fields, the number of null vectors, and the factor.
    return d.body_fields + 1 + d.triangle_size


cdef void store_body(const Store* store, const Cohort* c, Workspace* w) noexcept nogil:
    cdef const Design* d = &store.design
    cdef char* rows[LANES]
    w.body[d.body_fields] = splat(w.null_count)
    rows_of(rows, store.bodies, body_size(d), &c.group)
    scatter_vector(w.body, rows, d.body_fields + 1, first_lanes(c.group.used))
    rows_of(rows, store.bodies + d.body_fields + 1, body_size(d), &c.group)
    scatter_elements(<real*> w.factor.data, rows, d.triangle_size, c.group.live, d.across)
    rows_of(rows, store.nulls, PARTS * d.most_nulls * d.dim, &c.group)
    scatter_elements(w.nulls, rows, PARTS * w.null_count * d.dim, c.group.live, d.across)
    note_known(store, c, BODY)


cdef void recall_body(const Store* store, const Cohort* c, Workspace* w) noexcept nogil:
    cdef const Design* d = &store.design
    cdef char* rows[LANES]
    cdef Py_ssize_t i, own
    cdef int r
    rows_of(rows, store.bodies, body_size(d), &c.group)
    gather_vector(w.body, rows, d.body_fields + 1)
    rows_of(rows, store.bodies + d.body_fields + 1, body_size(d), &c.group)
    w.factor = packed_triangle(w.factor_copy if d.across else <real*> rows[0], d.width, d.across)
    if d.across:
        gather_vector(<vec*> w.factor_copy, rows, d.triangle_size)
    for r in range(LANES):
        w.null_count = max(w.null_count, <Py_ssize_t> lane(w.body[d.body_fields], r))
    if rarely(w.null_count):
        rows_of(rows, store.nulls, PARTS * d.most_nulls * d.dim, &c.group)
        gather_elements(w.nulls, rows, PARTS * w.null_count * d.dim, d.across)
        for r in range(LANES if d.across else 0):  # an item's row may go on with vectors that are out of date
            own = <Py_ssize_t> lane(w.body[d.body_fields], r)
            for i in range(PARTS * own * d.dim, PARTS * w.null_count * d.dim):
                w.nulls[i * LANES + r] = 0


cdef inline unsigned deficient_lanes(const Design* d, const Workspace* w) noexcept nogil:
    # The head of a kind that has null vectors starts with the rank.
    return lanes_below(w.head[0], splat(d.most_nulls)) if d.most_nulls else 0


cdef bint recall_solution(const ModelJob* job, Cohort* c, Workspace* w) noexcept nogil:
    cdef const Store* store = job.store
    cdef const Design* d = &store.design
    cdef int known = known_of_all(store, c)
    cdef char* rows[LANES]
    if not known & HEAD:
        return False
    rows_of(rows, store.heads, d.head_size, &c.group)
    gather_vector(w.head, rows, d.head_size)
    if not job.needs_body:
        return True
    if c.record != NULL and solves_in_place(d) and not (job.keeps_bodies or deficient_lanes(d, w)):
        w.factor = triangle_in(d, c.record, d.ridged if d.ridged else d.triangle)
        return True
    if known & BODY:
        recall_body(store, c, w)
    return known & BODY


cdef void find_solution(const ModelJob* job, Cohort* c, Workspace* w, unsigned hidden) noexcept nogil:
    # That of a `hidden` lane may be anything.
    cdef const Store* store = job.store
    cdef const Design* d = &store.design
    cdef bint scattered = c.record == NULL  # the items' own records are slow to reach
    cdef char* rows[LANES]
    if w.has & HEAD:
        return
    w.has, w.null_count = w.has | HEAD, 0
    if job.remembers and recall_solution(job, c, w):
        return
    d.kind.solve(d, total_of(job, c, w), store.ddof, c.group.live & (ALL_LANES if job.wanted >> READ_RANK & 1
                                                                     else ~hidden), w)
    if job.remembers:
        rows_of(rows, store.heads, d.head_size, &c.group)
        scatter_vector(w.head, rows, d.head_size, first_lanes(c.group.used))
        note_known(store, c, HEAD)
        if job.needs_body and (scattered or job.keeps_bodies or not solves_in_place(d) or deficient_lanes(d, w)):
            store_body(store, c, w)
