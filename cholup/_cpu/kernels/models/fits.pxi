# The statistics of a rolling regression, from the record of a moment's window. One that is undefined is NaN.

cdef struct MomentFit:
    unsigned lanes  # that are at a moment's last row
    unsigned hidden  # that have too few samples
    bint shared  # some moment has more rows than one


cdef inline vec nan_in(unsigned lanes, vec value) noexcept nogil:
    return choose(mask_of(lanes & ALL_LANES), splat(NAN), value)


cdef void give_to_moment(const RollJob* job, const RollLanes* c, const MomentFit* fit, int output, Py_ssize_t j,
                         vec value) noexcept nogil:
    cdef cnp.int64_t* column = <cnp.int64_t*> job.outputs[output] + j * job.rows
    cdef Py_ssize_t row
    cdef int r
    if output != FIT_N_SAMPLES:
        value = nan_in(fit.hidden, value)
    scatter_to_table(job, output, j, c.row, &value, fit.lanes)
    for r in range(LANES if fit.shared else 0):
        for row in range(c.moment[r], c.row[r] if fit.lanes >> r & 1 else 0):
            column[job.order[row]] = column[job.order[c.row[r]]]


cdef void report_predictions(const RollJob* job, const RollLanes* c, const MomentFit* fit, int output,
                             Workspace* w) noexcept nogil:
    # The residuals of this moment's rows, or the forecasts for the next one's.
    cdef const Design* d = job.design
    cdef Matrix f = leading_block(w.factor, d.dim)
    cdef Py_ssize_t rows[LANES]
    cdef unsigned unsure, lanes = fit.lanes
    cdef vec value, weight
    cdef int r
    for r in range(LANES):
        if output == FIT_FORECAST and c.row[r] + 1 == c.pieces[r].group_stop:
            lanes &= ~(1 << r)
        rows[r] = c.row[r] if not lanes >> r & 1 else c.row[r] + 1 if output == FIT_FORECAST else c.moment[r]
    while lanes:
        weight = gather_table_rows(job, rows, w.sample)
        value, unsure = real_part(dot_of(w.sample, coef_of(d, w, 0), d.dim)), lanes & deficient_lanes(d, w)
        if output == FIT_RESIDUAL:  # a row that was learned lies in the row space
            value, unsure = real_part(w.sample[d.dim]) - value, unsure & ~lanes_below(splat(0), weight)
        if rarely(unsure & ~fit.hidden):
            substitute(&f, <num*> memcpy(w.vector, w.sample, d.dim * NUM_BYTES), False)
            value = nan_in(unsure & outside_lanes(d, w, w.sample, w.vector, 0, length_of(w.vector, d.dim)), value)
        value = nan_in(fit.hidden, value)
        scatter_to_table(job, output, 0, rows, &value, lanes)
        for r in range(LANES):
            lanes &= ~(<unsigned> (job.window_starts[rows[r]] >= 0) << r)
            rows[r] += lanes >> r & 1


cdef vec variation_of(const RollJob* job, const real* record, Workspace* w) noexcept nogil:
    # The root of y's sum of squares, or NaN if y does not vary. The intercept comes first, so its column is the mean's.
    cdef const Design* d = job.design
    cdef const vec* tallies = tallies_of(d, record)
    cdef Matrix whole = triangle_in(d, record, d.triangle)
    read_row_of(w.vector, &whole, d.dim, 0, d.width)
    cdef vec length = length_of(w.vector + job.intercept, d.width - job.intercept)
    return nan_in(~(lanes_below(tallies[TALLY_LOWEST], tallies[TALLY_HIGHEST])
                    & lanes_below(precision_of(d, record).cutoff * rough_size(w.vector[0]), length)), length)


cdef void report_moment(const RollJob* job, const RollLanes* c, const real* record, unsigned lanes,
                        Workspace* w) noexcept nogil:
    cdef const Design* d = job.design
    cdef const vec* tallies = tallies_of(d, record)
    cdef vec count = tallies[TALLY_ROWS], one = splat(1), pending = field(d, record, PENDING)
    cdef vec noise = one, variation = one, misfit, share, coef, error
    cdef vec* spreads = <vec*> w.other_vector
    cdef MomentFit fit = MomentFit(lanes, lanes_below(count, splat(job.min_samples)), False)
    cdef bint errors = job.outputs[FIT_STDERR] != NULL or job.outputs[FIT_T] != NULL
    cdef Py_ssize_t j
    cdef int r
    for r in range(LANES):
        fit.shared |= lanes >> r & (c.moment[r] < c.row[r])
    if job.outputs[FIT_N_SAMPLES] != NULL:
        give_to_moment(job, c, &fit, FIT_N_SAMPLES, 0, count)
    w.null_count = 0
    solve_regression(d, record, 1, lanes & ~fit.hidden, w)
    w.head[PENDING_AT] = one  # a fading that G and the residuals share changes no error
    if job.outputs[FIT_T] != NULL or job.outputs[FIT_R2] != NULL:
        variation = variation_of(job, record, w)
    if errors or job.outputs[FIT_R2] != NULL or job.outputs[FIT_SIGMA] != NULL:
        misfit = misfit_of(d, record, w, 0)
        if job.outputs[FIT_R2] != NULL:
            share = misfit / variation
            give_to_moment(job, c, &fit, FIT_R2, 0, one - share * share)
        if d.forgets:
            count = one / tallies[TALLY_CONCENTRATION]
        share = count - w.head[RANK_AT]
        noise = misfit / root(nan_in(~lanes_below(count * splat(d.tolerances.walk) * count, share)
                                     & lanes_below(share, splat(0.5)), share))
        if job.outputs[FIT_SIGMA] != NULL and d.forgets:
            share = nan_in(lanes_below(tallies[TALLY_FADING], splat(d.tolerances.least_size)), tallies[TALLY_FADING])
            give_to_moment(job, c, &fit, FIT_SIGMA, 0, noise * root(pending / share * count))
        elif job.outputs[FIT_SIGMA] != NULL:
            give_to_moment(job, c, &fit, FIT_SIGMA, 0, noise)
        if d.forgets and d.has_ridge:  # which does not fade, so its factor holds all the fading
            noise = noise * root(pending)
    cdef bint has_spreads = errors or deficient_lanes(d, w)
    if has_spreads:
        find_spreads(d, w, spreads)
    for j in range(d.dim):
        coef = real_part(coef_of(d, w, 0)[j])
        if job.outputs[FIT_COEF] != NULL:
            give_to_moment(job, c, &fit, FIT_COEF, j,
                           nan_in(alarmed(spreads[j]) & deficient_lanes(d, w), coef) if has_spreads else coef)
        if errors:
            error = spreads[j] * noise
            if job.outputs[FIT_STDERR] != NULL:
                give_to_moment(job, c, &fit, FIT_STDERR, j, error)
            if job.outputs[FIT_T] != NULL:
                give_to_moment(job, c, &fit, FIT_T, j, nan_in(alarmed(variation), coef / error))
    for r in range(FIT_RESIDUAL, FIT_FORECAST + 1):
        if job.outputs[r] != NULL:
            report_predictions(job, c, &fit, r, w)
