# A Gaussian's own part: its mean and divisor, whether it has a density, and its readings.

cdef enum:
    # In a record. The mean is two vectors, since one alone stops short of a steady input, and the gap would pass for
    # variance.
    FREEDOM = OWN
    MEAN = OWN + 1
    # In a solution's head.
    FLAW_AT = 0
    DIVISOR_AT = 1
    MEAN_AT = 2

# The values of cholup._core.summaries.Flaw.
cdef enum:
    TOO_FEW = 1
    FLAT = 2
    BROKEN = 3


cdef inline void move_mean(const Design* d, real* record, vec* x, const vec* x_low, vec freedom, const Later* later,
                           vec before, unsigned lanes, bint across) noexcept nogil:
    # Chan's formula: the scatter gains the gap between the means, which replaces x, weighted by before·share.
    cdef vec count = later.count, total = before + count
    cdef lanemask empty = equal(total, splat(0))
    total = choose(empty, splat(1), total)
    cdef vec share = count / total, rest = choose(empty, splat(1), before / total)
    # Starting from the heavier side keeps the rounding of a large value out, if that has little weight.
    cdef lanemask heavier = less(rest, share)
    cdef vec pull = choose(heavier, -rest, share), amplitude = root(choose(heavier, before * share, count * rest))
    cdef vec high, low, later_low, gap, base, change
    cdef real* mean = elements_from(record, MEAN, across)
    cdef Py_ssize_t j, dim = PARTS * d.dim  # the parts move alike
    # The divisor for ddof=1, in a form that does not cancel unless weights are fractions.
    set_at(record, FREEDOM, multiply_add(rest, value_at(record, FREEDOM, across) * later.decay,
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


cdef void admit_to_gaussian(const Design* d, Stage* stage, real* record, const Later* later, const vec* before,
                            unsigned lanes) noexcept nogil:
    cdef vec freedom = splat(0) if d.reliability else later.count - splat(1)
    if d.across:
        move_mean(d, record, <vec*> next_row(stage), NULL, freedom, later, before[0], lanes, True)
    else:
        move_mean(d, record, <vec*> next_row(stage), NULL, freedom, later, before[0], lanes, False)
    stage_row(stage, elements_from(record, d.triangle, d.across), later.fade, lanes)


cdef void merge_gaussians(const Design* d, Stage* stage, real* record, const real* other, const Later* later,
                          const vec* before, unsigned lanes) noexcept nogil:
    cdef vec* x = <vec*> next_row(stage)
    cdef Py_ssize_t j
    for j in range(2 * PARTS * d.dim):
        x[j] = field(d, other, MEAN + j)
    move_mean(d, record, x, x + PARTS * d.dim, field(d, other, FREEDOM), later, before[0], lanes, d.across)
    rotate_in(stage, elements_from(record, d.triangle, d.across), lanes)


cdef vec divisor_of(const Design* d, const real* record, double ddof) noexcept nogil:
    cdef vec count = field(d, record, COUNT), first = field(d, record, FREEDOM) * splat(ddof)
    cdef vec second = count * splat(1 - ddof)
    cdef vec divisor = unless_rounding(d, record, first + second,
                                       precision_of(d, record).own * (magnitude(first) + magnitude(second)),
                                       splat(1) + splat(2 * fabs(ddof)) / larger(count, splat(1)))
    return choose(less(splat(0), count), divisor, splat(NAN))


cdef inline void find_gaussian_factor(const Design* d, const real* record, vec divisor, Workspace* w) noexcept nogil:
    # Of the covariance, times its divisor.
    w.factor = triangle_in(d, record, d.triangle)
    if d.has_ridge:
        add_ridge(d, w, root(only(~alarmed(divisor), divisor)))


cdef void solve_gaussian(const Design* d, const real* record, double ddof, unsigned lanes, Workspace* w) noexcept nogil:
    cdef Precision p = precision_of(d, record)
    cdef vec divisor = divisor_of(d, record, ddof)
    cdef vec cutoff = multiply_add(p.own, splat(d.tolerances.gaussian_margin), p.cutoff), rounded
    cdef unsigned too_few = alarmed(divisor), flat = 0, broken
    # The samples were rounded to their own size, which centring takes out of the factor.
    cdef vec offset_scale = root(field(d, record, COUNT)) * splat(2 * DBL_EPSILON * (not d.has_ridge))
    cdef vec inverse_cutoff = splat(1) / cutoff
    cdef num* mean = <num*> (w.head + MEAN_AT)
    cdef vec* sizes = <vec*> w.rank_scratch
    cdef Py_ssize_t j
    for j in range(2 * d.dim):
        mean[j] = number_at(elements_from(record, MEAN, d.across), j, d.across)
    find_gaussian_factor(d, record, divisor, w)
    broken = measure_factor(d, w, sizes) | nonfinite_lanes(mean, d.dim)
    for j in range(d.dim):  # no pivot is smaller than the smallest singular value
        rounded = rough_size(mean[j]) * offset_scale
        flat |= ~lanes_below(larger(multiply_add(sizes[j], cutoff, rounded), splat(d.tolerances.least_size)),
                             pivot_of(&w.factor, j))
        sizes[j] = multiply_add(rounded, inverse_cutoff, sizes[j])
    lanes = doubtful_lanes(d, &w.factor, sizes, root(divisor), cutoff, lanes & ~(too_few | flat | broken))
    if lanes:
        flat |= lanes & ~lanes_below(cutoff, weakest_direction(&w.factor, sizes, d.probe, cutoff, cutoff, lanes,
                                                               w.other_vector, w.vector))
    w.head[DIVISOR_AT] = divisor
    w.head[FLAW_AT] = choose(mask_of(too_few), splat(TOO_FEW),
                             choose(mask_of(broken), splat(BROKEN), only(flat, splat(FLAT))))


cdef void report_on_point(const ModelJob* job, Cohort* c, Workspace* w, unsigned hidden) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef const num* mean = <num*> (w.head + MEAN_AT)
    cdef vec scale = root(w.head[DIVISOR_AT]), flaw = w.head[FLAW_AT], squares = splat(0), status
    cdef Py_ssize_t j
    if wants(job, READ_DRAW):  # the vector is white noise
        apply_factor(w, &w.factor, w.sample, False, False)
        for j in range(d.dim):
            w.sample[j] = plus(mean[j], divided(w.sample[j], scale))
        emit_numbers(job, c, READ_DRAW, 0, w.sample, d.dim, 0)
        return
    for j in range(d.dim):
        w.vector[j] = minus(minus(w.sample[j], mean[j]), mean[d.dim + j])
    apply_factor(w, &w.factor, w.vector, True, False)
    for j in range(d.dim):
        squares = add_square(scaled(w.vector[j], scale), squares)
    status = only(~lanes_below(squares, splat(FLT_MAX if d.single else DBL_MAX)), splat(BAD_FACTOR))
    status = choose(mask_of(zero_lanes(flaw)), status,
                    choose(equal(flaw, splat(BROKEN)), splat(BAD_FACTOR), splat(SINGULAR)))
    status = choose(mask_of(nonfinite_lanes(w.sample, d.dim)), splat(NOT_FINITE), status)
    hidden = (hidden | ~zero_lanes(status)) & ALL_LANES
    emit_one(job, c, READ_STATUS, status, 0)
    emit_one(job, c, READ_MAHALANOBIS, squares, hidden)
    if wants(job, READ_LOGPDF):
        if not w.has & LOG_DETERMINANT:
            w.has |= LOG_DETERMINANT
            w.log_determinant = log_pivots(&w.factor, splat(1) / scale, zero_lanes(flaw))
        # A circular Gaussian is a real one in both parts, with half the variance in each.
        emit_one(job, c, READ_LOGPDF, splat(-0.5 * PARTS) * (squares + splat(d.dim * log(2 * M_PI / PARTS)))
                 - splat(PARTS) * w.log_determinant, hidden)


cdef void report_covariance(const ModelJob* job, Cohort* c, Workspace* w, const real* record, vec scale,
                            unsigned hidden) noexcept nogil:
    # Row i is the conjugate of L times the conjugate of L's row i.
    cdef const Design* d = &job.store.design
    cdef Matrix f = packed_triangle(w.spare_triangle, d.dim, d.across)
    cdef Py_ssize_t i, j
    copy_elements(w.spare_triangle, elements_from(record, d.triangle, d.across), d.triangle_size, ALL_LANES, d.across)
    scale_elements(w.spare_triangle, d.triangle_size, scale, ALL_LANES, d.across)
    for i in range(d.dim):
        for j in range(d.dim):
            w.vector[j] = conjugate(entry_at(&f, i, j)) if j <= i else zeros()
        multiply_by(&f, w.vector, False)
        for j in range(d.dim if IS_COMPLEX else 0):
            w.vector[j] = conjugate(w.vector[j])
        w.vector[i] = as_num(real_part(w.vector[i]) + splat(d.ridge[i]))
        emit_numbers(job, c, READ_COVARIANCE, i * d.dim, w.vector, d.dim, hidden | alarmed(scale))


cdef void report_gaussian(const ModelJob* job, Cohort* c, Workspace* w, unsigned hidden) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef const real* record = total_of(job, c, w)
    cdef vec divisor, scale
    cdef Py_ssize_t j
    if wants(job, READ_MEAN):
        for j in range(d.dim):
            w.vector[j] = number_at(elements_from(record, MEAN, d.across), j, d.across)
        emit_numbers(job, c, READ_MEAN, 0, w.vector, d.dim, hidden | zero_lanes(field(d, record, COUNT)))
    if job.wanted & (1 << READ_COVARIANCE | 1 << READ_SCATTER | 1 << READ_FACTOR):
        divisor = divisor_of(d, record, job.store.ddof)
        scale = splat(1) / root(divisor)
        if wants(job, READ_COVARIANCE):
            report_covariance(job, c, w, record, scale, hidden)
        if wants(job, READ_SCATTER):
            w.factor = triangle_in(d, record, d.triangle)
            emit_triangle(job, c, w, READ_SCATTER, scale)
        if wants(job, READ_FACTOR):
            find_gaussian_factor(d, record, divisor, w)
            emit_triangle(job, c, w, READ_FACTOR, scale)
    if wants(job, READ_FLAW):
        find_solution(job, c, w, 0)
        emit_one(job, c, READ_FLAW, w.head[FLAW_AT], 0)


cdef Kind GAUSSIAN = Kind(False, admit_to_gaussian, merge_gaussians, solve_gaussian, report_on_point, report_gaussian)


cdef void describe_gaussian(Design* d) noexcept:
    d.kind, d.head_size, d.body_fields, d.most_nulls = &GAUSSIAN, MEAN_AT + 2 * PARTS * d.dim, 0, 0
    d.draw_length = d.dim
