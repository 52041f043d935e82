# The job of one call, and what a thread works on.

cdef enum:
    # The outputs, in the order of KALMAN_OUTPUTS.
    OUT_FORECAST
    OUT_FORECAST_COVARIANCE
    OUT_MAHALANOBIS
    OUT_LOGPDF
    OUT_MEAN
    OUT_VARIANCE
    OUT_COVARIANCE
    OUT_COUNT


cdef struct MatrixOperand:
    Operand entries
    Py_ssize_t rows, columns, down


cdef struct KalmanJob:
    Py_ssize_t n, m, steps, count
    Py_ssize_t first, stop  # the rows to take now. Smoothing counts on from `steps` as it comes back.
    bint corrects, predicts, scores, smooths
    int convoy  # the most tracks in one
    const Py_ssize_t* items  # or NULL
    Operand mean, Y, offset, mask, status
    Stack factor
    MatrixOperand F, H, Q, R
    Operand outputs[OUT_COUNT]
    char* kept  # scratch that outlasts a task, for each group from position `base` on
    Py_ssize_t base, scratch_bytes


cdef struct Coefficients:
    # F or H row after row, or the packed factor of Q or R.
    vec* values
    vec* sizes  # of a factor's rows
    Py_ssize_t position, row  # where they were read
    Flaws flaws
    unsigned indefinite, bad  # `bad` has every kind of flaw
    unsigned singular, correlated


cdef struct Track:
    Places at
    Py_ssize_t items[LANES]
    vec* mean
    vec* L  # packed, and out of date while it follows
    vec* y  # with zeros in the gaps, or else the offset
    unsigned* seen  # for each component
    bint follows
    unsigned live  # the lanes that are not masked
    unsigned unmarked  # those of them with no status in this row
    # Of smoothing.
    vec* a
    vec* shift  # Θ₂₁ e
    real* means  # before each row


cdef struct Filter:
    const KalmanJob* job
    Py_ssize_t n, m
    Coefficients F, H, Q, R
    Track* tracks
    int count
    vec* L  # the next factor, packed
    unsigned broken  # the lanes where it overflowed
    vec* sizes  # of the rows of a factor
    vec* spare
    # Of a correction.
    vec* HL  # column after column
    vec* S  # packed
    vec* gains  # for each component, its column of K and then of Θ₂₁
    vec* pivots  # of S, or 1 for a component that is passed over
    vec* inverses
    unsigned* taken  # for each component, the lanes where it is not passed over
    unsigned* certain  # the lanes where it is seen, and has no forecast variance
    unsigned* seen  # the gaps that S was last found for, when scoring
    unsigned exact  # the lanes that took a component with no noise of its own
    vec* forecast
    vec* forecast_covariance
    vec* log_scale  # of the density
    vec* residuals
    vec* moved  # the next mean, and then Θ₂₁ e
    # Of a prediction.
    vec* X  # F L row after row, and below it Φ₁₂
    unsigned known  # the lanes where some state has no variance left
    # Of smoothing.
    vec* theta  # Θ₂₂, packed
    vec* phi  # Φ₁₁, row after row
    vec* B  # packed
    real* factors  # the first track's, before each row


cdef inline bint is_recorded(const KalmanJob* job, int output) noexcept nogil:
    return job.outputs[output].data != NULL


cdef inline Py_ssize_t history_lanes(const KalmanJob* job) noexcept nogil:
    return min(job.count, <Py_ssize_t> LANES)


cdef inline vec* carve_lanes(char** free, Py_ssize_t count) noexcept nogil:
    return <vec*> carve(free, count * VECTOR_BYTES)


cdef void carve_coefficients(Coefficients* c, char** free, Py_ssize_t rows, Py_ssize_t count) noexcept nogil:
    c.values, c.sizes, c.position = carve_lanes(free, count), carve_lanes(free, rows), -1


cdef Py_ssize_t carve_filter(const KalmanJob* job, Filter* f, char* scratch) noexcept nogil:
    # Returns the size of the scratch, and writes none of it when it is NULL.
    cdef char* free = scratch
    cdef Py_ssize_t n = job.n, m = job.m, larger_dim = max(n, m), moving = n * job.predicts, back = n * job.smooths
    cdef Py_ssize_t history_bytes = (job.steps + 1) * history_lanes(job) * REAL_BYTES  # of one value
    cdef Track unplaced
    cdef Track* track
    cdef int g
    f.job, f.n, f.m = job, n, m
    f.tracks = <Track*> carve(&free, job.convoy * sizeof(Track))
    for g in range(job.convoy):
        track = f.tracks + g if scratch != NULL else &unplaced
        track.mean, track.L = carve_lanes(&free, n), carve_lanes(&free, triangular(n))
        track.y, track.seen = carve_lanes(&free, larger_dim), <unsigned*> carve(&free, m * sizeof(unsigned))
        track.a, track.shift = carve_lanes(&free, back), carve_lanes(&free, back)
        track.means = <real*> carve(&free, back * history_bytes)
    carve_coefficients(&f.F, &free, 0, moving * n)
    carve_coefficients(&f.Q, &free, moving, triangular(moving))
    carve_coefficients(&f.H, &free, 0, m * n)
    carve_coefficients(&f.R, &free, m, triangular(m))
    f.L, f.sizes = carve_lanes(&free, triangular(n)), carve_lanes(&free, n)
    f.HL, f.S, f.gains = carve_lanes(&free, m * n), carve_lanes(&free, triangular(m)), carve_lanes(&free, 2 * m * n)
    f.pivots, f.inverses, f.residuals = carve_lanes(&free, m), carve_lanes(&free, m), carve_lanes(&free, m)
    f.taken = <unsigned*> carve(&free, 3 * m * sizeof(unsigned))
    f.certain, f.seen = f.taken + m, f.taken + 2 * m
    f.forecast = carve_lanes(&free, m)
    f.forecast_covariance = carve_lanes(&free, m * m * is_recorded(job, OUT_FORECAST_COVARIANCE))
    f.log_scale, f.moved = carve_lanes(&free, 1), carve_lanes(&free, 2 * n)
    f.X = carve_lanes(&free, (moving + back) * n)
    f.spare = <vec*> carve(&free, 2 * larger_dim * larger_dim * VECTOR_BYTES + semidefinite_bytes(larger_dim))
    f.theta, f.phi = carve_lanes(&free, triangular(back)), carve_lanes(&free, back * n)
    f.B, f.factors = carve_lanes(&free, triangular(back)), <real*> carve(&free, triangular(back) * history_bytes)
    return free - scratch


cdef inline vec* factor_in(const Filter* f, const Track* track) noexcept nogil:
    return f.tracks.L if track.follows else track.L


cdef void stop_following(const Filter* f, Track* track) noexcept nogil:
    if track.follows:
        copy_vecs(track.L, f.tracks.L, triangular(f.n))
    track.follows = False


cdef inline void keep_factor(Filter* f, Track* track, unsigned lanes) noexcept nogil:
    # The next factor becomes the track's, in those lanes.
    if lanes == ALL_LANES:
        f.L, track.L = track.L, f.L
    else:
        blend_vecs(track.L, f.L, triangular(f.n), lanes)


cdef inline void flag_row(const Filter* f, Track* track, unsigned lanes, int code) noexcept nogil:
    # A row keeps its first status.
    if rarely(lanes & track.unmarked):
        mark(&f.job.status, &track.at, lanes & track.unmarked, code)
        track.unmarked &= ~lanes
