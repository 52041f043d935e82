# Solves a record: the rank and coefficients of a regression, or whether a Gaussian has a density.
#
# The results are a head, which most queries need alone, and a body. The head is a regression's rank and coefficients,
# or a Gaussian's flaw, divisor and mean. The body is the factor, and for a regression the fields below; a *spectral*
# item, whose rank is short for a reason other than missing variables, also has its basis.

cdef enum:
    RANK_AT = 0
    COEF_AT = 1
    FLAW_AT = 0
    DIVISOR_AT = 1
    MEAN_AT = 2
    # In the body:
    TOLERANCE_AT = 0  # how far from the basis a vector may lie and count as inside; zero unless spectral
    SIZES_AT = 1  # zero for a missing variable; then the reciprocal singular values, zero for those dropped

# The values of cholup._core.summaries.Flaw.
cdef enum:
    TOO_FEW = 1
    FLAT = 2
    BROKEN = 3


cdef inline Py_ssize_t head_size(const Design* d) noexcept nogil:
    return COEF_AT + PARTS * d.targets * d.dim if d.regression else MEAN_AT + 2 * PARTS * d.dim


cdef inline Py_ssize_t body_size(const Design* d) noexcept nogil:
    return SIZES_AT + 2 * d.dim if d.regression else 0


cdef inline vec least_size() noexcept nogil:
    # Below this, underflow has begun to take a variable's digits.
    return splat(DBL_MIN / DBL_EPSILON)


cdef inline real* own_factor(const Design* d, Room* room) noexcept nogil:
    if room.factor != room.factor_copy:
        copy_elements(d, room.factor_copy, room.factor, triangle_size(d))
        room.factor = room.factor_copy
    return room.factor_copy


cdef inline unsigned measure_factor(const Design* d, Room* room, vec* sizes) noexcept nogil:
    # Finds the sizes, and returns the lanes in which the factor is not finite.
    cdef Py_ssize_t j
    find_sizes(d, room.factor, sizes)
    if not rarely(broken_vectors(sizes, d.dim)):
        return 0
    for j in range(d.dim):
        sizes[j] = choose(less(sizes[j], splat(DBL_MAX)), sizes[j], splat(DBL_MAX))
    return broken_lanes(d, room.factor, triangle_size(d))


cdef inline vec heard_share(const Design* d, const real* record, Py_ssize_t j, vec inverse_count) noexcept nogil:
    return value_at(record, d.vectors + j, d.across) * inverse_count


cdef void find_shares(const Design* d, const real* record, const vec* sizes, vec* shares) noexcept nogil:
    # A ridge stands in for a silent variable, unless it is so small that it would magnify the others' rounding. That
    # cannot reach a variable of which the data hold nothing.
    cdef vec inverse_count = splat(1) / larger(value_at(record, COUNT, d.across), splat(DBL_MIN))
    cdef vec decay = value_at(record, DECAY, d.across) if d.ridged else splat(1), largest = splat(DBL_MIN), ratio
    cdef Py_ssize_t j
    for j in range(d.dim):
        largest = larger(largest, sizes[j])
    for j in range(d.dim):
        shares[j] = heard_share(d, record, j, inverse_count)
        if d.ridge_roots[j] > 0:
            ratio = splat(d.ridge_roots[j]) * decay / largest
            shares[j] = choose(equal(shares[j], splat(0)), splat(1), larger(shares[j], ratio))


cdef void solve_deficient(const Design* d, const real* record, const Precision* p, unsigned lanes,
                          Room* room) noexcept nogil:
    cdef vec* sizes = room.body + SIZES_AT
    cdef vec* values = sizes + d.dim
    cdef vec* heard = <vec*> room.x
    cdef vec* target_sizes = room.values
    cdef vec* residuals = target_sizes + d.targets
    cdef Py_ssize_t* order = <Py_ssize_t*> room.numbers
    cdef Py_ssize_t j, k, dropped
    cdef double blur, sample_eps = FLT_EPSILON if d.single else DBL_EPSILON
    cdef Spectrum s
    cdef int r
    find_lengths(d, room.factor, sizes, room.x)
    for j in range(d.targets):
        for k in range(d.dim + j + 1):
            room.x[k] = entry_at(d, room.factor, d.dim + j, k)
        target_sizes[j] = larger(length_of(room.x, d.dim + j + 1), splat(DBL_MIN))
        residuals[j] = length_of(room.x + d.dim, j + 1) / target_sizes[j]
    find_shares(d, record, sizes, heard)
    scale_columns(d, room.factor, sizes, target_sizes, lanes, room)
    find_spectrum(d, &p.cutoff, room.basis, values)
    for r in range(pitch_of(d)):
        if not lanes >> r & 1:
            continue
        s = Spectrum(<real*> values + r, <real*> sizes + r, <real*> heard + r, <real*> residuals + r,
                     <real*> target_sizes + r, room.basis, <num*> (room.head + COEF_AT), r,
                     lane(p.cutoff, r), lane(p.noise, r), lane(p.own + value_at(record, INHERITED, d.across), r))
        dropped = count_dropped(d, &s, order)
        if d.dim - dropped >= lane(room.head[RANK_AT], r):  # substitution is the more accurate
            continue
        # How far rounding, and leaving the dropped directions out, may have turned those that are kept.
        blur = 4 * (s.own + s.values[order[dropped - 1] * LANES])
        blur /= s.values[order[dropped] * LANES] if dropped < d.dim else 1
        (<real*> room.head)[RANK_AT * LANES + r] = fit_shortest(d, &s, order + dropped, d.dim - dropped,
                                                                min(blur, sqrt(sample_eps)), order + d.dim)
        (<real*> room.body)[TOLERANCE_AT * LANES + r] = min(blur + 4 * d.dim * sample_eps, 0.01)
        for j in range(d.dim):
            if order[d.dim + j] < FREE:
                (<real*> sizes)[j * LANES + r] = 0
            k = order[j] * LANES + r
            (<real*> values)[k] = 0 if j < dropped else 1 / (<real*> values)[k]
    if not d.across:
        for j in range(head_size(d)):
            room.head[j] = spread(room.head[j], 0)
        for j in range(body_size(d)):
            room.body[j] = spread(room.body[j], 0)


cdef void solve_regression(const Design* d, const real* record, unsigned lanes, Room* room) noexcept nogil:
    cdef bint across = d.across
    cdef Precision p = precision_of(d, record)
    cdef vec* sizes = room.body + SIZES_AT
    cdef num* coef = <num*> (room.head + COEF_AT)
    cdef vec* scales = room.values
    cdef vec inverse_count = splat(1) / larger(value_at(record, COUNT, across), splat(DBL_MIN))
    cdef vec ridge_scale = value_at(record, FADE, across) if d.ridged else splat(1), rank = splat(d.dim), limit, share
    cdef unsigned missing
    cdef Py_ssize_t j, m
    room.factor = part(d, record, d.ridged if d.ridged else d.triangle)
    if d.has_ridge and not d.ridged:
        fold_ridge(d, own_factor(d, room), ridge_scale, room)
    lanes &= ~measure_factor(d, room, sizes)
    for j in range(d.dim):
        # A silent variable's products with the others are smaller again than its size, and underflow first.
        share = heard_share(d, record, j, inverse_count)
        if d.ridge_roots[j] > 0:
            share = multiply_add(ridge_scale, ridge_scale, share)
        missing, scales[j] = lanes & bits_of(less(sizes[j] * share, least_size())), sizes[j]
        if j >= 2 and d.rcond < 0 and not d.forgets:  # nothing has watched whether it drowned
            missing |= lanes & bits_of(less(share, splat(1e-24)))
        if rarely(missing):
            remove_variable(d, own_factor(d, room), j, missing, &room.stage)
            sizes[j], scales[j] = only(~missing, sizes[j]), choose(mask_of(missing), splat(1), sizes[j])
            rank = rank - only(missing, splat(1))
    for m in range(d.targets):
        for j in range(d.dim):
            coef[m * d.dim + j] = conjugate(entry_at(d, room.factor, d.dim + m, j))
        substitute(d, room.factor, coef + m * d.dim, False, True)
    room.head[RANK_AT], room.body[TOLERANCE_AT] = rank, splat(0)
    if d.rcond >= 0:
        p.cutoff, p.noise = splat(d.rcond), splat(0)
    limit = larger(p.cutoff * p.cutoff * splat(d.dim), p.noise * splat(1000))
    lanes = screen(d, room.factor, scales, &limit, &ridge_scale, lanes & ~zero_lanes(rank), room.x)
    if rarely(lanes):
        solve_deficient(d, record, &p, lanes, room)


cdef inline vec unless_rounding(const Design* d, const real* record, vec difference, vec rounding,
                                vec fractions) noexcept nogil:
    # The difference, or NaN if it is within `rounding` of zero, or within what float32 does to weights that are not
    # whole. `fractions` is how much those count.
    if not d.reliability:
        rounding = multiply_add(value_at(record, FRACTIONAL, d.across) * fractions, splat(FLT_EPSILON), rounding)
    return choose(less(larger(rounding, least_size() if d.forgets else splat(DBL_MIN)), difference), difference,
                  splat(NAN))


cdef vec divisor_of(const Design* d, const real* record, double ddof) noexcept nogil:
    cdef vec count = value_at(record, COUNT, d.across), first = value_at(record, FREEDOM, d.across) * splat(ddof)
    cdef vec second = count * splat(1 - ddof)
    cdef vec divisor = unless_rounding(d, record, first + second,
                                       precision_of(d, record).own * (magnitude(first) + magnitude(second)),
                                       splat(1) + splat(2 * fabs(ddof)) / larger(count, splat(1)))
    return choose(less(splat(0), count), divisor, splat(NAN))


cdef void solve_gaussian(const Design* d, const real* record, double ddof, unsigned lanes, Room* room) noexcept nogil:
    cdef bint across = d.across
    cdef Precision p = precision_of(d, record)
    cdef vec divisor = divisor_of(d, record, ddof), cutoff = multiply_add(p.own, splat(31), p.cutoff), limit, largest
    cdef unsigned too_few = alarmed(divisor), flat = 0, broken
    cdef vec ridge_scale = root(only(~too_few, divisor))
    # The samples were rounded to their own size, which centring takes out of the factor.
    cdef vec offset_scale = root(value_at(record, COUNT, across)) * splat(2 * DBL_EPSILON * (not d.has_ridge)) / cutoff
    cdef num* mean = <num*> (room.head + MEAN_AT)
    cdef vec* sizes = room.values
    cdef vec* singular = <vec*> room.x
    cdef Py_ssize_t j
    for j in range(2 * d.dim):
        mean[j] = number_at(part(d, record, d.vectors), j, across)
    room.factor = part(d, record, d.triangle)
    if d.has_ridge:
        fold_ridge(d, own_factor(d, room), ridge_scale, room)
    broken = measure_factor(d, room, sizes) | nonfinite_lanes(mean, d.dim)
    for j in range(d.dim):  # no singular value is smaller than the smallest, and no pivot
        flat |= ~bits_of(less(larger(rough_size(mean[j]) * offset_scale * cutoff, least_size()),
                              real_part(entry_at(d, room.factor, j, j))))
        sizes[j] = multiply_add(rough_size(mean[j]), offset_scale, sizes[j])
    limit = cutoff * cutoff * splat(d.dim)
    lanes = screen(d, room.factor, sizes, &limit, &ridge_scale, lanes & ~(too_few | flat | broken), room.x)
    if rarely(lanes):
        find_lengths(d, room.factor, sizes, room.x)
        for j in range(d.dim):
            sizes[j] = multiply_add(rough_size(mean[j]), offset_scale, sizes[j])
        scale_columns(d, room.factor, sizes, NULL, lanes, room)
        find_spectrum(d, &cutoff, room.basis, singular)
        largest = splat(1)
        for j in range(d.dim):
            largest = larger(largest, singular[j])
        for j in range(d.dim):
            flat |= lanes & ~bits_of(less(cutoff * largest, singular[j]))
    room.head[DIVISOR_AT] = divisor
    room.head[FLAW_AT] = choose(mask_of(too_few), splat(TOO_FEW),
                                choose(mask_of(broken), splat(BROKEN), only(flat, splat(FLAT))))
