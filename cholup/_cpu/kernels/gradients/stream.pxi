# One row of `update_scan`, forwards and backwards, on a linearisation with a single sample.

cdef struct Moment:
    # A factor before a row, and what that row makes of it.
    Matrix L
    vec* white
    vec* diagonal


cdef inline void sweep_row(const Linearisation* s, const Moment* now, Matrix after, unsigned active, bint whitens,
                           bint across) noexcept nogil:
    # The update goes to `after`, which may be the same triangle, and uses X up. The substitution shares its pass.
    cdef Py_ssize_t i, j, first, height = s.height
    cdef Matrix before = now.L
    cdef vec* x = s.X
    cdef vec* white = now.white
    cdef vec* column
    cdef vec* result
    cdef vec pivot, length, entry, solved = splat(0), amplitude = root(s.weights[0]), fade = s.fade
    cdef lanemask live = mask_of(active)
    cdef unsigned singular = 0
    cdef Rotation rotation
    for i in range(height):
        if whitens:
            white[i] = x[i]
        x[i] = x[i] * amplitude
    for j in range(s.dim):
        column, result = column_of(&before, j), column_of(&after, j)
        pivot, first = peek(column, j, across), j if across else <size_t> j // LANES
        length = choose(live, absorb(&rotation, pivot, extract(x, j, across), fade, live), pivot)
        if whitens:
            solved, singular = peek(white, j, across) / pivot, singular | zero_lanes(pivot)
            poke(now.diagonal, j, pivot, across)
        if not across:  # the rest of the pivot's block
            entry = only(~first_lanes(j % LANES + 1), column[first])
            result[first] = choose(live, turn(&rotation, entry, x + first), entry)
            if whitens:
                white[first] = multiply_subtract(solved, entry, white[first])
        poke(result, j, length, across)
        if whitens:
            poke(white, j, solved, across)
        for i in range(first + 1, height):
            entry = pinned(column[i])
            result[i] = choose(live, turn(&rotation, entry, x + i), entry)
            if whitens:
                white[i] = multiply_subtract(solved, entry, white[i])
    for i in range(height if singular else 0):
        white[i] = choose(mask_of(singular), splat(NAN), white[i])


cdef void advance_row(const Linearisation* s, const Moment* now, const Matrix* after, unsigned active,
                      bint whitens) noexcept nogil:
    if not s.across:
        sweep_row(s, now, after[0], active, whitens, False)
    elif whitens:
        sweep_row(s, now, after[0], active, True, True)
    else:
        sweep_row(s, now, after[0], active, False, True)


cdef inline void pull_scores_back(const Linearisation* s, const Moment* now, const vec* dwhite, const vec* dpivots,
                                  unsigned solving, bint across) noexcept nogil:
    # With z = L⁻ᵀ·dwhite, the row's cotangent gains z, and the factor's loses the lower triangle of z·whiteᵀ.
    # Lanes that are not `solving` gain exactly nothing from that, even if they are singular.
    cdef Py_ssize_t i, j, height = s.height
    cdef vec* z = s.X
    cdef vec* column
    cdef vec* dcolumn
    cdef vec total, white, pivot, solved, dpivot
    memset(z, 0, height * VECTOR_BYTES)
    for j in range(s.dim - 1, -1, -1):
        column, dcolumn = column_of(&now.L, j), column_of(&s.dL, j)
        white, pivot = only(solving, peek(now.white, j, across)), peek(now.diagonal, j, across)
        total = watch(splat(0), white)
        for i in range(height - 1, j if across else (j + 1) // LANES - 1, -1):
            total = multiply_add(column[i], z[i], total)
            dcolumn[i] = multiply_subtract(z[i], white, dcolumn[i])
        solved = only(solving, (peek(dwhite, j, across) - summed(total, across)) * (splat(1) / pivot))
        dpivot = peek(dcolumn, j, across) + unphased(pivot, peek(dpivots, j, across))
        poke(dcolumn, j, multiply_subtract(solved, white, dpivot), across)
        poke(z, j, solved, across)
    for i in range(height):
        s.dX[i] = s.dX[i] + z[i]


cdef void retreat_row(Linearisation* s, const Moment* now, const vec* dwhite, const vec* dpivots, unsigned updating,
                      unsigned solving) noexcept nogil:
    # Takes dL from after the row to before it, and fills dX, dweights and dfade.
    s.L, s.dfade, s.used[0] = now.L, splat(0), updating
    if updating:
        sweep_linearisation(s, updating, True)
    clear_unused(s, s.dX, s.height)
    clear_unused(s, s.dweights, 1)
    if s.across:
        pull_scores_back(s, now, dwhite, dpivots, solving, True)
    else:
        pull_scores_back(s, now, dwhite, dpivots, solving, False)
