# Decides which directions of one item's regression count, and finds the shortest fit along those, in plain arithmetic.
# The variables and targets are scaled to unit size.

cdef enum Role:
    UNUSED  # its coefficient is zero
    FAINT  # too little of it is left to find its coefficient beside a deficiency
    FREE
    BASIC


cdef struct Spectrum:
    # One lane's view of the vectors, each with LANES reals between entries.
    const real* values
    const real* sizes
    const real* heard  # the share of the weight in which each variable was not zero, or what its ridge is worth
    const real* residuals
    const real* target_sizes
    const num* basis
    num* coef
    int lane
    double cutoff, noise, own


cdef inline const num* direction(const Design* d, const Spectrum* s, Py_ssize_t k) noexcept nogil:
    return s.basis + k * basis_span(d)


cdef inline scalar target_part(const Design* d, const Spectrum* s, Py_ssize_t k, Py_ssize_t m) noexcept nogil:
    return entry_in(direction(d, s, k) + vectors_in(d) + m, s.lane)


cdef bint is_disturbed(const Design* d, const Spectrum* s, const Py_ssize_t* order, Py_ssize_t place) noexcept nogil:
    # Rounding moves the coefficient along σ by about noise·(|β|/σ + |r|/σ²), where β is the fit in the larger
    # directions and r its residual. That may be neither a thousandth of the whole nor a hundredth of the coefficient.
    cdef double value = s.values[order[place] * LANES], fit, residual, error, z
    cdef Py_ssize_t m, n
    for m in range(d.targets if value * value < 1000 * s.noise else 0):
        fit, residual = 0, s.residuals[m * LANES] ** 2
        for n in range(d.dim):
            z = scalar_modulus(target_part(d, s, order[n], m))
            if n > place:
                fit += (z / s.values[order[n] * LANES]) ** 2
            else:
                residual += z * z
        fit, residual, z = sqrt(fit), sqrt(residual), scalar_modulus(target_part(d, s, order[place], m))
        error = s.noise * (fit + residual / value) / value
        if error > 1e-3 * (fit + residual) and error > 0.01 * z / value:
            return True
    return False


cdef Py_ssize_t count_dropped(const Design* d, const Spectrum* s, Py_ssize_t* order) noexcept nogil:
    # Sorts the directions, smallest first.
    cdef Py_ssize_t k, place
    for k in range(d.dim):
        place = k
        while place and s.values[order[place - 1] * LANES] > s.values[k * LANES]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = k
    cdef double least = s.cutoff * max(1.0, s.values[order[d.dim - 1] * LANES])
    place = 0
    while place < d.dim and (s.values[order[place] * LANES] <= least
                             or (d.rcond < 0 and is_disturbed(d, s, order, place))):
        place += 1
    return place


cdef struct Equations:
    # Rows [u g], which say that u·β = g for each target.
    scalar* rows
    Py_ssize_t count, dim, width
    Py_ssize_t* roles
    Py_ssize_t* pivots
    double* spare


cdef inline void add_multiple(scalar* target, const scalar* source, scalar factor, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count if factor != 0 else 0):
        target[i] += factor * source[i]


cdef void assign_roles(const Spectrum* s, Equations* e, double tie) noexcept nogil:
    # A variable that has long been silent is a tiny part of the fit. Substitution keeps its digits, but this does not.
    # Its part also has to stand clear of `tie`, or its ties to the others would be cut as rounding.
    cdef Py_ssize_t j, k, m
    cdef scalar coefficient
    cdef double whole
    for j in range(e.dim):
        e.roles[j] = UNUSED if s.sizes[j * LANES] == 0 else FAINT if s.heard[j * LANES] < 1e-8 else FREE
        for m in range(e.dim, e.width if e.roles[j] == FAINT else 0):
            coefficient, whole = 0, 1
            for k in range(e.count):
                coefficient += scalar_conjugate(e.rows[k * e.width + j]) * e.rows[k * e.width + m]
                whole += scalar_modulus(e.rows[k * e.width + m])
            if scalar_modulus(coefficient) > max(1e-8, 100 * tie) * whole:
                e.roles[j] = FREE


cdef Py_ssize_t next_pivot(const Spectrum* s, const Equations* e, Py_ssize_t done, Role role,
                           double least) noexcept nogil:
    # The variable that weighs most in the remaining rows, or −1. The free ones weigh by their own units, so that the
    # huge coefficients of small variables are the ones to be solved for last.
    cdef Py_ssize_t j, k, best = -1
    cdef double weight, most = 0
    memset(e.spare, 0, e.dim * sizeof(double))
    for k in range(done, e.count):
        for j in range(e.dim):
            e.spare[j] += scalar_square(e.rows[k * e.width + j])
    for j in range(e.dim):
        if e.roles[j] == role and e.spare[j] > least * least:
            weight = sqrt(e.spare[j]) * (s.sizes[j * LANES] if role == FREE else 1)
            if weight > most:
                best, most = j, weight
    return best


cdef Py_ssize_t eliminate(const Spectrum* s, Equations* e, Py_ssize_t done, Role role, double least) noexcept nogil:
    # Rotates the rows from `done` on into echelon form, with pivots of this role. Returns the next row.
    cdef Py_ssize_t i, j, k
    cdef double length
    cdef scalar cosine, sine
    cdef scalar* top
    cdef scalar* row
    while done < e.count:
        j, top = next_pivot(s, e, done, role, least), e.rows + done * e.width
        if j < 0:
            break
        for k in range(done + 1, e.count):
            row = e.rows + k * e.width
            if scalar_modulus(row[j]) > 1e-100:
                length = sqrt(scalar_square(top[j]) + scalar_square(row[j]))
                cosine, sine = scalar_over(top[j], length), scalar_over(row[j], length)
                for i in range(e.width):
                    top[i], row[i] = (scalar_conjugate(cosine) * top[i] + scalar_conjugate(sine) * row[i],
                                      cosine * row[i] - sine * top[i])
            row[j] = 0
        e.pivots[done], e.roles[j] = j, BASIC if role == FREE else UNUSED
        done += 1
    return done


cdef void isolate_basic(const Spectrum* s, Equations* e, double least) noexcept nogil:
    # Takes the rows to β_basic + T·β_free = g, in the caller's units. Ties within rounding are cut: they would bind
    # unrelated variables to the null space, and count for much if their units are small.
    cdef Py_ssize_t j, k, above
    cdef scalar* row
    cdef scalar pivot
    cdef double scale
    for k in range(e.count - 1, -1, -1):
        row = e.rows + k * e.width
        pivot = row[e.pivots[k]]
        for j in range(e.width):
            row[j] /= pivot
        for above in range(k):
            add_multiple(e.rows + above * e.width, row, -e.rows[above * e.width + e.pivots[k]], e.width)
    for j in range(e.dim):
        e.spare[j] = 1
    for k in range(e.count):
        for j in range(e.dim):
            e.spare[j] = max(e.spare[j], scalar_modulus(e.rows[k * e.width + j]))
    for k in range(e.count):
        row, scale = e.rows + k * e.width, s.sizes[e.pivots[k] * LANES]
        for j in range(e.dim):
            if e.roles[j] == FREE and scalar_modulus(row[j]) > least * e.spare[j]:
                row[j] = scalar_over(row[j] * s.sizes[j * LANES], scale)
            else:
                row[j] = 0
        for j in range(e.dim, e.width):
            row[j] *= s.target_sizes[(j - e.dim) * LANES] / scale


cdef void spread_out(const Spectrum* s, Equations* e) noexcept nogil:
    # The shortest solution has (I + T Tᴴ) β_basic = g and β_free = Tᴴ β_basic. T is of modest size, so Gaussian
    # elimination needs no pivoting. Each row of the system is followed by its g.
    cdef Py_ssize_t i, j, k, n = e.count, targets = e.width - e.dim, width = n + targets
    cdef scalar* system = <scalar*> e.spare
    cdef scalar value
    for k in range(n):
        memset(system + k * width, 0, n * SCALAR_BYTES)
        memcpy(system + k * width + n, e.rows + k * e.width + e.dim, targets * SCALAR_BYTES)
        system[k * width + k] = 1
    for j in range(e.dim):
        for k in range(n if e.roles[j] == FREE else 0):
            for i in range(k, n if e.rows[k * e.width + j] != 0 else 0):
                system[k * width + i] += e.rows[k * e.width + j] * scalar_conjugate(e.rows[i * e.width + j])
    for k in range(n):
        for i in range(k + 1, n):
            add_multiple(system + i * (width + 1), system + k * width + i,
                         -scalar_conjugate(system[k * width + i]) / system[k * (width + 1)], width - i)
    for k in range(n - 1, -1, -1):
        for i in range(k + 1, n):
            add_multiple(system + k * width + n, system + i * width + n, -system[k * width + i], targets)
        for i in range(targets):
            value = system[k * width + n + i] = system[k * width + n + i] / system[k * (width + 1)]
            for j in range(e.dim):
                set_entry(s.coef + i * e.dim + j, s.lane,
                          entry_in(s.coef + i * e.dim + j, s.lane) + value * scalar_conjugate(e.rows[k * e.width + j]))
            set_entry(s.coef + i * e.dim + e.pivots[k], s.lane, value)


cdef inline Py_ssize_t shortest_scratch(const Design* d) noexcept nogil:
    # In doubles, which are no smaller than an index.
    return d.dim * (2 * PARTS * d.width + 3)


cdef Py_ssize_t fit_shortest(const Design* d, const Spectrum* s, const Py_ssize_t* kept, Py_ssize_t count, double tie,
                             Py_ssize_t* roles) noexcept nogil:
    # Writes the coefficients, and returns the rank. `roles` is followed by the rest of the scratch.
    cdef scalar* rows = <scalar*> (<double*> roles + 2 * d.dim)
    cdef Equations e = Equations(rows, count, d.dim, d.width, roles, roles + d.dim, <double*> (rows + d.dim * d.width))
    cdef Py_ssize_t k, m, faint
    for k in range(count):
        for m in range(d.dim):
            rows[k * d.width + m] = scalar_conjugate(entry_in(direction(d, s, kept[k]), m * pitch_of(d) + s.lane))
        for m in range(d.targets):
            rows[k * d.width + d.dim + m] = scalar_over(scalar_conjugate(target_part(d, s, kept[k], m)),
                                                        s.values[kept[k] * LANES])
    assign_roles(s, &e, tie)
    faint = eliminate(s, &e, 0, FAINT, 1e-4)  # those rows say nothing of the other variables
    e.count = eliminate(s, &e, faint, FREE, tie) - faint
    e.rows, e.pivots = e.rows + faint * e.width, e.pivots + faint
    isolate_basic(s, &e, tie)
    for k in range(d.targets * d.dim):
        set_entry(s.coef + k, s.lane, 0)
    spread_out(s, &e)
    return e.count
