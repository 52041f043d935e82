# A regression's own part: its rows, and its readings. G = Xᴴ X, so its vectors are the rows' conjugates.

cdef inline void note_presence(const Design* d, real* record, const num* x, const Later* later, unsigned lanes,
                               bint across) noexcept nogil:
    cdef vec decay = later.decay, weight = later.count
    cdef Py_ssize_t j
    for j in range(d.dim):
        fade_and_add(record, PRESENCE + j, decay, only(~zero_nums(x[j]), weight), lanes, across)


cdef void admit_to_regression(const Design* d, Stage* stage, real* record, const Later* later, const vec* _before,
                              unsigned lanes) noexcept nogil:
    cdef num* x = next_row(stage)
    cdef Py_ssize_t j, width = d.width
    cdef vec amplitude
    if d.across:
        note_presence(d, record, x, later, lanes, True)
    else:
        note_presence(d, record, x, later, lanes, False)
    if bits_of(equal(later.count, splat(1))) != ALL_LANES:
        amplitude = root(later.count)
        for j in range(width):
            x[j] = only_num(lanes, scaled(x[j], amplitude))
    for j in range(width if d.ridged else 0):
        x[width + j] = x[j]
    stage_row(stage, elements_from(record, d.triangle, d.across), later.fade, lanes)
    if d.ridged:
        stage_row(stage, elements_from(record, d.ridged, d.across), later.fade, lanes)


cdef void merge_regressions(const Design* d, Stage* _stage, real* record, const real* other, const Later* later,
                            const vec* _before, unsigned lanes) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(PRESENCE, PRESENCE + d.dim):
        fade_and_add(record, j, later.decay, field(d, other, j), lanes, d.across)


cdef unsigned outside_lanes(const Design* d, const Workspace* w, const num* x, const num* z, Py_ssize_t first,
                            vec length) noexcept nogil:
    # Those in which x lies outside the data's row space, given z = L⁻¹ x and its length. Both are zero before `first`.
    # If x = Xᴴ u, then |u| is that length, so a null vector with |X v| = σ has |vᴴ x| ≤ σ·length.
    cdef vec squares = splat(0), whole = splat(0), inverse = splat(1) / larger(length, splat(DBL_MIN))
    cdef num* unit = next_row(&w.stage)
    cdef unsigned outside = 0
    cdef Py_ssize_t j, n
    cdef num along
    for j in range(first, d.dim):
        outside |= lanes_below(slacks_of(d, w)[j] * length, rough_size(z[j]))
    if not w.null_count:
        return outside
    for j in range(first, d.dim):
        unit[j] = scaled(divided(x[j], w.body[SIZES_AT + j]), inverse)
        whole = add_square(unit[j], whole)
    for n in range(w.null_count):
        along = zeros()
        for j in range(first, d.dim):
            along = add_product(conjugate(number_at(w.nulls, n * d.dim + j, d.across)), unit[j], along)
        squares = add_square(along, squares)
    return outside | lanes_below(smaller(w.body[LEEWAY_AT] * w.body[LEEWAY_AT], whole * splat(1e-4)), squares)


cdef inline vec spread_of(const Design* d, const Workspace* w, const num* x, const num* z, Py_ssize_t first,
                          vec length) noexcept nogil:
    # sqrt(xᴴ G⁻¹ x), with the pseudo-inverse if x lies in G's row space, and NaN if it does not.
    cdef unsigned lanes = deficient_lanes(d, w)
    if rarely(lanes):
        length = choose(mask_of(lanes & outside_lanes(d, w, x, z, first, length)), splat(NAN), length)
    return length / root(w.head[PENDING_AT]) if d.forgets else length


cdef void report_on_row(const ModelJob* job, Cohort* c, Workspace* w, unsigned hidden) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef Matrix f = leading_block(w.factor, d.dim)
    cdef Py_ssize_t j, m
    cdef num* x
    if wants(job, READ_FORECAST):
        for m in range(d.targets):
            w.vector[m] = dot_of(w.sample, coef_of(d, w, m), d.dim)
        emit_numbers(job, c, READ_FORECAST, 0, w.vector, d.targets, hidden)
    if wants(job, READ_FORECAST_STD):
        memcpy(w.vector, w.sample, d.dim * NUM_BYTES)
        apply_factor(w, &f, w.vector, True, False)
        emit_one(job, c, READ_FORECAST_STD, spread_of(d, w, w.sample, w.vector, 0, length_of(w.vector, d.dim)), hidden)
    for m in range(d.targets if wants(job, READ_DRAW) else 0):  # the vector is white noise for each target
        x = <num*> memcpy(w.vector, w.sample + m * d.dim, d.dim * NUM_BYTES)
        apply_factor(w, &f, x, True, True)
        for j in range(d.dim):
            x[j] = add_scaled(splat(1) / root(w.head[PENDING_AT]), x[j], coef_of(d, w, m)[j])
        emit_numbers(job, c, READ_DRAW, m * d.dim, x, d.dim, deficient_lanes(d, w))


cdef vec misfit_of(const Design* d, const real* record, Workspace* w, Py_ssize_t target) noexcept nogil:
    # |X β − y|, from the factor that has no ridge. With full rank and no ridge, its leading part would be the solve's
    # rounding alone.
    cdef Matrix whole = triangle_in(d, record, d.triangle), f = leading_block(whole, d.dim)
    cdef unsigned lanes = ALL_LANES if d.has_ridge else deficient_lanes(d, w)
    cdef Py_ssize_t k, first = 0 if lanes else d.dim, stop = d.dim + target + 1
    if lanes:
        multiply_by(&f, <num*> memcpy(w.vector, coef_of(d, w, target), d.dim * NUM_BYTES), True)
    for k in range(first, d.dim):
        w.vector[k] = only_num(lanes, minus(w.vector[k], conjugate(entry_at(&whole, d.dim + target, k))))
    read_row_of(w.vector + d.dim, &whole, d.dim + target, d.dim, stop)
    return length_of(w.vector + first, stop - first)


cdef void find_spreads(const Design* d, Workspace* w, vec* spreads) noexcept nogil:
    # The roots of the diagonal of G⁻¹, and NaN for a coefficient that the rows leave open.
    cdef Py_ssize_t j
    invert_pivots(d, w)
    memset(w.sample, 0, d.dim * NUM_BYTES)
    for j in range(d.dim):
        w.sample[j] = as_num(splat(1))
        spreads[j] = spread_of(d, w, w.sample, w.vector, j, whiten_axis(d, w, j, splat(1), w.vector))


cdef void report_errors(const ModelJob* job, Cohort* c, Workspace* w, unsigned hidden) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef const real* record = total_of(job, c, w)
    cdef vec* spreads = <vec*> w.other_vector
    cdef vec misfit, noise, freedom = field(d, record, SAMPLES if d.reliability else COUNT) - w.head[RANK_AT]
    cdef Py_ssize_t j, m
    freedom = root(unless_rounding(d, record, freedom, splat(0), splat(3)))
    if wants(job, READ_STDERR):
        find_spreads(d, w, spreads)
    for m in range(d.targets):
        misfit = misfit_of(d, record, w, m)
        noise, misfit = misfit / freedom, misfit * field(d, record, PENDING) * misfit
        if wants(job, READ_STDERR):
            for j in range(d.dim):
                (<vec*> w.vector)[j] = spreads[j] * noise
            emit(job, c, READ_STDERR, m * d.dim, <vec*> w.vector, d.dim, hidden)
        if wants(job, READ_RSS):
            emit(job, c, READ_RSS, m, &misfit, 1, hidden)
        if wants(job, READ_NOISE):
            emit(job, c, READ_NOISE, m, &noise, 1, hidden)


cdef void report_regression(const ModelJob* job, Cohort* c, Workspace* w, unsigned hidden) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef Py_ssize_t m
    if wants(job, READ_FACTOR):
        emit_triangle(job, c, w, READ_FACTOR, root(find_regression_factor(d, total_of(job, c, w), w)))
    if not job.wanted & FROM_SOLUTION:
        return
    find_solution(job, c, w, hidden)
    emit_one(job, c, READ_RANK, w.head[RANK_AT], 0)
    for m in range(d.targets if wants(job, READ_COEF) else 0):
        if hidden:
            memcpy(w.vector, coef_of(d, w, m), d.dim * NUM_BYTES)
        emit_numbers(job, c, READ_COEF, m * d.dim, w.vector if hidden else coef_of(d, w, m), d.dim, hidden)
    if job.wanted & (1 << READ_RSS | 1 << READ_NOISE | 1 << READ_STDERR):
        report_errors(job, c, w, hidden)


cdef Kind REGRESSION = Kind(True, admit_to_regression, merge_regressions, solve_regression, report_on_row,
                            report_regression)


cdef void describe_regression(Design* d) noexcept:
    d.kind, d.head_size = &REGRESSION, COEF_AT + PARTS * d.targets * d.dim
    d.body_fields, d.most_nulls, d.draw_length = SIZES_AT + 2 * d.dim, d.dim, d.targets * d.dim
