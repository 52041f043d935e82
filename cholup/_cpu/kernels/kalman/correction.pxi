# The correction by one observation. Rotations Θ take one component at a time, so that a gap is only a mask:
#     [[√R, H L], [0, L]] Θ = [[S, 0], [K, L⁺]];   e = S⁻¹(y − H m);   m⁺ = m + K e.
# Smoothing also needs Θ's lower rows, and so puts the rows [0, I] under that array.

cdef inline void read_observation(const Filter* f, Track* track) noexcept nogil:
    cdef unsigned infinite = 0
    cdef Py_ssize_t j
    cdef const Operand* Y = &f.job.Y
    if is_shared(Y) and Y.kind == b"f" and Y.size == REAL_BYTES and not Y.swapped:  # as when gating
        for j in range(f.m):
            track.y[j] = splat(get(Y.data + track.at.row * Y.row_step + j * Y.step))
    else:
        read_values(track.y, Y, &track.at, f.m, False, False)
    for j in range(f.m):
        infinite |= lanes_below(splat(DBL_MAX), magnitude(track.y[j]))
    for j in range(f.m):
        track.seen[j] = bits_of(equal(track.y[j], track.y[j])) & track.live & ~infinite
        track.y[j] = only(track.seen[j], track.y[j])
    flag_row(f, track, infinite, NOT_FINITE)


cdef inline bint has_gaps_of(const unsigned* seen, const unsigned* other, Py_ssize_t m) noexcept nogil:
    cdef unsigned differing = 0
    cdef Py_ssize_t j
    for j in range(m):
        differing |= seen[j] ^ other[j]
    return not differing


cdef void pass_noise_on(Filter* f, Py_ssize_t j, unsigned lanes) noexcept nogil:
    # Where component j is passed over, its column of √R is still noise in the later ones.
    cdef Py_ssize_t i, below = f.m - j - 1
    cdef vec* column = lower_column(f.S, f.m, j) + j + 1
    cdef RowUpdate fold
    for i in range(below):
        f.spare[i] = only(lanes, column[i])
    fold.fade, fold.adding = splat(1), mask_of(lanes)
    fold.L, fold.x = packed_triangle(column + below, below, True), f.spare
    add_lanes(&fold, 1, below, False, False)


cdef unsigned lanes_without_variance(const Filter* f, Py_ssize_t j) noexcept nogil:
    # Where all that is left of row j is rounding.
    cdef vec left = splat(0), size = f.R.sizes[j] + size_of_terms(f.H.values + j * f.n, f.sizes, f.n)
    cdef Py_ssize_t k
    for k in range(f.n):
        left = left + magnitude(f.HL[k * f.m + j])
    return zero_lanes(without_residue(left, size, f.n + f.m, ALL_LANES))


cdef vec plan_rotations(const Filter* f, Py_ssize_t j, vec length, unsigned lanes) noexcept nogil:
    # The cosines and sines that take row j of H L into its pivot go to `spare`, and the new pivot is returned. Its
    # lengths on the way are the roots of a running sum, so that none waits for another. Other lanes get no turn.
    cdef Py_ssize_t k, n = f.n, m = f.m
    cdef const vec* row = f.HL + j
    cdef vec* turns = f.spare
    cdef lanemask live = mask_of(lanes), begun
    cdef vec one = splat(1), first = choose(live, length, one), squares = first * first, b
    cdef unsigned plain = bits_of(safe_lanes(squares))
    cdef Rotation rotation
    length = first
    for k in range(n - 1, -1, -1):
        b = zeros_outside(live, row[k * m])
        squares = add_square(b, squares)
        length = rotation_from(&rotation, length, b, squares, one)
        turns[2 * k], turns[2 * k + 1] = rotation.keep, rotation.take
    if not rarely(plain & bits_of(safe_lanes(squares)) != ALL_LANES):
        return length
    cdef vec scale = rescue_scale(squares)  # again, for a pivot of zero or sizes that are not safe to square
    length = first * scale
    squares = length * length
    for k in range(n - 1, -1, -1):
        b = zeros_outside(live, row[k * m]) * scale
        squares = add_square(b, squares)
        begun = less(splat(2.0 ** -1000), squares)  # a smaller part of a safe sum is nothing
        length = choose(begun, rotation_from(&rotation, choose(begun, length, one), zeros_outside(begun, b),
                                             choose(begun, squares, one), one), splat(0))
        turns[2 * k], turns[2 * k + 1] = rotation.keep, rotation.take
    return watch(length / scale, squares)


cdef inline void extend_gain(Rotation rotation, vec* gain, vec* column, Py_ssize_t k, Py_ssize_t n) noexcept nogil:
    # So far it has entries only below row k.
    gain[k], column[k] = rotation.take * column[k], rotation.hold * column[k]
    turn_range(rotation, gain, column, k + 1, n)


cdef inline void take_component(Filter* f, Py_ssize_t j, unsigned lanes, bint moves, bint carries) noexcept nogil:
    # From the last column to the first, which keeps L triangular.
    cdef Py_ssize_t k, n = f.n, m = f.m
    cdef vec* column = lower_column(f.S, m, j)
    cdef vec* gain = f.gains + 2 * j * n
    cdef vec* HL = f.HL
    cdef vec* L = f.L
    cdef const vec* turns = f.spare
    cdef vec pivot = plan_rotations(f, j, column[j], lanes), inverse = splat(1) / pivot
    cdef Rotation rotation
    for k in range(n - 1, -1, -1):
        rotation = Rotation(turns[2 * k], turns[2 * k + 1], turns[2 * k], -turns[2 * k + 1])
        turn_range(rotation, column, HL + k * m, j + 1, m)
        if moves:
            extend_gain(rotation, gain, lower_column(L, n, k), k, n)
        if carries:
            extend_gain(rotation, gain + n, lower_column(f.theta, n, k), k, n)
    f.pivots[j], f.inverses[j] = pivot, inverse
    f.broken |= alarmed(watch(watch(splat(0), pivot), inverse))


cdef void find_log_scale(Filter* f) noexcept nogil:
    cdef Matrix diagonal = Matrix(<char*> f.pivots, f.m, NUM_BYTES, 0, 0, 0)
    cdef vec total = log_pivots(&diagonal, splat(1), ALL_LANES)
    cdef Py_ssize_t j
    for j in range(f.m):
        total = total + only(f.taken[j], splat(0.5 * log(2 * M_PI)))
    f.log_scale[0] = total


cdef void correct_factor(Filter* f, const Track* track, bint carries) noexcept nogil:
    # Leaves the track as it is. `carries` asks for Θ.
    cdef Py_ssize_t j, n = f.n, m = f.m
    cdef unsigned lanes, noiseless, usable = ~(f.H.bad | f.R.bad)
    cdef vec* column
    rows_times_triangle(f.HL, 1, m, f.H.values, m, track.L, n)
    copy_vecs(f.S, f.R.values, triangular(m))
    if not f.job.scores:
        copy_vecs(f.L, track.L, triangular(n))
    if carries:
        set_identity(f.theta, n)
    elif is_recorded(f.job, OUT_FORECAST_COVARIANCE):
        for j in range(m * m):
            f.forecast_covariance[j] = only(~usable, splat(NAN))
        add_outer_products(f.forecast_covariance, f.S, m, m, True)
        add_outer_products(f.forecast_covariance, f.HL, m, n, False)
    if f.R.singular:
        find_row_sizes(f.sizes, track.L, n)
    f.broken = f.exact = 0
    for j in range(m):
        column, lanes, f.certain[j] = lower_column(f.S, m, j), track.seen[j] & usable, 0
        if rarely(lanes & f.R.singular):
            noiseless = lanes & f.R.singular & zero_lanes(without_residue(column[j], f.R.sizes[j], n + m, ALL_LANES))
            f.certain[j] = noiseless & lanes_without_variance(f, j)
            lanes &= ~f.certain[j]
            f.exact |= noiseless & lanes
        f.taken[j] = lanes
        if f.R.correlated & ~lanes:
            pass_noise_on(f, j, f.R.correlated & ~lanes)
        if not lanes:
            f.pivots[j] = splat(1)
        elif carries or f.job.scores:
            take_component(f, j, lanes, carries, carries)
        else:
            take_component(f, j, lanes, True, False)
    if not f.job.scores:
        if rarely(f.exact):
            drop_residues(f.L, f.sizes, n, f.exact)
        f.broken |= nonfinite_lanes(f.L, triangular(n))
    if is_recorded(f.job, OUT_LOGPDF) and not carries:
        find_log_scale(f)


cdef unsigned contradicted_lanes(const Filter* f, const Track* track, Py_ssize_t j) noexcept nogil:
    # The mean has gathered rounding over all the rows before, so a quarter of the digits may differ.
    cdef vec size = magnitude(track.y[j]) + size_of_terms(f.H.values + j * f.n, track.mean, f.n)
    cdef Py_ssize_t k
    size = size + f.R.sizes[j]
    for k in range(j):  # the earlier components' shares of the residual may cancel
        size = size + only(f.taken[k], magnitude(f.residuals[k] * f.inverses[k])
                           * (magnitude(lower_column(f.S, f.m, k)[j]) + f.R.sizes[j]))
    if not f.job.scores:
        size = size + size_of_terms(f.H.values + j * f.n, f.moved, f.n)
    return f.certain[j] & lanes_below(size * splat(DBL_EPSILON ** 0.75), magnitude(f.residuals[j]))


cdef inline void record_output(const Filter* f, const Track* track, int output, const vec* values,
                               Py_ssize_t count) noexcept nogil:
    if is_recorded(f.job, output):
        write_values(&f.job.outputs[output], &track.at, 0, values, count)


cdef unsigned correct_mean(Filter* f, Track* track, bint carries) noexcept nogil:
    # Follows `correct_factor`, and records the forecast unless it `carries`. Leaves the next mean in `moved`, and
    # returns the lanes that succeeded.
    cdef Py_ssize_t i, j, n = f.n, m = f.m, moving = 0 if f.job.scores else n, height = 2 * n if carries else moving
    cdef unsigned contradicted = 0, lanes = usable_lanes(f, track, &f.H, &f.R), broken
    cdef vec* residuals = f.residuals
    cdef vec* moved = f.moved
    cdef const vec* column
    cdef vec e, density, squares = splat(0), probe = splat(0)
    if not f.job.scores:  # candidates share their forecast
        rows_times_vector(f.forecast, f.H.values, m, track.mean, n)
    if not carries:
        record_output(f, track, OUT_FORECAST, f.forecast, m)
        record_output(f, track, OUT_FORECAST_COVARIANCE, f.forecast_covariance, m * m)
    for j in range(m):
        residuals[j] = track.y[j] - f.forecast[j]
    copy_vecs(moved, track.mean, moving)
    clear_vecs(moved + n, height - n)
    for j in range(m):
        if rarely(f.certain[j]):
            contradicted |= contradicted_lanes(f, track, j)
        if f.taken[j]:
            e, column = only(f.taken[j], residuals[j] * f.inverses[j]), lower_column(f.S, m, j)
            squares, probe = add_square(e, squares), watch(probe, e)
            for i in range(j + 1, m):
                residuals[i] = multiply_subtract(e, column[i], residuals[i])
            column = f.gains + 2 * j * n
            for i in range(height):
                moved[i] = multiply_add(e, column[i], moved[i])
    for i in range(moving if f.exact else 0):
        moved[i] = without_residue(moved[i], magnitude(track.mean[i]), n, f.exact)
    broken = f.broken | alarmed(watch_all(probe, moved, moving))
    flag_row(f, track, broken, BAD_FACTOR)
    flag_row(f, track, contradicted, SINGULAR)
    lanes &= ~broken
    if not carries:
        squares = choose(mask_of(lanes), squares, splat(NAN))
        record_output(f, track, OUT_MAHALANOBIS, &squares, 1)
        if is_recorded(f.job, OUT_LOGPDF):
            density = multiply_subtract(splat(0.5), squares, splat(0) - f.log_scale[0])
            record_output(f, track, OUT_LOGPDF, &density, 1)
    return lanes
