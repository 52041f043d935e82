# The values that queries and scans report. One that is undefined is NaN.

cdef inline void emit(const ModelJob* job, const Cohort* c, int reading, Py_ssize_t first, vec* x, Py_ssize_t count,
                      unsigned hidden) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count if hidden else 0):
        x[i] = choose(mask_of(hidden), splat(NAN), x[i])
    write_values(&job.store.design, &job.outputs[reading], c, first, x, count)


cdef inline void emit_numbers(const ModelJob* job, const Cohort* c, int reading, Py_ssize_t first, num* x,
                              Py_ssize_t count, unsigned hidden) noexcept nogil:
    emit(job, c, reading, PARTS * first, <vec*> x, PARTS * count, hidden)


cdef inline void emit_one(const ModelJob* job, const Cohort* c, int reading, vec value, unsigned hidden) noexcept nogil:
    if job.wanted >> reading & 1:
        emit(job, c, reading, 0, &value, 1, hidden)


cdef inline unsigned too_early(const ModelJob* job, Cohort* c, Room* room) noexcept nogil:
    if not job.min_samples:
        return 0
    return bits_of(less(value_at(total_of(job, c, room), SAMPLES, job.store.design.across), splat(job.min_samples)))


cdef vec spread_of(const Design* d, Room* room, const num* x) noexcept nogil:
    # sqrt(xᴴ G⁻¹ x), with the pseudo-inverse if x lies in G's row space, and NaN if it does not.
    cdef const vec* sizes = room.body + SIZES_AT
    cdef const num* along
    cdef num* z = room.x
    cdef num* unit = z + d.dim
    cdef unsigned outside = 0, spectral = spectral_lanes(d, room)
    cdef Py_ssize_t j, k, vectors = vectors_in(d)
    cdef vec result, size
    cdef num dot
    for j in range(d.dim):
        z[j], outside = x[j], outside | zero_lanes(sizes[j]) & ~zero_nums(x[j])
    substitute(d, room.factor, z, True, False)
    result = length_of(z, d.dim)
    if rarely(spectral):
        for j in range(d.dim):
            unit[j] = only_num(spectral & ~zero_lanes(sizes[j]), divided(x[j], sizes[j]))
        size = larger(length_of(unit, d.dim), splat(DBL_MIN))
        for j in range(d.dim):
            unit[j] = divided(unit[j], size)
        if not d.across:
            pack(unit, unit, d.dim, False)
        for k in range(d.dim):
            along = room.basis + k * basis_span(d)
            dot = only_num(spectral & ~zero_lanes(sizes[d.dim + k]), inner_product(along, unit, vectors, d.across))
            z[k] = scaled(dot, sizes[d.dim + k])
            for j in range(vectors):
                unit[j] = subtract_product(dot, along[j], unit[j])
        outside |= spectral & bits_of(less(room.body[TOLERANCE_AT], root(squared_length(unit, vectors, d.across))))
        result = choose(mask_of(spectral), length_of(z, d.dim) * size, result)
    return choose(mask_of(outside), splat(NAN), result)


cdef vec log_pivots(const Design* d, const real* triangle, vec scale, unsigned lanes) noexcept nogil:
    # Σ log(pivot·scale), with a logarithm only where the product would leave the range.
    cdef vec product = splat(1), total = splat(0), pivot
    cdef unsigned extreme
    cdef Py_ssize_t j
    cdef int r
    for j in range(d.dim):
        pivot = choose(mask_of(lanes), real_part(entry_at(d, triangle, j, j)), splat(1))
        extreme = lanes & ~bits_of(less(splat(1e-100), product * pivot * scale)
                                   & less(product * pivot * scale, splat(1e100)))
        for r in range(LANES if extreme else 0):
            if extreme >> r & 1:
                (<real*> &total)[r] += log(lane(product, r)) + log(lane(pivot, r)) + log(lane(scale, r))
        product = choose(mask_of(extreme | ~lanes), splat(1), product * pivot * scale)
    for r in range(pitch_of(d)):
        (<real*> &total)[r] += log(lane(product, r))
    return total if d.across else spread(total, 0)


cdef void report_distances(const ModelJob* job, Cohort* c, Room* room, const num* x, unsigned hidden) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef const num* mean = <num*> (room.head + MEAN_AT)
    cdef vec scale = root(room.head[DIVISOR_AT]), flaw = room.head[FLAW_AT], squares = splat(0), status
    cdef Py_ssize_t j
    for j in range(d.dim):
        room.x[j] = minus(minus(x[j], mean[j]), mean[d.dim + j])
    substitute(d, room.factor, room.x, True, False)
    for j in range(d.dim):
        squares = add_square(scaled(room.x[j], scale), squares)
    status = only(~bits_of(less(squares, splat(FLT_MAX if d.single else DBL_MAX))), splat(BAD_FACTOR))
    status = choose(mask_of(zero_lanes(flaw)), status,
                    choose(equal(flaw, splat(BROKEN)), splat(BAD_FACTOR), splat(SINGULAR)))
    status = choose(mask_of(nonfinite_lanes(x, d.dim)), splat(NOT_FINITE), status)
    hidden = (hidden | ~zero_lanes(status)) & ALL_LANES
    emit_one(job, c, READ_STATUS, status, 0)
    emit_one(job, c, READ_MAHALANOBIS, squares, hidden)
    if job.wanted >> READ_LOGPDF & 1:
        # A circular Gaussian is a real one in both parts, with half the variance in each.
        emit_one(job, c, READ_LOGPDF, splat(-0.5 * PARTS) * (squares + splat(d.dim * log(2 * M_PI / PARTS)))
                 - splat(PARTS) * log_pivots(d, room.factor, splat(1) / scale, ALL_LANES & ~hidden), hidden)


cdef void report_on_sample(const ModelJob* job, Cohort* c, Room* room, const num* x) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef unsigned hidden = too_early(job, c, room)
    cdef Py_ssize_t m
    find_solution(job, c, room)
    if not d.regression:
        report_distances(job, c, room, x, hidden)
        return
    if job.wanted >> READ_FORECAST & 1:
        for m in range(d.targets):
            (<num*> room.values)[m] = inner_product(x, <num*> (room.head + COEF_AT) + m * d.dim, d.dim, True)
        emit_numbers(job, c, READ_FORECAST, 0, <num*> room.values, d.targets, hidden)
    if job.wanted >> READ_FORECAST_STD & 1:
        emit_one(job, c, READ_FORECAST_STD, spread_of(d, room, x), hidden)


cdef void find_misfits(const Design* d, const real* record, Room* room, vec* misfits) noexcept nogil:
    # |X β − y| for each target, from the factor that has no ridge. With full rank and no ridge, its leading part would
    # be the solve's rounding alone.
    cdef const real* triangle = part(d, record, d.triangle)
    cdef unsigned lanes = ALL_LANES if d.has_ridge else bits_of(less(room.head[RANK_AT], splat(d.dim)))
    cdef const num* coef
    cdef Py_ssize_t k, m, first = 0 if lanes else d.dim
    for m in range(d.targets):
        coef = <num*> (room.head + COEF_AT) + m * d.dim
        if lanes and not d.across:
            pack(room.x + d.width, coef, d.dim, True)
            coef = room.x + d.width
        for k in range(first, d.dim + m + 1):
            room.x[k] = entry_at(d, triangle, d.dim + m, k)
            if k < d.dim:
                room.x[k] = only_num(lanes, minus(column_product(d, triangle, k, coef), conjugate(room.x[k])))
        misfits[m] = length_of(room.x + first, d.dim + m + 1 - first)


cdef void report_errors(const ModelJob* job, Cohort* c, Room* room, unsigned hidden) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef const real* record = total_of(job, c, room)
    cdef vec* noise = room.values
    cdef vec* spreads = noise + d.targets
    cdef vec* results = <vec*> room.x
    cdef num* x = <num*> (spreads + d.dim)
    cdef vec freedom = value_at(record, SAMPLES if d.reliability else COUNT, d.across) - room.head[RANK_AT]
    cdef Py_ssize_t j, m
    freedom = root(unless_rounding(d, record, freedom, splat(0), splat(3)))
    find_misfits(d, record, room, noise)
    for m in range(d.targets):
        results[m], noise[m] = noise[m] * noise[m], noise[m] / freedom
    if job.wanted >> READ_RSS & 1:
        emit(job, c, READ_RSS, 0, results, d.targets, hidden)
    if job.wanted >> READ_NOISE & 1:
        emit(job, c, READ_NOISE, 0, noise, d.targets, hidden)
    if job.wanted >> READ_STDERR & 1:
        memset(x, 0, d.dim * NUM_BYTES)
        for j in range(d.dim):
            x[j] = as_num(splat(1))
            spreads[j] = spread_of(d, room, x)
            x[j] = zeros()
        for m in range(d.targets):
            for j in range(d.dim):
                results[j] = spreads[j] * noise[m]
            emit(job, c, READ_STDERR, m * d.dim, results, d.dim, hidden)


cdef void report_covariance(const ModelJob* job, Cohort* c, Room* room, const real* record,
                            unsigned hidden) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef vec scale = splat(1) / root(divisor_of(d, record, job.store.ddof))
    cdef num entry
    cdef real* factor = room.columns
    cdef Py_ssize_t i, j, k, dim = d.dim
    cdef bint across = d.across
    for i in range(triangle_size(d)):
        set_at(factor, i, value_at(record, d.triangle + i, across) * scale, ALL_LANES, across)
    for i in range(dim):
        memset(room.x, 0, dim * NUM_BYTES)
        for k in range(i + 1):
            entry = entry_at(d, factor, i, k)
            if across:
                for j in range(k, dim):
                    room.x[j] = add_product(entry, conjugate(entry_at(d, factor, j, k)), room.x[j])
            else:
                add_multiple(<scalar*> room.x + k, <scalar*> factor + pivot_at(dim, k), lane_num(conjugate(entry), 0),
                             dim - k)
        for j in range(-1 if across else dim - 1, -1, -1):
            room.x[j] = conjugate(splat_num((<scalar*> room.x)[j]))
        room.x[i] = as_num(real_part(room.x[i]) + splat(d.ridge[i]))
        emit_numbers(job, c, READ_COVARIANCE, i * dim, room.x, dim, hidden | alarmed(scale))


cdef void report_triangle(const ModelJob* job, Cohort* c, Room* room, int reading, const real* triangle,
                          const vec* sizes) noexcept nogil:
    # As a square. A variable of size zero was removed, if it has the pivot 1.
    cdef const Design* d = &job.store.design
    cdef Py_ssize_t i, k
    memset(room.x, 0, d.dim * NUM_BYTES)
    for i in range(d.dim):
        for k in range(i + 1):
            room.x[k] = entry_at(d, triangle, i, k)
        if sizes != NULL:
            room.x[i] = only_num(~(zero_lanes(sizes[i]) & bits_of(equal(real_part(room.x[i]), splat(1)))), room.x[i])
        emit_numbers(job, c, reading, i * d.dim, room.x, d.dim, 0)


cdef void report_record(const ModelJob* job, Cohort* c, Room* room, unsigned hidden) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef const real* record = total_of(job, c, room)
    cdef vec count = value_at(record, COUNT, d.across)
    cdef Py_ssize_t j
    cdef int reading
    emit_one(job, c, READ_COUNT, count, 0)
    emit_one(job, c, READ_N_SAMPLES, value_at(record, SAMPLES, d.across), 0)
    for reading in range(READ_MEAN, READ_MEAN_LOW + 1):
        if job.wanted >> reading & 1:
            for j in range(d.dim):
                room.x[j] = number_at(part(d, record, d.vectors), (reading - READ_MEAN) * d.dim + j, d.across)
            emit_numbers(job, c, reading, 0, room.x, d.dim, hidden | zero_lanes(count))
    if job.wanted >> READ_DIVISOR & 1:
        emit_one(job, c, READ_DIVISOR, divisor_of(d, record, job.store.ddof), 0)
    if job.wanted >> READ_COVARIANCE & 1:
        report_covariance(job, c, room, record, hidden)
    if job.wanted >> READ_SCATTER & 1:
        report_triangle(job, c, room, READ_SCATTER, part(d, record, d.triangle), NULL)


cdef void report_state(const ModelJob* job, Cohort* c, Room* room) noexcept nogil:
    cdef const Design* d = &job.store.design
    cdef unsigned hidden = too_early(job, c, room)
    cdef Py_ssize_t count = PARTS * d.targets * d.dim
    if job.wanted & FROM_RECORD:
        report_record(job, c, room, hidden)
    if not job.wanted & FROM_SOLUTION:
        return
    find_solution(job, c, room)
    emit_one(job, c, READ_RANK, room.head[RANK_AT], 0)
    emit_one(job, c, READ_FLAW, room.head[FLAW_AT], 0)
    if job.wanted >> READ_COEF & 1:
        if hidden:
            memcpy(room.values, room.head + COEF_AT, count * VECTOR_BYTES)
        emit(job, c, READ_COEF, 0, room.values if hidden else room.head + COEF_AT, count, hidden)
    if job.wanted & (1 << READ_RSS | 1 << READ_NOISE | 1 << READ_STDERR):
        report_errors(job, c, room, hidden)
    if job.wanted >> READ_FACTOR & 1:
        report_triangle(job, c, room, READ_FACTOR, room.factor, room.body + SIZES_AT if d.regression else NULL)
