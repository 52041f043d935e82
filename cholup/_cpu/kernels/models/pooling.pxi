# Adds later data to a record: one sample, or all that another record has seen. The same formulas serve both.

cdef enum:
    FLUSH_STEPS = 32


cdef struct Later:
    # The counts of the later data, as in a record.
    vec count, samples, steps, roundings, fade, fractional, inherited, freedom
    vec forgetting  # fade², which has half the range


cdef inline unsigned whole_lanes(vec value) noexcept nogil:
    # For values that are not negative. Adding 2⁵² rounds a fraction away.
    cdef vec shift = splat(2.0 ** 52)
    return bits_of(equal((value + shift) - shift, value)) | bits_of(less(shift, value))


cdef inline void move_mean(const Design* d, real* record, vec* x, const vec* x_low, vec before, vec count,
                           vec freedom, vec forgetting, unsigned lanes, bint across) noexcept nogil:
    # Chan's formula: the scatter gains the gap between the means, which replaces x, weighted by before·share.
    # The mean is two numbers, since a single one stops short of a steady input, and the gap would pass for variance.
    cdef vec total = before + count
    cdef lanemask empty = equal(total, splat(0))
    total = choose(empty, splat(1), total)
    cdef vec share = count / total, rest = choose(empty, splat(1), before / total)
    # Starting from the heavier side keeps the rounding of a large value out, if that has little weight.
    cdef lanemask heavier = less(rest, share)
    cdef vec pull = choose(heavier, -rest, share), amplitude = root(choose(heavier, before * share, count * rest))
    cdef vec high, low, later_low, gap, base, change
    cdef real* mean = record + d.vectors * (LANES if across else 1)
    cdef Py_ssize_t j, dim = PARTS * d.dim  # the parts move alike
    # The divisor for ddof=1, in a form that does not cancel unless weights are fractions.
    set_at(record, FREEDOM, multiply_add(rest, value_at(record, FREEDOM, across) * forgetting,
                                         share * (freedom + before + before)), lanes, across)
    for j in range(dim):
        high, low = value_at(mean, j, across), value_at(mean, dim + j, across)
        later_low = splat(0) if x_low == NULL else x_low[j]
        gap = only(lanes, (x[j] - high) + (later_low - low))
        base, change = choose(heavier, x[j], high), multiply_add(pull, gap, choose(heavier, later_low, low))
        high = base + change
        set_at(mean, j, high, lanes, across)
        set_at(mean, dim + j, change - (high - base), lanes, across)
        x[j] = gap * amplitude


cdef inline void fade_and_add(real* record, Py_ssize_t i, vec fade, vec later, unsigned lanes,
                              bint across) noexcept nogil:
    set_at(record, i, multiply_add(value_at(record, i, across), fade, later), lanes, across)


cdef inline vec pool_counts(real* record, const Later* later, unsigned lanes, bint across) noexcept nogil:
    # Returns the earlier count, faded.
    cdef vec before = value_at(record, COUNT, across) * later.forgetting
    # A subnormal count would stop fading, while the triangle goes on.
    before = choose(less(before, splat(DBL_MIN)) & less(later.fade, splat(1)), splat(0), before)
    set_at(record, COUNT, before + later.count, lanes, across)
    fade_and_add(record, SAMPLES, splat(1), later.samples, lanes, across)
    fade_and_add(record, STEPS, splat(1), later.steps, lanes, across)
    fade_and_add(record, ROUNDINGS, later.forgetting, later.roundings, lanes, across)
    fade_and_add(record, DECAY, later.forgetting, splat(0), lanes, across)
    fade_and_add(record, FADE, later.fade, splat(0), lanes, across)
    fade_and_add(record, FRACTIONAL, later.forgetting, later.fractional, lanes, across)
    set_at(record, INHERITED, larger(value_at(record, INHERITED, across) * later.fade, later.inherited), lanes, across)
    return before


cdef inline void pool_sample(const Design* d, Stage* stage, real* record, vec weight, vec forgetting, vec fade,
                             unsigned lanes, bint across) noexcept nogil:
    cdef num* x = next_row(d, stage)
    cdef vec one = splat(1), amplitude
    cdef Py_ssize_t j, width = d.width, heard = d.vectors
    weight = only(lanes, weight)
    cdef Later later = Later(weight, only(~zero_lanes(weight), one), one, one, fade, only(~whole_lanes(weight), weight),
                             splat(0), splat(0) if d.reliability else weight - one, forgetting)
    cdef vec before = pool_counts(record, &later, lanes, across)
    if d.regression:
        for j in range(d.dim):
            fade_and_add(record, heard + j, forgetting, only(~zero_nums(x[j]), weight), lanes, across)
        if bits_of(equal(weight, one)) != ALL_LANES:
            amplitude = root(weight)
            for j in range(width):
                x[j] = only_num(lanes, scaled(x[j], amplitude))
    else:
        move_mean(d, record, <vec*> x, NULL, before, weight, later.freedom, forgetting, lanes, across)
    if d.ridged:
        for j in range(width):
            x[width + j] = x[j]
    stage_row(d, stage, part(d, record, d.triangle), fade, lanes)
    if d.ridged:
        stage_row(d, stage, part(d, record, d.ridged), fade, lanes)


cdef void admit(const Design* d, Stage* stage, real* record, const vec* weight, const vec* forgetting, const vec* fade,
                unsigned lanes) noexcept nogil:
    # Takes the sample in `next_row` into the counts, and stages it for the triangles.
    if d.across:
        pool_sample(d, stage, record, weight[0], forgetting[0], fade[0], lanes, True)
    elif lanes:
        pool_sample(d, stage, record, weight[0], forgetting[0], fade[0], lanes, False)


cdef inline unsigned faint_lanes(const Design* d, const real* record, Py_ssize_t j) noexcept nogil:
    cdef vec weight = value_at(record, d.vectors + j, d.across)
    return bits_of(less(splat(0), weight) & less(weight, value_at(record, COUNT, d.across) * splat(1e-18)))


cdef inline unsigned flush_is_due(const Design* d, const real* record) noexcept nogil:
    # Now and then; but a faint variable can drown in a single step.
    cdef Py_ssize_t j
    if not d.forgets:
        return 0
    cdef unsigned lanes = whole_lanes(value_at(record, STEPS, d.across) * splat(1.0 / FLUSH_STEPS))
    for j in range(2, d.dim if d.regression else 0):
        lanes |= faint_lanes(d, record, j)
    return lanes


cdef inline vec row_size(const Design* d, const real* triangle, Py_ssize_t j) noexcept nogil:
    cdef vec size = splat(0)
    cdef Py_ssize_t k
    for k in range(j + 1):
        size = size + rough_size(entry_at(d, triangle, j, k))
    return size


cdef void give_up_drowned(const Design* d, real* record, unsigned lanes) noexcept nogil:
    # While earlier variables are collinear, a silent one's products with the rest are differences of far larger terms,
    # and lose their digits for good. Its weight turns negative, so it is missing until new data outweigh the damage.
    cdef const real* triangle = part(d, record, d.triangle)
    cdef real* weights = part(d, record, d.vectors)
    cdef vec weight, bound, other
    cdef unsigned faint, tied
    cdef Py_ssize_t j, k
    for j in range(2, d.dim):
        weight, faint = value_at(weights, j, d.across), lanes & faint_lanes(d, record, j)
        if not faint:
            continue
        bound = row_size(d, triangle, j) * splat(1e9)
        for k in range(1, j):
            other = root(magnitude(value_at(weights, k, d.across))) / root(choose(mask_of(faint), weight, splat(1)))
            tied = faint & bits_of(less(bound, rough_size(entry_at(d, triangle, j, k)) * other))
            if tied:
                tied &= bits_of(less(real_part(entry_at(d, triangle, k, k)), row_size(d, triangle, k) * splat(1e-7)))
                set_at(weights, j, weight * splat(-1e6), tied, d.across)


cdef void flush(const Design* d, real* record, unsigned lanes) noexcept nogil:
    # Zeroes what is about to become subnormal, where it would be slow and stop fading. Queries give a variable up
    # well before this touches its digits.
    cdef real least = 2.0 ** -1000
    cdef vec value
    cdef Py_ssize_t i
    if d.regression and d.rcond < 0:
        give_up_drowned(d, record, lanes)
    if d.across:
        for i in range(COUNT + 1, d.size):
            value = value_at(record, i, True)
            set_at(record, i, splat(0), lanes & bits_of(less(magnitude(value), splat(least))), True)
    elif lanes:
        for i in range(COUNT + 1, d.size):
            record[i] = 0 if fabs(record[i]) < least else record[i]


cdef void merge_records(const Design* d, real* record, const real* other, unsigned lanes, Room* room) noexcept nogil:
    # The stage is empty before and after.
    cdef bint across = d.across
    cdef vec fade = value_at(other, FADE, across), before
    cdef Later later = Later(value_at(other, COUNT, across), value_at(other, SAMPLES, across),
                             value_at(other, STEPS, across), value_at(other, ROUNDINGS, across), fade,
                             value_at(other, FRACTIONAL, across), value_at(other, INHERITED, across), splat(0),
                             value_at(other, DECAY, across))
    cdef vec* x = <vec*> next_row(d, &room.stage)
    cdef Py_ssize_t j
    lanes &= ~zero_lanes(later.steps)
    if not lanes:
        return
    before = pool_counts(record, &later, lanes, across)
    for j in range(d.triangle, d.size if d.forgets else 0):
        fade_and_add(record, j, fade, splat(0), lanes, across)
    if d.regression:
        for j in range(d.vectors, d.vectors + d.dim):
            fade_and_add(record, j, later.forgetting, value_at(other, j, across), lanes, across)
    else:
        for j in range(2 * PARTS * d.dim):
            x[j] = value_at(other, d.vectors + j, across)
        move_mean(d, record, x, x + PARTS * d.dim, before, later.count, value_at(other, FREEDOM, across),
                  later.forgetting, lanes, across)
        stage_row(d, &room.stage, part(d, record, d.triangle), splat(1), lanes)
        drain(d, &room.stage)
    fold_triangle(d, part(d, record, d.triangle), part(d, other, d.triangle), lanes, room)
    if d.ridged:  # the other's own ridge is left out, so that it counts once
        fold_triangle(d, part(d, record, d.ridged), part(d, other, d.triangle), lanes, room)
    if d.forgets:
        flush(d, record, lanes)
