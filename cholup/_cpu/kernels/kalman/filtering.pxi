# Takes convoys forwards through the rows.

cdef void place_track(const KalmanJob* job, Track* track, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Places* at = &track.at
    cdef int r
    at.row, at.active, at.series, at.shifted = job.first, ALL_LANES, job.steps > 1 and not job.scores, False
    at.used = <int> min(stop - start, <Py_ssize_t> LANES)
    for r in range(LANES):
        at.positions[r] = start + min(r, at.used - 1)
        track.items[r] = at.positions[r] if job.items == NULL else job.items[at.positions[r]]
    track.follows = False


cdef void move_state(const Filter* f, Track* track, bint storing) noexcept nogil:
    cdef char* means[LANES]
    cdef char* factors[LANES]
    find_rows(means, f.job.mean.data, &f.job.mean.axes, track.items)
    find_rows(factors, f.job.factor.first.data, &f.job.factor.axes, track.items)
    if storing:
        scatter_vector(track.mean, means, f.n, first_lanes(track.at.used))
        scatter_triangle(factor_in(f, track), f.job.factor.first, factors, True, track.at.used)
    else:
        gather_vector(track.mean, means, f.n)
        gather_triangle(track.L, f.job.factor.first, factors, True, NULL, 0)


cdef void place_convoy(Filter* f, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Track* track
    cdef int g
    f.count = <int> min(ceil_div(stop - start, LANES), <Py_ssize_t> f.job.convoy)
    for g in range(f.count):
        track = f.tracks + g
        place_track(f.job, track, start + g * LANES, stop)
        move_state(f, track, False)
        track.follows = g and memcmp(track.L, f.tracks.L, triangular(f.n) * VECTOR_BYTES) == 0


cdef inline void begin_row(const Filter* f, Track* track, Py_ssize_t row) noexcept nogil:
    track.at.row = row
    track.live = track.unmarked = lanes_used(&f.job.mask, &track.at)


cdef inline unsigned advance_mean(Filter* f, Track* track, bint corrects) noexcept nogil:
    cdef unsigned lanes = correct_mean(f, track, False) if corrects else predict_mean(f, track)
    blend_vecs(track.mean, f.moved, f.n, lanes)
    return lanes


cdef void take_half_step(Filter* f, bint corrects) noexcept nogil:
    # The first track goes last, so that a follower that drops out finds the old factor there and is not met again.
    cdef Track* track
    cdef unsigned lanes, own
    cdef int g, h
    for g in range(f.count - 1, -1, -1):
        track = f.tracks + g
        if track.follows:
            continue
        if corrects:
            correct_factor(f, track, False)
        else:
            predict_factor(f, track, False)
        lanes = advance_mean(f, track, corrects)
        for h in range(1, 0 if g else f.count):
            own = advance_mean(f, f.tracks + h, corrects) if f.tracks[h].follows else lanes
            if rarely(own != lanes):
                stop_following(f, f.tracks + h)
                blend_vecs(f.tracks[h].L, f.L, triangular(f.n), own)
        keep_factor(f, track, lanes)


cdef void record_state(const Filter* f, const Track* track, const vec* mean, const vec* L) noexcept nogil:
    cdef Py_ssize_t i, k, n = f.n
    record_output(f, track, OUT_MEAN, mean, n)
    if is_recorded(f.job, OUT_VARIANCE):
        clear_vecs(f.spare, n)
        for k in range(n):
            for i in range(k, n):
                f.spare[i] = add_square(lower_column(L, n, k)[i], f.spare[i])
        record_output(f, track, OUT_VARIANCE, f.spare, n)
    if is_recorded(f.job, OUT_COVARIANCE):
        clear_vecs(f.spare, n * n)
        add_outer_products(f.spare, L, n, n, True)
        record_output(f, track, OUT_COVARIANCE, f.spare, n * n)


cdef void filter_row(Filter* f, Py_ssize_t row) noexcept nogil:
    cdef const KalmanJob* job = f.job
    cdef Track* track
    cdef int g
    for g in range(f.count):
        track = f.tracks + g
        begin_row(f, track, row)
        if job.corrects:
            read_observation(f, track)
            if track.follows and not has_gaps_of(track.seen, f.tracks.seen, f.m):
                stop_following(f, track)
    if job.corrects:
        refresh_pair(f, &f.H, &job.H, &f.R, &job.R)
        take_half_step(f, True)
    for g in range(0 if job.smooths else f.count):
        record_state(f, f.tracks + g, f.tracks[g].mean, factor_in(f, f.tracks + g))
    if job.predicts:
        refresh_pair(f, &f.F, &job.F, &f.Q, &job.Q)
        take_half_step(f, False)


cdef void filter_series(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const KalmanJob* job = <KalmanJob*> context
    cdef Filter f
    cdef Py_ssize_t row
    cdef int g
    carve_filter(job, &f, scratch)
    while start < stop:
        place_convoy(&f, start, stop)
        start += f.count * LANES
        for row in range(job.first, job.stop):
            filter_row(&f, row)
        for g in range(f.count):
            move_state(&f, f.tracks + g, True)


cdef void score_candidates(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    # Every row meets the same state, so S holds for as long as the matrices and the gaps do.
    cdef const KalmanJob* job = <KalmanJob*> context
    cdef Filter f
    cdef Py_ssize_t row
    carve_filter(job, &f, scratch)
    while start < stop:
        place_track(job, f.tracks, start, stop)
        move_state(&f, f.tracks, False)
        for row in range(job.first, job.stop):
            begin_row(&f, f.tracks, row)
            read_observation(&f, f.tracks)
            if (refresh_pair(&f, &f.H, &job.H, &f.R, &job.R) or row == job.first
                    or not has_gaps_of(f.tracks.seen, f.seen, f.m)):
                correct_factor(&f, f.tracks, False)
                rows_times_vector(f.forecast, f.H.values, f.m, f.tracks.mean, f.n)
                memcpy(f.seen, f.tracks.seen, f.m * sizeof(unsigned))
            correct_mean(&f, f.tracks, False)
        start += LANES
