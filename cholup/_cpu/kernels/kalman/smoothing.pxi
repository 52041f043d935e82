# A smoother that inverts nothing. The state is m + L u with u white, and the filter's orthogonal maps tie each u to the
# next: u = Θ₂₁ e + Θ₂₂ u⁺ across a correction, and u⁺ = Φ₁₁ u′ + Φ₁₂ v across a prediction, where no later row says
# anything of v. So u ~ N(a, B Bᵀ) given all rows can be carried back from N(0, I) at the end. The way forwards keeps
# only the states, and the way back works out each row's maps again.

cdef void move_history(const Filter* f, Py_ssize_t row, bint storing) noexcept nogil:
    cdef Py_ssize_t i, n = f.n, count = n + triangular(n), pitch = history_lanes(f.job)
    cdef real* slot = f.history + row * count * pitch
    cdef unsigned lanes = first_lanes(pitch)
    cdef vec* value
    for i in range(count):
        value = f.tracks.mean + i if i < n else f.tracks.L + (i - n)
        if storing:
            store_some(<char*> (slot + i * pitch), value[0], lanes)
        else:
            value[0] = load_some(<char*> (slot + i * pitch), lanes)


cdef inline bint smooths_factors(const KalmanJob* job) noexcept nogil:
    return is_recorded(job, OUT_VARIANCE) or is_recorded(job, OUT_COVARIANCE)


cdef void undo_prediction(Filter* f, unsigned lanes) noexcept nogil:
    # a ← Φ₁₁ a, and B ← the triangle of [Φ₁₁ B, Φ₁₂].
    cdef Py_ssize_t i, n = f.n
    rows_times_vector(f.spare, f.phi, n, f.a, n)
    blend_vecs(f.a, f.spare, n, lanes)
    if smooths_factors(f.job):
        rows_times_triangle(f.spare, 2 * n, 1, f.phi, n, f.B, n)
        for i in range(n):
            copy_vecs(f.spare + (2 * i + 1) * n, f.X + (n + i) * n, n)
        clear_vecs(f.L, triangular(n))
        triangulate(f.L, n, f.spare, 2 * n, NULL)
        blend_vecs(f.B, f.L, triangular(n), lanes)


cdef void map_whites(Filter* f, const vec* shift, const vec* triangle) noexcept nogil:
    # The mean of shift + triangle·u goes to `moved`, and its factor to L.
    cdef Py_ssize_t k, n = f.n
    copy_vecs(f.moved, f.a, n)
    triangle_times_tail(triangle, n, f.moved, 0)
    for k in range(n):
        f.moved[k] = f.moved[k] + shift[k]
    if smooths_factors(f.job):
        copy_vecs(f.L, f.B, triangular(n))
        for k in range(n):
            triangle_times_tail(triangle, n, lower_column(f.L, n, k), k)


cdef void smooth_row(Filter* f, Py_ssize_t row) noexcept nogil:
    cdef const KalmanJob* job = f.job
    cdef Track* track = f.tracks
    cdef Py_ssize_t n = f.n
    cdef unsigned corrected
    move_history(f, row, False)
    begin_row(f, track, row)
    track.unmarked = 0  # the row has its status
    read_observation(f, track)
    refresh_pair(f, &f.H, &job.H, &f.R, &job.R)
    correct_factor(f, track, True)
    corrected = correct_mean(f, track, True)
    blend_vecs(track.mean, f.moved, n, corrected)
    keep_factor(f, track, corrected)
    if row == job.steps - 1:
        clear_vecs(f.a, n)
        set_identity(f.B, n)
    else:
        refresh_pair(f, &f.F, &job.F, &f.Q, &job.Q)
        predict_factor(f, track, True)
        undo_prediction(f, predict_mean(f, track))
    map_whites(f, track.mean, track.L)
    record_state(f, track, f.moved, f.L)
    map_whites(f, f.moved + n, f.theta)
    blend_vecs(f.a, f.moved, n, corrected)
    blend_vecs(f.B, f.L, triangular(n) * smooths_factors(job), corrected)


cdef void smooth_series(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const KalmanJob* job = <KalmanJob*> context
    cdef Filter f
    cdef Py_ssize_t turn_number
    if job.kept == NULL:
        carve_filter(job, &f, scratch)
    while start < stop:
        if job.kept != NULL:
            carve_filter(job, &f, job.kept + start // LANES * job.scratch_bytes)
        f.count = 1
        place_track(job, f.tracks, job.base + start, job.base + stop)
        if job.first == 0:
            move_state(&f, f.tracks, False)
            move_history(&f, 0, True)
        elif job.first < job.steps:
            move_history(&f, job.first, False)
        for turn_number in range(job.first, job.stop):
            if turn_number < job.steps:
                filter_row(&f, turn_number)
                move_history(&f, turn_number + 1, True)
            elif is_recorded(job, OUT_MEAN) or smooths_factors(job):
                smooth_row(&f, 2 * job.steps - 1 - turn_number)
        start += LANES
