# Brings the system's matrices into lanes. Each is read, checked and factored again only where it changes.

cdef inline bint is_current(const Coefficients* c, const MatrixOperand* source, const Places* at) noexcept nogil:
    return (c.position >= 0 and (c.row == at.row or source.entries.row_step == 0)
            and (c.position == at.positions[0] or is_shared(&source.entries)))


cdef void read_system(Coefficients* c, vec* values, const MatrixOperand* source, const Places* at) noexcept nogil:
    cdef char* rows[LANES]
    cdef Py_ssize_t i
    locate(rows, &source.entries, at, 0)
    for i in range(source.rows):
        gather_line(Line(<char*> (values + i * source.columns), NUM_BYTES, 0), rows, i * source.down,
                    source.entries.step, source.columns)
    c.position, c.row = at.positions[0], at.row


cdef void read_map(Coefficients* c, const MatrixOperand* source, const Places* at) noexcept nogil:
    read_system(c, c.values, source, at)
    c.bad = nonfinite_lanes(c.values, source.rows * source.columns)


cdef void pack_lower(vec* triangle, const vec* rows, Py_ssize_t dim) noexcept nogil:
    cdef Py_ssize_t i, k
    for k in range(dim):
        for i in range(k, dim):
            lower_column(triangle, dim, k)[i] = rows[i * dim + k]


cdef void read_noise(Coefficients* c, const MatrixOperand* source, const Places* at, vec* spare) noexcept nogil:
    # Lanes with a bad covariance get a factor of zeros.
    cdef Py_ssize_t i, k, dim = source.rows
    cdef vec* other = spare + dim * dim
    cdef unsigned doubtful
    read_system(c, spare, source, at)
    c.flaws = flaws_in_lanes(rectangle(spare, dim, True), c.sizes)
    c.bad, c.indefinite, c.singular = c.flaws.not_finite | c.flaws.not_symmetric, 0, 0
    pack_lower(c.values, spare, dim)
    doubtful = factor_definite(packed_triangle(c.values, dim, True), NULL) & ~c.bad
    if doubtful:
        pack_lower(other, spare, dim)
        c.indefinite = factor_semidefinite(packed_triangle(other, dim, True), doubtful, other + triangular(dim))
        blend_vecs(c.values, other, triangular(dim), doubtful)
        c.bad, c.singular = c.bad | c.indefinite, doubtful & ~c.indefinite
    for k in range(triangular(dim) if c.bad else 0):
        c.values[k] = only(~c.bad, c.values[k])
    find_row_sizes(c.sizes, c.values, dim)
    c.correlated = 0
    for k in range(dim):
        for i in range(k + 1, dim):
            c.correlated |= ALL_LANES & ~zero_lanes(lower_column(c.values, dim, k)[i])


cdef inline bint refresh_pair(Filter* f, Coefficients* M, const MatrixOperand* given, Coefficients* noise,
                              const MatrixOperand* covariance) noexcept nogil:
    # F and Q, or H and R, for the convoy's row. Returns whether either was read anew.
    cdef bint new_map = not is_current(M, given, &f.tracks.at)
    cdef bint new_noise = not is_current(noise, covariance, &f.tracks.at)
    if new_map:
        read_map(M, given, &f.tracks.at)
    if new_noise:
        read_noise(noise, covariance, &f.tracks.at, f.spare)
    return new_map or new_noise


cdef inline unsigned usable_lanes(const Filter* f, Track* track, const Coefficients* M,
                                  const Coefficients* noise) noexcept nogil:
    # The others get their status.
    if rarely(M.bad | noise.bad):
        flag_row(f, track, M.bad | noise.flaws.not_finite, NOT_FINITE)
        flag_row(f, track, noise.flaws.not_symmetric, NOT_SYMMETRIC)
        flag_row(f, track, noise.indefinite, NOT_POSITIVE_DEFINITE)
    return track.live & ~(M.bad | noise.bad)
