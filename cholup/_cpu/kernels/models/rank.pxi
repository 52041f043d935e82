# Numerical rank, judged with every variable scaled to unit size, so that units do not matter. An O(d²) screen clears
# most items; the singular values of the others come from Jacobi's method.

cdef enum:
    MOST_ITERATIONS = 5
    MOST_SWEEPS = 40


cdef struct Precision:
    # Relative sizes of errors.
    vec own  # of the arithmetic, in the factor
    vec cutoff  # a smaller singular value could be all rounding
    vec noise  # what rounding adds to the normal equations, for each unit of the residual and the fit


cdef inline Precision precision_of(const Design* d, const real* record) noexcept nogil:
    # Rounding errors add up like a random walk over the steps remembered. Under forgetting a steady input repeats the
    # same error, so a part grows in proportion. Those of float32 samples are made once each, and average out.
    cdef vec steps = larger(value_at(record, ROUNDINGS, d.across), splat(1)), walk = root(steps)
    cdef vec inherited = value_at(record, INHERITED, d.across), coarse = splat(FLT_EPSILON)
    cdef Precision p
    p.own = multiply_add(steps, splat(DBL_EPSILON / 64 * d.forgets), (walk + splat(d.dim)) * splat(2 * DBL_EPSILON))
    p.cutoff, p.noise = p.own + inherited, p.own + choose(less(inherited, coarse), inherited, coarse)
    if d.single:
        p.cutoff, p.noise = p.cutoff + coarse * splat(2 * (d.dim + 1)), p.noise + coarse / (splat(16) * walk)
    return p


cdef unsigned screen(const Design* d, const real* triangle, const vec* sizes, const vec* limit, const vec* ridge_scale,
                     unsigned lanes, num* v) noexcept nogil:
    # Returns those lanes in which a scaled singular value may have a square under `limit`.
    cdef vec squares, least, determinant
    cdef num entry
    cdef unsigned cleared = 0, trying
    cdef Py_ssize_t j, _
    if d.has_ridge:  # none is below the scaled ridge
        cleared, least = ALL_LANES, root(limit[0])
        for j in range(d.dim):
            cleared &= bits_of(less(sizes[j] * least, splat(d.ridge_roots[j]) * ridge_scale[0]))
    if lanes & ~cleared:
        # The σ² sum to d at most, so any d − 1 have a product under e, and each exceeds det² / e. The margin is one at
        # which the iteration would agree.
        determinant = splat(1)
        for j in range(d.dim):
            determinant = determinant * (real_part(entry_at(d, triangle, j, j)) / sizes[j])
        cleared |= bits_of(less(limit[0] * splat(1000), determinant * determinant))
    trying = lanes & ~cleared
    for j in range(d.dim if trying else 0):
        v[j] = as_num(sizes[j] * splat(d.probe[j]))
    # A step of inverse iteration multiplies the part along σ by limit / σ², so a doubtful part never shrinks. The probe
    # has under 1e-5 along it for one matrix in 100,000, and then σ would also have to be close to the limit.
    for _ in range(MOST_ITERATIONS):
        if not trying:
            break
        substitute(d, triangle, v, True, True)
        squares = splat(0)
        for j in range(d.dim):
            entry = scaled(scaled(v[j], sizes[j]), limit[0])
            squares, v[j] = add_square(entry, squares), scaled(entry, sizes[j])
        cleared |= trying & bits_of(less(squares, splat(1e-10)))
        trying &= ~cleared & bits_of(less(squares, splat(0.1)))
    return lanes & ~cleared


cdef inline Py_ssize_t basis_span(const Design* d) noexcept nogil:
    # A direction of the basis has a number for each variable, and then a `num` for each target.
    return vectors_in(d) + d.targets


cdef void find_lengths(const Design* d, const real* triangle, vec* sizes, num* x) noexcept nogil:
    # Replaces the sizes that are not zero by their rows' lengths.
    cdef Py_ssize_t j, k
    for j in range(d.dim):
        for k in range(j + 1):
            x[k] = entry_at(d, triangle, j, k)
        sizes[j] = only(~zero_lanes(sizes[j]), length_of(x, j + 1))


cdef void scale_columns(const Design* d, const real* triangle, const vec* sizes, const vec* target_sizes,
                        unsigned lanes, Room* room) noexcept nogil:
    # The basis starts as the triangle's columns, with each row divided by its size.
    cdef Py_ssize_t j, k, span = basis_span(d), vectors = vectors_in(d)
    cdef vec inverse
    cdef num entry
    cdef unsigned present
    memset(room.basis, 0, d.dim * span * NUM_BYTES)
    for j in range(d.dim):
        inverse, present = splat(1) / sizes[j], lanes & ~zero_lanes(sizes[j])
        for k in range(j + 1):
            entry = only_num(present, scaled(entry_at(d, triangle, j, k), inverse))
            if d.across:
                room.basis[k * span + j] = entry
            else:
                set_entry(room.basis + k * span, j, lane_num(entry, 0))
    for j in range(d.targets):
        for k in range(d.dim):
            room.basis[k * span + vectors + j] = only_num(lanes, divided(entry_at(d, triangle, d.dim + j, k),
                                                                         target_sizes[j]))


cdef inline bint turn_directions(num* a, num* b, vec* squares_a, vec* squares_b, Py_ssize_t vectors, Py_ssize_t span,
                                 vec least, vec tolerance, bint across) noexcept nogil:
    # Makes two directions orthogonal, unless they are, or are both negligible. Returns whether any lane changed.
    cdef vec alpha = squares_a[0], beta = squares_b[0], one = splat(1)
    cdef vec gap, cosine
    cdef num dot, tangent, sine, first, second
    cdef unsigned lanes = bits_of(less(least, alpha + beta) & less(splat(0), alpha * beta))
    cdef Py_ssize_t i
    if not lanes:
        return False
    dot, gap = inner_product(a, b, vectors, across), beta - alpha
    lanes &= bits_of(less(tolerance * alpha * beta, square(dot)))
    if not lanes:
        return False
    dot = plus(dot, dot)
    tangent = divided(dot, magnitude(gap) + root(multiply_add(gap, gap, square(dot))))
    tangent = only_num(lanes, choose_num(less(gap, splat(0)), negated(tangent), tangent))
    cosine = one / root(add_square(tangent, one))
    sine, alpha, beta = scaled(tangent, cosine), splat(0), splat(0)
    for i in range(span):
        first = subtract_product(conjugate(sine), b[i], scaled(a[i], cosine))
        second = add_product(sine, a[i], scaled(b[i], cosine))
        a[i], b[i] = first, second
        if i < vectors:
            alpha, beta = add_square(first, alpha), add_square(second, beta)
    squares_a[0] = choose(mask_of(lanes), alpha if across else splat(lane_sum(alpha)), squares_a[0])
    squares_b[0] = choose(mask_of(lanes), beta if across else splat(lane_sum(beta)), squares_b[0])
    return True


cdef void find_spectrum(const Design* d, const vec* cutoff, num* basis, vec* values) noexcept nogil:
    # One-sided Jacobi. Leaves the singular values, and in the basis the left singular vectors and the targets' parts
    # along the right ones. Pairs with equal p + q are independent, so they wait for their roots together.
    cdef Py_ssize_t p, k, first, stop, total, _, dim = d.dim, span = basis_span(d), vectors = vectors_in(d)
    cdef vec least = larger(cutoff[0] * cutoff[0] / splat(16 * dim), splat(1e-100)), inverse
    cdef vec tolerance = splat(dim * DBL_EPSILON * DBL_EPSILON)
    cdef bint changed, across = d.across
    for k in range(dim):
        values[k] = squared_length(basis + k * span, vectors, across)
    for _ in range(MOST_SWEEPS):
        changed = False
        stop = 0
        while stop < dim:
            first, stop = stop, min(stop + JACOBI_DIRECTIONS, dim)
            for total in range(2 * first + 1, stop + dim - 1):
                for p in range(max(first, total - dim + 1), min((total + 1) // 2, stop)):
                    changed |= turn_directions(basis + p * span, basis + (total - p) * span, values + p,
                                               values + total - p, vectors, span, least, tolerance, across)
        if not changed:
            break
    for k in range(dim):
        values[k] = root(values[k])
        inverse = only(~zero_lanes(values[k]), splat(1) / values[k])
        for p in range(vectors):
            basis[k * span + p] = scaled(basis[k * span + p], inverse)
