# The update, in a form that is smooth wherever its result is regular, and its derivatives term by term.
#
# Weights w stay apart from the samples, so they may be zero or of either sign, and no pivot is formed but the result's.
# At column j, with the faded pivot a ≥ 0 and the samples' entries b in its row,
#     n² = a² + Σ w·b²,   c = a / n,   u = b / n,   v = w·u,
# and each row (l, x) below becomes
#     l' = c·l + v·x,   x' = x − u·t,   where t = (l + l') / (1 + c).
# For one sample that is x' = c·x − u·l, which does not cancel when the factor is tiny beside the sample.

cdef double ROUNDING = 1e-13  # a pivot below this share of the terms that made it is taken for zero


cdef struct Column:
    Py_ssize_t first  # the first vector below the pivot; any entries in it that are not below are zero
    vec sign, scale  # what made the pivot positive, and that times the fade
    vec n, c, share  # share is 1 / (1 + c)
    vec* u
    vec* v


cdef inline vec extract(vec* x, Py_ssize_t j, bint across) noexcept nogil:
    cdef vec value = peek(x, j, across)
    if not across:
        poke(x, j, splat(0), False)
    return value


cdef inline vec summed(vec value, bint across) noexcept nogil:
    return value if across else lane_total(value)


cdef inline void begin_column(const Linearisation* s, Column* p, Py_ssize_t j, vec pivot, bint across) noexcept nogil:
    p.first, p.u, p.v = j + 1 if across else <size_t> (j + 1) // LANES, s.spare, s.spare + s.rows
    p.sign = unphased(pivot, splat(1))
    p.scale = p.sign * s.fade


cdef inline vec weighted_squares(const Linearisation* s, vec a, const vec* b, vec scale,
                                 Py_ssize_t rows) noexcept nogil:
    cdef vec total = square(a * scale)
    cdef Py_ssize_t m
    for m in range(rows):
        total = multiply_add(s.weights[m] * (b[m] * scale), b[m] * scale, total)
    return total


cdef inline vec floor_without_pivot(const Linearisation* s, Py_ssize_t j, const vec* floors,
                                    bint across) noexcept nogil:
    # Where L has no pivot, even one sample in the span of its columns leaves only rounding, and L's row adds to that.
    cdef vec total = splat(0)
    cdef Py_ssize_t k
    for k in range(j):
        total = total + magnitude(peek(column_of(&s.L, k), j, across))
    return multiply_add(total * s.fade, splat(ROUNDING), peek(floors, j, across))


cdef inline void find_column(const Linearisation* s, Column* p, Py_ssize_t j, vec pivot, const vec* floors,
                             Py_ssize_t rows,
                             bint across) noexcept nogil:
    # A pivot of the result that is zero, or all rounding, becomes NaN: there is no derivative.
    cdef vec a, squares, scale, inverse, least = peek(floors, j, across) if rows > 1 else splat(0)
    cdef Py_ssize_t m
    begin_column(s, p, j, pivot, across)
    for m in range(rows):
        p.u[m] = extract(s.X + m * s.height, j, across)
    a = pivot * p.scale
    squares = weighted_squares(s, a, p.u, splat(1), rows)
    if rarely(not is_safe(squares)):
        scale = rescue_scale(squares)
        p.n = root(weighted_squares(s, a, p.u, scale, rows)) / scale
    else:
        p.n = root(squares)
    if rarely(not is_safe(square(a))):
        least = choose(less(splat(0), a), least, floor_without_pivot(s, j, floors, across))
    p.n = choose(less(least, p.n), p.n, splat(NAN))
    inverse = splat(1) / p.n
    p.c = a * inverse
    p.share = splat(1) / (splat(1) + p.c) if rows > 1 else splat(0)
    for m in range(rows):
        p.u[m] = p.u[m] * inverse
        p.v[m] = p.u[m] * s.weights[m]


cdef vec* find_floors(const Linearisation* s) noexcept nogil:
    # The size of the rounding that the samples leave in each row.
    cdef vec* floors = s.spare + 4 * s.rows
    cdef Py_ssize_t m, i
    cdef vec amplitude
    memset(floors, 0, s.height * VECTOR_BYTES)
    for m in range(s.rows):
        amplitude = root(magnitude(s.weights[m])) * splat(ROUNDING)
        for i in range(s.height):
            floors[i] = multiply_add(magnitude(s.X[m * s.height + i]), amplitude, floors[i])
    return floors


cdef inline vec pass_entry(const Linearisation* s, const Column* p, Py_ssize_t i, vec l,
                           Py_ssize_t rows) noexcept nogil:
    # Takes x to x', and returns l'.
    cdef vec* x = s.X + i
    cdef vec after = p.c * l, t
    cdef Py_ssize_t m
    for m in range(rows):
        after = multiply_add(p.v[m], x[m * s.height], after)
    if rows == 1:
        x[0] = multiply_subtract(p.u[0], l, p.c * x[0])
        return after
    t = (l + after) * p.share
    for m in range(rows):
        x[m * s.height] = multiply_subtract(p.u[m], t, x[m * s.height])
    return after


cdef inline void push_forward(Linearisation s, unsigned active, Py_ssize_t rows, bint across) noexcept nogil:
    # Takes dL to the result's tangent.
    cdef const vec* floors = find_floors(&s)
    cdef vec* du = s.spare + 2 * rows
    cdef vec* dv = du + rows
    cdef vec* column
    cdef vec* dcolumn
    cdef vec pivot, dpivot, dscale, da, dn, dc, inverse, l, dl, after, dafter, dt, half = splat(0.5)
    cdef lanemask live = mask_of(active)
    cdef Py_ssize_t i, j, m, h = s.height
    cdef Column p
    for j in range(s.dim):
        column, dcolumn = column_of(&s.L, j), column_of(&s.dL, j)
        pivot, dpivot = extract(column, j, across), extract(dcolumn, j, across)
        find_column(&s, &p, j, pivot, floors, rows, across)
        dscale, inverse = p.sign * s.dfade, splat(1) / p.n
        da = multiply_add(p.scale, dpivot, dscale * pivot)
        dn = p.c * da
        for m in range(rows):
            du[m] = extract(s.dX + m * h, j, across)
            dn = multiply_add(p.v[m], du[m], multiply_add(half * s.dweights[m] * p.u[m], p.u[m] * p.n, dn))
        dc = multiply_subtract(p.c, dn, da) * inverse
        for m in range(rows):
            du[m] = multiply_subtract(p.u[m], dn, du[m]) * inverse
            dv[m] = multiply_add(s.dweights[m], p.u[m], s.weights[m] * du[m])
        for i in range(p.first, h):
            l, dl = p.scale * column[i], multiply_add(p.scale, dcolumn[i], dscale * column[i])
            dafter = multiply_add(dc, l, p.c * dl)
            for m in range(rows):
                dafter = multiply_add(dv[m], s.X[m * h + i], multiply_add(p.v[m], s.dX[m * h + i], dafter))
            if rows == 1:
                s.dX[i] = multiply_add(dc, s.X[i], p.c * s.dX[i]) - multiply_add(du[0], l, p.u[0] * dl)
            after = pass_entry(&s, &p, i, l, rows)
            after = (l + after) * p.share  # now t
            dt = multiply_subtract(after, dc, dl + dafter) * p.share
            for m in range(rows if rows > 1 else 0):
                s.dX[m * h + i] = multiply_subtract(du[m], after, multiply_subtract(p.u[m], dt, s.dX[m * h + i]))
            dcolumn[i] = choose(live, dafter, dcolumn[i])
        poke(dcolumn, j, choose(live, dn, dpivot), across)


cdef inline void sweep_forward(Linearisation s, vec* pivots, Py_ssize_t rows, bint across) noexcept nogil:
    # Takes L's pivots out into `pivots`, each followed by its n.
    cdef const vec* floors = find_floors(&s)
    cdef vec* column
    cdef vec* result
    cdef Py_ssize_t i, j, m
    cdef Column p
    for j in range(s.dim):
        column, result = column_of(&s.L, j), column_of(&s.M, j)
        pivots[2 * j] = extract(column, j, across)
        find_column(&s, &p, j, pivots[2 * j], floors, rows, across)
        pivots[2 * j + 1] = p.n
        for m in range(rows):
            poke(s.U + m * s.height, j, p.u[m], across)
        for i in range(p.first, s.height):
            result[i] = pass_entry(&s, &p, i, p.scale * column[i], rows)


cdef inline vec pull_back(Linearisation s, unsigned active, Py_ssize_t rows, bint across) noexcept nogil:
    # Takes dL from the result's cotangent to L's, fills dX and dweights, and returns the fade's. On the way X is
    # unwound, from zero back to the samples.
    cdef vec* du = s.spare + 2 * rows
    cdef vec* dv = du + rows
    cdef vec* pivots = dv + rows + s.height
    cdef vec* column
    cdef vec* result
    cdef vec* dcolumn
    cdef vec dpivot, dn, dc, da, inverse, l, dl, t, dt, dafter, x, dx, u, v, dscale, du0, dv0
    cdef vec zero = splat(0), dfade = zero
    cdef lanemask live = mask_of(active)
    cdef Py_ssize_t i, j, m, h = s.height
    cdef Column p
    sweep_forward(s, pivots, rows, across)
    memset(s.X, 0, rows * h * VECTOR_BYTES)
    memset(s.dX, 0, rows * h * VECTOR_BYTES)
    memset(s.dweights, 0, rows * VECTOR_BYTES)
    for j in range(s.dim - 1, -1, -1):
        column, result = column_of(&s.L, j), column_of(&s.M, j)
        dcolumn = column_of(&s.dL, j)
        begin_column(&s, &p, j, pivots[2 * j], across)
        p.n, dpivot, inverse = pivots[2 * j + 1], extract(dcolumn, j, across), splat(1) / pivots[2 * j + 1]
        p.c, dc, dscale = pivots[2 * j] * p.scale * inverse, zero, zero
        p.share = splat(1) / (splat(1) + p.c)
        for m in range(rows):
            p.u[m], du[m], dv[m] = peek(s.U + m * h, j, across), zero, zero
            p.v[m] = p.u[m] * s.weights[m]
        u, v, du0, dv0 = p.u[0], p.v[0], zero, zero
        for i in range(p.first, h):
            l, dafter = p.scale * column[i], dcolumn[i]
            t = (l + result[i]) * p.share
            if rows == 1:
                x, dx = multiply_add(u, t, s.X[i]), s.dX[i]
                dl, dc = multiply_subtract(u, dx, p.c * dafter), dc + multiply_add(dafter, l, dx * x)
                du0, dv0 = multiply_subtract(dx, l, du0), multiply_add(dafter, x, dv0)
                s.X[i], s.dX[i] = x, multiply_add(v, dafter, p.c * dx)
            else:
                dt = zero
                for m in range(rows):
                    dt = multiply_subtract(p.u[m], s.dX[m * h + i], dt)
                dt = dt * p.share
                dafter = dafter + dt
                dl, dc = multiply_add(p.c, dafter, dt), dc + multiply_subtract(dt, t, dafter * l)
                for m in range(rows):
                    x, dx = multiply_add(p.u[m], t, s.X[m * h + i]), s.dX[m * h + i]
                    du[m], dv[m] = multiply_subtract(dx, t, du[m]), multiply_add(dafter, x, dv[m])
                    s.X[m * h + i], s.dX[m * h + i] = x, multiply_add(p.v[m], dafter, dx)
            dscale, dcolumn[i] = multiply_add(column[i], dl, dscale), choose(live, p.scale * dl, dcolumn[i])
        if rows == 1:
            du[0], dv[0] = du0, dv0
        dc = summed(dc, across)
        dn = dc * p.c
        for m in range(rows):
            dv[m] = summed(dv[m], across)
            du[m] = multiply_add(s.weights[m], dv[m], summed(du[m], across))
            dn = multiply_add(du[m], p.u[m], dn)
        dn = multiply_subtract(dn, inverse, dpivot)
        da = multiply_add(dc, inverse, p.c * dn)
        for m in range(rows):
            s.dweights[m] = multiply_add(multiply_add(splat(0.5) * p.n * p.u[m], dn, dv[m]), p.u[m], s.dweights[m])
            poke(s.X + m * h, j, p.u[m] * p.n, across)
            poke(s.dX + m * h, j, multiply_add(du[m], inverse, p.v[m] * dn), across)
        poke(dcolumn, j, choose(live, p.scale * da, dpivot), across)
        dfade = multiply_add(p.sign, multiply_add(pivots[2 * j], da, summed(dscale, across)), dfade)
    return choose(live, dfade, zero)
