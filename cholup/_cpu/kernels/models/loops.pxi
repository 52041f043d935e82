# The tasks. Each takes a cohort of items at a time, and keeps their records in the cache from first row to last.

cdef inline void* carve(char** free, Py_ssize_t size) noexcept nogil:
    cdef char* start = free[0]
    free[0] += ceil_div(size, CACHE_LINE) * CACHE_LINE
    return start


cdef inline bint is_cubic(const Design* d, unsigned wanted) noexcept nogil:
    # Whether these readings cost O(d³) even at full rank.
    return wanted != 0 and (not solves_in_place(d) or wanted & (1 << READ_STDERR | 1 << READ_COVARIANCE) != 0)


cdef inline bint has_own_rooms(const ModelJob* job) noexcept nogil:
    # Cohorts that report keep their solutions from row to row. Others can share their scratch.
    return job.wanted != 0


cdef Py_ssize_t open_room(const ModelJob* job, Room* room, char* scratch) noexcept nogil:
    # Shares the scratch out, and returns its size.
    cdef const Design* d = &job.store.design
    cdef Py_ssize_t element = pitch_of(d) * REAL_BYTES, record = d.size * element
    cdef Py_ssize_t triangle = triangle_size(d) * element, vector = (d.width + 1) * NUM_BYTES
    cdef bint solves = job.solves, ladder = job.rows > 1 and job.wanted != 0 and 0 < d.spacing * record <= RUNG_BYTES
    cdef char* free = scratch
    room.stage.count = room.stage.depth = room.stage.ahead = room.has = 0
    room.stage.room = <num*> carve(&free, 2 * STAGED_ROWS * vector)
    room.sample = <num*> carve(&free, vector)
    room.x = <num*> carve(&free, 2 * vector)
    room.values = <vec*> carve(&free, (d.targets + 2) * vector)
    room.record = <real*> carve(&free, record * ((job.indexed and d.across) or job.other != NULL))
    room.total = <real*> carve(&free, record * (d.window != 0 or job.other != NULL))
    room.columns = <real*> carve(&free, triangle * (job.other != NULL or is_cubic(d, job.wanted)))
    room.rungs = <real*> carve(&free, d.spacing * record) if ladder else NULL
    room.head = <vec*> carve(&free, solves * head_size(d) * VECTOR_BYTES)
    room.body = <vec*> carve(&free, solves * body_size(d) * VECTOR_BYTES)
    room.factor_copy = <real*> carve(&free, solves * triangle)
    room.basis = <num*> carve(&free, solves * d.dim * basis_span(d) * NUM_BYTES)
    room.numbers = <double*> carve(&free, (solves and d.regression) * shortest_scratch(d) * sizeof(double))
    return free - scratch


cdef inline Py_ssize_t open_cohort(const ModelJob* job, Cohort* c, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    # A position is an item, an entry of a query's index, or an item's run of samples. Returns the next one.
    cdef const Design* d = &job.store.design
    cdef int r
    consecutive_group(&c.group, start, min(stop, start + pitch_of(d)))
    if not d.across:
        c.group.live = ALL_LANES
    memcpy(c.positions, c.group.item, sizeof(c.positions))
    c.active, c.row, c.rows = c.group.live, 0, job.rows
    if job.keys != NULL:
        c.rows = 0
        for r in range(LANES):
            c.firsts[r], c.lengths[r] = job.runs[2 * c.positions[r]], job.runs[2 * c.positions[r] + 1]
            c.group.item[r], c.rows = job.keys[c.firsts[r]] >> job.sample_bits, max(c.rows, c.lengths[r])
    elif job.indexed:
        for r in range(LANES):
            c.group.item[r] = job.items[c.positions[r]]
    c.record = NULL if job.indexed and d.across else stored_record(job.store, c.group.item[0])
    return start + c.group.used


cdef inline void seek(const ModelJob* job, Cohort* c, Py_ssize_t row) noexcept nogil:
    cdef int r
    if job.keys == NULL:
        c.row = row
        return
    c.active = 0
    for r in range(LANES):
        c.positions[r] = job.keys[c.firsts[r] + min(row, c.lengths[r] - 1)] & ((<cnp.int64_t> 1 << job.sample_bits) - 1)
        c.active |= <unsigned> (row < c.lengths[r]) << r
    c.active &= c.group.live


cdef inline void read_row(const Design* d, num* x, const Source* source, const Cohort* c,
                          Py_ssize_t count) noexcept nogil:
    # A regression's Gram matrix is Xᴴ X, so its vectors are the rows' conjugates.
    cdef Py_ssize_t j
    read_values(<vec*> x, source, c, count, True, d.single)
    for j in range(count if IS_COMPLEX and d.regression else 0):
        x[j] = conjugate(x[j])


cdef inline unsigned read_sample(const ModelJob* job, const Cohort* c, num* x, vec* weight) noexcept nogil:
    # Returns the lanes that are not finite, and have weight.
    cdef const Design* d = &job.store.design
    read_row(d, x, &job.x, c, d.dim)
    if d.targets:
        read_row(d, x + d.dim, &job.y, c, d.targets)
    weight[0] = read_scalar(&job.weight, c)
    return alarmed(watch_all(watch(splat(0), weight[0]), x, d.width)) & ~zero_lanes(weight[0])


cdef void reject_bad_blocks(const ModelJob* job, Cohort* c, Room* room, Py_ssize_t stop) noexcept nogil:
    cdef unsigned used, bad = 0
    cdef Py_ssize_t row
    cdef vec weight
    for row in range(job.first_row, stop):
        c.row = row
        used = c.active & lanes_used(&job.mask, c)
        bad |= used & read_sample(job, c, room.sample, &weight) if used else 0
    if bad:
        mark(&job.status, c, bad, NOT_FINITE)
    c.active &= ~bad


cdef inline void take_row(const ModelJob* job, Cohort* c, Room* room, Stage* stage) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef unsigned used = c.active & lanes_used(&job.mask, c), stepping = c.active, bad
    cdef num* x = room.sample if job.wanted & ON_SAMPLE else next_row(d, stage)
    cdef vec weight = splat(0), forgetting = splat(d.forgetting), fade = splat(d.fade)
    cdef Py_ssize_t j
    if used or job.wanted & ON_SAMPLE:
        bad = used & read_sample(job, c, x, &weight)
        if rarely(bad):
            mark(&job.status, c, bad, NOT_FINITE)
            used, stepping = used & ~bad, stepping & ~bad
    if job.wanted & ON_SAMPLE:
        report_on_sample(job, c, room, x)
        x = <num*> memcpy(next_row(d, stage), x, d.width * NUM_BYTES)
    for j in range(d.width if rarely(used & zero_lanes(weight)) else 0):  # it may hold NaN
        x[j] = only_num(~zero_lanes(weight), x[j])
    if d.window:
        c.ended, c.changed = keep_sample(job.store, c, x, &weight, used, stepping), c.changed | stepping
        room.has = 0 if stepping else room.has
    if used:
        if job.forgetting.operand.data != NULL:
            forgetting = choose(mask_of(used), read_scalar(&job.forgetting, c), splat(1))
            fade = root(forgetting)
        admit(d, stage, c.record, &weight, &forgetting, &fade, used)
        c.unchecked, c.due, room.has = c.unchecked | used, used & flush_is_due(d, c.record), 0


cdef inline void settle(const ModelJob* job, Cohort* c, Room* room, bint suspicious) noexcept nogil:
    # What follows the rotations.
    cdef const Design* d = &job.store.design
    if rarely(suspicious):
        mark(&job.status, c, c.unchecked & broken_lanes(d, c.record, d.size), BAD_FACTOR)
    if rarely(c.due):
        flush(d, c.record, c.due)
    if rarely(c.ended):
        end_lap(job.store, c, room, c.ended)
    c.changed |= c.unchecked
    c.unchecked = c.due = c.ended = 0


cdef void advance_cohorts(const ModelJob* job, Cohort* cohorts, int count, Room* rooms) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef Py_ssize_t row, first = job.first_row, stop = min(job.stop_row, cohorts.rows)
    cdef Stage* stage = &rooms.stage  # the first room's serves them all
    cdef bint suspicious
    cdef int g
    for g in range(count):
        record_of(job.store, &cohorts[g], &rooms[g])
        cohorts[g].changed = cohorts[g].unchecked = cohorts[g].due = cohorts[g].ended = rooms[g].has = 0
    if d.window:
        find_places(job.store, cohorts)
    if job.whole:
        for g in range(count):
            reject_bad_blocks(job, &cohorts[g], rooms, stop)
        first = max(first, stop - d.window) if d.window else first  # the earlier rows would only leave again
    for row in range(first, stop):
        for g in range(count):
            seek(job, &cohorts[g], row)
            take_row(job, &cohorts[g], &rooms[g], stage)
        stage.depth += 1
        if stage.depth < job.depth and row + 1 < stop and not cohorts.due | cohorts.ended:
            continue
        drain(d, stage)
        suspicious = take_suspicion()
        for g in range(count):
            settle(job, &cohorts[g], &rooms[g], suspicious)
        for g in range(count if job.wanted & ~ON_SAMPLE else 0):
            report_state(job, &cohorts[g], &rooms[g])
    for g in range(count):
        forget(job.store, &cohorts[g], cohorts[g].changed)
        if cohorts[g].record == rooms[g].record:
            return_records(d, rooms[g].record, job.store, &cohorts[g].group)
        if job.remembers:
            rooms.has = 0
            find_solution(job, &cohorts[g], rooms)


cdef void advance_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const ModelJob* job = <ModelJob*> context
    cdef Cohort cohorts[STAGED_ROWS]
    cdef Room rooms[STAGED_ROWS]
    cdef int count
    for count in range(job.together):
        scratch += open_room(job, &rooms[count], scratch) * has_own_rooms(job)
    if job.rows == 1 and not job.indexed:
        rooms[0].stage.ahead = job.together * job.store.design.size * VECTOR_BYTES
    while start < stop:
        count = 0
        while count < min(job.together, <int> STAGED_ROWS) and start < stop:
            start = open_cohort(job, &cohorts[count], start, stop)
            count += 1
        if cohorts[0].rows > job.first_row:
            advance_cohorts(job, cohorts, count, rooms)


cdef void read_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const ModelJob* job = <ModelJob*> context
    cdef Cohort c
    cdef Room room
    open_room(job, &room, scratch)
    while start < stop:
        start, room.has = open_cohort(job, &c, start, stop), 0
        if job.wanted & ON_SAMPLE:
            read_row(&job.store.design, room.sample, &job.x, &c, job.store.design.dim)
            report_on_sample(job, &c, &room, room.sample)
        report_state(job, &c, &room)


cdef void merge_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const ModelJob* job = <ModelJob*> context
    cdef const Design* d = &job.store.design
    cdef unsigned lanes
    cdef Cohort c
    cdef Room room
    open_room(job, &room, scratch)
    while start < stop:
        start = open_cohort(job, &c, start, stop)
        fetch_records(d, room.total, job.other, &c.group)
        lanes = c.active & ~zero_lanes(value_at(room.total, STEPS, d.across))
        merge_records(d, c.record, room.total, lanes, &room)
        mark(&job.status, &c, lanes & broken_lanes(d, c.record, d.size), BAD_FACTOR)
        forget(job.store, &c, lanes)


cdef void chain_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # The other store's one item takes in each item in turn, and leaves in its place what it held before.
    cdef const ModelJob* job = <ModelJob*> context
    cdef const Design* d = &job.store.design
    cdef Group first, each
    cdef Py_ssize_t item
    cdef Room room
    open_room(job, &room, scratch)
    consecutive_group(&first, 0, 1)
    fetch_records(d, room.record, job.other, &first)
    for item in range(start, stop):
        consecutive_group(&each, item, item + 1)
        fetch_records(d, room.total, job.store, &each)
        return_records(d, room.record, job.store, &each)
        merge_records(d, room.record, room.total, one_lane(d, 0), &room)
        job.store.known[item] = 0
    return_records(d, room.record, job.other, &first)
    job.other.known[0] = 0
    job.status.operand.data[0] = BAD_FACTOR if broken_lanes(d, room.record, d.size) & 1 else OK


cdef inline void copy_row(void* target, Py_ssize_t item, const void* source, Py_ssize_t source_item,
                          Py_ssize_t length) noexcept nogil:
    # Between tables of elements; with no source, zeros.
    if source == NULL:
        memset(<real*> target + item * length, 0, length * REAL_BYTES)
    else:
        memcpy(<real*> target + item * length, <real*> source + source_item * length, length * REAL_BYTES)


cdef void put_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* _scratch) noexcept nogil:
    # Replaces items by those of another store, or by empty ones.
    cdef const ModelJob* job = <ModelJob*> context
    cdef const Store* store = job.store
    cdef const Design* d = &store.design
    cdef Store other
    cdef Py_ssize_t position, item, source, slot
    memset(&other, 0, sizeof(other))
    if job.other != NULL:
        other = job.other[0]
    for position in range(start, stop):
        item = position if job.items == NULL else job.items[position]
        source = position if job.other_items == NULL else job.other_items[position]
        store.known[item] = 0
        if job.other == NULL:
            blank_record(d, stored_record(store, item), pitch_of(d))
            for slot in range(d.slots):
                blank_record(d, store.suffixes + (item * d.slots + slot) * d.size, 1)
        else:
            copy_strided(stored_record(store, item), pitch_of(d), stored_record(&other, source),
                         pitch_of(&other.design), d.size)
            if d.window:
                copy_row(store.suffixes, item, other.suffixes, source, d.slots * d.size)
        if d.window:
            copy_row(store.samples, item, other.samples, source, PARTS * d.window * d.width)
            copy_row(store.weights, item, other.weights, source, d.window)
            copy_row(store.places, item, other.places, source, 1)
