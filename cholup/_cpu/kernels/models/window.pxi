# The last w steps of each item, with nothing ever subtracted, so a sample that has left leaves no trace.
#
# Steps come in laps of w, and the item's record holds the lap so far. When a lap ends, its suffixes that start at every
# `spacing`-th place get a record each. The window is then a few raw samples, one such suffix, and the item's record.
# A scan keeps a *tail* for each place of the present block of `spacing`: the suffix that starts there.

cdef inline void sample_rows(char** rows, const Store* store, const Cohort* c, const Py_ssize_t* places) noexcept nogil:
    cdef int r
    for r in range(LANES):
        rows[r] = <char*> (<scalar*> store.samples
                           + (c.group.item[r] * store.design.window + places[r]) * store.design.width)


cdef void find_places(const Store* store, Cohort* c) noexcept nogil:
    cdef int r
    for r in range(LANES):
        c.places[r] = store.places[c.group.item[r]]
        c.in_block[r] = c.places[r] % store.design.spacing
    c.with_tails = 0


cdef unsigned keep_sample(const Store* store, Cohort* c, num* x, const vec* weight, unsigned used,
                          unsigned stepping) noexcept nogil:
    # A skipped sample is kept as zeros. Returns the lanes whose lap has ended.
    cdef const Design* d = &store.design
    cdef char* rows[LANES]
    cdef unsigned ended = 0
    cdef Py_ssize_t j
    cdef int r
    for j in range(d.width if used != ALL_LANES else 0):
        x[j] = only_num(used, x[j])
    sample_rows(rows, store, c, c.places)
    scatter_vector(<vec*> x, rows, PARTS * d.width, stepping & first_lanes(c.group.used))
    for r in range(LANES):
        if stepping >> r & 1:
            store.weights[c.group.item[r] * d.window + c.places[r]] = (<real*> weight)[r] if used >> r & 1 else 0
            c.places[r], c.in_block[r] = c.places[r] + 1, c.in_block[r] + 1
            if c.places[r] == d.window:
                c.places[r], c.in_block[r], ended = 0, d.spacing, ended | 1 << r
            if c.in_block[r] == d.spacing:
                c.in_block[r], c.with_tails = 0, c.with_tails & ~(1 << r)
            store.places[c.group.item[r]] = c.places[r]
    return ended


cdef void admit_kept(const Store* store, const Cohort* c, Stage* stage, real* record, const Py_ssize_t* places,
                     unsigned lanes) noexcept nogil:
    cdef const Design* d = &store.design
    cdef char* rows[LANES]
    cdef vec weight, one = splat(1)
    cdef int r
    for r in range(LANES):
        rows[r] = <char*> (store.weights + c.group.item[r] * d.window + places[r])
    weight = gather_one(rows, 0)
    lanes &= ~zero_lanes(weight)
    if lanes:
        sample_rows(rows, store, c, places)
        gather_vector(<vec*> next_row(stage), rows, PARTS * d.width)
        admit(d, stage, record, &weight, &one, &one, lanes)
        stage.turns += 1
        if stage.turns == STAGED_ROWS:
            drain(stage)


cdef void end_lap(const Store* store, const Cohort* c, Workspace* w, unsigned lanes) noexcept nogil:
    cdef const Design* d = &store.design
    cdef Py_ssize_t place
    cdef Py_ssize_t places[LANES]
    cdef char* rows[LANES]
    cdef int r
    for r in range(pitch_of(d.across)):
        blank_record(d, w.total + r, pitch_of(d.across))
    copy_elements(c.record, w.total, d.size, lanes, d.across)
    for place in range(d.window - 1, d.spacing - 1, -1):
        for r in range(LANES):
            places[r] = place
        admit_kept(store, c, &w.stage, w.total, places, lanes)
        if place % d.spacing == 0:
            drain(&w.stage)
            rows_of(rows, store.suffixes + (place // d.spacing - 1) * d.size, d.slots * d.size, &c.group)
            scatter_elements(w.total, rows, d.size, lanes, d.across)


cdef void extend_suffix(const Store* store, Cohort* c, Workspace* w, unsigned lanes) noexcept nogil:
    # Puts the previous lap from each lane's place on in `w.total`, and fills the tails on the way if there are any.
    cdef const Design* d = &store.design
    cdef Py_ssize_t tail, lowest = d.spacing
    cdef Py_ssize_t places[LANES]
    cdef char* rows[LANES]
    cdef unsigned wanted
    cdef int r
    for r in range(LANES):
        rows[r] = <char*> (store.suffixes + (c.group.item[r] * d.slots + c.places[r] // d.spacing) * d.size)
        lowest = min(lowest, c.in_block[r]) if lanes >> r & 1 else lowest
    gather_elements(w.total, rows, d.size, d.across)
    for tail in range(d.spacing - 1, lowest - 1, -1):
        wanted = 0
        for r in range(LANES):
            places[r] = c.places[r] - c.in_block[r] + tail
            wanted |= <unsigned> (c.places[r] <= places[r] < d.window) << r
            places[r] = min(places[r], d.window - 1)
        admit_kept(store, c, &w.stage, w.total, places, lanes & wanted)
        if w.tails != NULL:
            drain(&w.stage)
            copy_elements(elements_from(w.tails, tail * d.size, d.across), w.total, d.size, lanes, d.across)
    drain(&w.stage)
    c.with_tails |= lanes


cdef void assemble_window(const Store* store, Cohort* c, Workspace* w) noexcept nogil:
    # Puts the record of all that is in the window in `w.total`.
    cdef const Design* d = &store.design
    cdef unsigned lanes, left = ALL_LANES
    cdef Py_ssize_t i
    cdef int r, other
    if w.tails == NULL or c.with_tails != ALL_LANES:
        extend_suffix(store, c, w, ALL_LANES if w.tails == NULL else ALL_LANES & ~c.with_tails)
    for r in range(LANES if w.tails != NULL else 0):
        if left >> r & 1:
            lanes = 0
            for other in range(LANES):
                lanes |= <unsigned> (c.in_block[other] == c.in_block[r]) << other
            copy_elements(w.total, elements_from(w.tails, c.in_block[r] * d.size, d.across), d.size, lanes, d.across)
            left &= ~lanes
    merge_records(d, w.total, c.record, ALL_LANES, w)
    lanes = broken_lanes(w.total, d.size, d.across)
    for i in range(OWN, d.size if lanes else 0):  # an overflow anywhere leaves no result to be trusted
        set_at(w.total, i, splat(NAN), lanes, d.across)
