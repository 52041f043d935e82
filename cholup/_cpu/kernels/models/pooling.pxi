# Adds later data to a record: one sample, or all that another record has seen. The same formulas serve both.
#
# Data with no weight only fade the rest, all alike. That fading is kept PENDING until weight arrives, so that no number
# of such steps can underflow a mean or a fit.

cdef enum:
    FLUSH_STEPS = 32


cdef inline unsigned whole_lanes(vec value) noexcept nogil:
    # For values that are not negative. Adding 2⁵² rounds a fraction away.
    cdef vec shift = splat(2.0 ** 52)
    return bits_of(equal((value + shift) - shift, value)) | lanes_below(shift, value)


cdef inline void fade_and_add(real* record, Py_ssize_t i, vec fade, vec later, unsigned lanes,
                              bint across) noexcept nogil:
    set_at(record, i, multiply_add(value_at(record, i, across), fade, later), lanes, across)


cdef inline unsigned pool_counts(real* record, Later* later, vec steps, vec later_pending, vec* before, unsigned lanes,
                                 bint forgets, bint across) noexcept nogil:
    # Returns the lanes in which more has to change, and for those the earlier count, faded. The pending fading joins
    # that of `later`.
    cdef unsigned idle = lanes & zero_lanes(later.count) & ~zero_lanes(later.fade)
    cdef vec pending
    fade_and_add(record, STEPS, splat(1), steps, lanes, across)
    lanes &= ~idle
    before[0] = value_at(record, COUNT, across)
    if forgets:
        pending = value_at(record, PENDING, across)
        set_at(record, PENDING, choose(mask_of(idle), pending * later.decay, splat(1)) * later_pending, lanes | idle,
               across)
        if rarely(lanes & lanes_below(pending, splat(1))):
            later.decay, later.fade = later.decay * pending, later.fade * root(pending)
        before[0] = before[0] * later.decay
        # A subnormal count would stop fading, while the triangle goes on.
        before[0] = choose(less(before[0], splat(DBL_MIN)) & less(later.fade, splat(1)), splat(0), before[0])
        fade_and_add(record, DECAY, later.decay, splat(0), lanes, across)
        fade_and_add(record, FADE, later.fade, splat(0), lanes, across)
    set_at(record, COUNT, before[0] + later.count, lanes, across)
    fade_and_add(record, SAMPLES, splat(1), later.samples, lanes, across)
    fade_and_add(record, ROUNDINGS, later.decay, later.roundings, lanes, across)
    fade_and_add(record, FRACTIONAL, later.decay, later.fractional, lanes, across)
    set_at(record, INHERITED, larger(value_at(record, INHERITED, across) * later.fade, later.inherited), lanes, across)
    return lanes


cdef void admit(const Design* d, Stage* stage, real* record, const vec* weight, const vec* decay, const vec* fade,
                unsigned lanes) noexcept nogil:
    # Takes the sample in `next_row` into the counts, and stages it for the triangles.
    cdef vec one = splat(1), count = only(lanes, weight[0]), before
    cdef Later later = Later(count, only(~zero_lanes(count), one), one, decay[0], fade[0],
                             only(~whole_lanes(count), count), splat(0))
    if d.across:
        lanes = pool_counts(record, &later, one, one, &before, lanes, d.forgets, True)
    else:
        lanes = pool_counts(record, &later, one, one, &before, lanes, d.forgets, False)
    if lanes:
        d.kind.admit(d, stage, record, &later, &before, lanes)


cdef void flush(const Design* d, real* record, unsigned lanes) noexcept nogil:
    # Zeroes what is about to become subnormal, where it would be slow and stop fading. A variable counts as absent
    # well before this touches its digits.
    cdef real least = 2.0 ** -1000
    cdef Py_ssize_t i
    if d.across:
        for i in range(COUNT + 1, d.size):
            set_at(record, i, splat(0), lanes & lanes_below(magnitude(value_at(record, i, True)), splat(least)), True)
    elif lanes:
        for i in range(COUNT + 1, d.size):
            record[i] = 0 if fabs(record[i]) < least else record[i]


cdef inline unsigned flush_is_due(const Design* d, const real* record) noexcept nogil:
    return whole_lanes(field(d, record, STEPS) * splat(1.0 / FLUSH_STEPS)) if d.forgets else 0


cdef void merge_records(const Design* d, real* record, const real* other, unsigned lanes, Workspace* w) noexcept nogil:
    # The stage is empty before and after.
    cdef Later later = Later(field(d, other, COUNT), field(d, other, SAMPLES), field(d, other, ROUNDINGS),
                             field(d, other, DECAY), field(d, other, FADE), field(d, other, FRACTIONAL),
                             field(d, other, INHERITED))
    cdef const real* triangle = elements_from(other, d.triangle, d.across)
    cdef vec before, steps = field(d, other, STEPS)
    lanes = pool_counts(record, &later, steps, field(d, other, PENDING), &before, lanes & ~zero_lanes(steps), d.forgets,
                        d.across)
    if not lanes:
        return
    if d.forgets:
        scale_elements(elements_from(record, d.triangle, d.across), d.size - d.triangle, later.fade, lanes, d.across)
    d.kind.merge(d, &w.stage, record, other, &later, &before, lanes)
    fold_triangle(&w.stage, elements_from(record, d.triangle, d.across), triangle, w.spare_triangle, lanes)
    if d.ridged:  # the other's own ridge is left out, so that it counts once
        fold_triangle(&w.stage, elements_from(record, d.ridged, d.across), triangle, w.spare_triangle, lanes)
    if d.forgets:
        flush(d, record, lanes)
