# Access to records, and how much rounding they hold.

cdef inline vec field(const Design* d, const real* record, Py_ssize_t i) noexcept nogil:
    return value_at(record, i, d.across)


cdef inline Matrix triangle_in(const Design* d, const real* record, Py_ssize_t start) noexcept nogil:
    return packed_triangle(elements_from(record, start, d.across), d.width, d.across)


cdef inline real* stored_record(const Store* store, Py_ssize_t item) noexcept nogil:
    # Its first element; the others follow at the store's pitch.
    if store.design.across:
        return store.records + <size_t> item // LANES * store.design.size * LANES + (item & (LANES - 1))
    return store.records + item * store.design.size


cdef void fetch_records(const Design* d, real* record, const Store* store, const Group* group) noexcept nogil:
    # Any items of a store with either layout. Spare lanes get zeros.
    cdef int r
    if group.used < pitch_of(d.across):
        memset(record, 0, d.size * VECTOR_BYTES)
    for r in range(group.used):
        copy_strided(record + r, pitch_of(d.across), stored_record(store, group.item[r]),
                     pitch_of(store.design.across), d.size)


cdef void return_records(const Design* d, const real* record, const Store* store, const Group* group) noexcept nogil:
    cdef int r
    for r in range(group.used):
        copy_strided(stored_record(store, group.item[r]), pitch_of(store.design.across), record + r,
                     pitch_of(d.across), d.size)


cdef void blank_record(const Design* d, real* record, Py_ssize_t step) noexcept nogil:
    # One item's, with `step` reals between its elements.
    cdef Py_ssize_t i
    for i in range(d.size):
        record[i * step] = 0
    record[DECAY * step] = record[FADE * step] = record[PENDING * step] = 1
    for i in range(d.dim if d.ridged else 0):
        record[(d.ridged + PARTS * pivot_at(d.width, i)) * step] = d.ridge_roots[i]


cdef struct Precision:
    # Relative sizes of errors.
    vec own  # of the arithmetic, in the factor
    vec cutoff  # a smaller singular value could be all rounding
    vec noise  # what rounding adds to the normal equations, for each unit of the residual and the fit


cdef inline Precision precision_of(const Design* d, const real* record) noexcept nogil:
    cdef const Tolerances* t = &d.tolerances
    cdef vec steps = larger(field(d, record, ROUNDINGS), splat(1)), walk = root(steps)
    cdef vec inherited = field(d, record, INHERITED)
    cdef Precision p
    p.own = multiply_add(steps, splat(t.drift), (walk + splat(sqrt(d.dim))) * splat(t.walk))
    p.cutoff, p.noise = p.own + inherited, p.own + smaller(inherited, splat(FLT_EPSILON))
    if d.single:
        p.cutoff, p.noise = p.cutoff + splat(t.single * sqrt(d.dim)), p.noise + splat(t.single_noise) / walk
    return p


cdef inline vec unless_rounding(const Design* d, const real* record, vec difference, vec rounding,
                                vec fractions) noexcept nogil:
    # The difference, or NaN if it is within `rounding` of zero, or within what float32 does to weights that are not
    # whole. `fractions` is how much those count.
    if not d.reliability:
        rounding = multiply_add(field(d, record, FRACTIONAL) * fractions, splat(FLT_EPSILON), rounding)
    rounding = larger(rounding, splat(d.tolerances.least_size if d.forgets else DBL_MIN))
    return choose(less(rounding, difference), difference, splat(NAN))


cdef void own_factor(const Design* d, Workspace* w) noexcept nogil:
    # Before the factor changes.
    if w.factor.data != <char*> w.factor_copy:
        copy_elements(w.factor_copy, <real*> w.factor.data, d.triangle_size, ALL_LANES, d.across)
        w.factor.data = <char*> w.factor_copy


cdef void add_ridge(const Design* d, Workspace* w, vec scale) noexcept nogil:
    # To the factor, times scale².
    cdef Py_ssize_t j
    own_factor(d, w)
    for j in range(d.dim):
        w.vector[j] = as_num(splat(d.ridge_roots[j]) * scale)
    fold_diagonal(&w.stage, w.factor_copy, w.vector, d.dim, w.spare_triangle, ALL_LANES)


cdef inline unsigned measure_factor(const Design* d, Workspace* w, vec* sizes) noexcept nogil:
    # Finds the variables' sizes, and returns the lanes in which the factor is not finite.
    cdef Matrix f = leading_block(w.factor, d.dim)
    cdef Py_ssize_t j
    find_row_lengths(&f, sizes, w.vector)
    if not rarely(broken_lanes(<real*> sizes, d.dim, True)):
        return 0
    for j in range(d.dim):
        sizes[j] = smaller(splat(DBL_MAX), sizes[j])
    return broken_lanes(<real*> f.data, d.triangle_size, d.across)


cdef inline unsigned doubtful_lanes(const Design* d, const Matrix* f, const vec* sizes, vec ridge_scale, vec least,
                                    unsigned lanes) noexcept nogil:
    # Those in which neither the ridge nor the determinant shows that all scaled singular values exceed `least`.
    cdef unsigned held = ALL_LANES if d.has_ridge else 0
    cdef Py_ssize_t j
    for j in range(d.dim if d.has_ridge else 0):
        held &= lanes_below(sizes[j] * least, splat(d.ridge_roots[j]) * ridge_scale)
    lanes &= ~held
    return lanes & ~surely_above(f, sizes, least) if lanes else 0
