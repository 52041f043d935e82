# A model with a half-life: each item's clock, and the fading that follows from it.
#
# A time is the sum of two parts, the nearest double and the rest, so that nanoseconds and large integers are exact.

from libc.math cimport exp2, fmin, log2


cdef struct Clock:
    vec high, low
    unsigned started  # the lanes that have a time


cdef inline Clock clock_of(const Design* d, const real* record) noexcept nogil:
    return Clock(field(d, record, d.clock), field(d, record, d.clock + 1), ~zero_lanes(field(d, record, STEPS)))


cdef unsigned move_clock(const ModelJob* job, const Cohort* c, Clock* clock, vec* elapsed,
                         unsigned lanes) noexcept nogil:
    # To the present row's time. Marks and returns the lanes in which that is missing or lies in the past.
    cdef char* rows[LANES]
    locate(rows, &job.forgetting, &c.at, 0)
    cdef vec high = gather_one(rows, 0), low = gather_one(rows, REAL_BYTES)
    cdef unsigned missing = lanes & alarmed(watch(splat(0), high))
    elapsed[0] = only(lanes & clock.started & ~missing, (high - clock.high) + (low - clock.low))
    cdef unsigned early = lanes_below(elapsed[0], splat(0))
    if rarely(missing | early):
        mark(&job.status, &c.at, missing, NOT_FINITE)
        mark(&job.status, &c.at, early, OUT_OF_ORDER)
        lanes, elapsed[0] = lanes & ~(missing | early), only(~early, elapsed[0])
    clock.high, clock.low = choose(mask_of(lanes), high, clock.high), choose(mask_of(lanes), low, clock.low)
    clock.started |= lanes
    return missing | early


cdef unsigned pass_time(const ModelJob* job, Cohort* c, vec* decay, unsigned lanes) noexcept nogil:
    # Moves the record's clock, and finds the forgetting since. Returns the lanes that have not failed.
    cdef const Design* d = &job.store.design
    cdef Clock clock = clock_of(d, c.record)
    cdef real decays[LANES]
    cdef vec elapsed
    cdef int r
    lanes &= ~move_clock(job, c, &clock, &elapsed, lanes)
    set_at(c.record, d.clock, clock.high, lanes, d.across)
    set_at(c.record, d.clock + 1, clock.low, lanes, d.across)
    elapsed = -elapsed / splat(d.halflife)
    memcpy(decays, &elapsed, VECTOR_BYTES)
    for r in range(LANES):  # items often share their times
        decays[r] = decays[r - 1] if r and lane(elapsed, r) == lane(elapsed, r - 1) else exp2(decays[r])
    memcpy(decay, decays, VECTOR_BYTES)
    return lanes


cdef struct Joint:
    # What one item's record has to hold once it is merged.
    double high, low, pending, decay, fade


cdef Joint line_up(const Design* d, real* a, real* b, Py_ssize_t step) noexcept nogil:
    # Prepares two records of one item, with `step` reals between their elements, for `merge_records`. That fades only
    # the first, so the one whose last weight is the more recent goes second.
    cdef Py_ssize_t i, high = d.clock * step, low = high + step
    cdef double lead = ((b[high] - a[high]) + (b[low] - a[low])) / d.halflife if a[STEPS * step] else 0
    cdef Joint joint
    joint.high, joint.low = a[high] if lead < 0 else b[high], a[low] if lead < 0 else b[low]
    # In half-lives, from each one's last weight to the later clock.
    cdef double age_a = max(lead, 0.0) - log2(a[PENDING * step]), age_b = max(-lead, 0.0) - log2(b[PENDING * step])
    if a[COUNT * step] != 0 and (b[COUNT * step] == 0 or age_a < age_b):
        age_a, age_b = age_b, age_a
        for i in range(d.size):
            a[i * step], b[i * step] = b[i * step], a[i * step]
    cdef double decay = exp2(fmin(age_b - age_a, 0)), fade = sqrt(decay)
    # A ridge fades from the first sample of either.
    joint.pending, joint.decay = exp2(-age_b), fmin(a[DECAY * step] * decay, b[DECAY * step])
    joint.fade = fmin(a[FADE * step] * fade, b[FADE * step])
    a[PENDING * step], b[DECAY * step], b[FADE * step] = 1, decay, fade
    return joint


cdef void merge_in_time(const Design* d, real* record, real* other, unsigned lanes, Workspace* w) noexcept nogil:
    # The two may have run in either order, or side by side. `other` is a copy, and is spoilt.
    cdef Py_ssize_t j, step = pitch_of(d.across)
    cdef Joint joints[LANES]
    cdef real* own
    cdef int r
    lanes &= ~zero_lanes(field(d, other, STEPS))
    for r in range(step):
        if lanes >> r & 1:
            joints[r] = line_up(d, record + r, other + r, step)
    merge_records(d, record, other, lanes, w)
    for r in range(step):
        if lanes >> r & 1:
            own = record + r
            own[d.clock * step], own[(d.clock + 1) * step] = joints[r].high, joints[r].low
            own[PENDING * step], own[DECAY * step] = joints[r].pending, joints[r].decay
            own[FADE * step] = joints[r].fade
    if d.ridged and lanes:
        own = elements_from(record, d.ridged, d.across)
        copy_elements(own, elements_from(record, d.triangle, d.across), d.triangle_size, lanes, d.across)
        for j in range(d.dim):
            w.vector[j] = as_num(splat(d.ridge_roots[j]) * field(d, record, FADE))
        fold_diagonal(&w.stage, own, w.vector, d.dim, w.spare_triangle, lanes)


cdef inline void merge_items(const Design* d, real* record, real* other, unsigned lanes, Workspace* w) noexcept nogil:
    if d.clock:
        merge_in_time(d, record, other, lanes, w)
    else:
        merge_records(d, record, other, lanes, w)
