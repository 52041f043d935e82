# One step in time: [√Q, F L] Φ = [L′, 0]. Smoothing also needs the rows of Φ that belong to L's columns.

cdef vec count_columns(const vec* triangle, Py_ssize_t dim) noexcept nogil:
    # Those that are not zero.
    cdef vec size, count = splat(0)
    cdef Py_ssize_t i, k
    for k in range(dim):
        size = splat(0)
        for i in range(k, dim):
            size = size + magnitude(lower_column(triangle, dim, k)[i])
        count = count + only(~zero_lanes(size), splat(1))
    return count


cdef inline void turn_only(const Rotation* rotation, vec* entry, vec* x, lanemask live) noexcept nogil:
    cdef vec rest = x[0]
    turn_lanes(rotation, entry, &rest, live)
    x[0] = choose(live, rest, x[0])


cdef void rotate_deficient(Filter* f, unsigned lanes, bint carries) noexcept nogil:
    # Does `triangulate`'s work in lanes that have fewer than n columns in all. A rotation into an empty column leaves
    # exact zeros behind, so the rank cannot grow by rounding, as it would under reflections.
    cdef Py_ssize_t i, j, k, n = f.n
    cdef lanemask live = mask_of(lanes)
    cdef Rotation rotation
    cdef vec* column
    for j in range(n):
        column = lower_column(f.L, n, j)
        for k in range(n):
            column[j] = choose(live, absorb(&rotation, column[j], f.X[j * n + k], splat(1), live), column[j])
            f.X[j * n + k] = only(~lanes, f.X[j * n + k])
            for i in range(j + 1, 2 * n if carries else n):
                turn_only(&rotation, column + i if i < n else f.phi + (i - n) * n + j, f.X + i * n + k, live)


cdef void drop_predicted_residues(Filter* f, const Track* track) noexcept nogil:
    # Only a singular Q can leave a combination of the states with no variance.
    cdef Py_ssize_t i, n = f.n
    find_row_sizes(f.spare, track.L, n)
    for i in range(n):
        f.sizes[i] = f.Q.sizes[i] + size_of_terms(f.F.values + i * n, f.spare, n)
    drop_residues(f.L, f.sizes, n, f.Q.singular)
    find_row_sizes(f.sizes, f.L, n)
    for i in range(n):
        f.known |= zero_lanes(f.sizes[i]) & f.Q.singular


cdef void predict_factor(Filter* f, const Track* track, bint carries) noexcept nogil:
    # Leaves the track as it is. `carries` asks for Φ.
    cdef Py_ssize_t i, n = f.n
    cdef unsigned deficient
    rows_times_triangle(f.X, n, 1, f.F.values, n, track.L, n)
    copy_vecs(f.L, f.Q.values, triangular(n))
    if carries:
        clear_vecs(f.phi, n * n)
        clear_vecs(f.X + n * n, n * n)
        for i in range(n):
            f.X[(n + i) * n + i] = splat(1)
    if f.Q.singular:
        deficient = f.Q.singular & lanes_below(count_columns(f.L, n) + count_columns(track.L, n), splat(n))
        if deficient:
            rotate_deficient(f, deficient, carries)
    triangulate(f.L, n, f.X, n, f.phi if carries else NULL)
    f.broken, f.known = nonfinite_lanes(f.L, triangular(n)), 0
    if f.Q.singular:
        drop_predicted_residues(f, track)


cdef unsigned predict_mean(Filter* f, Track* track) noexcept nogil:
    # Follows `predict_factor`. Leaves the next mean in `moved`, and returns the lanes that succeeded.
    cdef Py_ssize_t i, n = f.n
    cdef unsigned broken, lanes = usable_lanes(f, track, &f.F, &f.Q)
    cdef vec* moved = f.moved
    rows_times_vector(moved, f.F.values, n, track.mean, n)
    if f.job.offset.data != NULL:
        read_values(track.y, &f.job.offset, &track.at, n, False, False)
        flag_row(f, track, nonfinite_lanes(track.y, n), NOT_FINITE)
        for i in range(n):
            moved[i] = moved[i] + track.y[i]
    for i in range(n if f.known else 0):
        moved[i] = without_residue(moved[i], size_of_terms(f.F.values + i * n, track.mean, n), n,
                                   f.known & zero_lanes(f.sizes[i]))
    broken = f.broken | nonfinite_lanes(moved, n)
    flag_row(f, track, broken, BAD_FACTOR)
    return lanes & ~broken
