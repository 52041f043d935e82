# Solves a regression by the rank rule of docs/numerics.md. S is the factor with every variable scaled to unit size.
#
# A direction v that does not count is *deflated*: the factor learns the row v with the target 0. That changes no other
# singular value or vector, and leaves an ordinary triangle to solve with. The shortest fit then differs from that
# solution only along the dropped directions, its *null vectors*.

cdef enum:
    PRESENCE = OWN  # in a record: for each variable, the weight of the samples in which it was not zero
    # In a solution's head.
    RANK_AT = 0
    PENDING_AT = 1  # the fading that its factor lacks
    COEF_AT = 2
    # In its body, which only a deficient item needs.
    LEEWAY_AT = 0  # how far along the null vectors a vector inside the row space may reach, for each unit of |L⁻¹ x|
    SIZES_AT = 1  # and then the same for each entry of L⁻¹ x: infinite, unless its pivot is made up


cdef struct Deficiency:
    # The scratch of an item whose rank is in doubt.
    Lines lines
    num* metric
    num* cut
    unsigned* undecided  # for each target, the lanes in which it may drop another direction


cdef Py_ssize_t open_deficiency(const Design* d, Deficiency* s, char* scratch) noexcept nogil:
    cdef char* free = scratch
    cdef Py_ssize_t vectors = d.dim if d.across else blocks_in(d.dim), vector = (d.dim + 1) * NUM_BYTES
    s.metric, s.cut = <num*> carve(&free, vector), <num*> carve(&free, vector)
    s.undecided = <unsigned*> carve(&free, d.targets * sizeof(unsigned))
    s.lines = Lines(NULL, 0, vectors, vectors + d.targets, s.metric, s.cut, <num*> carve(&free, vector), NULL, d.across)
    s.lines.weights = <vec*> carve(&free, vector)
    s.lines.data = <num*> carve(&free, d.most_nulls * s.lines.span * NUM_BYTES)
    return free - scratch


cdef inline vec* slacks_of(const Design* d, const Workspace* w) noexcept nogil:
    return w.body + SIZES_AT + d.dim


cdef inline num* coef_of(const Design* d, const Workspace* w, Py_ssize_t target) noexcept nogil:
    return <num*> (w.head + COEF_AT) + target * d.dim


cdef inline void solve_target(const Design* d, const Workspace* w, Py_ssize_t target, num* coef) noexcept nogil:
    cdef Matrix f = leading_block(w.factor, d.dim)
    cdef Py_ssize_t j
    for j in range(d.dim):
        coef[j] = conjugate(entry_at(&w.factor, d.dim + target, j))
    substitute(&f, coef, True)


cdef inline void invert_pivots(const Design* d, Workspace* w) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(d.dim if d.across else 0):
        w.inverse_pivots[j] = splat(1) / pivot_of(&w.factor, j)


cdef inline vec whiten_axis(const Design* d, const Workspace* w, Py_ssize_t j, vec size, num* z) noexcept nogil:
    # L⁻¹ (size·eⱼ), whose entries before j are zero and are not written. Returns its length. Across the lanes, where
    # divisions would take most of the time, all axes share those of `invert_pivots`.
    cdef Matrix f = leading_block(w.factor, d.dim)
    cdef Py_ssize_t i, k
    cdef num rest
    if d.across:
        for i in range(j, d.dim):
            rest = as_num(size if i == j else splat(0))
            for k in range(j, i):
                rest = subtract_product(number_at(element(&f, i, k), 0, True), z[k], rest)
            z[i] = scaled(rest, w.inverse_pivots[i])
    else:
        f = trailing_block(&f, j)
        memset(z + j, 0, f.dim * NUM_BYTES)
        z[j] = as_num(size)
        substitute(&f, z + j, False)
    return length_of(z + j, d.dim - j)


cdef inline void to_line(const Design* d, num* line, const num* x) noexcept nogil:
    if d.across:
        memmove(line, x, d.dim * NUM_BYTES)
    else:
        pack(line, x, d.dim, False)


cdef void set_metric(const Design* d, const vec* sizes, bint inverse, Deficiency* s) noexcept nogil:
    # The sizes or their reciprocals, over the largest of those.
    cdef vec extreme = sizes[0]
    cdef Py_ssize_t j
    for j in range(d.dim):
        extreme = smaller(extreme, sizes[j]) if inverse else larger(extreme, sizes[j])
    for j in range(d.dim):
        s.metric[j] = as_num(larger(extreme / sizes[j] if inverse else sizes[j] / extreme, splat(1e-250)))
    to_line(d, s.metric, s.metric)


cdef void keep_coef(const Design* d, Workspace* w, Py_ssize_t target, num* line, unsigned lanes) noexcept nogil:
    cdef num* coef = coef_of(d, w, target)
    cdef Py_ssize_t j
    unpack(line, 0 if d.across else d.dim)
    for j in range(d.dim):
        coef[j] = choose_num(mask_of(lanes), divided(line[j], w.body[SIZES_AT + j]), coef[j])


cdef unsigned tied_lanes(const Design* d, const Matrix* f, Py_ssize_t j) noexcept nogil:
    # Those in which variable j has shared a sample with another.
    cdef unsigned alone = ALL_LANES
    cdef Py_ssize_t k
    for k in range(d.dim):
        if k != j:
            alone &= zero_nums(entry_at(f, max(j, k), min(j, k)))
    return ~alone


cdef void remove_variable(const Design* d, Workspace* w, Py_ssize_t j, unsigned lanes) noexcept nogil:
    # Leaves the factor of the other variables, which take over its column, and a pivot that makes its σ the largest.
    cdef num* x = next_row(&w.stage)
    cdef unsigned shared = 0
    cdef Py_ssize_t i
    own_factor(d, w)
    for i in range(d.width):
        x[i] = only_num(lanes, entry_at(&w.factor, i, j)) if i > j else zeros()
        set_entry_at(&w.factor, max(i, j), min(i, j), as_num(splat(sqrt(d.dim) if i == j else 0)), lanes)
        shared |= lanes & ~zero_nums(x[i])
    if shared:
        rotate_in(&w.stage, w.factor.data, shared)
    w.body[SIZES_AT + j] = choose(mask_of(lanes), splat(1), w.body[SIZES_AT + j])
    slacks_of(d, w)[j] = only(~lanes, slacks_of(d, w)[j])
    w.head[RANK_AT] = w.head[RANK_AT] - only(lanes, splat(1))


cdef inline void remove_absent(const Design* d, const real* record, vec ridge_share, unsigned lanes,
                               Workspace* w) noexcept nogil:
    # A silent variable's products with the others are smaller again than its size, so they underflow first. And while
    # two others are collinear, those products are differences of far larger terms.
    cdef vec share, inverse_count = splat(1) / larger(field(d, record, COUNT), splat(DBL_MIN))
    cdef unsigned absent, silent
    cdef Py_ssize_t j
    for j in range(d.dim):
        share = multiply_add(field(d, record, PRESENCE + j), inverse_count,
                             ridge_share if d.ridge_roots[j] > 0 else splat(0))
        absent = lanes & lanes_below(w.body[SIZES_AT + j] * share, splat(d.tolerances.least_size))
        silent = lanes & ~absent & lanes_below(share, splat(d.tolerances.silent_share))
        if rarely(silent) and d.dim > 2 and d.rcond < 0:
            absent |= silent & tied_lanes(d, &w.factor, j)
        slacks_of(d, w)[j] = splat(INFINITY)
        if rarely(absent):
            remove_variable(d, w, j, absent)


cdef unsigned solve_few_rows(const Design* d, const Precision* p, vec doubt, unsigned lanes, Workspace* w,
                             Deficiency* s) noexcept nogil:
    # Where most columns of the factor are still empty and the others are clearly independent, those are the equations
    # to meet, at O(rank²·d) and not O(d³). Returns the lanes that were so.
    cdef const vec* sizes = w.body + SIZES_AT
    cdef vec* slacks = slacks_of(d, w)
    cdef vec empty = splat(0), least, high = larger(doubt, splat(1e-6))
    cdef num* x = w.vector
    cdef num* line
    cdef Py_ssize_t i, k
    cdef unsigned own
    for k in range(d.dim):
        empty = empty + only(zero_lanes(pivot_of(&w.factor, k)), splat(1))
    lanes &= lanes_below(w.head[RANK_AT], empty + empty)
    if not lanes:
        return 0
    own_factor(d, w)
    cdef Matrix f = leading_block(w.factor, d.dim)
    for k in range(d.dim):  # with these pivots, L⁻¹ x has what x leaves unexplained in their places
        own = lanes & zero_lanes(pivot_of(&f, k))
        set_entry_at(&f, k, k, as_num(sizes[k]), own)
        slacks[k] = choose(mask_of(own), splat(-1), slacks[k])
    least = weakest_direction(&f, sizes, d.probe, high, high, lanes, w.other_vector, x)
    lanes &= lanes_below(high, least)
    for k in range(d.dim):
        own = lanes_below(slacks[k], splat(0))
        set_entry_at(&f, k, k, zeros(), own & ~lanes)
        slacks[k] = choose(mask_of(own), choose(mask_of(lanes), p.cutoff / least, splat(INFINITY)), slacks[k])
        s.cut[k], own = as_num(p.own), lanes & ~lanes_below(slacks[k], splat(INFINITY))
        if own:
            for i in range(d.dim):
                x[i] = only_num(own, divided(entry_at(&f, i, k), sizes[i])) if i >= k else zeros()
            line = s.lines.data + s.lines.count * s.lines.span
            to_line(d, line, x)
            for i in range(d.targets):
                line[s.lines.vectors + i] = only_num(own, entry_at(&w.factor, d.dim + i, k))
            s.lines.count += 1
    to_line(d, s.cut, s.cut)
    set_metric(d, sizes, False, s)
    orthogonalise(&s.lines)
    for i in range(d.targets):
        satisfy(&s.lines, s.lines.vectors + i, x)
        keep_coef(d, w, i, x, lanes)
    w.head[RANK_AT] = w.head[RANK_AT] - only(lanes, empty)
    return lanes


cdef unsigned disturbed_lanes(const Design* d, Workspace* w, Py_ssize_t target, vec value, vec noise) noexcept nogil:
    # Rounding moves the coefficient along the direction in `w.other_vector` by about noise·(|β|/σ + |r|/σ²), where β is
    # the scaled fit in the other directions and r its residual.
    cdef num* x = w.vector
    cdef Py_ssize_t j
    solve_target(d, w, target, x)
    for j in range(d.dim):
        x[j] = scaled(x[j], w.body[SIZES_AT + j])
    cdef num along = dot_of(w.other_vector, x, d.dim)
    subtract_line(x, along, w.other_vector, d.dim)
    cdef vec fit = length_of(x, d.dim)
    read_row_of(x + 1, &w.factor, d.dim + target, d.dim, d.dim + target + 1)
    x[0] = scaled(along, value)
    cdef vec residual = length_of(x, target + 2), error = noise / value * (fit + residual / value)
    return (lanes_below((fit + residual) * splat(d.tolerances.of_fit), error)
            & lanes_below(rough_size(along) * splat(d.tolerances.of_coefficient), error))


cdef void prepare_null_lines(const Design* d, Workspace* w, vec blur, Deficiency* s) noexcept nogil:
    # A change of S by `blur` moves entry j of a null vector by up to blur·|S⁺ eⱼ|.
    cdef const vec* sizes = w.body + SIZES_AT
    cdef Py_ssize_t j, n
    invert_pivots(d, w)
    for j in range(d.dim):
        s.cut[j] = as_num(smaller(splat(1e-3), blur * whiten_axis(d, w, j, sizes[j], w.vector)))
    to_line(d, s.cut, s.cut)
    set_metric(d, sizes, True, s)
    s.lines.count, s.lines.span = w.null_count, s.lines.vectors
    for n in range(w.null_count):
        for j in range(d.dim):
            w.vector[j] = number_at(w.nulls, n * d.dim + j, d.across)
        to_line(d, s.lines.data + n * s.lines.span, w.vector)
    orthogonalise(&s.lines)


cdef vec find_weakest(const Design* d, Workspace* w, vec low, vec high, unsigned lanes) noexcept nogil:
    # Its direction goes to `w.other_vector`. Where pivots are so small that solving overflows, a ridge far below
    # rounding comes first.
    cdef const vec* sizes = w.body + SIZES_AT
    cdef Matrix f = leading_block(w.factor, d.dim)
    cdef vec value = weakest_direction(&f, sizes, d.probe + w.null_count, low, high, lanes, w.other_vector, w.vector)
    cdef Py_ssize_t j
    lanes &= ~lanes_below(splat(0), value)
    if not rarely(lanes):
        return value
    own_factor(d, w)
    for j in range(d.dim):
        w.vector[j] = as_num(sizes[j] * least_pivot())
    fold_diagonal(&w.stage, w.factor_copy, w.vector, d.dim, w.spare_triangle, lanes)
    f.data = w.factor.data
    return choose(mask_of(lanes), weakest_direction(&f, sizes, d.probe + w.null_count, low, high, lanes,
                                                    w.other_vector, w.vector), value)


cdef inline vec least_pivot() noexcept nogil:
    # Of S. Raising one to this changes less than rounding has.
    return splat(DBL_EPSILON / 64)


cdef void deflate(const Design* d, Workspace* w, unsigned lanes) noexcept nogil:
    # The direction in `w.other_vector`, whose σ becomes the largest. What is left of the probe in it would give an
    # unrelated variable a coefficient, and a large one if its units are small.
    cdef num* x = next_row(&w.stage)
    cdef Py_ssize_t j
    own_factor(d, w)
    memset(x + d.dim, 0, d.targets * NUM_BYTES)
    for j in range(d.dim):
        x[j] = only_num(lanes & ~zero_lanes(slacks_of(d, w)[j]), w.other_vector[j])
        x[j] = zeros_outside(less(least_pivot(), rough_size(x[j])), x[j])
        set_number(w.nulls, w.null_count * d.dim + j, x[j], ALL_LANES, d.across)
        x[j] = scaled(x[j], only(lanes, w.body[SIZES_AT + j] * splat(sqrt(d.dim))))
    rotate_in(&w.stage, w.factor.data, lanes)
    w.null_count, w.head[RANK_AT] = w.null_count + 1, w.head[RANK_AT] - only(lanes, splat(1))


cdef void solve_doubtful(const Design* d, const Precision* p, vec doubt, unsigned lanes, Workspace* w) noexcept nogil:
    # Drops the weakest direction until one counts. Each target stops at its own, and is solved there.
    cdef const vec* sizes = w.body + SIZES_AT
    cdef vec cutoff = p.cutoff, low = p.cutoff, dropped = splat(0), value
    cdef Matrix f = leading_block(w.factor, d.dim)
    cdef unsigned weak, stopping, tiny
    cdef bint prepared
    cdef Py_ssize_t j, m
    cdef Deficiency s
    open_deficiency(d, &s, w.rank_scratch)
    if d.rcond >= 0:
        cutoff = doubt = larger(splat(d.rcond) * largest_singular_value(&f, sizes, d.probe, w.vector), least_pivot())
        low = smaller(low, cutoff)
    lanes &= ~solve_few_rows(d, p, doubt, lanes, w, &s)
    for j in range(d.dim):
        tiny = lanes & lanes_below(pivot_of(&w.factor, j), sizes[j] * least_pivot())
        if tiny:
            own_factor(d, w)
            set_entry_at(&w.factor, j, j, as_num(sizes[j] * least_pivot() * splat(0.5)), tiny)
    for m in range(d.targets):
        s.undecided[m] = lanes
    while lanes:
        value = find_weakest(d, w, low, doubt, lanes)
        lanes &= lanes_below(splat(1), w.head[RANK_AT])  # the largest σ is at least 1
        weak, prepared = lanes & ~lanes_below(cutoff, value), False
        tiny, lanes = lanes & ~weak & lanes_below(value, doubt), weak
        for m in range(d.targets):
            stopping = s.undecided[m] & ~weak
            if stopping & tiny:
                stopping &= ~(tiny & disturbed_lanes(d, w, m, value, p.noise))
            s.undecided[m] &= ~stopping
            lanes |= s.undecided[m]
            if stopping and w.null_count:
                if not prepared:
                    prepare_null_lines(d, w, splat(4) * (p.own + dropped), &s)
                prepared = True
                solve_target(d, w, m, w.vector)
                for j in range(d.dim):
                    w.vector[j] = scaled(w.vector[j], sizes[j])
                to_line(d, w.vector, w.vector)
                shorten(&s.lines, w.vector)
                keep_coef(d, w, m, w.vector, stopping)
        if lanes:
            deflate(d, w, lanes)
            dropped = larger(dropped, only(lanes, value))
    w.body[LEEWAY_AT] = p.cutoff + dropped + dropped


cdef vec find_regression_factor(const Design* d, const real* record, Workspace* w) noexcept nogil:
    # That of [x y], with the ridge. Returns the fading that it lacks.
    cdef vec pending = field(d, record, PENDING)
    w.factor = triangle_in(d, record, d.ridged if d.ridged else d.triangle)
    if d.ridged or not d.has_ridge:
        return pending
    own_factor(d, w)
    scale_elements(w.factor_copy, d.triangle_size if lanes_below(pending, splat(1)) else 0, root(pending), ALL_LANES,
                   d.across)
    add_ridge(d, w, splat(1))
    return splat(1)


cdef inline unsigned held_by_ridge(const Design* d, const Workspace* w, vec scale, vec least) noexcept nogil:
    # Lanes in which the ridge alone keeps every variable present and every σ above `least`. No variable's size exceeds
    # that of the whole triangle, which is far quicker to find.
    cdef const vec* entries = <vec*> w.factor.data
    cdef vec a = splat(0), b = a, c = a, squares = a
    cdef Py_ssize_t i
    for i in range(d.triangle_size // 4):
        a, b = multiply_add(entries[0], entries[0], a), multiply_add(entries[1], entries[1], b)
        c, squares = multiply_add(entries[2], entries[2], c), multiply_add(entries[3], entries[3], squares)
        entries += 4
    for i in range(d.triangle_size % 4):
        a = multiply_add(entries[i], entries[i], a)
    squares = (a + b) + (c + squares)
    cdef vec held = splat(d.least_ridge_root) * scale
    return (lanes_below(squares * least * least, held * held) & lanes_below(splat(1e-100), held)
            & lanes_below(splat(d.tolerances.silent_share), scale * scale))


cdef void solve_regression(const Design* d, const real* record, double _ddof, unsigned lanes,
                           Workspace* w) noexcept nogil:
    cdef Precision p = precision_of(d, record)
    cdef vec ridge_scale = field(d, record, FADE) if d.ridged else splat(1), doubt = p.cutoff
    cdef Py_ssize_t m
    w.head[RANK_AT], w.head[PENDING_AT] = splat(d.dim), find_regression_factor(d, record, w)
    if d.rcond >= 0:
        doubt = splat(d.rcond * sqrt(d.dim))
    elif d.forgets:  # no larger σ can be disturbed
        doubt = larger(doubt, root(p.noise * splat(1 / d.tolerances.of_fit)))
    if d.across and d.least_ridge_root > 0:
        lanes &= ~held_by_ridge(d, w, ridge_scale, doubt)
    if lanes:
        lanes &= ~measure_factor(d, w, w.body + SIZES_AT)
        remove_absent(d, record, ridge_scale * ridge_scale, lanes, w)
    for m in range(d.targets):
        solve_target(d, w, m, coef_of(d, w, m))
    if not lanes:
        return
    cdef Matrix f = leading_block(w.factor, d.dim)
    lanes = doubtful_lanes(d, &f, w.body + SIZES_AT, ridge_scale, doubt, lanes & ~zero_lanes(w.head[RANK_AT]))
    if rarely(lanes):
        solve_doubtful(d, &p, doubt, lanes, w)
