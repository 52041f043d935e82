# The tasks. Each takes a cohort of items at a time, and keeps their records in the cache from first row to last.

cdef inline Py_ssize_t vector_length(const ModelJob* job) noexcept nogil:
    # Of a query's `x`.
    cdef const Design* d = &job.store.design
    return d.draw_length if wants(job, READ_DRAW) else d.dim


cdef Py_ssize_t open_workspace(const ModelJob* job, Workspace* w, char* scratch) noexcept nogil:
    # Shares the scratch out, and returns its size.
    cdef const Design* d = &job.store.design
    cdef Py_ssize_t element_bytes = pitch_of(d.across) * REAL_BYTES, record = d.size * element_bytes
    cdef Py_ssize_t triangle = d.triangle_size * element_bytes, vector = (d.width + 2) * NUM_BYTES
    cdef bint solves = job.solves, reads = job.wanted != 0 or solves, merges = job.other != NULL or d.window != 0
    cdef char* free = scratch
    cdef Deficiency deficiency
    open_stage(&w.stage, &free, d.width, d.across)
    w.has, w.sides, w.tails = 0, NULL, NULL
    w.sample = <num*> carve(&free, max(vector, vector_length(job) * NUM_BYTES))
    w.vector, w.other_vector = <num*> carve(&free, vector), <num*> carve(&free, vector)
    w.inverse_pivots = <vec*> carve(&free, solves * vector)
    w.record = <real*> carve(&free, record * ((job.indexed and d.across) or job.other != NULL))
    w.total = <real*> carve(&free, merges * record)
    if job.rows > 1 and reads and not job.remembers and 0 < d.spacing * record <= TAIL_BYTES:
        w.tails = <real*> carve(&free, d.spacing * record)
    w.head = <vec*> carve(&free, solves * d.head_size * VECTOR_BYTES)
    w.body = <vec*> carve(&free, solves * (d.body_fields + 1) * VECTOR_BYTES)
    w.factor_copy = <real*> carve(&free, (solves or wants(job, READ_FACTOR)) * triangle)
    w.spare_triangle = <real*> carve(&free, (solves or job.other != NULL or job.wanted & ~COUNTS != 0
                                             or (reads and merges)) * triangle)
    w.nulls = <real*> carve(&free, solves * PARTS * d.most_nulls * d.dim * element_bytes)
    w.rank_scratch = <char*> carve(&free, solves * open_deficiency(d, &deficiency, NULL))
    return free - scratch


cdef inline Py_ssize_t open_cohort(const ModelJob* job, Cohort* c, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    # A position is an item, an entry of a query's index, or an item's run of samples. Returns the next one.
    cdef const Design* d = &job.store.design
    cdef int r
    consecutive_group(&c.group, job.first_position + start, job.first_position + min(stop, start + pitch_of(d.across)))
    if not d.across:
        c.group.live = ALL_LANES
    memcpy(c.at.positions, c.group.item, sizeof(c.at.positions))
    c.at.used, c.at.active, c.at.row, c.at.shifted, c.rows = c.group.used, c.group.live, 0, False, job.rows
    if job.runs.keys != NULL:
        c.rows = 0
        for r in range(LANES):
            c.runs[r] = c.group.item[r]
            c.group.item[r], c.rows = run_item(&job.runs, c.runs[r]), max(c.rows, run_length(&job.runs, c.runs[r]))
    elif job.indexed:
        for r in range(LANES):
            c.group.item[r] = job.items[c.group.item[r]]
    c.at.series = c.rows > 1
    c.record = NULL if job.indexed and d.across else stored_record(job.store, c.group.item[0])
    return start + c.group.used


cdef inline void seek(const ModelJob* job, Cohort* c, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t length
    cdef int r
    if job.runs.keys == NULL:
        c.at.row = row
        return
    c.at.active = 0
    for r in range(LANES):
        length = run_length(&job.runs, c.runs[r])
        c.at.positions[r] = run_sample(&job.runs, c.runs[r], min(row, length - 1))
        c.at.active |= <unsigned> (row < length) << r
    c.at.active &= c.group.live


cdef inline void read_row(const Design* d, num* x, const Operand* source, const Cohort* c,
                          Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    read_values(<vec*> x, source, &c.at, count, True, d.single)
    for j in range(count if IS_COMPLEX and d.kind.conjugates else 0):
        x[j] = conjugate(x[j])


cdef inline unsigned read_sample(const ModelJob* job, const Cohort* c, num* x, vec* weight) noexcept nogil:
    # Returns the lanes that are not finite, and have weight.
    cdef const Design* d = &job.store.design
    read_row(d, x, &job.x, c, d.dim)
    if d.targets:
        read_row(d, x + d.dim, &job.y, c, d.targets)
    weight[0] = read_scalar(&job.weight, &c.at)
    return alarmed(watch_all(watch(splat(0), weight[0]), x, d.width)) & ~zero_lanes(weight[0])


cdef void reject_bad_blocks(const ModelJob* job, Cohort* c, Workspace* w, Py_ssize_t stop) noexcept nogil:
    # The first bad row gives the status.
    cdef const Design* d = &job.store.design
    cdef unsigned used, bad = 0, untimely = 0
    cdef Clock clock = clock_of(d, c.record)
    cdef Py_ssize_t row
    cdef vec weight, elapsed
    for row in range(job.first_row, stop):
        c.at.row = row
        used = c.at.active & lanes_used(&job.mask, &c.at) & ~untimely
        bad |= used & read_sample(job, c, w.sample, &weight) if used else 0
        if d.clock:
            untimely |= move_clock(job, c, &clock, &elapsed, used & ~bad)
    if bad:
        mark(&job.status, &c.at, bad, NOT_FINITE)
    c.at.active &= ~(bad | untimely)


cdef inline void take_row(const ModelJob* job, Cohort* c, Workspace* w, Stage* stage) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef unsigned used = c.at.active & lanes_used(&job.mask, &c.at), stepping = c.at.active, bad
    cdef num* x = w.sample if job.wanted & OF_A_VECTOR else next_row(stage)
    cdef vec weight = splat(0), decay = splat(d.forgetting), fade = splat(d.fade)
    cdef Py_ssize_t j
    if used or job.wanted & OF_A_VECTOR:
        bad = used & read_sample(job, c, x, &weight)
        if rarely(bad):
            mark(&job.status, &c.at, bad, NOT_FINITE)
            used, stepping, c.failed = used & ~bad, stepping & ~bad, bad
    if job.wanted & OF_A_VECTOR:
        report_on_vector(job, c, w)
        x = <num*> memcpy(next_row(stage), x, d.width * NUM_BYTES)
    for j in range(d.width if rarely(used & zero_lanes(weight)) else 0):  # it may hold NaN
        x[j] = only_num(~zero_lanes(weight), x[j])
    if d.window:
        c.ended, c.changed = keep_sample(job.store, c, x, &weight, used, stepping), c.changed | stepping
        w.has = 0 if stepping else w.has
    if used:
        if d.clock:
            used = pass_time(job, c, &decay, used)
            if not used:
                return
            fade = choose(equal(weight, splat(0)), splat(1), root(decay))  # without weight, any gap is only pending
        elif job.forgetting.data != NULL:
            decay = choose(mask_of(used), read_scalar(&job.forgetting, &c.at), splat(1))
            fade = root(decay)
        admit(d, stage, c.record, &weight, &decay, &fade, used)
        c.unchecked, c.due, w.has = c.unchecked | used, used & flush_is_due(d, c.record), 0


cdef inline void collect_row(const ModelJob* job, Stage* stage, Py_ssize_t n) noexcept nogil:
    job.collected_fades[n] = lane(stage.rows[0].fade, 0) if stage.count else 1
    if stage.count:
        memcpy(job.collected + n * stage.width, stage.rows[0].x, stage.width * SCALAR_BYTES)
    else:
        memset(job.collected + n * stage.width, 0, stage.width * SCALAR_BYTES)
    stage.count = 0


cdef inline void settle(const ModelJob* job, Cohort* c, Workspace* w, bint suspicious) noexcept nogil:
    # What follows the rotations.
    cdef const Design* d = &job.store.design
    if rarely(suspicious):
        mark(&job.status, &c.at, c.unchecked & broken_lanes(c.record, d.size, d.across), BAD_FACTOR)
    if rarely(c.due):
        flush(d, c.record, c.due)
    if rarely(c.ended):
        end_lap(job.store, c, w, c.ended)
    c.changed |= c.unchecked
    c.unchecked = c.due = c.ended = 0


cdef Py_ssize_t keep_in_step(Cohort* c, Py_ssize_t row, Py_ssize_t stop) noexcept nogil:
    # A failed row takes no step in a window, and lanes that are out of step rebuild their windows one by one. So a lane
    # that has just failed takes its next row alone, and stays a row ahead. Returns the next row of the others.
    cdef unsigned lanes = c.failed & ~c.catching_up, left = 0
    cdef int r
    c.catching_up, c.failed, row = lanes, 0, row + (not lanes)
    if not c.at.shifted:
        memset(c.ahead, 0, sizeof(c.ahead))
    c.at.shifted, c.at.active = True, lanes if lanes else c.group.live
    for r in range(LANES):
        c.ahead[r] += lanes >> r & 1
        left |= <unsigned> (row + c.ahead[r] < stop) << r
        c.at.shifts[r] = min(c.ahead[r], stop - 1 - row)
    c.at.active &= left
    return row


cdef void advance_cohorts(const ModelJob* job, Cohort* cohorts, int count, Workspace* spaces) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef Py_ssize_t row, first = job.first_row, stop = min(job.stop_row, cohorts.rows)
    cdef Stage* stage = &spaces.stage  # the first one's serves them all
    cdef bint suspicious
    cdef int g
    for g in range(count):
        record_of(d, job.store, &cohorts[g], &spaces[g])
        cohorts[g].changed = cohorts[g].unchecked = cohorts[g].due = cohorts[g].ended = spaces[g].has = 0
    if d.window:
        find_places(job.store, cohorts)
    if job.whole:
        for g in range(count):
            reject_bad_blocks(job, &cohorts[g], spaces, stop)
        first = max(first, stop - d.window) if d.window else first  # the earlier rows would only leave again
    cdef bint in_step = d.window and d.across and job.wanted and not job.indexed
    row, cohorts.failed, cohorts.catching_up = first, 0, 0
    while row < stop:
        # A solve needs an empty stage, so the first cohort, whose stage it is, reports first.
        for g in range(count):
            seek(job, &cohorts[g], row)
            take_row(job, &cohorts[g], &spaces[g], stage)
        if rarely(job.collected != NULL):
            collect_row(job, stage, row - first)
        stage.turns += 1
        if stage.turns < job.depth and row + 1 < stop and not cohorts.due | cohorts.ended:
            row += 1
            continue
        drain(stage)
        suspicious = take_suspicion()
        for g in range(count):
            settle(job, &cohorts[g], &spaces[g], suspicious)
        for g in range(count if job.wanted & ~OF_A_VECTOR else 0):
            report_state(job, &cohorts[g], &spaces[g])
        row = keep_in_step(cohorts, row, stop) if in_step and (cohorts.failed or cohorts.at.shifted) else row + 1
    for g in range(count):
        forget(job.store, &cohorts[g], cohorts[g].changed)
        if job.indexed and d.across:
            return_records(d, cohorts[g].record, job.store, &cohorts[g].group)
        if job.remembers:
            spaces.has = 0
            find_solution(job, &cohorts[g], spaces, 0)


cdef void advance_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # Cohorts that report keep their solutions from row to row. Others can share their scratch.
    cdef const ModelJob* job = <ModelJob*> context
    cdef Cohort cohorts[STAGED_ROWS]
    cdef Workspace spaces[STAGED_ROWS]
    cdef int count
    for count in range(job.together):
        scratch += open_workspace(job, &spaces[count], scratch) * (job.wanted != 0)
    if job.rows == 1 and not job.indexed:
        spaces[0].stage.ahead = job.together * job.store.design.size * VECTOR_BYTES
    while start < stop:
        count = 0
        while count < min(job.together, <int> STAGED_ROWS) and start < stop:
            start = open_cohort(job, &cohorts[count], start, stop)
            count += 1
        if cohorts[0].rows > job.first_row:
            advance_cohorts(job, cohorts, count, spaces)


cdef void read_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const ModelJob* job = <ModelJob*> context
    cdef Py_ssize_t row
    cdef Workspace w
    cdef Cohort c
    open_workspace(job, &w, scratch)
    while start < stop:
        start, w.has = open_cohort(job, &c, start, stop), 0
        if job.wanted & ~OF_A_VECTOR:
            report_state(job, &c, &w)
        if job.wanted & OF_A_VECTOR:
            find_solution(job, &c, &w, 0)
            for row in range(job.stop_row):
                c.at.row = row
                read_row(&job.store.design, w.sample, &job.x, &c, vector_length(job))
                report_on_vector(job, &c, &w)


cdef void read_vectors(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # For items with many vectors each, which take the lanes; a position is some of one item's. The job's store has no
    # records across the lanes, and every solution is in the cache.
    cdef const ModelJob* job = <ModelJob*> context
    cdef Py_ssize_t row, position, pieces = ceil_div(job.rows, VECTORS_AT_A_TIME)
    cdef Workspace w
    cdef Cohort c
    cdef int r
    w.sides = <num*> (scratch + open_workspace(job, &w, scratch))
    for position in range(start, stop):
        open_cohort(job, &c, position // pieces, position // pieces + 1)
        c.record = NULL if job.store.records == NULL else c.record
        w.has, c.at.shifted, row = 0, True, position % pieces * VECTORS_AT_A_TIME
        while row < min(job.rows, (position % pieces + 1) * VECTORS_AT_A_TIME):
            c.at.row, c.at.used = row, <int> min(job.rows - row, <Py_ssize_t> LANES)
            for r in range(LANES):
                c.at.shifts[r] = min(r, c.at.used - 1)
            read_row(&job.store.design, w.sample, &job.x, &c, vector_length(job))
            report_on_vector(job, &c, &w)
            row += LANES


cdef void merge_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const ModelJob* job = <ModelJob*> context
    cdef const Design* d = &job.store.design
    cdef unsigned lanes
    cdef Workspace w
    cdef Cohort c
    open_workspace(job, &w, scratch)
    while start < stop:
        start = open_cohort(job, &c, start, stop)
        fetch_records(d, w.total, job.other, &c.group)
        lanes = c.at.active & ~zero_lanes(field(d, w.total, STEPS))
        merge_items(d, c.record, w.total, lanes, &w)
        mark(&job.status, &c.at, lanes & broken_lanes(c.record, d.size, d.across), BAD_FACTOR)
        forget(job.store, &c, lanes)


cdef void chain_task(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # The other store's one item takes in each item in turn, and leaves in its place what it held before.
    cdef const ModelJob* job = <ModelJob*> context
    cdef const Design* d = &job.store.design
    cdef Group first, each
    cdef Py_ssize_t item
    cdef Workspace w
    open_workspace(job, &w, scratch)
    consecutive_group(&first, 0, 1)
    fetch_records(d, w.record, job.other, &first)
    for item in range(start, stop):
        consecutive_group(&each, item, item + 1)
        fetch_records(d, w.total, job.store, &each)
        return_records(d, w.record, job.store, &each)
        merge_items(d, w.record, w.total, 1 if d.across else ALL_LANES, &w)
        job.store.known[item] = 0
    return_records(d, w.record, job.other, &first)
    job.other.known[0] = 0
    job.status.data[0] = BAD_FACTOR if broken_lanes(w.record, d.size, d.across) & 1 else OK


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
            blank_record(d, stored_record(store, item), pitch_of(d.across))
            for slot in range(d.slots):
                blank_record(d, store.suffixes + (item * d.slots + slot) * d.size, 1)
        else:
            copy_strided(stored_record(store, item), pitch_of(d.across), stored_record(&other, source),
                         pitch_of(other.design.across), d.size)
            if d.window:
                copy_row(store.suffixes, item, other.suffixes, source, d.slots * d.size)
        if d.window:
            copy_row(store.samples, item, other.samples, source, PARTS * d.window * d.width)
            copy_row(store.weights, item, other.weights, source, d.window)
            copy_row(store.places, item, other.places, source, 1)
