# A smoother that inverts nothing. The state is m + L u with u white, and the filter's orthogonal maps tie each u to the
# next: u = Θ₂₁ e + Θ₂₂ u⁺ across a correction, and u⁺ = Φ₁₁ u′ + Φ₁₂ v across a prediction, where no later row says
# anything of v. So u ~ N(a, B Bᵀ) given all rows can be carried back from N(0, I) at the end. The way forwards keeps
# only the states, and the way back works out each row's maps again.
# B depends on every row, so a track stays in its convoy only if it follows to the end. Otherwise it starts again alone.

cdef void move_history(const Filter* f, real* history, vec* values, Py_ssize_t count, Py_ssize_t row,
                       bint storing) noexcept nogil:
    cdef Py_ssize_t i, pitch = history_lanes(f.job)
    cdef real* slot = history + row * count * pitch
    cdef unsigned lanes = first_lanes(pitch)
    for i in range(count):
        if storing:
            store_some(<char*> (slot + i * pitch), values[i], lanes)
        else:
            values[i] = load_some(<char*> (slot + i * pitch), lanes)


cdef void move_histories(const Filter* f, Py_ssize_t row, bint storing) noexcept nogil:
    cdef int g
    move_history(f, f.factors, f.tracks.L, triangular(f.n), row, storing)
    for g in range(f.count):
        move_history(f, f.tracks[g].means, f.tracks[g].mean, f.n, row, storing)


cdef void leave_strays_behind(Filter* f) noexcept nogil:
    # They go just past the convoy's new end.
    cdef int g
    for g in range(f.count - 1, 0, -1):
        if not f.tracks[g].follows:
            f.count -= 1
            f.tracks[g], f.tracks[f.count] = f.tracks[f.count], f.tracks[g]


cdef inline bint smooths_factors(const KalmanJob* job) noexcept nogil:
    return is_recorded(job, OUT_VARIANCE) or is_recorded(job, OUT_COVARIANCE)


cdef void undo_prediction(Filter* f, unsigned lanes) noexcept nogil:
    # a ← Φ₁₁ a, and B ← the triangle of [Φ₁₁ B, Φ₁₂].
    cdef Py_ssize_t i, n = f.n
    cdef int g
    for g in range(f.count):
        rows_times_vector(f.spare, f.phi, n, f.tracks[g].a, n)
        blend_vecs(f.tracks[g].a, f.spare, n, lanes)
    if smooths_factors(f.job):
        rows_times_triangle(f.spare, 2 * n, 1, f.phi, n, f.B, n)
        for i in range(n):
            copy_vecs(f.spare + (2 * i + 1) * n, f.X + (n + i) * n, n)
        clear_vecs(f.L, triangular(n))
        triangulate(f.L, n, f.spare, 2 * n, NULL)
        blend_vecs(f.B, f.L, triangular(n), lanes)


cdef void map_mean(Filter* f, const Track* track, const vec* shift, const vec* triangle) noexcept nogil:
    # The mean of shift + triangle·u goes to `moved`.
    cdef Py_ssize_t k
    copy_vecs(f.moved, track.a, f.n)
    triangle_times_tail(triangle, f.n, f.moved, 0)
    for k in range(f.n):
        f.moved[k] = f.moved[k] + shift[k]


cdef void map_factor(Filter* f, const vec* triangle) noexcept nogil:
    # The factor of triangle·u goes to L.
    cdef Py_ssize_t k, n = f.n
    if smooths_factors(f.job):
        copy_vecs(f.L, f.B, triangular(n))
        for k in range(n):
            triangle_times_tail(triangle, n, lower_column(f.L, n, k), k)


cdef unsigned correct_again(Filter* f, Py_ssize_t row) noexcept nogil:
    # Returns the lanes that succeeded, which the way forwards found to be the same in every track.
    cdef Track* track
    cdef unsigned corrected = 0
    cdef int g
    move_histories(f, row, False)
    for g in range(f.count):
        track = f.tracks + g
        begin_row(f, track, row)
        track.unmarked = 0  # the row has its status
        read_observation(f, track)
        if g == 0:
            refresh_pair(f, &f.H, &f.job.H, &f.R, &f.job.R)
            correct_factor(f, track, True)
        corrected = correct_mean(f, track, True)
        blend_vecs(track.mean, f.moved, f.n, corrected)
        copy_vecs(track.shift, f.moved + f.n, f.n)
    keep_factor(f, f.tracks, corrected)
    return corrected


cdef void smooth_row(Filter* f, Py_ssize_t row) noexcept nogil:
    cdef const KalmanJob* job = f.job
    cdef unsigned corrected = correct_again(f, row)
    cdef Track* track
    cdef int g
    if row == job.steps - 1:
        for g in range(f.count):
            clear_vecs(f.tracks[g].a, f.n)
        set_identity(f.B, f.n)
    else:
        refresh_pair(f, &f.F, &job.F, &f.Q, &job.Q)
        predict_factor(f, f.tracks, True)
        undo_prediction(f, predict_mean(f, f.tracks))
    map_factor(f, f.tracks.L)
    for g in range(f.count):
        track = f.tracks + g
        map_mean(f, track, track.mean, f.tracks.L)
        record_state(f, track, f.moved, f.L)
        map_mean(f, track, track.shift, f.theta)
        blend_vecs(track.a, f.moved, f.n, corrected)
    map_factor(f, f.theta)
    blend_vecs(f.B, f.L, triangular(f.n) * smooths_factors(job), corrected)


cdef void smooth_convoy(Filter* f, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const KalmanJob* job = f.job
    cdef Py_ssize_t turn_number
    place_convoy(f, start, stop)
    leave_strays_behind(f)
    if job.first < job.steps:
        move_histories(f, job.first, job.first == 0)
    for turn_number in range(job.first, job.stop):
        if turn_number < job.steps:
            filter_row(f, turn_number)
            leave_strays_behind(f)
            move_histories(f, turn_number + 1, True)
        elif is_recorded(job, OUT_MEAN) or smooths_factors(job):
            smooth_row(f, 2 * job.steps - 1 - turn_number)


cdef void smooth_series(void* context, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
    cdef const KalmanJob* job = <KalmanJob*> context
    cdef Filter f
    cdef Py_ssize_t end, stray
    cdef int g
    if job.kept == NULL:
        carve_filter(job, &f, scratch)
    while start < stop:
        if job.kept != NULL:
            carve_filter(job, &f, job.kept + start // LANES * job.scratch_bytes)
        end = min(start + job.convoy * LANES, stop)
        smooth_convoy(&f, job.base + start, job.base + end)
        for g in range(f.count, <int> ceil_div(end - start, LANES)):
            stray = f.tracks[g].at.positions[0]
            smooth_convoy(&f, stray, stray + f.tracks[g].at.used)
        start = end
